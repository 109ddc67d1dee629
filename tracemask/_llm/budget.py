"""What a run may spend, and what it has spent.

Money is set aside for each call before it is sent, going by the last call like it. So a run may end
in the middle, and a reply far longer than those before can still pass the limit.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence

from tracemask._llm.bills import Charge, Prices

_OUTAGES_BEFORE_GIVING_UP = 4


class Budget:
    """The limits on a run's new calls and dollars, and a count of what it has spent.

    It is shared by all of the run's recordings and replays.
    """

    def __init__(
        self, limit: int | None = None, max_spend: float | None = None, prices: Prices | None = None
    ) -> None:
        self.limit = limit
        """Of the new model and retriever calls that replays make."""
        self.max_spend = max_spend
        self.prices = prices or {}
        self.spent = 0
        self.model_calls = 0
        self.paid_calls = 0
        """Model calls that were answered, in recordings too, as the next three count."""
        self.tokens = 0
        self.dollars = 0.0
        """Of the calls whose price is known."""
        self.is_priced = True
        self.is_estimated = False
        self.out_of_money: str | None = None
        """Set once `max_spend` has refused a call."""
        self.outage: str | None = None
        """Set once the model's service has failed several replays in a row."""
        self.calls_by_model: Counter[str] = Counter()
        self._reserved = 0.0
        self._failures = 0
        self._lock = threading.RLock()

    def take(self, *, model: bool, likely: Sequence[Charge] = ()) -> str | None:
        """Count one new call and `reserve` what it may cost, or return why it may not be made."""
        with self._lock:
            if self.limit is not None and self.spent >= self.limit:
                if self.limit == 0:
                    return "it needs new calls, and the budget is 0"
                return f"the budget of {self.limit} new calls is spent"
            if model and not self.reserve(likely):
                return self.out_of_money
            self.spent += 1
            self.model_calls += model
            return None

    def reserve(self, likely: Sequence[Charge]) -> bool:
        """Set aside what a call may cost until it is paid, if that fits within `max_spend`."""
        with self._lock:
            if can := self.can_afford(likely):
                self._reserved += self._dollars(likely)
            return can

    def can_afford(self, likely: Sequence[Charge]) -> bool:
        """Return whether these charges would fit within `max_spend`, beside the calls under way.

        Once it has said no it always does, so that a run stops and does not limp on.
        """
        if self.max_spend is not None and not self.out_of_money:
            if unknown := [c for c in likely if c.dollars(self.prices) is None]:
                self.out_of_money = (
                    f"--max-spend cannot be kept, as the price of {unknown[0].model or 'a model'} "
                    "or its tokens are unknown; give `prices` in [tool.tracemask], or use --budget"
                )
            elif self.dollars + self._reserved + max(self._dollars(likely), 1e-12) > self.max_spend:
                self.out_of_money = f"the next call could pass --max-spend {self.max_spend:g}"
        return not self.out_of_money

    def pay(self, charges: Sequence[Charge], reserved: Sequence[Charge] = ()) -> None:
        """Add answered model calls to the totals, and free what was `reserved` for them."""
        with self._lock:
            self._reserved -= self._dollars(reserved)
            for charge in charges:
                self.paid_calls += charge.calls
                self.tokens += charge.size
                dollars = charge.dollars(self.prices)
                self.dollars += dollars or 0
                self.is_priced &= dollars is not None
                self.is_estimated |= charge.is_estimated
                self.calls_by_model[charge.model or "unnamed"] += charge.calls

    def _dollars(self, charges: Sequence[Charge]) -> float:
        """What these charges count for against `max_spend`."""
        if self.max_spend is None:
            return 0
        return sum(charge.dollars(self.prices) or 0 for charge in charges)

    def try_service_again(self) -> None:
        """Forget an outage, so that replays call the model's service again."""
        with self._lock:
            self._failures, self.outage = 0, None

    def note_service(self, failure: str | None) -> None:
        """Count a replay that the model's service failed, or reset the count if it did not.

        Several failures in a row set `outage`.
        """
        with self._lock:
            self._failures = self._failures + 1 if failure else 0
            if self._failures >= _OUTAGES_BEFORE_GIVING_UP:
                self.outage = failure
