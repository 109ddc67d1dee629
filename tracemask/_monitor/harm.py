"""The running evidence on a plan's harm: a bound that may be read at any time, and an alarm.

A conversation *leans* 1 if a criterion marks only the plan's answer, -1 if only the recorded one,
and else 0. A bet on the leans is a nonnegative supermartingale while it is unfair to the bettor.

- The bound is the least harm against which a mixture of bets has grown to 1/alpha. By Ville's
  inequality, the true harm is ever above it with probability at most alpha.
- The alarm is a Shiryaev-Roberts sum. Stakes keep being added, so that old good evidence cannot
  hide a new harm. They add up to 1 a month, whatever the traffic, and an alarm takes 1/alpha. So
  while the harm is under half the margin, there are at most alpha alarms a month on average.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

_BOUND_BETS = (0.9, 0.7, *(0.5**power for power in range(1, 9)))
_ALARM_BETS = (0.9, 0.5, 0.2, 0.08)
"""Shares of the largest bet that cannot be ruined. The small ones suit a noisy app."""
_MOST_CRITERIA = 6
"""That can show a harm: crashes, values, the judge, wording, --compare and --scorer."""
_HEAD_START = timedelta(days=1)
_MONTH = timedelta(days=31) + _HEAD_START
_HALVINGS = 20


class Marks(NamedTuple):
    """How one conversation leans. A criterion that is left out leans 0."""

    doubts: Mapping[str, int]
    """By criterion, for the bound. What nothing could read counts against the plan."""
    harms: Mapping[str, int]
    """By criterion, for the alarm."""
    sensitivities: Mapping[str, float]
    """The share of harms that each criterion marks, if this conversation needed any."""


class Harm:
    """The tallies of one plan, built by adding its conversations in the order they were marked."""

    def __init__(self, margin: float, alpha: float) -> None:
        self._margin, self._alpha = margin, alpha
        self.added = 0
        self.conversations = 0
        """Those that the bound rests on: all since the alarm last rang."""
        self.is_harmful = False
        """The alarm has rung, and the bound has not been under the margin since."""
        self.alarms = 0
        """How often it became harmful."""
        self._leans: dict[str, Counter[int]] = defaultdict(Counter)
        self._sensitivities: dict[str, tuple[float, int]] = {}
        self._wealth: dict[str, list[float]] = {}
        self._staked_until: datetime | None = None

    def add(self, marks: Marks, when: datetime) -> None:
        self.added += 1
        self.conversations += 1
        for name, lean in marks.doubts.items():
            self._leans[name][lean] += 1
        if self._bet_on_harm(marks.harms, when) >= 1 / self._alpha:
            self.alarms += not self.is_harmful
            self.is_harmful, self.conversations = True, 0
            self._leans.clear()
            self._wealth.clear()
        for name, share in marks.sensitivities.items():
            total, count = self._sensitivities.get(name, (0, 0))
            self._sensitivities[name] = total + share, count + 1
        self.is_harmful = self.is_harmful and not self.is_under(self._margin)

    def _bet_on_harm(self, leans: Mapping[str, int], when: datetime) -> float:
        """Add the stake for the time that has passed, settle each bet, and return their sum."""
        since = self._staked_until or when - _HEAD_START
        self._staked_until = max(when, since)
        stake = (self._staked_until - since) / _MONTH / (_MOST_CRITERIA * len(_ALARM_BETS))
        for name in leans:
            self._wealth.setdefault(name, [0.0] * len(_ALARM_BETS))
        for name, wealth in self._wealth.items():
            allowed = self._margin / 2 * self._sensitivity(name)
            gain = (leans.get(name, 0) - allowed) / (1 + allowed)
            for place, bet in enumerate(_ALARM_BETS):
                wealth[place] = (wealth[place] + stake) * (1 + bet * gain)
        return sum(map(sum, self._wealth.values()))

    @property
    def bound(self) -> float:
        """The share of conversations that the plan harms, net of those it helps, is under this."""
        low, high = 0.0, 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (low, middle) if self.is_under(middle) else (middle, high)
        return high

    def is_under(self, harm: float) -> bool:
        """Whether every criterion rules out so much harm. All must, so they share no alpha."""
        return all(
            self._rules_out(self._leans.get(name, Counter()), harm * self._sensitivity(name))
            for name in {*self._leans, *self._sensitivities} or {""}
        )

    def _rules_out(self, leans: Counter[int], mean: float) -> bool:
        counts = {1: leans[1], -1: leans[-1], 0: self.conversations - leans[1] - leans[-1]}
        logs = (
            sum(n * math.log1p(bet * (mean - lean) / (1 - mean)) for lean, n in counts.items())
            for bet in _BOUND_BETS
        )
        return sum(math.exp(min(each, 100)) for each in logs) >= len(_BOUND_BETS) / self._alpha

    def _sensitivity(self, name: str) -> float:
        total, count = self._sensitivities.get(name, (1, 1))
        return total / count
