"""Running a set of cuts on inputs, and telling a harm from the app's own noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tracemask._apps.workers import Workers
from tracemask._compare.agreement.panel import Panel, Triangle
from tracemask._compare.agreement.statements import Answer
from tracemask._compare.agreement.triangle import chance_of_so_many
from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import Intervention
from tracemask._llm.bills import Charge
from tracemask._trim.cuts import Cuts

_FALSE_WITNESS = 0.00005
"""On each input, the chance that noise alone may pass for a broken answer."""
_MOST_REPEATS = 4
_FALSE_ALARM = 0.01


class OutOfMeans(Exception):
    """No more model calls can be made. The message says why."""


@dataclass(frozen=True)
class Run:
    answer: Answer | str
    """Or why there was none."""
    is_sampled: bool
    bill: Sequence[Charge] = ()
    acted: frozenset[Intervention] = frozenset()


@dataclass(frozen=True)
class Seen:
    input: Input
    run: Run
    triangle: Triangle

    @property
    def is_odd(self) -> bool:
        return self.triangle.lean > 0


@dataclass(frozen=True)
class Harm:
    odd: Sequence[Seen]
    tried: Sequence[Input] = ()
    """Empty if the one odd answer comes every time. Otherwise there are too many among these."""


class Bench:
    def __init__(
        self, panel: Panel[Input], run: Callable[[Cuts, Input, int], Run], workers: Workers
    ) -> None:
        """`run` takes a sample's number too. With no cuts it must ask the models anew."""
        self.panel = panel
        self._run, self._workers = run, workers
        self._seen: dict[tuple[frozenset[object], Input, int], Seen] = {}

    def use(self, panel: Panel[Input]) -> None:
        """One that has more second answers to go by."""
        self.panel = panel
        self._seen = {
            key: replace(seen, triangle=panel.triangle(seen.input, seen.run.answer))
            for key, seen in self._seen.items()
        }

    def see(self, cuts: Cuts, input: Input, sample: int = 0) -> Seen:
        key = frozenset(cuts), input, sample
        if key not in self._seen:
            run = self._run(cuts, input, sample)
            self._seen[key] = Seen(input, run, self.panel.triangle(input, run.answer))
        return self._seen[key]

    def see_all(self, cuts: Cuts, inputs: Iterable[Input], sample: int = 0) -> list[Seen]:
        return self._workers.map(lambda input: self.see(cuts, input, sample), inputs)

    def seen_with(self, cuts: Cuts) -> list[Seen]:
        """Each input that has been run with just these cuts."""
        own = (seen for key, seen in self._seen.items() if key[0] == frozenset(cuts))
        return list({seen.input: seen for seen in own}.values())

    def harm(self, cuts: Cuts, inputs: Sequence[Input], sample: int = 0) -> Harm | None:
        """It stops at the first sign, so put the likeliest inputs first."""
        harm = self._first_sign(cuts, inputs, sample)
        if harm and harm.tried:  # so many looks at a rate give false alarms, and each costs a cut
            again = self._first_sign(cuts, inputs, sample + _MOST_REPEATS)
            return again and harm
        return harm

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
        seen = self.see(cuts, input, sample)
        return (
            Harm([seen]) if self._stays_odd(cuts, input, sample) and self._is_steady(seen) else None
        )

    def _stays_odd(self, cuts: Cuts, input: Input, sample: int = 0) -> bool:
        """Whether the answer is odd, in one sense, too many times running to be noise."""
        senses = None
        for repeat in range(self._repeats):
            seen = self.see(cuts, input, sample + repeat)
            own = seen.triangle.variant.keys() - seen.triangle.recorded
            senses = own if senses is None else senses & own
            if not senses or not seen.run.is_sampled:
                break
        return bool(senses)

    def _is_steady(self, seen: Seen) -> bool:
        """On an input that the app itself finds hard, its two answers may agree by luck."""
        if not seen.run.is_sampled or isinstance(seen.run.answer, str):
            return True
        controls = range(1, self._repeats - 1)
        return not any(self.see((), seen.input, sample).is_odd for sample in controls)

    @property
    def noise(self) -> float:
        """About how often an answer is the odd one with nothing cut. It is half of a pair's."""
        return (self.panel.noisy + 1) / (2 * len(self.panel.twins) + 2)

    @property
    def _repeats(self) -> int:
        return min(max(math.ceil(math.log(_FALSE_WITNESS, self.noise)), 2), _MOST_REPEATS)

    def chance(self, odd: int, tried: int) -> float:
        """Of so many odd ones, beside those among the app's own answers."""
        return chance_of_so_many(odd, tried, self.panel.noisy, 2 * len(self.panel.twins))


SAMPLES_APART = 2 * _MOST_REPEATS
"""Samples this far apart share no reply, even when an input is repeated."""
