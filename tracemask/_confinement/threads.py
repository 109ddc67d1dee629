"""The table of what each thread may do just now, which it keeps the witness told of."""

from __future__ import annotations

import os
import threading
from contextvars import Context
from pathlib import Path
from typing import Any, NamedTuple

from tracemask._confinement import board
from tracemask._confinement.board import NATIVE
from tracemask._confinement.mappings import Mappings
from tracemask._confinement.witness import Witness

_Foreign = threading._DummyThread  # a native thread that has called into Python


def _listed() -> set[int]:
    """The system's ids of the threads that Python started."""
    return {t.native_id for t in threading.enumerate() if t.native_id and type(t) is not _Foreign}


class Permit(NamedTuple):
    """What a thread may do for a while, in the bits of the board."""

    bits: int
    is_lent: bool = True
    """Native threads may do the same meanwhile, as a client may hand its work to them."""


class ThreadTable:
    """The witness of this process, with the runs under way and the permits that are held."""

    def __init__(self) -> None:
        self.witness: Witness | None = None
        self.runs: list[Any] = []
        """Each has the `bits` of its threads, and those threads as the keys of `frames`."""
        self.permits: dict[int, dict[Permit, int]] = {}
        """By thread, how many times it holds each."""
        self.python_threads: set[int] = set()
        self._foreign: set[int] = set()
        """The native threads that have called into Python. They stay watched like the rest."""
        self.stragglers: set[int] = set()
        """The threads that are still doing a replay's work, which may be over."""
        self.claims: dict[str, None] = {}
        self.mappings = Mappings()
        self.is_paused = False
        self.lock = threading.RLock()
        self._own = threading.local()

    def thread(self) -> int:
        """The system's id of this thread. Asking for it each time would stop for the supervisor."""
        try:
            return self._own.id  # type: ignore[no-any-return]
        except AttributeError:
            thread = self._own.id = threading.get_native_id()
            (self._foreign.discard if thread in _listed() else self._foreign.add)(thread)
            return thread

    def publish(self, thread: int) -> None:
        """Tell the witness what this thread, and so the native ones, may now do."""
        own, native = board.PYTHON, 0
        for run in self.runs:
            native |= run.bits
            own |= run.bits if thread in run.frames else 0
        if thread in self.stragglers and not own & board.WATCHED:
            own |= board.WATCHED | board.CONFINED
        for holder, permits in list(self.permits.items()):  # a finalizer may send meanwhile
            for permit in permits:
                own |= permit.bits if holder == thread else 0
                native |= permit.bits if permit.is_lent else 0
        if thread in self._foreign and not own & board.WATCHED:
            own = own | native if thread in self.permits else 0
        self.python_threads.add(thread)
        if self.witness:
            self.witness.set_state(thread, own)
            self.witness.set_state(NATIVE, native)

    def list_threads(self) -> None:
        """Tell Python's threads from the native ones, which may reuse the id of one that ended."""
        listed = _listed()
        self._foreign -= listed
        assert self.witness is not None
        for thread in self.python_threads - listed - self.permits.keys():
            if not any(thread in run.frames for run in self.runs):
                self.python_threads.discard(thread)
                self.witness.set_state(thread, 0)
        for new in listed - self.python_threads:
            self.publish(new)

    def claimed_paths(self) -> list[str]:
        """The real paths that a run may write unreported, among them the user's caches."""
        return [*map(os.path.realpath, [*self.claims, str(Path.home() / ".cache")])]

    def choose_witness(self, *, may_confine: bool) -> Witness:
        """Start the kernel's witness if it may and can be had, and otherwise the observer."""
        from tracemask._confinement.kernel import Kernel

        self.witness = None
        self.python_threads.clear()
        # In an empty context, so that the seams take none of this for a run's doing.
        witness: Witness | None = (
            Context().run(Kernel.started, self.thread()) if may_confine else None
        )
        if witness is None:
            from tracemask._confinement.observer import Observer

            witness = Observer()
        witness.claim(*self.claimed_paths())
        witness.restart(is_urgent=True)
        self.witness = witness
        return witness
