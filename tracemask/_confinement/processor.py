"""Waking a stopped thread on the supervisor's own processor.

The two take turns, yet Linux would wake each on an idle processor. In a virtual machine that costs
several times as much as the rest of a stop.
"""

from __future__ import annotations

import ctypes

from tracemask._confinement import ptrace

_libc = ctypes.CDLL(None)
_get_affinity, _set_affinity = _libc.sched_getaffinity, _libc.sched_setaffinity
_BYTES = 128  # of a cpu_set_t. With more processors than it holds, every thread resumes as usual.
_SIZE = ctypes.c_size_t(_BYTES)
_ANYWHERE = b"\xff" * _BYTES


class Processor:
    """The processor that the supervisor keeps to for a while."""

    def __init__(self) -> None:
        self._read = ctypes.create_string_buffer(_BYTES)
        self._moved: dict[int, bytes] = {}
        self._own = self._given = self._affinity(0)
        _set_affinity(0, _SIZE, _ANYWHERE)
        self._all = self._affinity(0)
        self.leave()

    def leave(self) -> None:
        """Let Linux place the supervisor anew, since this processor may have got other work."""
        self._number = -1
        _set_affinity(0, _SIZE, self._given or _ANYWHERE)

    def resume(self, thread: int, *, is_entering: bool) -> None:
        """Resume a thread here if its affinity allows, and put that affinity back.

        One that enters a call must stop again before it runs its own code, and gets it back then.
        """
        if (number := self._number) < 0:
            number = self._number = max(_libc.sched_getcpu(), 0) % (8 * _BYTES)
            self._own = (1 << number).to_bytes(_BYTES, "little")
            _set_affinity(0, _SIZE, self._own)
        if thread not in self._moved:
            affinity = self._affinity(thread)
            may_move = affinity and affinity[number // 8] >> number % 8 & 1
            if may_move and _set_affinity(thread, _SIZE, self._own) == 0:
                # One that had every processor must also get those that are added later.
                self._moved[thread] = _ANYWHERE if affinity == self._all else affinity
        ptrace.resume(thread)
        if not is_entering:
            self.put_back(thread)

    def put_back(self, *threads: int) -> None:
        """Give each of these threads its own affinity again, if it was moved."""
        for thread in threads:
            if affinity := self._moved.pop(thread, None):
                _set_affinity(thread, _SIZE, affinity)

    def forget(self, thread: int) -> None:
        """Forget a thread that may have ended within a call, since another may get its id."""
        self._moved.pop(thread, None)

    def _affinity(self, thread: int) -> bytes:
        return self._read.raw if _get_affinity(thread, _SIZE, self._read) == 0 else b""
