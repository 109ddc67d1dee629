"""Putting the app's variables and containers back as they were.

That is done after each replay with a mask. What the others change stays for later replays, as a
warm cache must, and is put back before the next recording and when the command ends.

An object made on first use stays, as does what only a model or retriever changed, or another thread
whose code changes it by name. A container that both a replay and such a thread change is put back
whole.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager

from tracemask._tracing.app_state import AppState
from tracemask._tracing.app_threads import app_threads, own_frames, places_of
from tracemask._tracing.hidden_inputs import names_changed_in_place_by, statements_in
from tracemask._tracing.library_objects import ObjectCopy, is_live
from tracemask._tracing.places import Places, differs
from tracemask._tracing.unwatched import unwatched
from tracemask_collector.spans import OUTSIDE_KINDS


class Memory:
    """A copy of the app's state, kept from the start of a replay until none is under way.

    Replays that overlap share it, since none can tell its own changes from another's. What only a
    model, a retriever or a thread outside the replays changes is left, as that is real.
    """

    def __init__(self, outer: Memory | None = None) -> None:
        """`outer`: a copy that lasts longer, and so must leave what this one leaves."""
        self.state: AppState | None = None
        self._outer = outer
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
                    self._put_back(state)

    def _put_back(self, state: AppState) -> None:
        state.restore(self._changed_by_replays(state))
        if outer := self._outer and self._outer.state:
            outer.left |= state.left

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
        state.left |= unexplained & theirs.changed_by_name
        return changed - state.left


class LastingMemory(Memory):
    """A copy of the app's state as real runs left it, kept until the app's replays are over.

    Since it is made seldom, it also holds the libraries' objects that the app's code changes.
    """

    def __init__(self) -> None:
        super().__init__()
        self._is_held = False
        self._components: set[str] = set()
        self._objects: dict[int, ObjectCopy | None] = {}

    def hold_until(self, end: ExitStack, entry: object) -> None:
        with self._lock:
            if not self._is_held:
                self._is_held = True
                end.enter_context(self.restored(entry))
                end.callback(setattr, self, "_is_held", False)

    def keep_once(self, component: str, *functions: object) -> None:
        """As `keep`. An app may make a component's function anew in every run."""
        if component not in self._components:
            self.keep(*functions)
            self._components.add(component)

    def keep(self, *functions: object) -> None:
        with self._lock:
            if self.state is None:
                return
            known = len(self.state.places.variables)
            self.state.add(*functions)
            if len(self.state.places.variables) > known:
                for held in _changed_objects(self.state.places):
                    if id(held) not in self._objects:
                        with unwatched():
                            self._objects[id(held)] = ObjectCopy.of(held)

    def _put_back(self, state: AppState) -> None:
        with unwatched():
            state.left |= {*_opened_on_first_use(state.places)}
            for copy in reversed([*filter(None, self._objects.values())]):
                copy.restore()
        super()._put_back(state)
        self._components, self._objects = set(), {}


def _opened_on_first_use(places: Places) -> Iterator[int]:
    """Yield the keys of the containers that were empty, and now hold a connection or a thread."""
    for key, (container, items) in list(places.containers.items()):
        if not items and differs(container, items) and is_live(container):
            yield key


def _changed_objects(places: Places) -> Iterator[object]:
    """Yield the libraries' objects that the code changes in place, or calls only for the effect."""
    names = {each.receiver for code in places.codes for each in statements_in(code)}
    names.update(*map(names_changed_in_place_by, places.codes))
    for value in (value for _, name, value in places.variables.values() if name in names):
        is_copied = id(value) in places.containers or id(value) in places.arrays
        module = str(type(value).__module__)
        if not (is_copied or module == "builtins" or places.follows(module)):
            yield value


def _thread_bodies() -> dict[threading.Thread, list[object]]:
    """What each of the app's threads runs, be it a subclass, one with a target, or a timer."""
    return {
        thread: [thread, type(thread).run, *map(vars(thread).get, ("_target", "function"))]
        for thread in app_threads()
    }
