"""The interval for a billed saving, from the costs of two samples of conversations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

FEWEST = 100
"""Conversations on each side. With fewer, a dear kind is too often missing from both."""
_STANDARD_ERRORS = 2.6
"""For 95%. It is over 1.96 to allow for skew, and is set by benchmarks/receipts.py."""


class Spent(NamedTuple):
    """What one conversation was billed, over how many runs."""

    dollars: float
    runs: int


def per_run(sample: Sequence[Spent]) -> float:
    return math.fsum(each.dollars for each in sample) / sum(each.runs for each in sample)


def interval(before: Sequence[Spent], after: Sequence[Spent]) -> tuple[float, float] | None:
    """A 95% interval for the share of a run's cost that is saved. None if the data are too few.

    It is the delta method on the logarithm of the ratio. A sample that has missed the rare, dear
    conversations looks both cheap and steady, so each side is given the larger of the two spreads.
    """
    sides = before, after
    if min(map(len, sides)) < FEWEST or not per_run(before):
        return None
    variance = max(map(_relative_variance, sides)) * sum(1 / len(side) for side in sides)
    ratio, factor = per_run(after) / per_run(before), math.exp(_STANDARD_ERRORS * variance**0.5)
    return 1 - ratio * factor, 1 - ratio / factor


def _relative_variance(sample: Sequence[Spent]) -> float:
    """The variance of a conversation's cost, given its runs, over the square of the mean cost."""
    rate, mean = per_run(sample), math.fsum(each.dollars for each in sample) / len(sample)
    squares = math.fsum((each.dollars - rate * each.runs) ** 2 for each in sample)
    return squares / (len(sample) - 1) / mean**2 if mean else 0
