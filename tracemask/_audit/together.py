"""Do the components that were each cleared alone matter when masked together?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from tracemask._audit.alone import weigh_rare_change
from tracemask._audit.corpus import Subject
from tracemask._audit.findings import Finding
from tracemask._audit.lab import Lab, Observation
from tracemask._audit.subsets import Names, covers, smallest_with
from tracemask._audit.unusual import unusual_inputs
from tracemask._replay.trials import Trial
from tracemask._report.wording import counted, listing

_SWEEP = 300
"""Inputs on which the unread components are masked together. It costs no model call."""
_REPLAYS_PER_ROUND = 200


class Joint:
    """Masks sets of quiet components, on the inputs most likely to show an effect."""

    def __init__(self, lab: Lab, findings: Mapping[str, Finding]) -> None:
        self.lab = lab
        self.findings = findings
        quiet = [finding for finding in findings.values() if finding.is_quiet]
        self._masks = {finding.name: finding.mask for finding in quiet}
        self._unread = {finding.name for finding in quiet if finding.is_unread}
        self.unusual = (
            unusual_inputs(lab, [f.component for f in findings.values()]) if quiet else []
        )
        tested = [seen.subject for finding in quiet for seen in finding.observations]
        self._paid_for = dict.fromkeys([*self.unusual, *tested])
        sweep = islice(lab.corpus.usable(lab.corpus.distinct), _SWEEP if self._unread else 0)
        self.subjects = list(dict.fromkeys([*self._paid_for, *sweep]))
        self.excused: dict[Subject, set[str]] = defaultdict(set)
        """Per input, the components known to change it alone."""

    def scope(self, subject: Subject, names: Iterable[str]) -> list[str]:
        allowed = self._masks if subject in self._paid_for else self._unread
        return sorted(n for n in names if n in allowed and n not in self.excused[subject])

    def trial(self, subject: Subject, names: Iterable[str], *, free: bool = False) -> Trial:
        assert subject.unmasked is not None
        masks = {name: self._masks[name] for name in self.scope(subject, names)}
        return self.lab.mask(subject, masks, free=free) if masks else subject.unmasked

    def first(
        self,
        subjects: Iterable[Subject],
        names: Collection[str],
        shows: Callable[[Subject, Trial], bool],
    ) -> tuple[Subject, Names] | None:
        """The first input on which masking `names` shows something, and the fewest that do it."""
        workers = self.lab.workers

        def tested(subject: Subject, names: Iterable[str]) -> bool:
            return shows(subject, self.trial(subject, names))

        waiting = iter(subjects)
        size = 1
        while wave := list(islice(waiting, size)):
            results = workers.map(lambda subject: tested(subject, names), wave)
            if any(results):
                witness = wave[results.index(True)]
                candidates = self.scope(witness, names)
                return witness, smallest_with(lambda some: tested(witness, some), candidates)  # noqa: B023
            size = min(size * 2, workers.count * 2 - 1)
        return None


def stand_ins(subject: Subject, trial: Trial) -> list[str]:
    """Components that ran only because of the mask."""
    return sorted(name for name in trial.components if not subject.ran(name))


def has_effect(subject: Subject, trial: Trial) -> bool:
    """A stopped replay may have one, and a component that steps in hides one."""
    return trial.changed is not False or bool(stand_ins(subject, trial))


def find_groups(joint: Joint, rank: Callable[[Names], Any]) -> Names:
    """Mark the redundant components, and return the cheapest set that must stay for their sake.

    A component is in no group only if masking everything but a cover of the known groups has no
    effect, whichever cover is left. Pairs alone would call three interchangeable backups dead.
    """
    lab, findings = joint.lab, joint.findings
    quiet = {name for name, finding in findings.items() if finding.is_quiet}
    trials = lab.workers.map(lambda s: joint.trial(s, quiet, free=True), joint.subjects)
    witnesses = [s for s, trial in zip(joint.subjects, trials, strict=True) if has_effect(s, trial)]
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
        subject, members = found
        seen = Observation(subject, joint.trial(subject, members))
        if len(members) > 1:
            groups.append(members)
            _mark_group(lab, [f for f in findings.values() if f.name in members], seen)
        elif not _mark_single(joint, findings[min(members)], seen):
            quiet -= members
            groups = [group for group in groups if group <= quiet]


def _mark_group(lab: Lab, members: list[Finding], seen: Observation) -> None:
    trial = seen.trial
    is_sure = trial.changed is False or lab.is_repeatable(seen.subject, trial)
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
    subject, trial = seen.subject, seen.trial
    if trial.changed is False:
        others = stand_ins(subject, trial)
        finding.group = sorted([finding.name, *others])
        finding.keep(f"{listing(others)} would run in its place")
        if finding.verdict == "dead":
            finding.decide("redundant", f"no effect alone, as {listing(others)} then runs instead")
        return False
    if trial.changed is None or subject in joint.unusual:
        weigh_rare_change(joint.lab, finding, seen)
        return False
    joint.excused[subject].add(finding.name)
    finding.rare_changes.append(seen)
    changed, tried = len(finding.rare_changes), len(joint.subjects)
    finding.kept_because = f"dropping it changed {counted(changed, 'outcome')} of {tried}"
    if finding.verdict == "dead" and changed >= joint.lab.rule.threshold * tried:
        finding.decide("inconclusive", f"it was cleared early, but then {finding.kept_because}")
    return finding.is_quiet
