"""All that is known about a component, and the one rule that makes a verdict of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tracemask._experiments.components import Component
from tracemask._experiments.engine import Observation
from tracemask._experiments.evidence import Evidence
from tracemask._report.results import WASTE, Cost, Placebo, Quality, Verdict
from tracemask._verdicts.masking import Masking
from tracemask._verdicts.objections import Objection

_STRONGEST_FIRST: tuple[Verdict, ...] = ("unauditable", "live", "inconclusive", "redundant", "dead")
_FOR_A_RARE_BRANCH = {
    "read_by_untried_code",
    "needed_as_fallback",
    "fallback_unchecked",
    "has_untried_code",
}


def verdict_of(objections: Iterable[Objection]) -> Verdict:
    """Return the strongest verdict that any objection implies, or `inconclusive` if none does.

    So a check can add a doubt, and never take one away.
    """
    implied = {objection.implies for objection in objections}
    return next((verdict for verdict in _STRONGEST_FIRST if verdict in implied), "inconclusive")


@dataclass(frozen=True)
class Finding:
    """A component, with every objection that the checks have raised about it."""

    component: Component
    objections: tuple[Objection, ...] = ()
    """In the order they were raised. The first says what masking it alone showed."""
    content_is_read: bool = False
    """The null mask changes the outcome, although dropping the component may not."""
    saving: Cost | None = None
    quality: Quality | None = None
    placebo: Placebo | None = None
    halves: tuple[Verdict, Verdict] | None = None

    def plus(self, objections: Iterable[Objection]) -> Finding:
        """Return the finding with those of the objections added that are about its component."""
        own = [each for each in objections if each.component == self.name]
        return replace(self, objections=(*self.objections, *own)) if own else self

    def has(self, *codes: str) -> bool:
        """Whether any of its objections has one of these codes."""
        return any(objection.code in codes for objection in self.objections)

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.objections)

    @property
    def holds(self) -> set[str]:
        """The codes of the objections that hold it back from removal."""
        return {objection.code for objection in self.objections if objection.implies == "held"}

    @property
    def could_go(self) -> bool:
        """Whether it is dead or redundant, and no objection holds it."""
        return self.verdict in WASTE and not self.holds

    @property
    def is_deferrable(self) -> bool:
        """Whether it is kept only for a branch that no input took, and so need run only there."""
        is_spare = "read_by_untried_code" in self.holds and self.holds <= _FOR_A_RARE_BRANCH
        return self.verdict in WASTE and self.masking.is_unread and is_spare

    @property
    def evidence(self) -> Evidence | None:
        """The measurement of the latest objection that has one."""
        return next((o.evidence for o in reversed(self.objections) if o.evidence), None)

    @property
    def observations(self) -> list[Observation]:
        return self.evidence.observations if self.evidence else []

    @property
    def rare_changes(self) -> list[Observation]:
        """Trials in which it alone changed the outcome, or may have, outside its measurement."""
        return [o.example for o in self.objections if o.example and "others" not in o.facts]

    @property
    def group(self) -> list[str]:
        """The components together with which it has an effect, itself included."""
        others = {name for o in self.objections for name in o.facts.get("others", ())}
        return sorted({self.name, *others}) if others else []

    @property
    def is_quiet(self) -> bool:
        """Whether it is dead, or inconclusive with no change in any of its trials.

        One that may be a guard which stops runs is not.
        """
        if self.verdict == "dead":
            return True
        if self.verdict != "inconclusive" or self.has("may_stop_runs"):
            return False
        seen = self.observations + self.rare_changes
        return bool(self.observations) and all(each.trial.changed is False for each in seen)

    @property
    def masking(self) -> Masking:
        return Masking(self.component, self.observations)

    def presuming_enough_inputs(self) -> Finding:
        """Return the finding as it would be if further inputs went as these did.

        The other rules can then be run.
        """
        objections = (
            replace(each, implies="dead") if each.code == "too_few_inputs" else each
            for each in self.objections
        )
        return replace(self, objections=tuple(objections))


Findings = Mapping[str, Finding]


def with_objections(findings: Findings, objections: Iterable[Objection]) -> dict[str, Finding]:
    """Return the findings with each objection added to that of its component."""
    raised = list(objections)
    return {name: finding.plus(raised) for name, finding in findings.items()}
