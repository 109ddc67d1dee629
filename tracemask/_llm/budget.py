from __future__ import annotations

import threading

from tracemask_collector.errors import UsageError

_OUTAGES_BEFORE_GIVING_UP = 4


class Budget:
    """New model and retriever calls, counted across all the replays of an audit."""

    def __init__(self, limit: int | None = None) -> None:
        if limit is not None and limit < 0:
            raise UsageError("budget must be 0 or more.")
        self.limit = limit
        self.spent = 0
        self.model_calls = 0
        self.outage: str | None = None
        """Set once the model's service has failed several replays in a row."""
        self._failures = 0
        self._lock = threading.Lock()

    @property
    def spent_reason(self) -> str:
        if self.limit == 0:
            return "it needs new calls, and the budget is 0"
        return f"the budget of {self.limit} new calls is spent"

    def take(self, *, model: bool) -> bool:
        with self._lock:
            if self.limit is not None and self.spent >= self.limit:
                return False
            self.spent += 1
            self.model_calls += model
            return True

    def note_service(self, failure: str | None) -> None:
        with self._lock:
            self._failures = self._failures + 1 if failure else 0
            if self._failures >= _OUTAGES_BEFORE_GIVING_UP:
                self.outage = failure
