"""Putting the app's variables and containers back as they were, after replays with a mask."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tracemask._tracing.app_state import AppState
from tracemask_collector.spans import OUTSIDE_KINDS


class Memory:
    """A copy of the app's state, kept from the start of a replay until none is under way.

    Replays that overlap share it, since none can tell its own changes from another's. What only a
    model or a retriever changes is left, as their calls are real.
    """

    def __init__(self) -> None:
        self.state: AppState | None = None
        self._replays = 0
        self._lock = threading.RLock()

    @contextmanager
    def restored(self, entry: object) -> Iterator[None]:
        with self._lock:
            self._replays += 1
            self.state = self.state or AppState(OUTSIDE_KINDS)
        try:
            self.keep(entry)
            yield
        finally:
            with self._lock:
                self._replays -= 1
                if self.state and not self._replays:
                    state, self.state = self.state, None
                    state.restore()

    def keep(self, *functions: object) -> None:
        """Add what a component reaches, before it runs. A framework hides it from the entry."""
        with self._lock:
            if self.state:
                self.state.add(*functions)
