"""The bill of one replay: what the app would have paid for its calls, in their order."""

from __future__ import annotations

from collections.abc import Iterable

from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.bills import Charge, charges_of
from tracemask._llm.prefixes import prefixes_of
from tracemask._replay.conditions import Condition
from tracemask_collector.spans import Attribute, Span


class ReplayBill:
    """Collects the charges of a replay's calls, whether they are served or made."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self.charges: list[Charge] = []

    def add(self, spans: Iterable[Span]) -> list[Charge]:
        """Add the model calls among these spans, and return their charges."""
        added = [
            charge_with(self._condition.marking({*span.path, span.name}), span)
            for span in spans
            if span.model_calls
        ]
        self.charges += added
        return added


def charge_with(marking: RequestEdit | None, call: Span) -> Charge:
    """Price a model call as if it had these cache marks.

    If it was sent with others, its cache reads are predicted (`is_foreseen`), and not reported.
    """
    [charge] = charges_of([call])
    if marking and charge.prefixes:
        charge = charge._replace(prefixes=prefixes_of(call, marking))
    is_as_sent = call.attributes.get(Attribute.MARKED) == (repr(marking) if marking else None)
    return charge if is_as_sent else charge._replace(is_foreseen=True)
