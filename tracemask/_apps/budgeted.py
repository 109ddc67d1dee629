"""The kind of run that records within `--max-spend`, paying for each model call as it ends."""

from __future__ import annotations

from tracemask._apps.deadline import Abort
from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.budget import Budget
from tracemask._tracing.overseen import OverseenRun
from tracemask._tracing.runs import Frame, Sink
from tracemask_collector.spans import Span


class BudgetedRun(OverseenRun):
    """A recording that ends the app at the model call that could pass the limit."""

    is_cut_short = False

    def __init__(self, sink: Sink, entry: object, budget: Budget) -> None:
        super().__init__(sink, entry)
        self._budget = budget
        self._reserved: dict[Frame, list[Charge]] = {}

    def decide(self, frame: Frame) -> None:
        super().decide(frame)
        if frame.span.kind == "model" and self._budget.max_spend is not None:
            for outer in filter(None, [frame.replaces, *frame.ancestors()]):
                self._budget.pay([], self._reserved.pop(outer, []))  # this is the call that costs
            likely = self._budget.likely_for(frame.span)
            if not self._budget.reserve(likely):
                self.is_cut_short = True
                raise Abort
            self._reserved[frame] = likely

    def closed(self, frame: Frame) -> None:
        if frame.span.kind == "model":
            self._budget.pay(
                [] if frame.dissolved else _paid(frame.span), self._reserved.pop(frame, [])
            )
        super().closed(frame)

    def pay_for_the_rest(self) -> None:
        """Pay for the calls that are billed once the run has ended, as a batch job is."""
        self._budget.pay([c for span in self.spans if span.kind != "model" for c in _paid(span)])


def _paid(span: Span) -> list[Charge]:
    return [] if span.error else charges_of([span])
