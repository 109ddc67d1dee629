"""Do the components that were each cleared alone matter when masked together?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from tracemask._audit.checks.effect import weigh_rare_change
from tracemask._audit.findings import Finding
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine, Observation
from tracemask._experiments.subsets import Names, covers, smallest_with
from tracemask._experiments.unusual import unusual_inputs
from tracemask._replay.trials import Trial
from tracemask._report.wording import counted, listing

_SWEEP = 300
"""Inputs on which the unread components are masked together. It costs no model call."""
_REPLAYS_PER_ROUND = 200


class Joint:
    """Masks sets of quiet components, on the inputs most likely to show an effect."""

    def __init__(self, engine: Engine, findings: Mapping[str, Finding]) -> None:
        self.engine = engine
        self.findings = findings
        quiet = [finding for finding in findings.values() if finding.is_quiet]
        self._masks = {finding.name: finding.mask for finding in quiet}
        self._unread = {finding.name for finding in quiet if finding.is_unread}
        self.unusual = (
            unusual_inputs(engine, [f.component for f in findings.values()]) if quiet else []
        )
        tested = [seen.input for finding in quiet for seen in finding.observations]
        self._paid_for = dict.fromkeys([*self.unusual, *tested])
        sweep = islice(engine.corpus.usable(engine.corpus.distinct), _SWEEP if self._unread else 0)
        self.inputs = list(dict.fromkeys([*self._paid_for, *sweep]))
        self.excused: dict[Input, set[str]] = defaultdict(set)
        """Per input, the components known to change it alone."""

    def scope(self, input: Input, names: Iterable[str]) -> list[str]:
        allowed = self._masks if input in self._paid_for else self._unread
        return sorted(n for n in names if n in allowed and n not in self.excused[input])

    def trial(self, input: Input, names: Iterable[str], *, free: bool = False) -> Trial:
        assert input.unmasked is not None
        masks = {name: self._masks[name] for name in self.scope(input, names)}
        return self.engine.mask(input, masks, free=free) if masks else input.unmasked

    def first(
        self,
        inputs: Iterable[Input],
        names: Collection[str],
        shows: Callable[[Input, Trial], bool],
    ) -> tuple[Input, Names] | None:
        """The first input on which masking `names` shows something, and the fewest that do it."""
        workers = self.engine.workers

        def tested(input: Input, names: Iterable[str]) -> bool:
            return shows(input, self.trial(input, names))

        waiting = iter(inputs)
        size = 1
        while wave := list(islice(waiting, size)):
            results = workers.map(lambda input: tested(input, names), wave)
            if any(results):
                witness = wave[results.index(True)]
                candidates = self.scope(witness, names)
                return witness, smallest_with(lambda some: tested(witness, some), candidates)  # noqa: B023
            size = min(size * 2, workers.count * 2 - 1)
        return None


def stand_ins(input: Input, trial: Trial) -> list[str]:
    """Components that ran only because of the mask."""
    return sorted(name for name in trial.components if not input.ran(name))


def has_effect(input: Input, trial: Trial) -> bool:
    """A stopped replay may have one, and a component that steps in hides one."""
    return trial.changed is not False or bool(stand_ins(input, trial))


def find_groups(joint: Joint, rank: Callable[[Names], Any]) -> Names:
    """Mark the redundant components, and return the cheapest set that must stay for their sake.

    A component is in no group only if masking everything but a cover of the known groups has no
    effect, whichever cover is left. Pairs alone would call three interchangeable backups dead.
    """
    engine, findings = joint.engine, joint.findings
    quiet = {name for name, finding in findings.items() if finding.is_quiet}
    trials = engine.workers.map(lambda s: joint.trial(s, quiet, free=True), joint.inputs)
    witnesses = [s for s, trial in zip(joint.inputs, trials, strict=True) if has_effect(s, trial)]
    groups: list[Names] = []
    while True:
        options = covers(groups, rank)
        few = witnesses[: max(8, _REPLAYS_PER_ROUND // len(options))]
        searches = (
            joint.first(witnesses if cover is options[0] else few, quiet - cover, has_effect)
            for cover in options
        )
        if (found := next(filter(None, searches), None)) is None:
            return options[0]
        input, members = found
        seen = Observation(input, joint.trial(input, members))
        if len(members) > 1:
            groups.append(members)
            _mark_group(engine, [f for f in findings.values() if f.name in members], seen)
        elif not _mark_single(joint, findings[min(members)], seen):
            quiet -= members
            groups = [group for group in groups if group <= quiet]


def _mark_group(engine: Engine, members: list[Finding], seen: Observation) -> None:
    trial = seen.trial
    is_sure = trial.changed is False or engine.is_repeatable(seen.input, trial)
    for finding in members:
        others = [member.name for member in members if member is not finding]
        finding.group = sorted({*finding.group, *(member.name for member in members)})
        if trial.changed and not finding.rare_changes:
            finding.group_change = seen
        if is_sure and finding.verdict == "dead":
            effect = "changes the outcome" if trial.changed else "makes another component run"
            finding.decide(
                "redundant", f"no effect alone, but masking it with {listing(others)} {effect}"
            )
        elif is_sure and finding.verdict == "inconclusive":
            finding.reason += f"; masking it with {listing(others)} changes the outcome"
        elif finding.verdict == "dead":
            why = trial.reason if trial.changed is None else "the change may be sampling noise"
            finding.decide(
                "inconclusive",
                f"no effect alone, but it may have one with {listing(others)}: {why}",
            )


def _mark_single(joint: Joint, finding: Finding, seen: Observation) -> bool:
    """Account for an effect that it has alone after all. Returns whether it is still quiet."""
    input, trial = seen.input, seen.trial
    if trial.changed is False:
        others = stand_ins(input, trial)
        finding.group = sorted([finding.name, *others])
        finding.keep(f"{listing(others)} would run in its place")
        if finding.verdict == "dead":
            finding.decide("redundant", f"no effect alone, as {listing(others)} then runs instead")
        return False
    if trial.changed is None or input in joint.unusual:
        weigh_rare_change(joint.engine, finding, seen)
        return False
    joint.excused[input].add(finding.name)
    finding.rare_changes.append(seen)
    changed, tried = len(finding.rare_changes), len(joint.inputs)
    finding.kept_because = f"dropping it changed {counted(changed, 'outcome')} of {tried}"
    if finding.verdict == "dead" and changed >= joint.engine.rule.threshold * tried:
        finding.decide("inconclusive", f"it was cleared early, but then {finding.kept_because}")
    return finding.is_quiet
