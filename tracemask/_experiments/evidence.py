"""Running an experiment on input after input, until the evidence decides.

A component is *quiet* if its mask changes the outcome on fewer inputs than the threshold, and
*live* if it does so more often than its control, by that threshold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine, Experiment, Observation
from tracemask._experiments.statistics import Rule

_STALLED_AFTER = 8
_NOISY_AFTER = 10
_PATIENCE = 5
"""A rate near the threshold never settles. Give up at this many times the inputs of a dead one."""


@dataclass
class Evidence:
    """The observations of one experiment so far, and what the sequential tests make of them."""

    rule: Rule
    observations: list[Observation] = field(default_factory=list)
    idle: list[Observation] = field(default_factory=list)
    """Those in which the mask had nothing to act on. They count for nothing."""
    noisy_after: int = _NOISY_AFTER

    @property
    def tried(self) -> int:
        return len(self.observations)

    @property
    def changes(self) -> list[Observation]:
        return [seen for seen in self.observations if seen.trial.changed]

    @property
    def stopped(self) -> list[Observation]:
        """The replays that gave no outcome.

        They count against `dead` and against `live` alike, since the ones that need a new call are
        just those in which the component was read.
        """
        return [seen for seen in self.observations if seen.trial.changed is None]

    @property
    def control_changes(self) -> int:
        return sum(bool(seen.control_changed) for seen in self.observations)

    @property
    def unequal_pairs(self) -> tuple[int, int]:
        """The counts of inputs where only the masked run changed, and where only the control."""
        only_masked = sum(seen.control_changed is False for seen in self.changes)
        only_control = sum(
            bool(seen.control_changed) for seen in self.observations if not seen.trial.changed
        )
        return only_masked, only_control

    @property
    def is_quiet(self) -> bool:
        return self.inputs_until_quiet == 0

    @property
    def is_live(self) -> bool:
        return self.rule.shows_live(*self.unequal_pairs, self.tried)

    @property
    def is_noisy(self) -> bool:
        """Whether the control changes about as often as the mask, so more inputs would not help."""
        only_masked, only_control = self.unequal_pairs
        excess = only_masked - only_control
        return (
            self.tried >= self.noisy_after
            and self.control_changes >= 3
            and excess <= self.rule.threshold * self.tried
        )

    @property
    def is_stalled(self) -> bool:
        """Whether more inputs are futile, as the mask never acts or too many replays stop."""
        stopped = len(self.stopped)
        never_acts = not self.observations and len(self.idle) >= self.rule.enough
        return never_acts or (stopped >= _STALLED_AFTER and stopped * 4 >= self.tried)

    @property
    def inputs_until_quiet(self) -> int:
        return self.rule.inputs_until_quiet(len(self.changes) + len(self.stopped), self.tried)

    @property
    def inputs_until_decision(self) -> int:
        """The fewest further inputs that could give a verdict.

        So many replays can run at once without waste.
        """
        until_live = self.rule.inputs_until_live(*self.unequal_pairs, self.tried)
        return min(self.inputs_until_quiet, until_live)

    @property
    def is_final(self) -> bool:
        """Whether to stop: a test has decided, more inputs would not help, or patience ran out."""
        spent = self.tried + len(self.idle) >= _PATIENCE * self.rule.enough
        return self.is_quiet or self.is_live or self.is_noisy or self.is_stalled or spent


def gather(
    engine: Engine,
    inputs: Iterable[Input],
    experiment: Experiment,
    *,
    until: Callable[[Evidence], bool] = lambda _: False,
    pace: Callable[[Evidence], int] | None = None,
) -> Evidence:
    """Run an experiment on the inputs, in waves, until the evidence is final or they run out.

    `until` ends it early, and `pace` says how many inputs may run before `until` is asked again.
    """
    evidence = Evidence(engine.rule, noisy_after=3 if engine.is_all_noise else _NOISY_AFTER)
    waiting = iter(inputs)
    while not evidence.is_final and not until(evidence):
        size = min(evidence.inputs_until_decision, pace(evidence) if pace else 32)
        if not (wave := list(islice(waiting, size))):
            break
        for seen in engine.observe(wave, experiment):
            (evidence.idle if seen.is_idle else evidence.observations).append(seen)
        _run_controls(engine, evidence.changes)
        # A control matters on an unchanged input only when it could take a `live` away.
        if evidence.control_changes or evidence.is_live:
            _run_controls(engine, evidence.observations)
    return evidence


def _run_controls(engine: Engine, observations: Iterable[Observation]) -> None:
    """Give a control to each observation that lacks one, and whose trial asked a model anew."""

    def run_control(seen: Observation) -> None:
        seen.control = engine.control(seen.input, seen.trial)

    lacking = [s for s in observations if s.control is None and s.trial.resampled]
    engine.workers.map(run_control, [seen for seen in lacking if seen.trial.changed is not None])
