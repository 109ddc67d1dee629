"""Oversight: laying the writes that no seam saw to the component that made them.

A witness from `_confinement` sees those writes. This module tells it which threads work for a run,
and what each may do. It acts only in the runs that tracemask itself starts.
"""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from tracemask._confinement import board
from tracemask._confinement.board import CLAIMS, MAY_SEND, MAY_WRITE
from tracemask._confinement.claims import Claims
from tracemask._confinement.threads import Permit, ThreadTable
from tracemask._confinement.witness import Report, Witness
from tracemask._values.names import allows

Frame = TypeVar("Frame")

_GRACE_SECONDS = 0.02
"""For a thread that a run has woken, to do what it was woken for."""
_MOST_REMEMBERED = 4096
SWITCH = "TRACEMASK_CONFINE"
"""The environment variable that, at 0, leaves only the observer."""


SEAM = Permit(MAY_SEND, is_lent=False)
"""A seam has judged what is being sent."""
UNWATCHED = Permit(MAY_SEND | MAY_WRITE, is_lent=False)
HTTP = Permit(MAY_SEND | CLAIMS, is_lent=False)
"""An event loop in C goes on using the connection after the call."""
SERVICE = Permit(MAY_SEND)
"""A model's or a retriever's traffic, which is a read by declaration."""
CHANNEL = Permit(MAY_SEND | CLAIMS)
"""A client in C, each of whose calls a seam judges."""
ANYTHING = Permit(MAY_SEND | MAY_WRITE)
CLIENT = Permit(MAY_SEND | MAY_WRITE | CLAIMS)
"""A known client's driver, whose files and connections the seams account for."""


_process = ThreadTable()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _process.__init__())  # type: ignore[misc]


def witness() -> Witness:
    """This process's witness, which is started on first use."""
    with _process.lock:
        return _process.witness or _process.choose_witness(may_confine=os.getenv(SWITCH) != "0")


class Oversight(Generic[Frame]):
    """The oversight of one run: its threads, each with the frame that it was last in."""

    def __init__(
        self, on_write: Callable[[Report, Frame | None], None], allowed: Sequence[str] | None
    ) -> None:
        """`allowed`: the peers that a replay may write to. A recording, with None, may use any."""
        self._on_write, self._allowed = on_write, allowed
        self.bits = board.WATCHED | (0 if allowed is None else board.CONFINED)
        self.frames: dict[int, Frame | None] = {}
        self._latest: Frame | None = None
        self._lent: list[int] = []
        self.afterwards: set[Callable[[], None]] = set()
        """For adapters: called once the run has ended."""
        self.woken: set[int] = set()
        self._woken_at = 0.0
        self.is_confined = False

    def __enter__(self) -> None:
        try:
            with _process.lock:
                found = witness()
                if not _process.runs:
                    found.restart(is_urgent=self._allowed is None)
                    list(_process.mappings.reports())
                _process.runs.append(self)
                if lists := [run._allowed for run in _process.runs if run._allowed is not None]:
                    found.allow([name for name in lists[0] if all(name in each for each in lists)])
                _process.list_threads()
                self.enlist(None, is_new_run=True)
        except BaseException:  # such as Ctrl-C, which must not leave the thread confined
            self._end()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            if (grace := self._woken_at + _GRACE_SECONDS - time.monotonic()) > 0:
                time.sleep(grace)
            _settle()
        finally:
            self._end()
        for callback in self.afterwards:
            callback()

    def _end(self) -> None:
        with _process.lock:
            if self in _process.runs:
                _process.runs.remove(self)
            for descriptor in self._lent:
                witness().disown(descriptor)
            threads, self.frames = {*self.frames, *_process.permits}, {}
            if not _process.runs:
                _process.permits.clear()  # an abort may have come before one was given back
            for thread in threads:
                _process.publish(thread)

    @contextmanager
    def outlasting(self) -> Iterator[None]:
        """Keep this thread confined during the block, even once the replay is over."""
        if not (self.is_confined and self._allowed is not None):
            yield
            return
        with _process.lock:
            _process.stragglers.add(thread := _process.thread())
            _process.publish(thread)
            witness().cover(thread, is_new_run=False)
        try:
            yield
        finally:
            let_go()

    def enlist(self, frame: Frame | None, thread: int = 0, *, is_new_run: bool = False) -> None:
        """Have a thread, by default this one, work for the run until it ends."""
        thread = thread or _process.thread()
        if thread in self.frames:
            self.frames[thread] = frame or self.frames[thread]
            return
        with _process.lock:
            if self not in _process.runs:
                return
            self.frames[thread] = frame
            _process.publish(thread)
            found = witness()
            # Another thread may just have ended, which says nothing of the supervisor.
            if not found.cover(thread, is_new_run=is_new_run) and thread == _process.thread():
                found = _process.choose_witness(may_confine=False)
                for run in _process.runs:
                    run.is_confined = False
            self.is_confined = found.confines

    def wake(self, frame: Frame, threads: Sequence[int]) -> None:
        """Enlist those of these threads that work for no run, and wait for them at the end."""
        for thread in threads:
            if not any(thread in run.frames for run in _process.runs):
                self.enlist(frame, thread)
                self.woken.add(thread)
            if thread in self.woken:
                self.frames[thread], self._woken_at = frame, time.monotonic()

    def cross(self, left: Frame | None, entered: Frame | None, *, is_real: bool) -> None:
        """Note that this thread goes from one frame to another, after settling what it wrote.

        `is_real`: one of them may reach outside, so what it does must not be laid to the other.
        """
        self.enlist(left)
        thread = _process.thread()
        if thread in self.frames:
            self.frames[thread] = self._latest = left
            # Otherwise a look is slow, and is left to the replay's end.
            if is_real or self._allowed is None or (self.is_confined and not _process.mappings):
                _settle()
            self.frames[thread] = self._latest = entered

    def lend(self, descriptor: int) -> None:
        """Note a file that this run opened with no file object, which no later run may write."""
        self._lent.append(descriptor)

    def take(self, report: Report) -> None:
        """Lay a write to the frame that its thread was in, or for a native one, to the latest."""
        is_replay = self._allowed is not None
        if not (is_replay and allows(report.peer, self._allowed or ())):
            self._on_write(report, self.frames.get(report.thread, self._latest))


def _settle(*, claims: bool = False) -> None:
    """Hand each of the witness's reports to the run whose thread it names, or else to all."""
    found = _process.witness
    if found is None:
        return
    reports = found.reports(claims=claims)
    if _process.mappings:
        reports += _process.mappings.reports()
    for report in reports:
        runs = list(_process.runs)
        own = [run for run in runs if report.thread in run.frames]
        for run in own if own or report.thread in _process.stragglers else runs:
            run.take(report)


def grant(permit: Permit) -> Callable[..., None]:
    """Give this thread a permit. Return the function that takes it back, from any thread."""
    thread, permits = _process.thread(), _process.permits

    def count(step: int) -> None:
        with _process.lock:
            held = permits.pop(thread, {})
            held = held | {permit: held.get(permit, 0) + step}
            if held := {each: times for each, times in held.items() if times > 0}:
                permits[thread] = held
            _process.publish(thread)

    count(1)
    return lambda *_: count(-1)


def let_go() -> None:
    """Stop confining this thread for a replay that is over."""
    if _process.stragglers:
        with _process.lock:
            _process.stragglers.discard(thread := _process.thread())
            _process.publish(thread)


def frame_of_this_thread(*, is_a_loop: bool) -> Any:
    """The frame of a run that woke this thread or, on an event loop, that was last on it."""
    thread = _process.thread() if _process.runs else 0
    runs = (run for run in list(_process.runs) if is_a_loop or thread in run.woken)
    return next((frame for run in runs if (frame := run.frames.get(thread))), None)


@contextmanager
def paused(*, unless: bool = False) -> Iterator[None]:
    """Oversee no run that starts in the block, so that a bite-proof tests the seams alone."""
    was, _process.is_paused = _process.is_paused, not unless
    try:
        yield
    finally:
        _process.is_paused = was


def is_paused() -> bool:
    return _process.is_paused


def is_active() -> bool:
    """Whether any thread is under oversight. If not, a permit is needless."""
    return bool(_process.runs or _process.stragglers)


class permitted:
    """A context manager that holds a permit, if a run is under oversight."""

    __slots__ = ("_permit", "_take_back")

    def __init__(self, permit: Permit) -> None:
        self._permit = permit
        self._take_back: Callable[..., None] | None = None

    def __enter__(self) -> None:
        if is_active():
            if self._permit is CLIENT:
                _settle()
            self._take_back = grant(self._permit)

    def __exit__(self, *_: object) -> None:
        if self._take_back:
            self._take_back()
            if self._permit is CLIENT:
                _settle(claims=True)


def claim(*paths: str | os.PathLike[str]) -> None:
    """Declare that all writes to these files or folders are accounted for, or harmless."""
    whole = (os.fspath(Path(path).absolute()) for path in paths)
    if new := [path for path in whole if path not in _process.claims]:
        if len(_process.claims) > _MOST_REMEMBERED:
            _process.claims.clear()
        _process.claims.update(dict.fromkeys(new))
        witness().claim(*map(os.path.realpath, new))


def watch_mapped_files() -> None:
    """Have the changes reported to the files that are now mapped into memory for writing."""
    with _process.lock:
        _process.mappings.list_regions(Claims(_process.claimed_paths()))


def watch_mapping(mapping: mmap.mmap) -> None:
    """Do the same for an `mmap` object, which may be nameless, or on a system that lists none."""
    _process.mappings.watch(mapping)


def vouch_for_files(paths: Sequence[str], *, makes_object: bool) -> None:
    """Declare that a seam has judged this thread's next change to files, which is to these.

    `makes_object`: it opens a file object, whose writes are judged too.
    """
    if found := _process.witness:
        found.vouch(_process.thread(), board.NEXT_FILE, paths)
        for path in paths if makes_object else ():
            found.own(None, path)


def vouch_for_program() -> None:
    """Declare that a seam has judged the program that this thread is about to start."""
    if found := _process.witness:
        found.vouch(_process.thread(), board.NEXT_PROGRAM)


def vouch_for_send(connection: Any) -> permitted:
    """Return the context in which to send on a socket what a seam has judged."""
    if _process.witness and connection is not None:
        _process.witness.note_send(connection)
    return permitted(SEAM)
