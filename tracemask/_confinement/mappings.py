"""Files that are mapped into memory for writing, which change without any system call."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tracemask._confinement.board import NATIVE
from tracemask._confinement.claims import Claims, Target
from tracemask._confinement.witness import Report

PROC = Path("/proc")
_MOST_READ = 64 * 2**20
"""Bytes. Of a larger file only the start and the end are compared."""
_CHUNK = 2**18


class Region(NamedTuple):
    """The addresses at which a named file is mapped, shared and writable."""

    addresses: range
    path: str
    inode: str


def regions(process: str = "self") -> list[Region]:
    """A process's regions, in whatever language they were mapped. Only Linux lists them."""
    found = []
    for line in _lines(PROC / process / "maps"):
        if line.partition(" ")[2][1:4:2] == "ws":
            span, _, _, _, inode, *path = line.split(maxsplit=5)
            if path and path[0].startswith("/") and not path[0].endswith(" (deleted)"):
                start, end = (int(each, 16) for each in span.split("-"))
                found.append(Region(range(start, end), path[0], inode))
    return found


class Mappings:
    """The app's writable mappings, each with a checksum of what it held.

    They are its regions, and those of its `mmap` objects that are in none: the nameless ones that
    `multiprocessing` shares, and all of them on other systems.
    """

    def __init__(self) -> None:
        self._regions: dict[Region, int | None] = {}
        self._objects: weakref.WeakKeyDictionary[mmap.mmap, int | None] = (
            weakref.WeakKeyDictionary()
        )
        self._memory: int | None = None

    def __bool__(self) -> bool:
        return bool(self._regions or self._objects)

    def list_regions(self, claims: Claims) -> None:
        """Watch the regions that there are now, but for claimed files and tables of locks."""
        found = [region for region in regions() if not claims.covers(region.path)]
        shared = _under_a_shared_lock() if found else ()
        self._regions = {
            region: self._regions.get(region) or self._checksum_of_region(region)
            for region in found
            if region.inode not in shared
        }

    def watch(self, mapping: mmap.mmap) -> None:
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        if not any(address in region.addresses for region in self._regions):
            self._objects.setdefault(mapping, _checksum_of_object(mapping))

    def reports(self) -> Iterator[Report]:
        """Yield a report for each mapping that has changed since it was last looked at."""
        for mapping, was in list(self._objects.items()):
            if (now := _checksum_of_object(mapping)) is not None and now != was:
                self._objects[mapping] = now
                yield Report(NATIVE, "file mapped into memory")
        for region, was in list(self._regions.items()):
            if (now := self._checksum_of_region(region)) == was:
                continue
            if region in regions():
                self._regions[region] = now
                yield Report(NATIVE, Target.file(region.path, str(Path.cwd())).name)
            else:  # it was unmapped, and its addresses may hold anything
                self._regions.pop(region, None)

    def _checksum_of_region(self, region: Region) -> int | None:
        """It reads the memory, since closing the file again would end the process's locks on it."""
        with suppress(OSError):
            if (memory := self._memory) is None:
                memory = self._memory = os.open(PROC / "self/mem", os.O_RDONLY)
            size = min(len(region.addresses), Path(region.path).stat().st_size)
            start = region.addresses.start
            return _checksum(size, lambda at, count: _read(memory, start + at, count))
        return None


def _read(memory: int, address: int, count: int) -> bytes:
    try:
        return os.pread(memory, count, address)
    except OSError:  # it is past the end of the file
        return b""


def _checksum_of_object(mapping: mmap.mmap) -> int | None:
    if mapping.closed:
        return None
    return _checksum(len(mapping), lambda at, count: mapping[at : at + count])


def _checksum(size: int, read: Callable[[int, int], bytes]) -> int:
    half, checksum = _MOST_READ // 2, 0
    for at in (*range(0, min(half, size), _CHUNK), *range(max(size - half, half), size, _CHUNK)):
        checksum = zlib.crc32(read(at, min(_CHUNK, size - at)), checksum)
    return checksum


def _under_a_shared_lock() -> set[str]:
    """The inodes of the files in which this process holds a reader's lock on some bytes.

    What changes under such a lock is no data. It is how readers tell of themselves, as in SQLite's
    `-shm` and LMDB's `lock.mdb`.
    """
    rows = (line.split() for line in _lines(PROC / "locks"))
    own = ["POSIX", "ADVISORY", "READ", str(os.getpid())]
    return {row[5].rpartition(":")[2] for row in rows if row[1:5] == own}


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="surrogateescape").splitlines()
    except OSError:  # this system has no such list
        return []
