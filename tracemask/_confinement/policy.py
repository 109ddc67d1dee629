"""The supervisor's rule for one system call: let it be, report it, or refuse it."""

from __future__ import annotations

import errno
import json
import mmap
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tracemask._confinement import board as bits
from tracemask._confinement.board import Board
from tracemask._confinement.claims import Claims, Target
from tracemask._confinement.inspection import Inspected, is_device
from tracemask._confinement.syscalls import Syscall
from tracemask._values.names import allows

_THREAD = 0x10000  # CLONE_THREAD
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_PROCESS = Target("another process", "")
_PERMITS_ALL = bits.MAY_SEND | bits.MAY_WRITE


class Policy:
    """Judges the calls of the watched threads, by the board and by the orders that it is sent."""

    def __init__(self, process: Inspected, board: Board, orders: int, reports: int) -> None:
        """`orders` and `reports`: the descriptors of two files of JSON lines, which only grow."""
        self._process, self._board = process, board
        self._orders, self._reports, self._orders_read = orders, reports, 0
        self._claims = Claims()
        self._allowed: list[str] = []
        self._temporary: list[str] = []
        self._unread: set[tuple[int, str]] = set()
        self.opening: dict[int, bool] = {}
        """The threads that are opening a file to write, and whether a seam vouched for that."""

    def refusal(self, thread: int, state: int, call: Syscall, given: Sequence[int]) -> int:
        """Report what a call would write unexplained. Return the error to fail it with, or 0."""
        is_confined = state & bits.CONFINED
        if call.kind == "ring":
            return errno.ENOSYS
        try:
            found = [t for t in self._targets(thread, state, call, given) if self._counts(t, state)]
        except (FileNotFoundError, ProcessLookupError):
            return 0  # there is no such descriptor, as the kernel is about to say
        except (OSError, ValueError, OverflowError):
            found = [Target(f"system call {call.name}", "")]
        found = [t for t in found if not (is_confined and allows(t.name, self._allowed))]
        for target in found:
            self._report(thread, target.name)
        if not (found and is_confined):
            return 0
        # Clients expect these of a socket, and some abort at any other.
        return errno.ECONNRESET if found[0].name.startswith("socket ") else errno.EACCES

    def opened(self, thread: int, descriptor: int) -> None:
        """Note whether the file that a thread has opened is one whose writes a seam sees."""
        is_vouched = self.opening.pop(thread)
        if 0 <= descriptor < bits.DESCRIPTORS:
            with suppress(OSError):
                self._board.inodes[descriptor] = (
                    is_vouched * self._process.status(descriptor).st_ino
                )

    def _counts(self, target: Target, state: int) -> bool:
        """Whether nothing accounts for a write to this target."""
        self._take_orders()
        if state & (bits.MAY_WRITE if target.is_file else bits.MAY_SEND):
            if state & bits.CLAIMS and target.key:
                self._claims.add(target.key)
            return False
        return not self._claims.covers(target.key)

    def _targets(
        self, thread: int, state: int, call: Syscall, given: Sequence[int]
    ) -> Iterator[Target]:
        process = self._process
        if call.kind in ("descriptor", "map"):
            is_permitted = state & (_PERMITS_ALL | bits.CLAIMS) == _PERMITS_ALL
            if not is_permitted and (call.kind != "map" or _is_shared_for_writing(given)):
                yield from self._written(call, given, state)
        elif call.kind in ("open", "make", "path"):
            yield from map(process.file, self._changed_paths(thread, call, given))
        elif call.kind == "sync":
            yield from map(process.file, filter(None, [process.mapped_file(given[0])]))
        elif call.kind == "connect":
            process.note_connection(*given[:3])
        elif call.kind == "signal":
            if given[1] & 0xFF and given[0] & 0xFFFFFFFF not in (process.pid, os.getpid()):
                yield _PROCESS
        elif call.kind in ("clone", "program"):
            flags = process.number_at(given[0]) if call.name == "clone3" else given[0]
            is_thread = call.kind == "clone" and flags & _THREAD
            if not is_thread and not self._board.vouched[thread] & bits.NEXT_PROGRAM:
                yield _PROCESS

    def _written(self, call: Syscall, given: Sequence[int], state: int) -> Iterator[Target]:
        """Yield what a call on a descriptor would change."""
        process, descriptor = self._process, given[call.places[0] or 0] & 0xFFFFFFFF
        status = process.status(descriptor)
        if descriptor < bits.DESCRIPTORS and self._board.inodes[descriptor] == status.st_ino:
            return
        if stat.S_ISSOCK(status.st_mode) and state & (bits.MAY_SEND | bits.CLAIMS) == bits.MAY_SEND:
            return
        if call.name == "ftruncate" and given[1] == status.st_size:
            return
        peer = None
        if call.name == "sendto":
            peer = process.peer_at(given[4], given[5])
        elif call.name in ("sendmsg", "sendmmsg"):
            peer = process.peer_at(*(process.number_at(given[1] + field) for field in (0, 8)))
        if target := process.target(descriptor, status, peer, is_native=not state & bits.PYTHON):
            yield target

    def _changed_paths(self, thread: int, call: Syscall, given: Sequence[int]) -> list[str]:
        """The paths that a call would change, unless a seam has vouched for it."""
        flags = self._open_flags(call, given) if call.kind == "open" else 0
        if call.kind == "open" and not flags & _WRITING:
            return []
        vouched = self._board.vouched
        is_vouched = bool(vouched[thread] & bits.NEXT_FILE)
        vouched[thread] &= ~bits.NEXT_FILE
        if call.kind == "open":
            self.opening[thread] = is_vouched
        if is_vouched:
            return []
        pairs = zip(call.places[::2], call.places[1::2], strict=True)
        paths = [
            self._process.path(
                None if folder is None else given[folder], given[path or 0], follows=bool(flags)
            )
            for folder, path in pairs
        ]
        exists = os.path.lexists(paths[0])
        is_exclusive = call.kind == "make" or flags & os.O_EXCL
        if is_exclusive and not exists:
            self._take_orders()
            if str(Path(paths[0]).parent) in self._temporary:
                self._claims.add(paths[0])
        # The others fail, or only give a descriptor, whose writes are judged as they come.
        if exists:
            changes = not is_exclusive and (call.kind == "path" or flags & os.O_TRUNC)
        else:
            changes = call.kind == "make" or flags & os.O_CREAT
        return [path for path in paths if changes and not is_device(path)]

    def _open_flags(self, call: Syscall, given: Sequence[int]) -> int:
        if call.name == "creat":
            return _WRITING
        flags = given[(call.places[1] or 0) + 1]
        return self._process.number_at(flags) if call.name == "openat2" else flags

    def _take_orders(self) -> None:
        size = os.fstat(self._orders).st_size - self._orders_read
        lines = os.pread(self._orders, size, self._orders_read).splitlines(keepends=True)
        for line in (line for line in lines if line.endswith(b"\n")):
            self._orders_read += len(line)
            order = json.loads(line)
            self._claims.update(order.get("claims", ()))
            self._allowed = order.get("allowed", self._allowed)
            self._temporary = order.get("temporary", self._temporary)

    def _report(self, thread: int, name: str) -> None:
        """Append a report, unless the same one is waiting: a client may retry without end."""
        written, read = self._board.reports
        if read == written:
            self._unread.clear()
        if (thread, name) not in self._unread:
            self._unread.add((thread, name))
            line = f"{json.dumps([thread, name])}\n".encode()
            self._board.reports[0] += os.pwrite(self._reports, line, written)


def _is_shared_for_writing(given: Sequence[int]) -> bool:
    """Whether these arguments of mmap ask for memory that changes a file."""
    is_of_a_file = given[3] & (mmap.MAP_SHARED | mmap.MAP_ANONYMOUS) == mmap.MAP_SHARED
    return is_of_a_file and bool(given[2] & mmap.PROT_WRITE)
