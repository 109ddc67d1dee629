"""Giving an answer a score, by whichever scorer the user chose.

- A scorer's scale is 0 to 1, widened to hold every score. A crash scores the bottom. In `trim` and
  `verify`, the lower of the new and the recorded answer is marked, if it is lower by a tenth of the
  scale. A score that cannot be read is missing, never 0, and with over a tenth missing the effect
  is unclear.
- If over 80% of the recorded answers score 0, a loss could hardly show, so no component gets *no
  measurable gain*. Nor is one listed if unusual inputs scored worse, or a write differed, without
  it.
- A judge may be a reasoning model. As an audit's scorer, it draws a warning if it is the app's own
  model.

A plain help takes 8 inputs, no gain at least 36, and an audit gives up at 300.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tracemask._apps.calling import settled
from tracemask._apps.cases import Case
from tracemask._compare.comparisons import Comparison, comparison_named
from tracemask._compare.judge import Grader, Judge
from tracemask._llm.speakers import Asker
from tracemask._source.untraced import untraced
from tracemask._values.content import as_text, plain
from tracemask._values.encoding import to_tree
from tracemask._values.names import suggest
from tracemask_collector.errors import UsageError

Scorer = str | Judge | Callable[[Case, Any], Any]

_BUILT_IN = ("expected", "judge")


@dataclass(frozen=True)
class Score:
    """An answer's score on each dimension, and their weighted mean."""

    total: float
    dimensions: Mapping[str, float]


def weighted(dimensions: Mapping[str, float], weights: Mapping[str, float]) -> Score | None:
    """Return the weighted mean of the dimensions that are present, or None if none has weight."""
    used = {name: weights.get(name, 1.0) for name in dimensions}
    if not any(used.values()):
        return None
    total = sum(dimensions[name] * weight for name, weight in used.items()) / sum(used.values())
    return Score(total, dimensions)


class Scoring:
    """The user's scorer behind one interface: a match with `expected`, a judge, or a function."""

    def __init__(self, scorer: Scorer, compare: str | Comparison, own_calls: Asker) -> None:
        if isinstance(scorer, str) and scorer not in _BUILT_IN:
            raise UsageError(f"There is no scorer {scorer!r}. {suggest(scorer, _BUILT_IN)}")
        if not (isinstance(scorer, str | Judge) or callable(scorer)):
            raise UsageError(f"A scorer is a function or a Judge, not a {type(scorer).__name__}.")
        self._scorer = scorer = Judge() if scorer == "judge" else scorer
        self._compare = compare
        self.grader = Grader(scorer, own_calls) if isinstance(scorer, Judge) else None
        self.weights = scorer.weights if isinstance(scorer, Judge) else {}
        own_name = getattr(scorer, "__name__", "function")
        self.name = "judge" if self.grader else scorer if isinstance(scorer, str) else own_name
        self.lowest, self.highest = 0.0, 1.0
        """The scale: 0 to 1, widened to hold every score so far."""

    @property
    def scale(self) -> float:
        return self.highest - self.lowest

    def score(self, case: Case, answer: Any) -> Score | None:
        """Score an answer, or return None if it has no score, which is not a score of 0.

        A judge may raise `Unanswered`.
        """
        score = weighted(self._dimensions(case, answer), self.weights)
        if score is not None:
            self.lowest = min(self.lowest, score.total)
            self.highest = max(self.highest, score.total)
        return score

    def _dimensions(self, case: Case, answer: Any) -> dict[str, float]:
        if self.grader is not None:
            expected = None if case.expected is None else text_of(case.expected)
            return self.grader.score(text_of(case.input), expected, text_of(answer))
        if not callable(self._scorer):
            return {} if case.expected is None else {"match": self._matches(case.expected, answer)}
        try:
            with untraced():
                given = settled(self._scorer(case, answer))
            named = given if isinstance(given, Mapping) else {"score": given}
            numbers = {str(name): float(n) for name, n in named.items() if n is not None}
        except Exception as error:
            raise ScorerFailed(f"The scorer should give a number, but raised {error!r}.") from error
        return {name: number for name, number in numbers.items() if math.isfinite(number)}

    def _matches(self, expected: Any, answer: Any) -> float:
        """Return 1 if the answer matches the expected one, and otherwise 0.

        Free text also matches if it holds the expected words, unless the comparison is "exact" or
        the user's own function.
        """
        same = comparison_named(self._compare)
        if callable(self._compare):
            return float(bool(settled(same(expected, answer))))
        if same(plain(to_tree(expected)), plain(to_tree(answer))):
            return 1.0
        is_text = isinstance(answer, str | int | float) and self._compare != "exact"
        return float(is_text and contains(text_of(answer), text_of(expected)))


def contains(answer: str, expected: str) -> bool:
    """Return whether `expected` is in `answer` as whole words: "5" is not in "15" or "3.5"."""
    words = r"\s+".join(map(re.escape, expected.strip().rstrip(".").split()))
    return bool(words and re.search(rf"(?<!\w)(?<!\d[.,]){words}(?![.,]\d|\w)", answer, re.I))


class ScorerFailed(UsageError):
    """The error for a user's scorer that raised, or gave something other than numbers."""


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else as_text(to_tree(value))
