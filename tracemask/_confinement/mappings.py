"""Files that are mapped into memory for writing, which change without any system call."""

from __future__ import annotations

import mmap
import weakref
import zlib
from collections.abc import Iterator

from tracemask._confinement.board import NATIVE
from tracemask._confinement.witness import Report

_MOST_READ = 64 * 2**20
"""Bytes. Of a larger file only the start and the end are compared."""


class Mappings:
    """The app's `mmap` objects, as NumPy's memmap has, each with a checksum of what it held."""

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[mmap.mmap, tuple[str, int | None]] = (
            weakref.WeakKeyDictionary()
        )

    def __bool__(self) -> bool:
        return bool(self._known)

    def watch(self, mapping: mmap.mmap, peer: str) -> None:
        self._known.setdefault(mapping, (peer, _checksum(mapping)))

    def reports(self) -> Iterator[Report]:
        """Yield a report for each mapping that has changed since it was last looked at."""
        for mapping, (peer, was) in list(self._known.items()):
            if (now := _checksum(mapping)) is not None and now != was:
                self._known[mapping] = (peer, now)
                yield Report(NATIVE, peer)


def _checksum(mapping: mmap.mmap) -> int | None:
    if mapping.closed:
        return None
    with memoryview(mapping) as whole:
        half = _MOST_READ // 2
        return zlib.crc32(whole[max(len(whole) - half, half) :], zlib.crc32(whole[:half]))
