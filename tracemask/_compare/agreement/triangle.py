"""The statistics of the triangle test, for one look at a fixed number of inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from statistics import NormalDist

_HALVINGS = 30
_MOST_INPUTS = 20_000
_BAD_LUCK = NormalDist().inv_cdf(0.8)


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
    is_bounded: bool = True

    @property
    def excess(self) -> float:
        return self._scaled((self.variant_odd - self.recorded_odd) / max(self.inputs, 1))

    def bound(self, alpha: float) -> float:
        """Tango's upper score bound for paired shares."""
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
        """For a harmless variant to pass four times in five, at the noise seen here."""
        share = (self.variant_odd + self.recorded_odd) / max(self.inputs, 1)
        size = self.inputs + 1
        while size < _MOST_INPUTS:
            odd = share * size
            luck = min(_BAD_LUCK * math.sqrt(odd), odd)
            gained, lost = round((odd + luck) / 2), round((odd - luck) / 2)
            if Tally(self.sense, size, gained, lost, self.agreement).bound(alpha) < margin:
                return size
            size += max(size // 20, 1)
        return None

    def _scaled(self, excess: float) -> float:
        return max(min(excess / self.agreement, 1.0), -1.0) if self.agreement else 1.0


def show_an_excess(tallies: Sequence[Tally], alpha: float) -> list[Tally]:
    """Alpha is shared among the senses with enough odd ones to reach it (Tarone's rule)."""
    least = [0.5 ** (tally.variant_odd + tally.recorded_odd) for tally in tallies]
    shares = next(k for k in count(1) if sum(chance <= alpha / k for chance in least) <= k)
    return [tally for tally in tallies if tally.chance <= alpha / shares]


def chance_of_so_many(odd: int, tried: int, other_odd: int, others: int) -> float:
    """If odd ones were as likely among those tried as among the others: Fisher's exact test."""
    all_odd = odd + other_odd
    counts = range(odd, min(tried, all_odd) + 1)
    ways = sum(math.comb(tried, k) * math.comb(others, all_odd - k) for k in counts)
    return ways / math.comb(tried + others, all_odd)
