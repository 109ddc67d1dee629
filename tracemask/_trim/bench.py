"""Running a set of cuts on inputs, and telling a harm from the app's own noise.

An answer is *odd* if a criterion marks it as worse than the uncut app's own two. A *sample* numbers
the repeats of a run, each of which gets its own replies from the models.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tracemask._apps.workers import Workers
from tracemask._compare.agreement.answers import Answer
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.triangle import fisher_p_value
from tracemask._compare.agreement.verdicts import Triangle
from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import Intervention
from tracemask._llm.bills import Charge
from tracemask._trim.cuts import Cuts

_FALSE_WITNESS = 0.00005
"""On each input, the chance that noise alone may pass for a broken answer."""
_MOST_REPEATS = 4
_FALSE_ALARM = 0.01
_WAVES = (1, 3, 6)


@dataclass(frozen=True)
class CutRun:
    """What the app did on one input, with some cuts made."""

    answer: Answer | str
    """Or why there was none."""
    is_sampled: bool
    bill: Sequence[Charge] = ()
    acted: frozenset[Intervention] = frozenset()


@dataclass(frozen=True)
class Seen:
    """One input's run with some cuts, and the marks that it got beside the app's own answers."""

    input: Input
    run: CutRun
    triangle: Triangle

    @property
    def is_odd(self) -> bool:
        return bool(self.triangle.against_variant)

    @property
    def may_vary(self) -> bool:
        """Whether another sample could be marked otherwise."""
        return self.run.is_sampled or self.triangle.is_judged


@dataclass(frozen=True)
class Harm:
    """The answers that show some cuts to be harmful."""

    odd: Sequence[Seen]
    tried: Sequence[Input] = ()
    """Empty if the one odd answer comes every time. Otherwise there are too many among these."""
    is_everywhere: bool = False
    """It showed on each of several inputs."""


class Bench:
    """Runs sets of cuts, and remembers what each gave. Any method may raise `CannotAsk`."""

    def __init__(
        self, panel: Panel[Input], run: Callable[[Cuts, Input, int], CutRun], workers: Workers
    ) -> None:
        """`run` takes a sample's number too. With no cuts it must ask the models anew."""
        self.panel = panel
        self._run, self._workers = run, workers
        self._seen: dict[tuple[frozenset[object], Input, int], Seen] = {}

    def use(self, panel: Panel[Input]) -> None:
        """Switch to a panel that has more second answers, and mark every remembered run anew."""
        self.panel = panel
        for key, seen in self._seen.items():
            [triangle] = panel.triangles([(seen.input, seen.run.answer)], sample=key[2])
            self._seen[key] = Seen(seen.input, seen.run, triangle)

    def see(self, cuts: Cuts, input: Input, sample: int = 0) -> Seen:
        """Run the app on one input with these cuts and mark its answer, unless already done."""
        return self.see_all(cuts, [input], sample)[0]

    def see_all(self, cuts: Cuts, inputs: Iterable[Input], sample: int = 0) -> list[Seen]:
        """Run the app on the inputs with these cuts and mark the answers, unless already done.

        The app runs on as many inputs at once as it can bear, and then the judge on all.
        """
        made = frozenset(cuts)
        keys = [(made, input, sample) for input in inputs]
        new = [input for _, input, _ in dict.fromkeys(k for k in keys if k not in self._seen)]
        runs = self._workers.map(lambda input: self._run(cuts, input, sample), new)
        answers = zip(new, (run.answer for run in runs), strict=True)
        for seen in map(Seen, new, runs, self.panel.triangles(answers, sample)):
            self._seen[made, seen.input, sample] = seen
        return [self._seen[key] for key in keys]

    def seen_with(self, cuts: Cuts) -> list[Seen]:
        """One result for each input that has been run with just these cuts."""
        own = (seen for key, seen in self._seen.items() if key[0] == frozenset(cuts))
        return list({seen.input: seen for seen in own}.values())

    def harm(self, cuts: Cuts, inputs: Sequence[Input], sample: int = 0) -> Harm | None:
        """Look for a harm. It stops at the first sign, so put the likeliest inputs first."""
        harm = self._everywhere(cuts, inputs, sample) or self._first_sign(cuts, inputs, sample)
        if harm and harm.tried:  # so many looks at a rate give false alarms, and each costs a cut
            again = self._first_sign(cuts, inputs, sample + _MOST_REPEATS)
            return again and harm
        return harm

    def _everywhere(self, cuts: Cuts, inputs: Sequence[Input], sample: int) -> Harm | None:
        """The harm, if it shows on all of the first few inputs.

        Most harmful cuts are that plain. Repeats of one input would show it too, but those must
        take turns, and need controls.
        """
        if len(inputs) < _WAVES[-1] or self.noise ** _WAVES[-1] > _FALSE_WITNESS:
            return None
        for count in _WAVES:
            seen = self.see_all(cuts, inputs[:count], sample)
            if not all(each.is_odd and each.may_vary for each in seen):
                return None
        return Harm(seen[:1], is_everywhere=True)

    def _first_sign(self, cuts: Cuts, inputs: Sequence[Input], sample: int) -> Harm | None:
        odd: list[Seen] = []
        tried = inputs[:0]
        while (start := len(tried)) < len(inputs):
            # Most harms show at once, and a wide first wave would pay for all of it.
            tried = inputs[: start + min(self._workers.count, 2 * start + 1)]
            for seen in self.see_all(cuts, tried[start:], sample):
                if seen.is_odd:
                    if harm := self.broken(cuts, seen.input, sample):
                        return harm
                    odd.append(seen)
            if odd and self.chance(len(odd), len(tried)) < _FALSE_ALARM:
                return Harm(odd, tried)
        return None

    def broken(self, cuts: Cuts, input: Input, sample: int = 0) -> Harm | None:
        """The harm, if these cuts make this one input's answer worse every time.

        Another model gets some inputs wrong and others right. So where the app varies by itself,
        one input counts only against the other cuts, and a model is judged by its net loss.
        """
        seen = self.see(cuts, input, sample)
        marks = seen.triangle.against_variant
        if self.panel.is_blind and self.panel.unread(seen.triangle):
            return Harm([seen])
        others = tuple(cut for cut in cuts if not cut.changes_model)
        is_excusable = not isinstance(seen.run.answer, str) and others != cuts
        if is_excusable and not any(map(self.panel.is_steady, marks)):
            return self.broken(others, input, sample) if others else None
        is_broken = self._stays_odd(cuts, input, sample) and self._is_steady(seen)
        return Harm([seen]) if is_broken else None

    def _stays_odd(self, cuts: Cuts, input: Input, sample: int = 0) -> bool:
        """Whether the answer is odd, by one criterion, too many times running to be noise."""
        marks = None
        for repeat in range(self._repeats):
            seen = self.see(cuts, input, sample + repeat)
            own = seen.triangle.against_variant
            marks = own if marks is None else marks & own
            if not marks or not seen.may_vary:
                break
        return bool(marks)

    def _is_steady(self, seen: Seen) -> bool:
        """Whether the uncut app keeps getting this input right. Two answers may agree by luck."""
        if not seen.run.is_sampled or isinstance(seen.run.answer, str):
            return True
        controls = range(1, self._repeats - 1)
        return not any(self.see((), seen.input, sample).is_odd for sample in controls)

    @property
    def noise(self) -> float:
        """About how often an answer is the odd one with nothing cut."""
        marked, answers = self.panel.own_marks()
        return (marked + 1) / (answers + 2)

    @property
    def _repeats(self) -> int:
        return min(max(math.ceil(math.log(_FALSE_WITNESS, self.noise)), 2), _MOST_REPEATS)

    def chance(self, odd: int, tried: int) -> float:
        """The chance of so many marked answers, given how many of the app's own are marked."""
        return fisher_p_value(odd, tried, *self.panel.own_marks())


SAMPLES_APART = 2 * _MOST_REPEATS
"""Samples this far apart share no reply, even when an input is repeated."""
