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
        self._own = self._given = self._affinity(0)
        _set_affinity(0, _SIZE, _ANYWHERE)
        self._all = self._affinity(0)
        self.leave()

    def leave(self) -> None:
        """Let Linux place the supervisor anew, since this processor may have got other work."""
        self._number = -1
        _set_affinity(0, _SIZE, self._given or _ANYWHERE)

    def resume(self, thread: int) -> None:
        """Resume a thread here if its affinity allows, and put that affinity back at once."""
        if (number := self._number) < 0:
            number = self._number = max(_libc.sched_getcpu(), 0) % (8 * _BYTES)
            self._own = (1 << number).to_bytes(_BYTES, "little")
            _set_affinity(0, _SIZE, self._own)
        affinity = self._affinity(thread)
        may_move = affinity and affinity[number // 8] >> number % 8 & 1
        is_moved = may_move and _set_affinity(thread, _SIZE, self._own) == 0
        ptrace.resume(thread)
        if is_moved:  # one that had every processor must also get those that are added later
            _set_affinity(thread, _SIZE, _ANYWHERE if affinity == self._all else affinity)

    def _affinity(self, thread: int) -> bytes:
        return self._read.raw if _get_affinity(thread, _SIZE, self._read) == 0 else b""
