"""Loops in which a model is asked again about its own replies, or asked the same again."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from tracemask._experiments.corpus import Input
from tracemask._interventions.cuts import EndLoop
from tracemask._interventions.intervention import Intervention
from tracemask._llm.bills import charges_of
from tracemask._trim.candidates.requests import counts_under
from tracemask._trim.candidates.steps import Step
from tracemask._trim.cuts import Cut, Dial
from tracemask._values import content
from tracemask._values.words import shared_start
from tracemask_collector.spans import Span

_OPENING = 60


def loops(steps: Sequence[Step]) -> Iterator[Dial]:
    waiting = [step for step in steps if _longest(step) and not _calls_tools(step)]
    while waiting:
        input = _longest(waiting[0])
        assert input is not None
        loop = [step for step in waiting if _takes_turns(step, waiting[0], input)]
        waiting = [step for step in waiting if step not in loop]
        calls = sorted((call for step in loop for call in step.calls[input]), key=_start)
        if len({call.input for call in calls}) == 1:
            yield _dial(loop, input, steps)[:1]  # a vote, which only one call can stand for
        elif any(_reads(later, call) for n, call in enumerate(calls) for later in calls[n + 1 :]):
            yield _dial(loop, input, steps)


def _dial(loop: Sequence[Step], input: Input, steps: Sequence[Step]) -> Dial:
    periods = [_period(step, input) for step in loop]
    rounds = min(len(s.calls[input]) // period for s, period in zip(loop, periods, strict=True))
    readers = [call for step in steps for call in step.calls.get(input, ())]

    def cut(kept: int) -> Cut:
        interventions, shares = [], {}
        for step, period in zip(loop, periods, strict=True):
            calls = len(step.calls[input]) - (rounds - kept) * period
            replies = {_opening(call) for call in step.calls[input][::period]}
            accumulates = any(
                sum((reader.input or "").count(reply) for reply in replies if reply) > 1
                for reader in readers
            )
            edit = EndLoop(calls, period, accumulates, when="instead")
            interventions.append(Intervention(step.name, edit))
            spared = (call for input in step.calls for call in _after(step, input, calls))
            shares[step.name] = sum(map(step.measure.of, charges_of(spared))) / (step.cost or 1)
        first = loop[0]
        return Cut(
            "rounds", first.component, (*interventions,), kept, rounds, first.location, shares
        )

    return list(map(cut, counts_under(rounds)))


def _after(step: Step, input: Input, calls: int) -> Iterator[Span]:
    for trace_id in input.trace_ids:
        yield from [call for call in step.calls[input] if call.trace_id == trace_id][calls:]


def _longest(step: Step) -> Input | None:
    """The lone trace in which it is called most, if that is more than once."""
    single = (i for i, calls in step.calls.items() if len({c.trace_id for c in calls}) == 1)
    input = max(single, key=lambda each: len(step.calls[each]), default=None)
    return input if input and len(step.calls[input]) > 1 else None


def _takes_turns(step: Step, other: Step, input: Input) -> bool:
    own, others = step.calls.get(input, []), other.calls[input]
    return (
        len(own) > 1 and _start(own[0]) < _start(others[-1]) and _start(others[0]) < _start(own[-1])
    )


def _period(step: Step, input: Input) -> int:
    """Several speakers may share one step. Each then opens its prompts as it did a round before."""
    place = list(step.calls).index(input)
    requests = step.requests[place] if place < len(step.requests) else []
    prompts = ["\n".join(message.text for message in each.messages) for each in requests]

    def likeness(period: int) -> int:
        pairs = zip(prompts, prompts[period:], strict=False)
        return min(min(len(shared_start(*pair)), _OPENING) for pair in pairs)

    return max(range(1, len(prompts) // 2 + 1), key=likeness, default=1)


def _calls_tools(step: Step) -> bool:
    """An agent ends such a loop itself, when it has its answer."""
    return any(content.steering(json.loads(span.output or "null")) for span in step.spans)


def _reads(call: Span, earlier: Span) -> bool:
    return bool(opening := _opening(earlier)) and opening in (call.input or "")


def _opening(call: Span) -> str:
    """Of its reply, as a stored request would spell it."""
    return json.dumps(content.readable(call.output).strip()[:_OPENING], ensure_ascii=False)[1:-1]


def _start(call: Span) -> int:
    return call.start_ns
