"""Which words an app keeps when it answers again, and which come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracemask._compare.agreement.statements import LABEL_WORDS, Fact, Statement
from tracemask._values.words import is_function_word, words_in

_STEADY = 0.85
"""Of the answers that use a word, the share whose twin uses it too. So are the next two."""
_OPTIONAL = 0.6
_INVARIABLE = 0.93
_BY_INPUT = 0.4
"""Cohen's kappa, from which a word's use is taken to depend on the input."""
_ERRATIC = 0.15
_PROSE = 0.2
_RARE = 2
"""A word that is used on this many inputs or fewer is taken to behave as the other rare ones do."""
_PRIOR_WEIGHT = 3
_ENOUGH = 3
_ENGLISH_SHARE = 0.15
_PROSE_WORDS = 6


class Vocabulary:
    def __init__(
        self, pairs: Sequence[tuple[Statement, Statement]], earlier: Sequence[Statement] = ()
    ) -> None:
        """`earlier`: answers of the app before an edit, one an input. What all say is steady."""
        self._inputs = len(pairs)
        self._kept: Counter[str] = Counter()
        """By word, the inputs on which both answers use it."""
        self._used: Counter[str] = Counter()
        for one, other in pairs:
            self._kept.update(_all_words(one) & _all_words(other))
            self._used.update(_all_words(one) | _all_words(other))
        uses = Counter(word for said in earlier for word in _all_words(said))
        self._always = {word for word, count in uses.items() if count >= _STEADY * len(earlier)}
        self._erratic = _erratic(pairs)
        places = Counter(place for one, _ in pairs for place in one.prose | _many_labels(one))
        self._prose = {place for place, count in places.items() if count > _PROSE * len(pairs)}
        """Where a text may be short by chance, and is no label for that."""
        rare = [word for word, inputs in self._used.items() if inputs <= _RARE]
        kept = sum(self._kept[word] for word in rare)
        self._prior = (2 * kept + 1) / (kept + sum(self._used[word] for word in rare) + 1)
        prose = [words_in(text) for one, _ in pairs for text in one.points]
        words = [word for sentence in prose if len(sentence) >= _PROSE_WORDS for word in sentence]
        english = sum(len(word) > 2 and is_function_word(word) for word in words)
        self.is_english = 3 * english >= _ENGLISH_SHARE * len(words)

    def is_habit(self, kept: int, uses: int) -> bool:
        """Whether the app mostly uses a word, yet by chance and whatever the input."""
        by_chance, again = uses / max(2 * self._inputs - 2, 1), 2 * kept / max(uses, 1)
        return _OPTIONAL <= again < _INVARIABLE and again - by_chance < _BY_INPUT * (1 - by_chance)

    @property
    def has_habits(self) -> bool:
        return any(
            self.is_habit(kept, kept + self._used[word]) for word, kept in self._kept.items()
        )

    def without(self, one: Statement, other: Statement) -> Habits:
        """As the other inputs show it. An input's own pair would flatter its recorded answer."""
        return Habits(self, _all_words(one), _all_words(other))


@dataclass(frozen=True)
class Habits:
    _vocabulary: Vocabulary
    _one: set[str]
    _other: set[str]
    _minds_habits: bool = False

    @property
    def minding_habits(self) -> Habits:
        return replace(self, _minds_habits=True)

    def is_steady(self, word: str, *, strictly: bool = False) -> bool:
        kept, uses = self._counts(word)
        likely = (2 * kept + _PRIOR_WEIGHT * self._vocabulary._prior) / (uses + _PRIOR_WEIGHT)
        least = _INVARIABLE if strictly else _STEADY
        is_steady = likely >= least and not self._vocabulary.is_habit(kept, uses)
        return is_steady or word in self._vocabulary._always

    def is_optional(self, word: str) -> bool:
        """Such as a greeting, which the app itself gives or leaves out as it likes."""
        kept, uses = self._counts(word)
        is_loose = uses >= _ENOUGH and 2 * kept < _OPTIONAL * uses
        is_habit = not self._minds_habits and self._vocabulary.is_habit(kept, uses)
        return (is_loose or is_habit) and word not in self._vocabulary._always

    def matters(self, fact: Fact) -> bool:
        if not self._vocabulary._erratic.isdisjoint(_slots(fact)):
            return False
        prose = self._vocabulary._prose
        is_wording = fact.kind == "name" or (fact.kind == "label" and fact.place in prose)
        return not (is_wording and self.is_optional(fact.word))

    def is_new(self, word: str) -> bool:
        return self._counts(word)[1] == 0

    def _counts(self, word: str) -> tuple[int, int]:
        """Inputs on which both answers use it, and answers that use it."""
        own = word in self._one, word in self._other
        kept = self._vocabulary._kept[word] - all(own)
        return kept, kept + self._vocabulary._used[word] - any(own)


def _erratic(pairs: Sequence[tuple[Statement, Statement]]) -> set[tuple[str, ...]]:
    """The slots whose facts hardly ever come twice, such as a field that holds an id."""
    stated: Counter[tuple[str, ...]] = Counter()
    kept: Counter[tuple[str, ...]] = Counter()
    for one, other in pairs:
        stated.update(slot for fact in one.facts for slot in _slots(fact))
        kept.update(slot for fact in one.facts if other.holds(fact) for slot in _slots(fact))
    return {slot for slot, n in stated.items() if n > 2 * _ENOUGH and kept[slot] < _ERRATIC * n}


def _many_labels(said: Statement) -> set[str]:
    """The chunks of a stream are short, and yet prose."""
    labels = Counter(fact.place for fact in said.facts if fact.kind == "label")
    return {place for place, count in labels.items() if count > 2 * LABEL_WORDS}


def _slots(fact: Fact) -> list[tuple[str, ...]]:
    return [(fact.kind, fact.place), (fact.kind, fact.place, fact.cue)]


def _all_words(said: Statement) -> set[str]:
    return said.words | said.contrasts.keys() | {fact.word for fact in said.facts}
