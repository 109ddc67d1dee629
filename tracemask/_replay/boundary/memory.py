"""Putting the app's variables and containers back as they were, after replays with a mask.

An object made on first use stays, as does what only a model or retriever changed, or another thread
whose code changes it by name. A container that both a replay and such a thread change is put back
whole.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from tracemask._tracing.app_state import AppState
from tracemask._tracing.app_threads import app_threads, own_frames, places_of
from tracemask._tracing.places import Places
from tracemask_collector.spans import OUTSIDE_KINDS


class Memory:
    """A copy of the app's state, kept from the start of a replay until none is under way.

    Replays that overlap share it, since none can tell its own changes from another's. What only a
    model, a retriever or a thread outside the replays changes is left, as that is real.
    """

    def __init__(self) -> None:
        self.state: AppState | None = None
        self._replays = 0
        self._lock = threading.RLock()
        self._bodies: dict[threading.Thread, list[object]] = {}
        """The functions of the threads that were running, which a thread forgets as it ends."""
        self._replaying: set[threading.Thread] = set()

    @contextmanager
    def restored(self, entry: object) -> Iterator[None]:
        with self._lock:
            self._replays += 1
            if self.state is None:
                self.state = AppState(Places(OUTSIDE_KINDS))
                self._bodies, self._replaying = _thread_bodies(), set()
        try:
            self.keep(entry)
            yield
        finally:
            with self._lock:
                self._replays -= 1
                if self.state and not self._replays:
                    state, self.state = self.state, None
                    state.restore(self._changed_by_replays(state))

    def keep(self, *functions: object) -> None:
        """Add what a component reaches, before it runs. A framework hides it from the entry."""
        with self._lock:
            if self.state:
                self.state.add(*functions)

    def note_thread(self) -> None:
        """Note that this thread works for a replay, so that what it changes is put back."""
        if self.state:
            self._replaying.add(threading.current_thread())

    def _changed_by_replays(self, state: AppState) -> set[Hashable]:
        """All that has changed, but for what only another thread's code is seen to change."""
        changed = state.changed()
        if not (unexplained := changed and changed - state.places.changed_by_name):
            return changed
        bodies = _thread_bodies() | self._bodies
        others = bodies.keys() - self._replaying
        theirs = places_of(frame for frames in own_frames(others) for frame in frames)
        theirs.add(*(body for thread in others for body in bodies[thread]))
        return changed - (unexplained & theirs.changed_by_name)


def _thread_bodies() -> dict[threading.Thread, list[object]]:
    """What each of the app's threads runs, be it a subclass, one with a target, or a timer."""
    return {
        thread: [thread, type(thread).run, *map(vars(thread).get, ("_target", "function"))]
        for thread in app_threads()
    }
