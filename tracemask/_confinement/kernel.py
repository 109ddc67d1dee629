"""The witness on Linux, which starts the supervisor and keeps its board."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import select
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tracemask_collector
from tracemask._confinement import board as bits
from tracemask._confinement.board import Board
from tracemask._confinement.syscalls import MACHINES
from tracemask._confinement.witness import Report, Witness

_PATIENCE_SECONDS = 20
_ASK_AGAIN_MS = 10
"""Python can miss a signal that comes just as it begins to wait."""
_TRIES = 4
_TRUSTED_SECONDS = 0.02
"""Between checks that the supervisor is alive, each of which is a call that it must judge."""
_PERMIT_TRACER = 0x59616D61  # PR_SET_PTRACER, which Yama asks for
_MAIN = """
import sys
sys.path += sys.argv[1:3]
from tracemask._confinement.supervisor import Supervisor
Supervisor(int(sys.argv[3]), *map(int, sys.argv[4:])).serve()
"""


def _nameless_file() -> int:
    """Return the descriptor of a new file. Not every build of Python has `memfd_create`."""
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Kernel(Witness):
    """The parent's side of the supervisor."""

    confines = True

    @classmethod
    def started(cls, thread: int) -> Kernel | None:
        """Start a supervisor, or return None if this system does not let one refuse a write."""
        if sys.platform != "linux" or os.uname().machine not in MACHINES or sys.maxsize < 2**32:
            return None
        try:
            kernel = cls()
        except OSError:
            return None
        if kernel._bites(thread):
            return kernel
        kernel.stop()
        return None

    def __init__(self) -> None:
        shared = [_nameless_file() for _ in ("board", "orders", "reports")]
        os.ftruncate(shared[0], bits.SIZE)
        self._board, self._orders, self._reports = Board(shared[0]), shared[1], shared[2]
        self._lock = threading.Lock()
        self._parent, self._alive_at = os.getpid(), 0.0
        self._allowed: Sequence[str] = ()
        self._order(temporary=[os.path.realpath(tempfile.gettempdir()), "/dev/shm"])
        self._answers, answering = os.pipe()
        self._answered = select.poll()
        self._answered.register(self._answers, select.POLLIN)
        passed = [*shared, answering]
        roots = (Path(__file__).parents[2], Path(tracemask_collector.__file__).parents[1])
        self._pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-S", "-c", _MAIN, *map(str, (*roots, self._parent, *passed))],
            os.environ,
            file_actions=[
                *((os.POSIX_SPAWN_DUP2, each, each) for each in passed),
                *((os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_RDWR, 0) for each in range(3)),
            ],
            setpgroup=0,  # out of the way of Ctrl-C
        )
        os.close(answering)
        atexit.register(self.stop)
        ctypes.CDLL(None).prctl(_PERMIT_TRACER, ctypes.c_ulong(self._pid), 0, 0, 0)

    def _bites(self, thread: int) -> bool:
        """Whether the supervisor has started, and really refuses a write."""
        if not (self._answered.poll(_PATIENCE_SECONDS * 1000) and os.read(self._answers, 1)):
            return False
        with tempfile.NamedTemporaryFile() as file:
            truncate = ctypes.CDLL(None).truncate
            self.set_state(thread, bits.PYTHON | bits.WATCHED | bits.CONFINED)
            try:
                is_covered = self.cover(thread, is_new_run=True)
                is_refused = is_covered and truncate(os.fsencode(file.name), ctypes.c_long(0)) != 0
            finally:
                self.set_state(thread, bits.PYTHON)
        return bool(is_refused and self.reports())

    def stop(self) -> None:
        """End the supervisor, if this process started it."""
        self._alive_at = 0.0
        if os.getpid() == self._parent and self._is_alive():
            os.kill(self._pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)

    def _is_alive(self) -> bool:
        try:
            return os.waitpid(self._pid, os.WNOHANG) == (0, 0)
        except ChildProcessError:
            return False

    def set_state(self, thread: int, state: int) -> None:
        self._board.states[thread] = state

    def vouch(self, thread: int, kind: int, paths: Sequence[str] = ()) -> None:
        self._board.vouched[thread] |= kind

    def own(self, descriptor: int | None, path: str | None) -> None:
        if descriptor is not None and descriptor < bits.DESCRIPTORS:
            self._board.inodes[descriptor] = os.fstat(descriptor).st_ino

    def disown(self, descriptor: int) -> None:
        if descriptor < bits.DESCRIPTORS:
            self._board.inodes[descriptor] = 0

    def claim(self, *paths: str) -> None:
        self._order(claims=paths)

    def allow(self, patterns: Sequence[str]) -> None:
        if patterns != self._allowed:
            self._allowed = patterns
            self._order(allowed=patterns)

    def _order(self, **order: Sequence[str]) -> None:
        os.write(self._orders, f"{json.dumps(order)}\n".encode())

    def cover(self, thread: int, *, is_new_run: bool) -> bool:
        board = self._board
        board.vouched[thread] = 0
        if is_new_run and time.monotonic() > self._alive_at + _TRUSTED_SECONDS:
            if not self._is_alive():
                return False
            self._alive_at = time.monotonic()
        if board.traced[thread] and board.traced[bits.NATIVE]:
            return True
        with self._lock:
            # A few times, since an answer may be to an earlier request that was repeated.
            return any(self._ask_to_attach() and board.traced[thread] for _ in range(_TRIES))

    def _ask_to_attach(self) -> bool:
        """Signal the supervisor until it answers. False if it never does."""
        while self._answered.poll(0) and os.read(self._answers, 4096):
            pass
        end = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < end and self._is_alive():
            os.kill(self._pid, signal.SIGUSR1)
            if self._answered.poll(_ASK_AGAIN_MS):
                return bool(os.read(self._answers, 4096))
        return False

    def reports(self, *, claims: bool = False) -> list[Report]:
        counts = self._board.reports
        if counts[0] == counts[1]:
            return []
        with self._lock:
            written, read = counts
            lines = os.pread(self._reports, written - read, read).splitlines()
            counts[1] = written
        return [Report(*json.loads(line))._replace(is_judged=True) for line in lines]
