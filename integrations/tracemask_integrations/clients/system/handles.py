"""The interception of files that stay open between runs, or since the app was imported."""

from __future__ import annotations

import gc
import io
import mmap
import os
import re
import stat
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracemask.adapter import Frame, oversight, sending_frame, unreadable, unwatched, watched_frame
from tracemask_integrations.clients.system.changes import Changes
from tracemask_integrations.clients.system.places import absolute, is_scratch
from tracemask_integrations.clients.system.programs import name_of
from tracemask_integrations.clients.system.shadows import Shadows

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_WATCHED = (stat.S_IFREG, stat.S_IFIFO)
_WRITABLE = re.compile("access=ACCESS_(DEFAULT|WRITE)")  # which only its repr tells

_known: set[tuple[int, int]] = set()


def watch_open_files() -> None:
    """Find the file objects and mappings that are already open for writing, and watch each.

    Looking through every object takes a moment, so it is done only for a new descriptor.
    """
    oversight.watch_mapped_files()
    if not (new := _open_for_writing() - _known):
        return
    _known.update(new)
    numbers = {number for number, _ in new}
    everything = gc.get_objects()
    files = [each for each in everything if type(each) in _WRITERS]
    inner = {
        id(getattr(file, part, None))
        for file in files
        if _is_open(file)
        for part in ("buffer", "raw")
    }
    for file in filter(_is_open, files):
        is_ours = id(file) not in inner and file not in (sys.stdout, sys.stderr)
        with suppress(OSError, AttributeError):
            if is_ours and file.fileno() in numbers and (path := absolute(file.name)):
                watch(file, path)
                oversight.witness().own(file.fileno(), path)
    for program in (each for each in everything if type(each) is subprocess.Popen):
        if (pipe := getattr(program, "stdin", None)) and _is_open(pipe):
            _watch_input(pipe, name_of(program.args))
    for mapping in (each for each in everything if type(each) is mmap.mmap):
        if _WRITABLE.search(repr(mapping)) and _has_a_file(mapping):
            oversight.watch_mapping(mapping)


def _has_a_file(mapping: mmap.mmap) -> bool:
    try:
        return mapping.size() > 0
    except (OSError, ValueError):
        return False


def _watch_input(pipe: Any, program: str) -> None:
    """Take what is written to a running program for traffic that cannot be read."""
    if "write" not in vars(pipe):
        held, cls = weakref.ref(pipe), type(pipe)

        def write(data: Any) -> Any:
            unreadable(program)
            return cls.write(held(), data)

        pipe.write = write
        oversight.witness().own(pipe.fileno(), None)


def _is_open(file: Any) -> bool:
    try:
        return not file.closed
    except ValueError:  # detached
        return False


def _open_for_writing() -> set[tuple[int, int]]:
    found = set()
    with suppress(OSError, ImportError):
        import fcntl

        for number in (int(entry.name) for entry in Path("/dev/fd").iterdir()):
            with suppress(OSError):
                status = os.fstat(number)
                writes = fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
                if number > 2 and writes and stat.S_IFMT(status.st_mode) in _WATCHED:
                    found.add((number, status.st_ino))
    return found


def watch(file: Any, path: str, opened_in: Frame | None = None) -> None:
    """Intercept the writes to an open file by any run other than the one that opened it.

    It patches the binary layer beneath the text, since a `csv.writer` has already taken hold of the
    file's `write`.
    """
    binary = getattr(file, "buffer", file)
    if "write" in vars(binary):
        return
    if binary is not file:
        file.reconfigure(write_through=True)
    # Weak, or a file that the app drops would stay unflushed until a garbage collection.
    held, cls = weakref.ref(binary), type(binary)
    opener = opened_in and opened_in.run.trace_id

    def elsewhere() -> Frame | None:
        frame = watched_frame()
        is_other = frame and frame.run.trace_id != opener and not is_scratch(path, frame)
        return frame if is_other else None

    def write(data: Any) -> Any:
        if not watched_frame() and (woken := sending_frame()) and not is_scratch(path, woken):
            unreadable("file")
        frame = elsewhere()
        return len(data) if frame and _diverted(data, path, frame) else cls.write(held(), data)

    def truncate(*size: Any) -> Any:
        if elsewhere():
            unreadable("file")
        return cls.truncate(held(), *size)

    def flush() -> None:
        if (still := held()) is not None and not still.closed:
            still.flush()

    binary.write, binary.truncate = write, truncate
    if opened_in:
        Changes.of(opened_in).flushes.setdefault(path, []).append(flush)


def _diverted(data: Any, path: str, frame: Frame) -> bool:
    """Append `data` to the replay's copy if the write is withheld. Return whether it was.

    A component's many small writes to one file are one change.
    """
    shadows: dict[object, Path | None] = frame.run.scratch.setdefault("open files", {})
    key = (path, frame.span.span_id)
    if key not in shadows:
        changes, shadows[key] = Changes.of(frame), None
        if changes.is_withheld("append", path):
            with unwatched():
                made = shadows[key] = Shadows.of(frame).to_write(path, frame, to_read=False)
                changes.follow(path, made, appends=True)
    if shadow := shadows[key]:
        with unwatched(), shadow.open("ab") as file:
            file.write(data)
    return shadow is not None
