"""Replaying a plan on its holdout's conversations, and marking the answers as `trim` does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from tracemask._apps.stored_traces import StoredTrace
from tracemask._compare.agreement.answers import Answer, Pair
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.verdicts import ANY, Triangle, tally_of_field
from tracemask._experiments.agreement import Comparer
from tracemask._experiments.components import adapters_in
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._llm.speakers import CannotAsk
from tracemask._monitor.harm import Marks
from tracemask._replay.conditions import SECOND_ANSWER, Condition
from tracemask._replay.trials import Trial
from tracemask._sessions.session import Session
from tracemask._sessions.settings import SessionSettings
from tracemask_collector.spans import Attribute

WITH_PLAN = Condition(with_plan=True, detailed=True)
REFERENCE = 20
"""The conversations that tell values from prose, and on which the judge is tried."""

Keep = Callable[[Sequence[StoredTrace], Marks], None]


class _Spent(Exception):
    """The budget is used up. The conversation under way is the first of the next round."""


class HoldoutTest(Session[SessionSettings]):
    """One round's replays of a plan. Its `Sample` holds the conversations, in the order to try."""

    def run(self, counted: int, keep: Keep) -> tuple[list[Input], list[str]]:
        """Hand `keep` the marks of each conversation, until the budget is spent.

        The first `counted` have been marked before, and only serve as the reference. Return those
        that can give no evidence, and warnings.
        """
        self._useless: list[Input] = []
        with self._replaying(None):
            engine = self._engine_for(self._stored_conversations())
            used = adapters_in(self._recorded, list(engine.corpus.by_trace))
            self._require_proofs(self._prove(used))
            try:
                self._mark(engine, set(engine.corpus.inputs[:counted]), keep)
            except _Spent:
                pass
            except CannotAsk as why:
                if self.budget.spent != self.budget.limit:
                    self._warnings.append(f"The plan's test was cut short, as {why}.")
        return self._useless, list(dict.fromkeys(self._warnings))

    def _mark(self, engine: Engine, counted: set[Input], keep: Keep) -> None:
        answered = self._answered(engine, counted)
        reference = dict(islice(answered, REFERENCE))
        if len(reference) < REFERENCE:
            return
        # With the same reference each round, the replies to the judge's gate are paid for once.
        comparer = self._comparer(engine, list(reference))
        comparer.judging.tried_on = REFERENCE
        pairs = dict(comparer.pairs(engine, list(reference)))
        for waiting in (reference.items(), answered):
            for input, trial in waiting:
                if trial is not None:
                    own = pairs | dict(comparer.pairs(engine, [input]))
                    keep(input.entries, self._marks_of(comparer, own, input, trial))

    def _answered(
        self, engine: Engine, counted: set[Input]
    ) -> Iterator[tuple[Input, Trial | None]]:
        """Yield the inputs that have a second answer, each with the plan's trial unless counted."""
        inputs = engine.corpus.inputs
        for place, input in enumerate(inputs):
            if not input.is_checked:
                engine.corpus.check(inputs[place : place + REFERENCE])
            if input.unmasked is None:
                self._useless.append(input)
            elif input in counted:
                if self._is_evidence(input, engine.run(input, SECOND_ANSWER)):
                    yield input, None
            elif self._is_evidence(input, trial := engine.run(input, WITH_PLAN)) and (
                self._is_evidence(input, engine.run(input, SECOND_ANSWER))
            ):
                yield input, trial

    def _is_evidence(self, input: Input, trial: Trial) -> bool:
        """Whether the trial's answer, or its lack, is the app's doing and not a provider's."""
        if trial.status == "budget":
            raise _Spent
        if trial.fate.is_lost or self.budget.outage:
            raise CannotAsk(trial.reason or self.budget.outage or "a provider is not answering")
        # After a refusal the app's own request was sent, so the answer is not the plan's.
        is_refused = any(Attribute.PLAN_REFUSED in s.attributes for t in trial.spans for s in t)
        if is_refused or trial.status in ("failed", "unmaskable"):
            self._useless.append(input)
            return False
        return True

    def _marks_of(
        self, comparer: Comparer, pairs: dict[Input, Pair], input: Input, trial: Trial
    ) -> Marks:
        panel = comparer.panel(pairs)
        answer: Answer | str = comparer.answer_of(input, trial)
        [triangle] = panel.triangles([(input, answer)])
        if fault := self._judge_calls.last_failure:
            raise CannotAsk(fault)
        self._warnings += comparer.warnings(panel)
        return self._leans(panel, triangle)

    def _leans(self, panel: Panel[Input], triangle: Triangle) -> Marks:
        found = panel.agreement([triangle], self.settings.margin, 1 - self.settings.confidence)
        self._warnings += filter(None, [found.obstacle])
        fields = [
            tally_of_field(name, [triangle], 1 - panel.field_noise.get(name, 0))
            for name in triangle.fields[0] | triangle.fields[1]
        ]
        tallies = [*fields, *found.tallies]
        doubts = {each.criterion: each.variant_odd - each.recorded_odd for each in tallies}
        doubts[ANY] = 1 if found.obstacle else bool(triangle.variant) - bool(triangle.recorded)
        shares = {each.criterion: each.sensitivity for each in tallies}
        return Marks(
            {name: lean for name, lean in doubts.items() if lean},
            {each.criterion: each.variant_odd - each.recorded_odd for each in found.evidence},
            {} if triangle.is_verbatim else shares | {ANY: min(shares.values())},
        )
