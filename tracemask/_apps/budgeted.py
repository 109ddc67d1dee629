"""The kind of run that records within `--max-spend`, paying for each model call as it ends."""

from __future__ import annotations

from dataclasses import replace

from tracemask._apps.deadline import Abort
from tracemask._llm.bills import Charge, Prices, charges_of
from tracemask._llm.budget import Budget
from tracemask._tracing.overseen import OverseenRun
from tracemask._tracing.runs import Frame, Sink
from tracemask_collector.spans import Span

_MOST_BYTES_PER_TOKEN = 16
"""Of a request as JSON. A first call is refused only if it surely passes the limit."""


class Precedents:
    """The latest call of each step and of each model, by which a new one's cost is foreseen."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._latest: dict[str | None, tuple[Charge, int]] = {}

    def note(self, call: Span, charge: Charge) -> None:
        self._latest[call.name] = self._latest[call.model] = charge, len(call.input or "") or 1

    def likely(self, call: Span) -> list[Charge]:
        """What a call that is about to be made may cost. Empty while nothing can tell."""
        size = len(call.input or "")
        if known := self._latest.get(call.name) or self._latest.get(call.model):
            charge, was = known
            tokens = charge.tokens and (charge.sent * size // was, charge.tokens[1], 0)
            return [charge._replace(tokens=tokens)]
        [first] = charges_of([replace(call, model_calls=1, input_tokens=0)])
        first = first._replace(tokens=(size // _MOST_BYTES_PER_TOKEN, 0, 0))
        return [first] if first.dollars(self._prices) else []  # its reply may name a known model


class BudgetedRun(OverseenRun):
    """A recording that ends the app at the model call that could pass the limit."""

    is_cut_short = False

    def __init__(self, sink: Sink, entry: object, budget: Budget, precedents: Precedents) -> None:
        super().__init__(sink, entry)
        self._budget, self._precedents = budget, precedents
        self._reserved: dict[Frame, list[Charge]] = {}

    def decide(self, frame: Frame) -> None:
        super().decide(frame)
        if frame.span.kind == "model" and self._budget.max_spend is not None:
            for outer in filter(None, [frame.replaces, *frame.ancestors()]):
                self._budget.pay([], self._reserved.pop(outer, []))  # this is the call that costs
            likely = self._precedents.likely(frame.span)
            if not self._budget.reserve(likely):
                self.is_cut_short = True
                raise Abort
            self._reserved[frame] = likely

    def closed(self, frame: Frame) -> None:
        if frame.span.kind == "model":
            paid = [] if frame.dissolved else _paid(frame.span)
            self._budget.pay(paid, self._reserved.pop(frame, []))
            for charge in paid:
                self._precedents.note(frame.span, charge)
        super().closed(frame)

    def pay_for_the_rest(self) -> None:
        """Pay for the calls that are billed once the run has ended, as a batch job is."""
        self._budget.pay([c for span in self.spans if span.kind != "model" for c in _paid(span)])


def _paid(span: Span) -> list[Charge]:
    return [] if span.error else charges_of([span], with_prefixes=False)
