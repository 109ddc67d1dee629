"""Finding the boldest set of cuts that shows no harm, and then confirming it on unseen inputs.

The *plan* is the set of cuts chosen so far. A *screen* tries a new cut on a few inputs. To *soften*
a cut is to replace it with the next on its dial. A *witness* is an input that some cut broke.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, count, islice

from tracemask._compare.agreement.triangle import Tally
from tracemask._compare.agreement.verdicts import Agreement
from tracemask._experiments.corpus import Input
from tracemask._trim.bench import SAMPLES_APART, Bench, Harm, Seen
from tracemask._trim.cuts import Cut, Cuts, Dial

_SEARCHED = 0.3
"""The share of the inputs that the search may see. The rest are kept to confirm its plan."""
_MOST_SEARCHED = 150
_SCREEN = 6
"""The inputs on which a new cut is first tried."""
_REPEATS = 3
"""The samples of one input that show which cut is to blame for a sure harm."""
_SURE = 7
"""A harm that shows on so many samples running is taken to come every time."""
_FOR_A_RATE = 50
"""The fewest inputs that show which cut is to blame for a harm that comes by chance."""
_BLAME_SHARE = 0.4
"""Some cuts are to blame if they alone do this share of the whole plan's harm."""
_FIRST_LOOK = 0.7
"""Its share of the chance of a wrong `same`. A second look has the rest."""
_BEYOND_THE_CORE = 0.15
"""The smallest cuts, up to this share of a plan's saving, may go to get it confirmed."""
_UNCONFIRMED = "the plan could not be confirmed with it"
_SUSPICIOUS = 0.1
"""Worse answers are looked into if chance alone would give so many less often than this."""


@dataclass(frozen=True)
class Split:
    """Divides the inputs into those to search on, and those to confirm on."""

    margin: float
    alpha: float
    sensitivity: float = 1.0
    """Of the comparison, for an app that does not vary. A judge needs more inputs than values."""

    def of(
        self, inputs: Sequence[Input], unusual: Sequence[Input]
    ) -> tuple[list[Input], list[Input]]:
        """Return the inputs to search on, and those to confirm on.

        The unusual ones are searched on, as a cut's rare harm is best found early.
        """
        size = self._searched(len(inputs))
        odd = [input for input in unusual if input in inputs][: size // 4]
        plain = [input for input in inputs if input not in odd]
        return [*plain[: size - len(odd)], *odd], plain[size - len(odd) :]

    @property
    def least_inputs(self) -> int:
        """The fewest inputs with which a plan that changes answers can be found and confirmed."""
        return _SCREEN + self._least_to_confirm(self.sensitivity)

    def more_inputs(self, inputs: int, found: Agreement) -> int | None:
        """Return how many inputs to add for `found` to become `same`, or None if none would do.

        This allows for the share of them that the search takes.
        """
        more = replace(found, alpha=self.alpha * _FIRST_LOOK).more_inputs
        if more is None:
            return None
        enough = (n for n in count(inputs + 1) if n - self._searched(n) >= found.inputs + more)
        return next(enough) - inputs

    def _searched(self, inputs: int) -> int:
        size = min(math.ceil(_SEARCHED * inputs), _MOST_SEARCHED)
        # If there are too few for the judge, a plan that changes no answer can still be confirmed.
        for least in map(self._least_to_confirm, (self.sensitivity, 1)):
            if inputs - least >= _SCREEN:
                return min(size, inputs - least)
        return max(size, min(inputs, 2 * _SCREEN))

    def _least_to_confirm(self, sensitivity: float) -> int:
        return _least_to_confirm(self.margin, self.alpha * _FIRST_LOOK, sensitivity)


@cache
def _least_to_confirm(margin: float, alpha: float, sensitivity: float) -> int:
    """Return the fewest inputs that, with none marked, bound the harm under `margin`."""
    return next(n for n in count(1) if Tally("", n, 0, 0, sensitivity).bound(alpha) < margin)


@dataclass(frozen=True)
class Failure:
    """A cut that was refused, with the answer that shows why, if one does."""

    cut: Cut
    why: str
    seen: Seen | None = None


@dataclass(frozen=True)
class Look:
    """One test of a plan on the unseen inputs."""

    cuts: Cuts
    seen: Sequence[Seen]
    agreement: Agreement
    sample: int


@dataclass
class Search:
    """Builds a plan cut by cut, and makes milder or drops each one that does harm."""

    bench: Bench
    inputs: Sequence[Input]
    touches: Callable[[Cut, Input], bool] = lambda _cut, _input: True
    vet: Callable[[Cut, Cuts], Cut | str] = lambda cut, _: cut
    """Given a cut that shows no harm, and the others: the cut as it may be advised, or why not."""
    enter: Callable[[str], None] = lambda _: None
    dials: list[Dial] = field(default_factory=list)
    """Those in the plan, each starting at the cut that is in it."""
    failures: list[Failure] = field(default_factory=list)
    fixed: int = 0
    """So many of the first dials belong to an earlier stage, and are not made milder."""
    worth: Callable[[Cut], float] = lambda _: 1
    """What a cut is expected to save."""
    sample: int = 0
    _witnesses: list[Input] = field(default_factory=list)

    @property
    def cuts(self) -> Cuts:
        """The plan as it stands: the current cut of each of its dials."""
        return tuple(dial[0] for dial in self.dials)

    @property
    def _can_soften(self) -> bool:
        return len(self.dials) > self.fixed

    def admit(self, dials: Sequence[Dial]) -> None:
        """Add the cuts that pass a screen. Many are tried at once, but a deletion always alone."""
        if len(dials) == 1:
            self._admit_one(dials[0])
        elif dials:
            cuts = tuple(dial[0] for dial in dials)
            if not any(cut.deletes for cut in cuts) and self._screen(cuts) is None:
                self.dials += dials
            else:
                self.admit(dials[: len(dials) // 2])
                self.admit(dials[len(dials) // 2 :])

    def _admit_one(self, dial: Dial) -> None:
        for notch, cut in enumerate(dial):
            if harm := self._screen((cut,)):
                self._fail(cut, harm)
            elif isinstance(vetted := self.vet(cut, self.cuts), str):
                self.failures.append(Failure(cut, vetted))
            else:
                self.dials.append([vetted, *dial[notch + 1 :]])
                return

    def _screen(self, new: Cuts) -> Harm | None:
        self.enter(f"Trying {new[0].kind} at {new[0].component}{' and more' * (len(new) > 1)}")
        while True:
            others = self.cuts
            harm = self.bench.harm((*others, *new), self.screening(new))
            # A cut that harms by chance can pass its screen, and then fail every cut after it.
            if harm and others and not self._is_sure(harm, (*others, *new)):
                self.settle()
            if self.cuts == others:
                return harm

    def _is_sure(self, harm: Harm, cuts: Cuts) -> bool:
        """Whether it comes every time on its input. A few times running may still be chance."""
        if harm.is_everywhere:
            return True
        seen = harm.odd[0]
        samples = range(self.sample, self.sample + (_SURE if seen.may_vary else 1))
        return not harm.tried and all(self.bench.see(cuts, seen.input, n).is_odd for n in samples)

    def screening(self, cuts: Cuts) -> list[Input]:
        """The few inputs to screen these cuts on. Those that earlier cuts broke come first."""
        waiting = dict.fromkeys([*self._witnesses[-2:][::-1], *self.inputs])
        touched = (islice((i for i in waiting if self.touches(cut, i)), _SCREEN) for cut in cuts)
        return list(dict.fromkeys(input for inputs in touched for input in inputs))

    def settle(self) -> None:
        """Try the whole plan on all the search's inputs, and soften it until it does no harm."""
        while self._can_soften:
            self.enter("Trying the whole plan")
            inputs = list(dict.fromkeys([*reversed(self._witnesses), *self.inputs]))
            harm = self.bench.harm(self.cuts, inputs, self.sample)
            if harm is None:
                return
            self._blame(harm, self.inputs)

    def confirm(self, unseen: Sequence[Input], margin: float, alpha: float) -> Look:
        """Test the plan on `unseen`. On any harm, even within the margin, soften and retry."""
        first = self._look(unseen, margin, alpha * _FIRST_LOOK)
        dials, failures = list(self.dials), list(self.failures)
        rest = alpha * (1 - _FIRST_LOOK)
        if not (self._fall_back(first, unseen) or self._keep_the_core(first, rest)):
            return first
        self.settle()
        self.sample += SAMPLES_APART  # no reply that helped to choose the plan may confirm it
        second = self._look(unseen, margin, rest)
        if (
            self._can_soften
            and second.agreement.verdict != "same"
            and first.agreement.verdict == "same"
        ):
            self.dials, self.failures = dials, failures
            return first
        return second

    def _look(self, unseen: Sequence[Input], margin: float, alpha: float) -> Look:
        self.enter(f"Confirming the plan on {len(unseen)} unseen inputs")
        seen = self.bench.see_all(self.cuts, unseen, self.sample) if self._can_soften else []
        agreement = self.bench.panel.agreement([each.triangle for each in seen], margin, alpha)
        return Look(self.cuts, seen, agreement, self.sample)

    def _fall_back(self, look: Look, unseen: Sequence[Input]) -> bool:
        """Soften the cuts that did harm in this look. Return whether another is worth its price."""
        odd = [seen for seen in look.seen if seen.is_odd]
        is_blamed = False
        for seen in odd:
            while self._can_soften and (
                harm := self.bench.broken(self.cuts, seen.input, self.sample)
            ):
                self._blame(harm, unseen)
                is_blamed = True
        verdict = look.agreement.verdict
        if is_blamed or not (verdict == "different" or self._are_many(odd, unseen)):
            return is_blamed
        self.sample += SAMPLES_APART
        odd = [seen for seen in self.bench.see_all(self.cuts, unseen, self.sample) if seen.is_odd]
        if is_blamed := self._are_many(odd, unseen):
            self._blame(Harm(odd, unseen), unseen)
        return is_blamed or verdict != "same"

    def _keep_the_core(self, look: Look, alpha: float) -> bool:
        """After an unclear look, keep only the few cuts that give most of the saving.

        The cut that did the marked answers most harm is made milder too. Return whether that left a
        plan that a second look, at `alpha`, could confirm.
        """
        odd, agreement = [seen for seen in look.seen if seen.is_odd], look.agreement
        flawless = (
            Tally("", t.inputs, 0, 0, t.sensitivity).bound(alpha) for t in agreement.tallies
        )
        if (
            agreement.verdict != "unclear"
            or agreement.obstacle
            or max(flawless) >= agreement.margin
        ):
            return False
        if not odd or len(self.dials) < self.fixed + 2:
            return False
        place = self._culprit([(seen.input, self.sample) for seen in odd])
        self.failures.append(Failure(self.cuts[place], _UNCONFIRMED, odd[0]))
        self.soften(place)
        own = sorted(self.dials[self.fixed :], key=lambda dial: self.worth(dial[0]))
        spared = _BEYOND_THE_CORE * sum(self.worth(dial[0]) for dial in own)
        for dial, so_far in zip(own, accumulate(self.worth(dial[0]) for dial in own), strict=True):
            if so_far <= spared:
                self.dials.remove(dial)
                self.failures.append(Failure(dial[0], _UNCONFIRMED))
        return True

    def _are_many(self, odd: Sequence[Seen], among: Sequence[Input]) -> bool:
        return bool(odd) and self.bench.chance(len(odd), len(among)) < _SUSPICIOUS

    def _blame(self, harm: Harm, among: Sequence[Input]) -> None:
        """The first cut with which the plan does this harm is made milder, or dropped."""
        is_one_of_several = len(self.dials) > self.fixed + 1
        place = self._culprit(self._where_it_shows(harm, among) if is_one_of_several else [])
        self._fail(self.cuts[place], harm)
        self.soften(place)

    def _culprit(self, trials: Sequence[tuple[Input, int]]) -> int:
        """The place of the first cut with which the plan does harm on these inputs and samples."""
        bench, cuts = self.bench, self.cuts

        def excess(count: int) -> float:
            """How many more answers than usual are marked with the first `count` cuts."""
            marked = sum(bench.see(cuts[:count], *trial).is_odd for trial in trials)
            return marked - bench.noise * len(trials)

        def does_it(last: int) -> bool:
            return excess(last + 1) > _BLAME_SHARE * excess(len(cuts))

        return bisect_left(range(len(cuts) - 1), True, self.fixed, key=does_it)

    def _where_it_shows(self, harm: Harm, among: Sequence[Input]) -> list[tuple[Input, int]]:
        """The inputs, each with a sample, on which to look for the cut to blame."""
        bench, [seen, *_] = self.bench, harm.odd
        again = [(seen.input, self.sample + repeat) for repeat in range(_SURE)]
        if self._is_sure(harm, self.cuts):
            return again[:_REPEATS]
        inputs = among[: max(_FOR_A_RATE, 2 * len(harm.tried))]
        odd = [each for each in bench.see_all(self.cuts, inputs, self.sample) if each.is_odd]
        is_a_rate = harm.tried or bench.chance(len(odd), len(inputs)) < _SUSPICIOUS / 10
        return [(input, self.sample) for input in inputs] if is_a_rate else again

    def soften(self, place: int) -> None:
        """Replace the cut at this place in the plan with the next milder one, or with none."""
        milder = list(self.dials.pop(place)[1:])
        while milder and milder[0].deletes:
            if not isinstance(vetted := self.vet(milder[0], self.cuts), str):
                milder[0] = vetted
                break
            self.failures.append(Failure(milder.pop(0), vetted))
        self.dials[place:place] = [milder] if milder else []

    def _fail(self, cut: Cut, harm: Harm) -> None:
        seen = harm.odd[0]
        if harm.tried:
            why = f"{len(harm.odd)} of {len(harm.tried)} answers were worse, too many for chance"
        else:
            self._witnesses.append(seen.input)
            why = seen.triangle.complaint
        self.failures.append(Failure(cut, why, seen))
