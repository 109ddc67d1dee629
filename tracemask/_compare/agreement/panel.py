"""The senses that suit one app, chosen and checked on its own answers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Generic, Literal, TypeVar

from tracemask._compare.agreement import damage, senses
from tracemask._compare.agreement.senses import Sense
from tracemask._compare.agreement.statements import Answer, Statement
from tracemask._compare.agreement.triangle import Tally, show_an_excess
from tracemask._compare.agreement.vocabulary import Vocabulary

Key = TypeVar("Key", bound=Hashable)
Verdict = Literal["same", "different", "unclear"]

_PLANTED_ON = 30
_CAUGHT = 0.4
"""Of each kind of planted damage, the share that must show."""
_RELIABLE = 0.8


@dataclass(frozen=True)
class Triangle:
    """On one input: by sense, how the variant is odd, and whether the recorded answer is."""

    variant: Mapping[str, str]
    recorded: frozenset[str]
    is_verbatim: bool = False
    """The variant is the recorded answer, letter for letter."""

    @property
    def lean(self) -> int:
        """1 against the variant, -1 for it. A gain in one sense does not make up for a loss."""
        return 1 if self.variant.keys() - self.recorded else -bool(self.recorded - {*self.variant})

    @property
    def complaint(self) -> str:
        """The first two that differ in their verb, as "lacks" may come from several senses."""
        by_verb: dict[str, str] = {}
        for oddity in self.variant.values():
            by_verb.setdefault(oddity.partition(" ")[0], oddity)
        return "; ".join(islice(by_verb.values(), 2))


@dataclass(frozen=True)
class Agreement:
    tallies: Sequence[Tally]
    margin: float
    alpha: float
    missed: Sequence[str] = ()
    """The kinds of planted damage that the senses did not notice."""
    against_own_noise: Sequence[Tally] | None = None
    """Where the noise before an edit is unknown, `tallies` count every difference as a harm."""

    @property
    def inputs(self) -> int:
        return self.tallies[0].inputs

    @cached_property
    def bound(self) -> float:
        return max(tally.bound(self.alpha) for tally in self.tallies if tally.is_bounded)

    @cached_property
    def excesses(self) -> list[Tally]:
        return show_an_excess(self.against_own_noise or self.tallies, self.alpha)

    @property
    def verdict(self) -> Verdict:
        if self.excesses:
            return "different"
        return "same" if self.bound < self.margin and not self.missed else "unclear"

    @property
    def more_inputs(self) -> int | None:
        """That `same` would take. None: no number would do."""
        needed = [t.inputs_needed(self.margin, self.alpha) for t in self.tallies if t.is_bounded]
        if self.missed or None in needed:
            return None
        return max(filter(None, needed)) - self.inputs


class Panel(Generic[Key]):
    def __init__(
        self,
        pairs: Mapping[Key, tuple[Answer, Answer]],
        given: Sequence[Sense] = (),
        *,
        minds_wording: bool = True,
        earlier: Sequence[Answer] = (),
    ) -> None:
        """`pairs`: each input's recorded and second answers. `given`: the user's senses.

        An answer that stands in for its own second says nothing of the app's noise.
        """
        self.pairs = pairs
        self.twins = {key: (a, b) for key, (a, b) in pairs.items() if a is not b} or pairs
        statements = [(one.said, other.said) for one, other in self.twins.values()]
        vocabulary = Vocabulary(statements, [answer.said for answer in earlier])
        self.is_english = vocabulary.is_english
        self._habits = dict.fromkeys(pairs, vocabulary.without(Statement(), Statement()))
        self._habits |= {k: vocabulary.without(a.said, b.said) for k, (a, b) in self.twins.items()}
        self._given = given
        self._agreements: dict[str, float] = {}
        self.senses: list[Sense] = [senses.LostFacts(), senses.AddedFacts(), senses.LostPoint()]
        self.senses += [senses.Opposite()] if self.is_english else []
        recorded = earlier or [one for one, _ in pairs.values()]
        self._writes = any(answer.targets for answer in recorded)
        alike = [one.targets == other.targets for one, other in self.twins.values()]
        effects = senses.SIDE_EFFECTS if fmean(alike or [1]) >= _RELIABLE else senses.TARGETS
        self.senses += [effects] if self._writes else []
        self.senses += given
        self.missed = self._missed_by(self.senses)
        if minds_wording:
            self._add_if_useful(senses.STEADY_WORDS, _RELIABLE)
            if not self.is_english:
                self._add_if_useful(senses.NewWords(), _RELIABLE)
            is_bounded = self._add_if_useful(senses.USUAL_WORDS, math.inf)
            if not is_bounded and self._agreement(senses.USUAL_WORDS) >= _RELIABLE:
                self.senses.append(replace(senses.USUAL_WORDS, is_bounded=False))
        self.senses += [senses.LostHabit()] if vocabulary.has_habits else []

    def triangle(self, key: Key, variant: Answer | str) -> Triangle:
        """A text says why the variant gave no answer."""
        if isinstance(variant, str) or self._writes_unlike_the_app(variant):
            return self._odd_in_every_sense(variant)
        return self._triangle(key, variant, self.senses)

    def difference(self, key: Key, answer: Answer | str, reference: Answer) -> Triangle:
        """With no third answer to excuse any of it."""
        if isinstance(answer, str) or self._writes_unlike_the_app(answer):
            return self._odd_in_every_sense(answer)
        return self._difference(key, answer, reference)

    def own_noise(self, key: Key) -> Triangle:
        """How the first of the input's two answers differs from the second."""
        return self._difference(key, *self.pairs[key])

    def _difference(self, key: Key, answer: Answer, reference: Answer) -> Triangle:
        habits, used = self._habits[key], () if _are_alike(answer, reference) else self.senses
        found = {each.name: each.oddity(answer, reference, reference, habits) for each in used}
        return Triangle({name: oddity for name, oddity in found.items() if oddity}, frozenset())

    def _writes_unlike_the_app(self, answer: Answer) -> bool:
        """An app that never writes has no sense for side effects."""
        return bool(answer.targets) and not self._writes

    def _odd_in_every_sense(self, answer: Answer | str) -> Triangle:
        why = answer if isinstance(answer, str) else "it has side effects that the app has not"
        return Triangle({sense.name: why for sense in self.senses}, frozenset())

    def tallies(self, triangles: Collection[Triangle], *, scaled: bool = True) -> list[Tally]:
        def tally(sense: Sense) -> Tally:
            leans = Counter(
                (sense.name in t.variant) - (sense.name in t.recorded) for t in triangles
            )
            agreement = self._agreement(sense) if scaled else 1.0
            return Tally(
                sense.name, len(triangles), leans[1], leans[-1], agreement, sense.is_bounded
            )

        return list(map(tally, self.senses))

    def agreement(self, triangles: Collection[Triangle], margin: float, alpha: float) -> Agreement:
        """What the senses would miss does not matter if no answer changed at all."""
        missed = () if all(each.is_verbatim for each in triangles) else self.missed
        return Agreement(self.tallies(triangles), margin, alpha, missed)

    @cached_property
    def noisy(self) -> int:
        """The inputs on which the app's own two answers differ in some sense."""
        return sum(
            bool(
                self._difference(key, one, other).variant
                or self._difference(key, other, one).variant
            )
            for key, (one, other) in self.twins.items()
        )

    def _add_if_useful(self, sense: Sense, reliable: float) -> bool:
        """If the app agrees with itself in it so often, or if it shows damage that others miss."""
        missed = self._missed_by([*self.senses, sense]) if self.missed else []
        if is_useful := missed != self.missed or self._agreement(sense) >= reliable:
            self.senses.append(sense)
            self.missed = missed
        return is_useful

    def _triangle(self, key: Key, variant: Answer, used: Sequence[Sense]) -> Triangle:
        (recorded, second), habits = self.pairs[key], self._habits[key]
        if _are_alike(variant, recorded):
            return Triangle({}, frozenset(), is_verbatim=True)
        oddities = {each.name: each.oddity(variant, recorded, second, habits) for each in used}
        return Triangle(
            {name: oddity for name, oddity in oddities.items() if oddity},
            frozenset(each.name for each in used if each.oddity(recorded, variant, second, habits)),
        )

    def _agreement(self, sense: Sense) -> float:
        if sense.name not in self._agreements:
            each = [
                _are_alike(*pair) or sense.agreement(*pair, self._habits[key])
                for key, pair in self.twins.items()
            ]
            self._agreements[sense.name] = fmean(each or [1])
        return self._agreements[sense.name]

    def _missed_by(self, used: Sequence[Sense]) -> list[str]:
        """A sense of the user's says what matters, so then only a wrong answer must show."""
        planted: Counter[str] = Counter()
        caught: Counter[str] = Counter()
        for kind, key, variant in self._planted:
            if kind == damage.ANOTHERS or not self._given:
                triangle = self._triangle(key, variant, used)
                planted[kind] += 1
                caught[kind] += bool(triangle.variant.keys() - triangle.recorded)
        return [kind for kind, count in planted.items() if caught[kind] < _CAUGHT * count]

    @cached_property
    def _planted(self) -> list[tuple[str, Key, Answer]]:
        keys = list(islice(self.twins, _PLANTED_ON))
        found = []
        for key in keys:
            strangers = [self.pairs[other][0] for other in keys if other != key]
            results = damage.damaged(
                *self.pairs[key], strangers, self._habits[key], self.is_english
            )
            found += [(kind, key, variant) for kind, variant in results]
        return found


def _are_alike(one: Answer, other: Answer) -> bool:
    """By their text, as Python takes True for 1."""
    return one is other or repr(one.tree) == repr(other.tree)
