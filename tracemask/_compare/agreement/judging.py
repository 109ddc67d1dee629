"""Putting answers before a judge, once it has passed its gate."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tracemask._apps.workers import MOST, Workers
from tracemask._compare.agreement.answers import Answer, Pair
from tracemask._compare.agreement.blind_judge import BlindJudge, Unreadable
from tracemask._compare.agreement.damage import Planted, planted
from tracemask._llm.speakers import CannotAsk, OverBudget, Unanswered

GATE_CASES = 20
_FEWEST_CASES = 3
_PLANTED_ON = 60
_FIRST_WAVE = 5
"""Enough to refuse a judge that names nothing."""
_MOST_MISSED = 0.2
_MOST_MISNAMED = 0.2


@dataclass(frozen=True)
class GateResult:
    """How a judge did on damage that was planted in the app's own answers."""

    cases: int
    missed: Counter[str]
    """By kind, the damaged answers that it did not name."""
    misnamed: int
    """The intact answers that it named. Each case has two."""
    fault: str | None
    """Why some case got no verdict, if one did not."""

    def passes(self, cases: int) -> bool:
        """Whether its faults are few enough for so many cases."""
        return (
            self.missed.total() <= _MOST_MISSED * cases
            and self.misnamed <= _MOST_MISNAMED * 2 * cases
        )

    def __str__(self) -> str:
        missed = ", ".join(kind for kind, _ in self.missed.most_common())
        return (
            f"it named {self.cases - self.missed.total()} of {self.cases} answers that were "
            f"damaged on purpose{f' (it missed {missed})' * bool(missed)}, and {self.misnamed} of "
            f"{2 * self.cases} intact ones{f'; {self.fault}' * bool(self.fault)}"
        )


class Judging:
    """Finds a judge when one is first needed, and tries it on planted damage."""

    def __init__(self, candidates: Iterable[BlindJudge], *, may_spend: bool = True) -> None:
        """The first of `candidates` that replies is the one tried.

        Without `may_spend`, a reply that is not stored means that there is no judge.
        """
        self._candidates, self._may_spend = candidates, may_spend
        self._lock = threading.Lock()
        self.workers = Workers(MOST // 2)
        """A judge's calls share nothing, so they run side by side even where the app's cannot."""
        self.tried_on = _PLANTED_ON
        """The gate plants its damage in so many of the first pairs."""
        self.judge: BlindJudge | None = None
        self.gate: GateResult | None = None
        self.refusal: str | None = None
        """Why there is no judge."""

    def admit(self, pairs: Sequence[Pair], prose: Callable[[Answer], str]) -> None:
        """Set `judge` or `refusal`, once. Raises `OverBudget` if the gate cannot be paid for."""
        with self._lock:
            if not (self.judge or self.refusal):
                try:
                    self._choose(planted(pairs[: self.tried_on], prose, GATE_CASES), prose)
                except Unanswered as why:
                    if isinstance(why, OverBudget) and self._may_spend:
                        raise
                    self.refusal = str(why)

    def _choose(self, cases: Sequence[Planted], prose: Callable[[Answer], str]) -> None:
        failure = Unanswered("the app calls no model over HTTP")
        if len(cases) < _FEWEST_CASES:
            raise Unanswered("there are too few answers to try a judge on")
        for judge in self._candidates:
            try:
                self.gate = gate = self._try(judge, cases, prose)
            except OverBudget:
                raise
            except Unanswered as why:
                failure = why
                continue
            if not gate.passes(len(cases)):
                raise Unanswered(f"the judge {judge.model} failed its gate: {gate}")
            self.judge = judge
            return
        raise failure

    def _try(
        self, judge: BlindJudge, cases: Sequence[Planted], prose: Callable[[Answer], str]
    ) -> GateResult:
        def named(case: Planted, missed_on: type[Unanswered] = Unanswered) -> dict[int, str]:
            try:
                return judge.worse(case.pair[0].input, [*map(prose, (case.damaged, *case.pair))])
            except CannotAsk:
                raise
            except missed_on as why:
                faults.append(str(why))
                return {}

        def gate() -> GateResult:
            done = zip(cases, marks, strict=False)
            missed = Counter(case.kind for case, worse in done if 0 not in worse)
            misnamed = sum(len(worse.keys() - {0}) for worse in marks)
            return GateResult(len(marks), missed, misnamed, next(iter(faults), None))

        faults: list[str] = []
        marks = [named(cases[0], Unreadable)]  # alone, as an endpoint's refusal shows at once
        for wave in (cases[1:_FIRST_WAVE], cases[_FIRST_WAVE:]):
            if gate().passes(len(cases)):
                marks += self.workers.map(named, wave)
        return gate()
