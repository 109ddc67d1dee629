"""The witness for any system: it compares this process's files and connections with the last look.

It sees a write only afterwards, and cannot tell which thread made it.
"""

from __future__ import annotations

import ctypes
import os
import socket
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from tracemask._confinement.board import NATIVE
from tracemask._confinement.claims import Claims, Target
from tracemask._confinement.witness import Report, Witness
from tracemask._source.untraced import untraced

MOST_SCANNED = 2000
"""Of the entries under the working folder, nearest first."""
_CLOCK_STEP_SECONDS = 0.02
"""A file's times may lag the clock by this much."""
_PAUSE_SECONDS = 0.1
"""What changes in a longer pause between replays is not laid to them."""
# By system: the TCP option that describes a connection, and where in it the bytes sent are counted.
_TCP_COUNTS = {"linux": (11, 200), "darwin": (0x106, 64)}
_NOT_THE_APPS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "HEAD")
"""A folder with one of these is an environment, a cache or a repository's history."""

Look = dict[Target, object]


class Observer(Witness):
    """Compares the open files, the working folder and the TCP connections."""

    confines = False

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._claims = Claims()
        with suppress(psutil.Error, AttributeError):  # such as a log that was handed down to it
            self._claims.update(_written_by(self._process.parent()))
        self._seen_by_seams: set[str] = set()
        """The paths that a seam has dealt with since the last look."""
        self._owned: set[str] = set()
        """Those of file objects, whose writes a seam sees for as long as they are open."""
        self._listed: tuple[object, set[str], list[Any]] = (None, set(), [])
        """The descriptors when last listed, with the files and connections among them."""
        self._sent_by_seams: set[object] = set()
        """The own addresses of the sockets that Python sends on."""
        self._last: Look = {}
        self._folder = ""
        self._looked_at = 0.0
        self._lock = threading.RLock()

    def vouch(self, thread: int, kind: int, paths: Sequence[str] = ()) -> None:
        self._seen_by_seams.update(path for path in paths if not self._claims.covers(path))

    def note_send(self, connection: socket.socket) -> None:
        with suppress(OSError):
            self._sent_by_seams.add(connection.getsockname()[:2])

    def own(self, descriptor: int | None, path: str | None) -> None:
        if path and not self._claims.covers(path):
            self._owned.add(os.path.realpath(path))

    def claim(self, *paths: str) -> None:
        self._claims.update(paths)

    def restart(self, *, is_urgent: bool) -> None:
        with self._lock, untraced():
            if is_urgent or time.time() > self._looked_at + _PAUSE_SECONDS:
                self._changes()

    def cover(self, thread: int, *, is_new_run: bool) -> bool:
        return True

    def reports(self, *, claims: bool = False) -> list[Report]:
        with self._lock, untraced():
            changed = self._changes()
        self._claims.update(target.key for target in changed if claims)
        return [Report(NATIVE, t.name) for t in changed if not self._claims.covers(t.key)]

    def _changes(self) -> list[Target]:
        """Look again, and return what differs without a seam having seen it."""
        folder = str(Path.cwd())
        seen, owned = self._seen_by_seams.copy(), self._owned.copy()
        sent = self._sent_by_seams.copy()
        is_moved, self._folder = folder != self._folder, folder
        held, connections = self._descriptors()
        stamps = dict(self._scan()) | {path: _stamp(path) for path in held}
        look: Look = {Target.file(path, folder): stamp for path, stamp in stamps.items()}
        sockets = dict(_counted(connections))
        last, self._last = self._last, look | {t: count for t, (count, _) in sockets.items()}
        explained = Claims({*map(os.path.realpath, self._seen_by_seams.copy()), *self._owned})
        streams = {_stamp(stream) for stream in (1, 2)}
        changed = [
            target
            for target in look.keys() | {each for each in last if each.is_file}
            if self._differs(target, last, look)
            and not explained.covers(target.key)
            and look.get(target) not in streams - {None}
        ]
        changed += [
            target
            for target, (count, address) in sockets.items()
            if count != last.get(target, 0) and address not in self._sent_by_seams
        ]
        self._seen_by_seams -= seen
        self._owned -= owned - held
        self._sent_by_seams -= sent - {address for _, address in sockets.values()}
        self._looked_at = time.time()
        return [] if is_moved else sorted(changed)

    def _differs(self, file: Target, last: Look, look: Look) -> bool:
        """Whether a file has changed, and has not merely come into view or left it."""
        if file not in look:
            return _stamp(file.key) != last[file]
        if file not in last:
            with suppress(OSError):
                return Path(file.key).stat().st_ctime > self._looked_at - _CLOCK_STEP_SECONDS
        return look[file] != last.get(file)

    def _scan(self) -> Iterator[tuple[str, object]]:
        waiting, left = deque([self._folder]), MOST_SCANNED
        while waiting and left > 0:
            with suppress(OSError), os.scandir(folder := waiting.popleft()) as listing:
                entries = [entry for entry, _ in zip(listing, range(left), strict=False)]
                if folder != self._folder and any(e.name in _NOT_THE_APPS for e in entries):
                    continue
                left -= len(entries)
                for entry in (each for each in entries if each.path not in self._claims):
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        yield entry.path, _stamp(entry.path)

    def _descriptors(self) -> tuple[set[str], list[Any]]:
        """The open files, and the connections that this process opened.

        Listing them is slow, so it is done only when the descriptors have changed.
        """
        if sys.platform == "win32":
            now = self._process.num_handles()
        else:
            now = [(entry, _inode(int(entry))) for entry in os.listdir("/dev/fd")]  # noqa: PTH208
        if now != self._listed[0]:
            files = _written_by(self._process)
            found = self._process.net_connections("tcp") if sys.platform in _TCP_COUNTS else []
            listening = {each.laddr.port for each in found if each.status == psutil.CONN_LISTEN}
            self._listed = (
                now,
                files,
                [c for c in found if c.raddr and c.laddr.port not in listening],
            )
        return self._listed[1:]


def _written_by(process: psutil.Process) -> set[str]:
    """The files that a process has open, other than those that it is known only to read."""
    return {file.path for file in process.open_files() if getattr(file, "mode", None) != "r"}


def _counted(connections: Sequence[Any]) -> Iterator[tuple[Target, tuple[int, object]]]:
    """Yield each connection with the bytes sent on it, and its own address."""
    for each in connections:
        option, place = _TCP_COUNTS[sys.platform]
        [count] = struct.unpack_from("=Q", _socket_option(each.fd, option, place + 8), place)
        name = f"socket {each.raddr[0]}:{each.raddr[1]}"
        yield Target(name, f"{name} from {each.laddr.port}"), (count, tuple(each.laddr))


def _inode(descriptor: int) -> int | None:
    try:
        return os.fstat(descriptor).st_ino
    except OSError:
        return None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _socket_option(descriptor: int, option: int, size: int) -> bytes:
    """Read a TCP option, without the wrapper that would reset the socket's blocking mode."""
    value, length = ctypes.create_string_buffer(size), ctypes.c_uint(size)
    _libc().getsockopt(descriptor, socket.IPPROTO_TCP, option, value, ctypes.byref(length))
    return value.raw


def _stamp(file: str | int) -> object:
    """What changes whenever a file is written. None if it is not there."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
