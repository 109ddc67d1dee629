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
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tracemask.adapter import Frame, oversight, sending_frame, unreadable, unwatched, watched_frame
from tracemask_integrations.clients.system.changes import Changes
from tracemask_integrations.clients.system.places import absolute, is_scratch
from tracemask_integrations.clients.system.programs import name_of
from tracemask_integrations.clients.system.shadows import Shadows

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
    writers = {io.TextIOWrapper, *_WATCHED_CLASSES, *_WATCHED_CLASSES.values()}
    files = [each for each in everything if type(each) in writers]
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
                _watch(file, _Writes(path))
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

    def write(really: Callable[[Any], int], data: Any) -> int:
        unreadable(program)
        return really(data)

    if "write" not in vars(pipe):
        _patch(pipe, "write", write)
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


def watch_new(file: Any, path: str, opened_in: Frame) -> Any:
    """Return a file that a run has just opened, with the writes of every other run intercepted.

    A binary one is made anew, in a subclass: a patch would not keep it open during a call such as
    `open(path, "wb").write(data)`.
    """
    cls = _WATCHED_CLASSES.get(type(file))
    if cls is None:
        _watch(file, _Writes(path, opened_in.run.trace_id))
    else:
        file = _reopened(file, cls) if isinstance(file, io.FileIO) else cls(file.detach())
        file._writes = _Writes(path, opened_in.run.trace_id)
    held = weakref.ref(getattr(file, "buffer", file))

    def flush() -> None:
        if (still := held()) is not None and not still.closed:
            still.flush()

    Changes.of(opened_in).flushes.setdefault(path, []).append(flush)
    return file


def _reopened(file: io.FileIO, cls: Any) -> Any:
    with file:
        new = cls(os.dup(file.fileno()), file.mode)
    new.name = file.name
    oversight.witness().own(new.fileno(), None)
    return new


def _watch(file: Any, writes: _Writes) -> None:
    """Patch an open file, so that its writes go through `writes`.

    It patches the binary layer beneath the text, since a `csv.writer` has already taken hold of the
    file's `write`.
    """
    binary = getattr(file, "buffer", file)
    if "write" in vars(binary) or isinstance(binary, _WatchedFile):
        return
    if binary is not file:
        file.reconfigure(write_through=True)
    _patch(binary, "write", writes.write)
    _patch(binary, "truncate", writes.truncate)


def _patch(file: Any, name: str, wrapper: Callable[..., int]) -> None:
    """Replace a method of one file with `wrapper`, whose first argument is the real method."""
    # Weak, or a file that the app drops would stay unflushed until a garbage collection.
    held, real = weakref.ref(file), getattr(type(file), name)
    vars(file)[name] = lambda *args: wrapper(partial(real, held()), *args)
    # A collection ends weak references before it runs finalizers, which may still write.
    weakref.finalize(file, vars(file).pop, name, None)


class _Writes(NamedTuple):
    """Judges the writes to an open file."""

    path: str
    opener: str | None = None
    """The trace that opened it, whose own writes were judged then."""

    def write(self, really: Callable[[Any], int], data: Any) -> int:
        if not watched_frame() and (woken := sending_frame()) and not is_scratch(self.path, woken):
            unreadable("file")
        frame = self._elsewhere()
        return len(data) if frame and _diverted(data, self.path, frame) else really(data)

    def truncate(self, really: Callable[..., int], *size: Any) -> int:
        if self._elsewhere():
            unreadable("file")
        return really(*size)

    def _elsewhere(self) -> Frame | None:
        frame = watched_frame()
        is_other = frame and frame.run.trace_id != self.opener and not is_scratch(self.path, frame)
        return frame if is_other else None


class _WatchedFile:
    """A base for a class of binary files, whose writes go through its `_writes`."""

    _writes: _Writes

    def write(self, data: Any) -> int:
        return self._writes.write(super().write, data)  # type: ignore[misc]

    def truncate(self, *size: Any) -> int:
        return self._writes.truncate(super().truncate, *size)  # type: ignore[misc]


_WATCHED_CLASSES: dict[type, Any] = {
    cls: type(cls.__name__, (_WatchedFile, cls), {"__module__": cls.__module__})
    for cls in (io.BufferedWriter, io.BufferedRandom, io.FileIO)
}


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
