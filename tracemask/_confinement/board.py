"""The board: memory shared with the supervisor, which says what each thread may do.

The supervisor cannot ask, since the thread that it has stopped may hold the interpreter's lock.
"""

from __future__ import annotations

import mmap

# The bits of a thread's state. A thread with none is native, and takes the state of `NATIVE`.
PYTHON = 1
WATCHED = 2
"""It works for a run, so its unexplained writes are reported."""
CONFINED = 4
"""That run is a replay, so they are refused too."""
MAY_SEND = 8
"""It may use sockets, pipes and other programs."""
MAY_WRITE = 16
"""It may change files."""
CLAIMS = 32
"""What it now uses belongs to a known client, and is accounted for from here on."""

# What a seam may vouch for: the thread's next system call of that kind.
NEXT_FILE = 1
NEXT_PROGRAM = 2

NATIVE = 0
"""In place of a thread's id: all those that Python did not start."""
DESCRIPTORS = 2**16
_THREADS = 2**22  # the most ids that Linux gives out. Only the pages in use take memory.
SIZE = 3 * _THREADS + 8 * (DESCRIPTORS + 2)


class _Memory(mmap.mmap):
    """The board's mapping, whose class tells it from those of the app."""


class Board:
    """Arrays over one shared file, which only grows where it is written."""

    def __init__(self, descriptor: int) -> None:
        memory = memoryview(_Memory(descriptor, SIZE))
        self.states = memory[:_THREADS]
        self.vouched = memory[_THREADS : 2 * _THREADS]
        self.traced = memory[2 * _THREADS : 3 * _THREADS]
        """Whether the supervisor sees the thread's calls; for `NATIVE`, those of all such."""
        numbers = memory[3 * _THREADS :].cast("Q")
        self.inodes = numbers[:DESCRIPTORS]
        """By descriptor, the inode of a file that Python opened, and whose writes a seam sees."""
        self.reports = numbers[DESCRIPTORS:]
        """The bytes of reports that have been written, and those that have been read."""
