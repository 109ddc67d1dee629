"""The `cache` cuts: where cache marks or a key would pay, and whether the endpoint honours them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.caching import TOOLS, Cache, mark_for
from tracemask._interventions.intervention import Intervention
from tracemask._llm import fixed_text
from tracemask._llm.clauses import digests
from tracemask._llm.dialects import DIALECTS, rewritten
from tracemask._llm.models import facts_of
from tracemask._llm.request import ModelRequest
from tracemask._replay.conditions import Condition
from tracemask._replay.trials import Trial
from tracemask._report.wording import one_line
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import IDLE_LOSS, WORTH_TRYING, Cut, Measure

Marks = Mapping[str, Cache]
"""By model step."""

_PRICED_ON = 8
_PROBED_ON = 3
_HITS_FOR_A_KEY = 12
"""A key is meant to end misses that come by chance, so a few hits show nothing."""
_MISSING = 0.75
"""A key is tried where fewer than this share of the possible reads came."""
_HONOURED = 0.9
_QUOTED = 40


def options(requests: Sequence[ModelRequest], *, is_direct: bool) -> list[Cache]:
    """The ways to mark one step's requests, the simplest first.

    `is_direct`: they go to the model's maker, which takes one mark for the whole request.
    """
    first = requests[0]
    if mark_for(first) is None:
        return []
    shared = fixed_text.shared_messages(requests)
    places = [_after_prefix(first, shared - 1)] if shared else [Cache(TOOLS)] * bool(first.tools)
    texts = [each.messages[shared].text for each in requests if len(each.messages) > shared]
    if len(texts) == len(requests) and (until := fixed_text.end_of_shared_start(texts)):
        places.append(_after_prefix(first, shared, until))
    if len(first.messages) > shared + 1:  # it varies, but another step may send it too
        places.append(Cache(len(first.messages) - 2))
    facts = facts_of(first.model)
    if facts and facts.caches == "at breakpoints":  # the provider marks the end itself
        return places
    whole = Cache(whole="request" if is_direct and first.api == "anthropic" else "message")
    return [*places, whole, *(replace(each, whole=whole.whole) for each in places)]


def _after_prefix(request: ModelRequest, after: int, until: str = "") -> Cache:
    """The mark that ends a fixed prefix, which goes as far as this message or this text in it."""
    *texts, last = (message.text for message in request.messages[: after + 1])
    texts.append(last.partition(until)[0] + until if until else last)
    return Cache(after, until, fixed=tuple(sorted({d for text in texts for d in digests(text)})))


def in_words(way: Cache, request: ModelRequest) -> str:
    """Say what to add to a request, and where, as in "`cache_control` to the last tool"."""
    if way.key:
        return f'`prompt_cache_key="{way.key}"` to the request'
    mark = mark_for(request)
    own = "cachePoint" if request.api == "converse" else "cache_control"
    places = []
    if way.after == TOOLS:
        places.append("the last tool")
    elif way.until:
        places.append(f'a block that ends with "{one_line(way.until[-_QUOTED:], _QUOTED)}"')
    elif way.after is not None:
        is_system = request.messages[way.after].role == "system"
        places.append("the system prompt" if is_system else f"message {way.after + 1}")
    places += {"request": ["the request"], "message": ["the last message"], None: []}[way.whole]
    key = next(iter(mark.original)) if mark and mark.original else own
    return f"`{key}` to {' and to '.join(places)}"


def _in_words_at(step: ModelStep, way: Cache, group: Sequence[ModelStep]) -> str:
    return in_words(way, step.sent[0]) + f" in {step.component}" * (len(group) > 1)


class Marking:
    """Chooses the app's cache marks by the cache model, and tries them with a few real requests."""

    def __init__(self, engine: Engine, steps: Sequence[ModelStep], measure: Measure) -> None:
        self._engine, self.measure = engine, measure
        """With the marks that stand, and what the real requests showed."""
        is_priced = measure.unit == "dollars"
        self._steps = [s for s in steps if is_priced and s.sent and any(c.prefixes for c in s.bill)]
        inputs = (input for step in self._steps for input in islice(step.calls, _PRICED_ON))
        self._inputs = list(dict.fromkeys(inputs))
        self.cuts: list[Cut] = []
        self.refused: list[tuple[Cut, str]] = []
        marks = self._best({step.name: self._options(step) for step in self._steps})
        for cut in list(self._cuts(marks)):
            if why := self._refusal(cut):
                self.refused.append((cut, why))
            else:
                self.cuts.append(cut)
        standing = {name for cut in self.cuts if not cut.read_first for name in cut.shares}
        self.measure = replace(self.measure, marks={name: marks[name] for name in standing})

    def _options(self, step: ModelStep) -> list[Cache]:
        """Those that can be written into this step's requests."""
        request, charge = step.sent[0], step.bill[0]
        found = options(step.sent, is_direct=step.is_direct)
        has_key = request.cache_key or not (request.api and DIALECTS[request.api].cache_key)
        if not has_key and self.measure.cache.share_that_came(charge) < _MISSING:
            found.append(Cache(key=f"{zlib.crc32(step.name.encode()):08x}"))
        return [option for option in found if rewritten(step.spans[0], [option.apply])]

    def _cost(self, marks: Marks) -> float:
        return self.measure.total(replace(self.measure, marks=marks).recorded(self._inputs))

    def _best(self, options: Mapping[str, Sequence[Cache]]) -> Marks:
        """The cheapest marks. Steps that share a prefix gain only together, so all start alike."""
        options = {step: own for step, own in options.items() if own}
        if not options:
            return {}
        gain = WORTH_TRYING * self._cost({})

        def rank(marks: Marks) -> float:
            """A further mark must earn its keep."""
            count = sum(
                (each.after is not None) + bool(each.whole or each.key) for each in marks.values()
            )
            return self._cost(marks) + count * gain / len(options)

        plain = partial(replace, until="", fixed=())
        ways = dict.fromkeys(plain(way) for own in options.values() for way in own)
        alike: list[Marks] = [
            {step: each for step, own in options.items() for each in own if plain(each) == way}
            for way in ways
        ]
        best = min([{}, *alike], key=rank)
        for step, own in options.items():
            others = {name: each for name, each in best.items() if name != step}
            best = min([others, *({**others, step: each} for each in own)], key=rank)
        return best

    def _cuts(self, marks: Marks) -> Iterator[Cut]:
        """A cut for each step whose marks pay. One that only serves others joins the first."""
        marked = replace(self.measure, marks=marks)
        before, after, idle_before, idle_after = (
            measure.by_step(measure.recorded(self._inputs))
            for measure in (self.measure, marked, self.measure.when_idle(), marked.when_idle())
        )
        steps = [step for step in self._steps if step.name in marks]
        steps.sort(key=lambda step: after[step.name] - before[step.name])
        serving = [step for step in steps[1:] if after[step.name] >= before[step.name]]
        groups = [[step] for step in steps if step not in serving]
        for group in [[*each, *serving] for each in groups[:1]] + groups[1:]:
            names = [step.name for step in group]
            is_idle_loss = sum(idle_after[name] - idle_before[name] for name in names) > 0
            if sum(before[n] - after[n] for n in names) >= WORTH_TRYING * sum(before.values()):
                yield Cut(
                    "cache",
                    group[0].component,
                    tuple(Intervention(name, marks[name]) for name in names),
                    "; ".join(
                        dict.fromkeys(_in_words_at(each, marks[each.name], group) for each in group)
                    ),
                    location=group[0].location,
                    shares={name: 1 - after[name] / before[name] for name in names},
                    read_first=IDLE_LOSS
                    if is_idle_loss and not self.measure.cache.knows_traffic
                    else None,
                )

    def _refusal(self, cut: Cut) -> str | None:
        """Send a few inputs' requests with the cut's marks. Return why it fails, if it does."""
        [step, *_] = (s for s in self._steps if s.name == cut.interventions[0].target)
        is_key = any(isinstance(e.edit, Cache) and e.edit.key for e in cut.interventions)
        wanted, calls, trials = _HITS_FOR_A_KEY if is_key else _PROBED_ON, 0, list[Trial]()
        for input in step.calls:
            if calls > wanted and len(trials) > 1:
                break
            trials.append(trial := self._probe(cut, input))
            if not trial.sampled or trial.crashed or trial.status in ("failed", "unmaskable"):
                return f"its trial with real requests failed ({one_line(trial.reason, 160)})"
            calls += len(step.calls[input])
        shown = self.measure.cache.having_seen([trial.bill for trial in trials])
        sent = [
            c
            for trial in trials
            for c in trial.bill
            if c.within[-1] in cut.shares and c.is_reported
        ]
        if not any(c.cached for c in sent) or (
            is_key and shown.share_that_came(sent[-1]) < _HONOURED
        ):
            return f"the endpoint did not give the cache reads, in {len(sent)} real requests"
        self.measure = replace(self.measure, cache=shown)
        return None

    def _probe(self, cut: Cut, input: Input) -> Trial:
        calls = (
            s for r in input.recordings for name in cut.shares for s in r.by_name.get(name, ())
        )
        resampled = frozenset(call.span_id for call in calls)
        return self._engine.run(input, Condition(cut.interventions, resample=resampled))
