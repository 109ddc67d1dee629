"""Cuts that shorten a loop in which a model is asked about its own replies, or the same again."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.cuts import EndLoop
from tracemask._interventions.intervention import Intervention
from tracemask._llm.request import ModelRequest
from tracemask._replay.conditions import Condition
from tracemask._trim.candidates.other_work import does_other_work
from tracemask._trim.candidates.requests import counts_under
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import Cut, Dial
from tracemask._values import content
from tracemask_collector.spans import Span

_REPLY_START = 60
_OPENING = re.compile(r"(?:[^\W\d]+ ?){0,4}")


@dataclass(frozen=True)
class _Speaker:
    """The calls of one step that share a prompt, and so play one part in a loop.

    One step may send several prompts, as where an app has one function for asking a model.
    """

    step: ModelStep
    edit: EndLoop
    calls: dict[str, list[Span]]
    """By trace."""

    @property
    def longest(self) -> str:
        """The id of the trace in which it is called most often."""
        return max(self.calls, key=lambda trace: len(self.calls[trace]))


def loops(engine: Engine, steps: Sequence[ModelStep]) -> Iterator[Dial]:
    """Yield a dial for each loop of model calls that could end after fewer rounds."""
    waiting = [each for step in steps if not _calls_tools(step) for each in _speakers(step)]
    while waiting:
        trace = waiting[0].longest
        loop = [each for each in waiting if _take_turns(each, waiting[0], trace)]
        waiting = [each for each in waiting[1:] if not any(each is other for other in loop)]
        calls = sorted((call for each in loop for call in each.calls[trace]), key=_start)
        readers = [call for step in steps for call in step.spans if call.trace_id == trace]
        [input] = (each for each in loop[0].step.calls if trace in each.trace_ids)
        if len({call.input for call in calls}) == 1:
            yield _dial(loop, trace, readers)[:1]  # a vote, which only one call can stand for
        elif any(_replies_in(call.input, calls[:place]) for place, call in enumerate(calls)):
            [recording] = (each for each in input.recordings if each.trace_id == trace)
            if not any(does_other_work(each.calls[trace], recording) for each in loop):
                yield _dial(loop, trace, readers, _unread_last(engine, input, loop, trace))


def _unread_last(
    engine: Engine, input: Input, loop: Sequence[_Speaker], trace: str
) -> _Speaker | None:
    """The speaker that ends the loop, if nothing reads its last reply, as a last review's."""
    last = max(loop, key=lambda each: _start(each.calls[trace][-1]))
    if len(loop) == 1:
        return None
    edit = replace(last.edit, calls=len(last.calls[trace]) - 1)
    trial = engine.run(input, Condition.of({last.step.name: edit}, free=True))
    return last if trial.changed is False and not trial.missed else None


def _speakers(step: ModelStep) -> Iterator[_Speaker]:
    """Yield a step's speakers that are called more than once in a trace.

    They are told apart by how their prompts open.
    """
    by_input = [{_openings(each) for each in requests} for requests in step.requests]
    uses = Counter(text for own in by_input for text in {t for texts in own for t in texts})
    fixed = {text for text, count in uses.items() if 2 * count > len(by_input) and text}
    found = {tuple(t for t in texts if t in fixed) for own in by_input for texts in own}
    taken: set[str] = set()
    for openings in sorted(found or [()], key=lambda each: (not each, len("".join(each)), each)):
        edit = EndLoop(openings, when="instead")
        own = [span for span in step.spans if edit.concerns(span.input or "")]
        calls: dict[str, list[Span]] = {}
        for span in own:
            calls.setdefault(span.trace_id, []).append(span)
        if taken.isdisjoint(span.span_id for span in own) and len(own) > len(calls):
            yield _Speaker(step, edit, calls)
        taken.update(span.span_id for span in own)


def _openings(request: ModelRequest) -> tuple[str, ...]:
    """Return the first few words of a request's first and last messages."""
    ends = (*request.messages[:1], *request.messages[1:][-1:])
    return tuple(found[0].strip() for each in ends if (found := _OPENING.match(each.text)))


def _dial(
    loop: Sequence[_Speaker], trace: str, readers: Sequence[Span], unread: _Speaker | None = None
) -> Dial:
    """Return the cuts that end a loop early, the fewest rounds first, as counted in `trace`.

    The `unread` speaker is left out of the last round that is kept.
    """
    rounds, first = min(len(each.calls[trace]) for each in loop), loop[0].step

    def cut(kept: int) -> Cut:
        interventions, shares = [], Counter[str]()
        for speaker in loop:
            step, own = speaker.step, speaker.calls[trace]
            made = len(own) - rounds + kept - (speaker is unread)
            accumulates = _are_collected(own, readers)
            edit = replace(speaker.edit, calls=made, accumulates=accumulates)
            interventions.append(Intervention(step.name, edit))
            spared = step.charges(call for calls in speaker.calls.values() for call in calls[made:])
            shares.update({step.name: step.measure.total(spared) / (step.cost or 1)})
        last = unread.step.component if unread else ""
        return Cut(
            "rounds",
            first.component,
            (*interventions,),
            kept,
            rounds,
            first.location,
            shares,
            unit=last,
        )

    return list(map(cut, counts_under(rounds) + [rounds] * bool(unread)))


def _take_turns(one: _Speaker, other: _Speaker, trace: str) -> bool:
    """Whether `one` is called repeatedly in a trace, over a time that overlaps `other`'s calls."""
    own, others = (list(map(_start, each.calls.get(trace, ()))) for each in (one, other))
    return len(own) > 1 and own[0] <= others[-1] and others[0] <= own[-1]


def _calls_tools(step: ModelStep) -> bool:
    """Return whether a step's replies hold tool calls, or anything else that steers the app.

    Such a loop is not cut: an agent ends it itself, when it has its answer.
    """
    return any(content.steering(json.loads(span.output or "null")) for span in step.spans)


def _are_collected(calls: Sequence[Span], readers: Sequence[Span]) -> bool:
    """Whether some request quotes more of these replies than one of them repeats by itself.

    A running summary holds its earlier versions' sentences, and still replaces those versions.
    """
    in_one = max([1, *(_replies_in(call.output, calls) for call in calls)])
    return any(_replies_in(reader.input, calls) > in_one for reader in readers)


def _replies_in(text: str | None, calls: Sequence[Span]) -> int:
    """Count how often the replies to `calls` are quoted in a stored request or reply."""
    starts = {content.readable(call.output).strip()[:_REPLY_START] for call in calls} - {""}
    stored = sorted(
        (json.dumps(s, ensure_ascii=False)[1:-1] for s in starts), key=len, reverse=True
    )
    return len(re.findall("|".join(map(re.escape, stored)), text or "")) if stored else 0


def _start(call: Span) -> int:
    return call.start_ns
