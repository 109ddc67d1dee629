"""The checks for fallbacks: components that are read only, or read more, once another fails."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

from tracemask._experiments.components import Component
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.subsets import NameSet, smallest_with
from tracemask._interventions.edits import AS_RECORDED, DROP, NULL, RAISE
from tracemask._interventions.intervention import Edit
from tracemask._replay.conditions import Condition
from tracemask._report.results import WASTE
from tracemask._values import content
from tracemask._values.words import words_in
from tracemask._verdicts.findings import Finding, Findings
from tracemask._verdicts.objections import Objection, objection
from tracemask_collector.spans import OUTSIDE_KINDS

_INPUTS = 2
_FREE_INPUTS = 6


UNSURE = ("may_be_fallback", "fallback_unchecked")
"""These count only against a component whose output the code uses."""


def find_fallbacks(engine: Engine, findings: Findings) -> Iterator[Objection]:
    """Break each component that is not dead, and object to deleting those that step in for it."""
    unread = {n: f for n, f in findings.items() if f.verdict == "dead" and f.masking.is_unread}
    unchecked: dict[str, set[str]] = defaultdict(set)
    for primary in (f for f in findings.values() if f.verdict != "dead"):
        untested = set(unread)
        most = max(engine.rule.enough, _FREE_INPUTS) if unread else 0
        for position, input in enumerate(islice(engine.inputs_of(primary.component), most)):
            # The first inputs, and then any that bring a suspect not yet met.
            suspects = {name: f for name, f in unread.items() if input.ran(name)}
            is_extra = position >= _INPUTS and untested.isdisjoint(suspects)
            untested -= suspects.keys()
            if not suspects or (is_extra and position >= _FREE_INPUTS):
                continue
            if not is_extra and engine.remove(input, primary.name).changed is None:
                for name in suspects:
                    unchecked[name].add(primary.name)
            trying = engine.for_free() if is_extra else engine
            for name in _read_on_failure(trying, input, primary, suspects, is_extra):
                del unread[name]
                yield objection("fallback", name, "redundant", others=[primary.name])
                yield objection("needed_as_fallback", name, "held", others=[primary.name])
    for name in unchecked.keys() & unread.keys():
        yield objection("may_be_fallback", name, "note", primaries=sorted(unchecked[name]))
        yield objection("fallback_unchecked", name, "held", primaries=sorted(unchecked[name]))


def _read_on_failure(
    engine: Engine, input: Input, primary: Finding, suspects: dict[str, Finding], is_extra: bool
) -> Iterator[str]:
    """Yield the suspects that matter once `primary` is dropped or raises, and remove them.

    They are taken out of `suspects`. With `is_extra`, it is only dropped.
    """
    removed = engine.remove(input, primary.name)
    dropping, raising = dict(removed.condition.edits), dict[str, Edit]({primary.name: RAISE})
    for broken in [dropping] if is_extra else [dropping, raising]:
        open = dict(suspects)
        while open:
            matters = partial(_matters, engine, input, broken, open)
            if not matters(frozenset(open)):
                break
            found = {name: open.pop(name) for name in smallest_with(matters, sorted(open))}
            # Run for real, they may fail along with the primary, and so stand in for nothing.
            others = {**dict.fromkeys(open, AS_RECORDED), **broken}
            dropped = others | {name: finding.masking.mask for name, finding in found.items()}
            has_outcome = engine.mask(input, others).outcomes[-1]
            if has_outcome and not _differ(engine, input, others, dropped):
                continue
            for name, finding in found.items():
                del suspects[name]
                yield name
                broken[name] = finding.masking.mask  # the fallback may have a fallback


def _matters(
    engine: Engine,
    input: Input,
    broken: Mapping[str, Edit],
    suspects: Mapping[str, Finding],
    dropped: NameSet,
) -> bool:
    """Whether masking the `dropped` suspects makes a difference while the `broken` masks apply."""
    # The suspects are left unexecuted on both sides, so that they cannot themselves fail or cost.
    present = {**dict.fromkeys(suspects, AS_RECORDED), **broken}
    absent = present | {name: suspects[name].masking.mask for name in dropped}
    return _differ(engine, input, present, absent)


def _differ(engine: Engine, input: Input, *sides: Mapping[str, Edit]) -> bool:
    """Whether two sets of masks give different results or, if the first stops, other requests."""
    one, other = (engine.mask(input, masks) for masks in sides)
    if one.changed is None:
        # Of parallel branches, either may be the first to make a new request.
        return one.missed != other.missed and len({_asked(engine, input, m) for m in sides}) > 1
    if one.status != other.status:
        return True
    return any(
        first is not None
        and second is not None
        and not first.same_as(second, engine.replayer.settings)
        for first, second in zip(one.outcomes, other.outcomes, strict=False)
    )


def _asked(engine: Engine, input: Input, masks: Mapping[str, Edit]) -> frozenset[str]:
    """Return every request that a masked replay would have made, had it gone on."""
    turns = engine.stubbed().run(input, Condition.of(masks, detailed=True)).spans
    return frozenset(
        recording.keys.request(span)
        for recording, turn in zip(input.recordings, turns, strict=False)
        for span in turn
        if span.kind in OUTSIDE_KINDS and not span.mask
    )


def find_read_fallbacks(
    engine: Engine, findings: Findings, components: Iterable[Component]
) -> Iterator[Objection]:
    """Object to deleting a step that is read in vain, if more of it is read once another is empty.

    Dropping it changes a request either way, so it is the words of its output that are counted.
    """
    waste = {name: finding for name, finding in findings.items() if finding.verdict in WASTE}
    primaries = [each for each in components if each.name not in waste]
    engine = engine.stubbed()
    for name, finding in waste.items():
        if not finding.could_go or finding.masking.is_unread:
            continue
        for input in islice(engine.inputs_of(finding.component), _INPUTS):
            usual = _words_read(engine, input, name, {})
            others = [
                each.name
                for each in primaries
                if input.ran(each.name)
                and name not in each.path
                and _words_read(engine, input, name, {each.name: DROP}) > usual
            ]
            if others:
                yield objection("read_more_on_failure", name, "held", primaries=others)
                break


def _words_read(engine: Engine, input: Input, name: str, broken: Mapping[str, Edit]) -> int:
    """Count the words of the requests and the answer that come from this component's output."""
    present = _words_sent(engine, input, broken)
    blanked = present and _words_sent(engine, input, {**broken, name: NULL})
    return (present - blanked).total() if blanked else 0


def _words_sent(engine: Engine, input: Input, masks: Mapping[str, Edit]) -> Counter[str]:
    """The words of a masked replay's requests and answer, or none if it did not finish.

    A step that asks again and again counts once, since a mask may only have prolonged a loop. No
    paid reply is reused, as its words would be in one of the two replays that are compared.
    """
    trial = engine.run(input, replace(Condition.of(masks, detailed=True), reuses="nothing"))
    by_step: dict[str, Counter[str]] = defaultdict(Counter)
    for recording, turn in zip(input.recordings, trial.spans, strict=False):
        for span in (span for span in turn if span.role == "root" or span.kind in OUTSIDE_KINDS):
            stored = json.loads((span.output if span.role == "root" else span.input) or "null")
            nodes = content.nodes(content.plain(recording.keys.canonical(stored)))
            text = " ".join(str(node) for node in nodes if not isinstance(node, list | dict))
            by_step[span.name] |= Counter(words_in(text))
    return sum(by_step.values(), Counter()) if trial.status == "ok" else Counter()
