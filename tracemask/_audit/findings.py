from __future__ import annotations

from dataclasses import dataclass, field

from tracemask._experiments.components import Component
from tracemask._experiments.engine import LADDER, Observation
from tracemask._experiments.evidence import Evidence
from tracemask._interventions.edits import DROP, Mask
from tracemask._report.results import Placebo, Quality, Verdict


@dataclass
class Finding:
    """A verdict in the making. `dead` is provisional until the groups have been searched."""

    component: Component
    verdict: Verdict
    reason: str
    evidence: Evidence | None = None
    content_is_read: bool = False
    """The null mask changes the outcome, although dropping the component does not."""
    skippable: bool = False
    group: list[str] = field(default_factory=list)
    kept_because: str | None = None
    group_change: Observation | None = None
    rare_changes: list[Observation] = field(default_factory=list)
    """Found by looking for them, so they are no part of the rate."""
    may_back_up: set[str] = field(default_factory=set)
    """Components whose failure could not be played through, as the replay stopped."""
    guards_a_run: bool = False
    """Without it, a run that the app refused goes on."""
    quality: Quality | None = None
    placebo: Placebo | None = None
    halves: tuple[Verdict, Verdict] | None = None
    halves_disagree: bool = False

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def observations(self) -> list[Observation]:
        return self.evidence.observations if self.evidence else []

    @property
    def is_quiet(self) -> bool:
        """Cleared alone, or on its way there but for the number of inputs."""
        if self.verdict == "dead":
            return True
        seen = self.observations + self.rare_changes
        if self.guards_a_run:
            return False
        unchanged = all(observation.trial.changed is False for observation in seen)
        return self.verdict == "inconclusive" and bool(self.observations) and unchanged

    @property
    def is_unread(self) -> bool:
        """Masking it never altered a request."""
        return all(seen.trial.missed is None for seen in self.observations)

    @property
    def mask(self) -> Mask:
        """The mask nearest to deleting on which the app ran every time."""
        needed = [seen.mask for seen in self.observations if seen.stood_in_for_drop]
        return max(needed, key=LADDER.index, default=DROP)

    def decide(self, verdict: Verdict, reason: str) -> None:
        self.verdict, self.reason = verdict, reason

    def keep(self, because: str) -> None:
        self.kept_because = self.kept_because or because
