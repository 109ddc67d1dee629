"""The statistics of the triangle test, for one look at a fixed number of inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import NormalDist

_HALVINGS = 30
_MOST_INPUTS = 100_000


@dataclass(frozen=True)
class Tally:
    """In one sense."""

    sense: str
    inputs: int
    variant_odd: int
    """Inputs on which the variant is an odd one out and the recorded answer is not."""
    recorded_odd: int
    agreement: float
    """How often two unmasked answers agree. Only then can a harm show."""

    @property
    def excess(self) -> float:
        return self._scaled((self.variant_odd - self.recorded_odd) / max(self.inputs, 1))

    def bound(self, alpha: float) -> float:
        """Tango's upper score bound for paired shares (Statistics in Medicine, 1998)."""
        n, gained, lost = self.inputs, self.variant_odd, self.recorded_odd
        if not n:
            return 1.0
        z = NormalDist().inv_cdf(1 - alpha)

        def is_plausible(excess: float) -> bool:
            linear = -gained - lost + (2 * n - gained + lost) * excess
            share = (math.sqrt(linear**2 + 8 * n * lost * excess * (1 - excess)) - linear) / (4 * n)
            spread = math.sqrt(max(n * (2 * share + excess * (1 - excess)), 0))
            return n * excess - (gained - lost) < z * spread

        low, high = max((gained - lost) / n, 0.0), 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if is_plausible(middle) else (low, middle)
        # With next to no odd ones the approximation is too kind, and the exact bound is known.
        exact = 1 - alpha ** (1 / n) if gained >= lost else 0
        return self._scaled(max(high, exact))

    @property
    def chance(self) -> float:
        """Of so many of the odd ones being the variant's if it were as good: the sign test."""
        odd = self.variant_odd + self.recorded_odd
        ways = sum(math.comb(odd, k) for k in range(self.recorded_odd + 1))
        return ways / (1 << odd)

    def inputs_needed(self, margin: float, alpha: float) -> int | None:
        """For the bound to come under the margin, if new inputs are like these."""
        for size in (round(max(self.inputs, 1) * 1.1**step) for step in count()):
            share = size / max(self.inputs, 1)
            gained, lost = round(self.variant_odd * share), round(self.recorded_odd * share)
            grown = replace(self, inputs=size, variant_odd=gained, recorded_odd=lost)
            if grown.bound(alpha) < margin:
                return size
            if size > _MOST_INPUTS:
                break
        return None

    def _scaled(self, excess: float) -> float:
        return max(min(excess / self.agreement, 1.0), -1.0) if self.agreement else 1.0


def show_an_excess(tallies: Sequence[Tally], alpha: float) -> list[Tally]:
    """Alpha is shared among the senses with enough odd ones to reach it (Tarone, 1990)."""
    least = [0.5 ** (tally.variant_odd + tally.recorded_odd) for tally in tallies]
    shares = next(k for k in count(1) if sum(chance <= alpha / k for chance in least) <= k)
    return [tally for tally in tallies if tally.chance <= alpha / shares]
