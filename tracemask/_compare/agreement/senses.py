"""The ways in which one answer of three can be the odd one out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from tracemask._apps.cases import Case
from tracemask._compare import facts, semantic
from tracemask._compare.agreement.statements import Answer, Fact, Statement
from tracemask._compare.agreement.vocabulary import Habits

_SHOWN = 4
_COSINE_GAP = 0.1
_NEAR = 0.75


class Sense(ABC):
    name: str
    is_bounded = True
    """False: it can show a difference, but `same` does not wait for its bound."""

    @abstractmethod
    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        """How `answer` differs from what the other two agree on, if it does."""

    @abstractmethod
    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        """The chance that damage would show beside these two. Where they differ, it cannot."""


class LostFacts(Sense):
    name = "lost facts"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        agreed = (
            f for f in _facts(habits, one, other) if one.said.holds(f) and other.said.holds(f)
        )
        return _listed("lacks", _once(fact for fact in agreed if not answer.said.holds(fact)))

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        stated = _facts(habits, one, other)
        lacked = [{f for f in stated if not each.said.holds(f)} for each in (one, other)]
        disputed = [{(fact.kind, fact.place) for fact in each} for each in lacked]
        if disputed[0] & disputed[1]:
            return 0.0
        return 1 - sum(map(len, lacked)) / max(len(stated), 1)


class AddedFacts(LostFacts):
    name = "added facts"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        own = _facts(habits, answer)
        new = (fact for fact in own if not (one.said.holds(fact) or other.said.holds(fact)))
        return _listed("adds", _once(new))


class LostPoint(Sense):
    name = "lost points"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        for sentence, words in shared_points(one.said, other.said, habits):
            if 3 * len(words & answer.said.words) < len(words):
                return f"leaves out {sentence[:120]!r}"
        return None

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        has_points = any(len(_needed(words, habits)) > 1 for words in one.said.points.values())
        return float(not has_points or bool(shared_points(one.said, other.said, habits)))


class LostHabit(Sense):
    """Such as a sign-off that the app itself forgets now and then. That is too noisy to bound."""

    name = "lost habits"
    is_bounded = False

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        trio = answer, one, other, habits.minding_habits
        return LostFacts().oddity(*trio) or LostPoint().oddity(*trio)

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        return 1.0


class Opposite(Sense):
    name = "opposites"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        said, first, second = answer.said, one.said, other.said
        if flipped := _flipped(said, first, habits) & _flipped(said, second, habits):
            return _listed("turns round", flipped)
        own, *others = (_contrasts(each, habits) for each in (said, first, second))
        rows = {row for row, _ in own.keys() - others[0].keys() - others[1].keys()}
        lost = (others[0].keys() & others[1].keys()) - own.keys()
        return _listed("contradicts", (others[0][each] for each in lost if each[0] in rows))

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        return float(self.oddity(one, other, other, habits) is None)


@dataclass(frozen=True)
class KeptWords(Sense):
    """It needs no grammar, so it serves any language, and facts that have no capital or digit."""

    name: str
    strictly: bool
    is_bounded: bool = True

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        lost = (one.said.words & other.said.words) - answer.said.words
        return _listed("lacks", self._steady(lost, habits))

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        return float(not self._steady(one.said.words ^ other.said.words, habits))

    def _steady(self, words: set[str], habits: Habits) -> list[str]:
        return [word for word in words if habits.is_steady(word, strictly=self.strictly)]


STEADY_WORDS = KeptWords("steady words", strictly=True)
USUAL_WORDS = KeptWords("usual words", strictly=False)
"""A real model now and then says "send back" for "return", which is noise to a bound."""


class NewWords(Sense):
    """For a language whose negations we do not know."""

    name = "new words"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        own = answer.said.words - one.said.words - other.said.words
        return _listed("adds", (w for w in own if habits.is_new(w) or habits.is_steady(w)))

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        orders = (one, other, other), (other, one, one)
        return float(not any(self.oddity(*order, habits) for order in orders))


class Embeddings(Sense):
    name = "embeddings"

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        gap = _cosine(one, other) - max(_cosine(answer, one), _cosine(answer, other))
        return "means something else" if gap > _COSINE_GAP else None

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        return float(_cosine(one, other) >= _NEAR)


@dataclass(frozen=True)
class Sameness(Sense):
    name: str
    same: Callable[[Answer, Answer], bool]
    complaint: str

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        is_odd = self.same(one, other) and not (self.same(one, answer) or self.same(other, answer))
        return self.complaint if is_odd else None

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        return float(self.same(one, other))


SIDE_EFFECTS = Sameness("side effects", lambda a, b: a.targets == b.targets, "writes otherwise")
TARGETS = replace(SIDE_EFFECTS, same=lambda a, b: a.targets.keys() == b.targets.keys())
"""For an app whose number of writes varies, as that of a stream's chunks does."""


class Scores(Sense):
    """Only a lower score is odd."""

    def __init__(
        self, name: str, score: Callable[[Case, Any], float | None], step: Callable[[], float]
    ) -> None:
        """`step`: the least difference that counts, which may grow as scores widen the scale."""
        self.name = name
        self._score, self._step = score, step
        self._scores: dict[Answer, list[float | None]] = {}

    def oddity(self, answer: Answer, one: Answer, other: Answer, habits: Habits) -> str | None:
        for own, first, second in zip(*map(self._of, (answer, one, other)), strict=False):
            if first is None or second is None:
                continue
            if own is None:
                return "gets no score"
            if min(first, second) - own >= self._step():
                return f"scores {own:g} against {min(first, second):g}"
        return None

    def agreement(self, one: Answer, other: Answer, habits: Habits) -> float:
        pairs = zip(self._of(one), self._of(other), strict=False)
        return float(all(a is None or b is None or abs(a - b) < self._step() for a, b in pairs))

    def _of(self, answer: Answer) -> list[float | None]:
        if answer not in self._scores:
            self._scores[answer] = [self._score(*turn) for turn in answer.turns]
        return self._scores[answer]


def shared_points(one: Statement, other: Statement, habits: Habits) -> list[tuple[str, set[str]]]:
    """The sentences of either whose words are mostly in both, each with those words."""
    both = one.words & other.words
    points = (
        (text, _needed(words, habits)) for s in (one, other) for text, words in s.points.items()
    )
    return [
        (text, words & both)
        for text, words in points
        if len(words & both) >= max(len(words) / 2, 2)
    ]


def _needed(words: set[str], habits: Habits) -> set[str]:
    return {word for word in words if not habits.is_optional(word)}


def _facts(habits: Habits, *answers: Answer) -> set[Fact]:
    return {fact for answer in answers for fact in answer.said.facts if habits.matters(fact)}


def _contrasts(said: Statement, habits: Habits) -> dict[tuple[int, int], str]:
    words = (word for word in said.contrasts if not habits.is_optional(word))
    return {contrast: word for word in words for contrast in said.contrasts[word]}


def _flipped(one: Statement, other: Statement, habits: Habits) -> set[str]:
    def denied(first: Statement, second: Statement) -> set[str]:
        own = first.words - second.words
        bare = {word.removeprefix(prefix) for word in own for prefix in facts.NEGATING_PREFIXES}
        by_prefix = bare - first.words
        return ((first.negated - first.affirmed) | by_prefix) & (second.affirmed - second.negated)

    flipped = denied(one, other) | denied(other, one)
    return _needed(flipped, habits) | (flipped & {"yes"})


def _cosine(one: Answer, other: Answer) -> float:
    return semantic.similarity(" ".join(one.said.points), " ".join(other.said.points))


def _once(found: Iterable[Fact]) -> Iterable[Fact]:
    """An answer that is also saved would state each fact twice."""
    plainest_last = sorted(found, key=lambda fact: (len(fact.place), fact.place), reverse=True)
    return {fact.word or fact.place: fact for fact in plainest_last}.values()


def _listed(verb: str, things: Iterable[object]) -> str | None:
    shown = sorted(set(map(str, things)))[:_SHOWN]
    return f"{verb} {', '.join(map(repr, shown))}" if shown else None
