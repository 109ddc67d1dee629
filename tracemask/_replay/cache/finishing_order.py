"""For an app that gathers results as they come: replies are served in their recorded order."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Sequence

from tracemask._replay.cache.recordings import Recording
from tracemask_collector.spans import Span

IN_ORDER = "tracemask.in_order"
"""Set on a recording's root, in memory, so that it reaches every process that replays it."""

_PATIENCE = 1.0
"""Seconds with no progress, after which the calls that are waited for are taken not to come."""
_HEAD_START = {True: 0.003, False: 0.03}
"""Seconds for the app to gather one reply before the next, by whether they share a thread."""
_SURE_AFTER = 6


class NeedForOrder:
    """Keeping the order is slow, so it ends once several traces have replayed without."""

    def __init__(self) -> None:
        self.is_needed: bool | None = None
        self._passes = 0

    def note(self, *, is_needed: bool) -> None:
        self._passes += not is_needed
        if is_needed or (self.is_needed is None and self._passes >= _SURE_AFTER):
            self.is_needed = is_needed

    def mark(self, recordings: Sequence[Recording], in_order: bool | None = None) -> None:
        is_wanted = self.is_needed is not False if in_order is None else in_order
        for recording in (each for each in recordings if each.overlaps):
            recording.root.attributes[IN_ORDER] = is_wanted


class FinishingOrder:
    def __init__(self, calls: Sequence[Span], masked: Collection[str]) -> None:
        expected = (call for call in calls if all(n not in masked for n in (*call.path, call.name)))
        self._waiting = sorted(expected, key=lambda call: call.end_ns)
        self._last = (time.monotonic(), threading.current_thread())
        self._lock = threading.Lock()

    def pass_over(self, name: str) -> None:
        """A new call is being made in place of a recorded one."""
        with self._lock:
            if replaced := next((call for call in self._waiting if call.name == name), None):
                self._waiting.remove(replaced)

    def is_early(self, reply: Span) -> bool:
        with self._lock:
            place = next((n for n, call in enumerate(self._waiting) if call is reply), None)
            if place is None:
                return False
            since, thread = self._last
            wait = _PATIENCE if place else _HEAD_START[thread is threading.current_thread()]
            if time.monotonic() - since < wait:
                return True
            del self._waiting[: place + 1]
            self._last = (time.monotonic(), threading.current_thread())
            return False
