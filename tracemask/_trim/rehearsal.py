"""A plan must hold from a cold start: a cache that the recording warmed can hide a cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tracemask._experiments.corpus import Input
from tracemask._experiments.proofs import QUIET_ENVIRONMENT
from tracemask._replay.processes.fresh import CannotStart, FreshProcess
from tracemask._replay.replayer import Replayer
from tracemask._trim.cuts import Cuts, condition_of


def differs_when_cold(
    replayer: Replayer, target: str | None, cuts: Cuts, inputs: Sequence[Input], sample: int
) -> Input | None:
    """The first input on which it does, in their recorded order. It makes no model call."""
    if target is None:
        raise CannotStart("is not at the top level of a module that can be imported")
    condition = replace(condition_of(cuts, sample), free=True)
    with FreshProcess(replayer, target, QUIET_ENVIRONMENT) as process:
        for input in sorted(inputs, key=lambda each: each.entries[0].start_ns):
            warm = replayer.summarise(replayer.turns(input.recordings, condition, keep=False))
            cold = process.trial(input.recordings, condition)
            pairs = zip(warm.outcomes, cold.outcomes, strict=False)
            if any(a and not (b and a.same_as(b, replayer.settings)) for a, b in pairs):
                return input
    return None
