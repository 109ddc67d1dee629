"""Shadow files: a replay's own copies of the files that it has changed."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from contextvars import Context, copy_context
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tracemask.adapter import Frame, oversight, unwatched
from tracemask_integrations.clients.system.snapshots import recalled


@dataclass
class _Shadow:
    """A replay's copy of one file, whose original content is copied only when it is needed."""

    file: Path
    unread: int = 0
    """So many bytes at its start are yet to be copied. A long log is only ever appended to."""


class Shadows:
    """The shadow files of one replay, which are kept in a temporary folder.

    Its methods touch real files, so call them unwatched.
    """

    def __init__(self) -> None:
        self._shadows: dict[str, _Shadow] = {}
        self._folder: Path | None = None
        self._numbers = count()

    @classmethod
    def of(cls, frame: Frame) -> Shadows:
        scratch = frame.run.scratch
        shadows: Shadows = scratch.get("shadows") or scratch.setdefault("shadows", cls())
        return shadows

    def find(self, path: str, frame: Frame, *, to_read: bool = True) -> Path | None:
        """Return where the replay's version of `path` is or would be, or None for the real file."""
        shadow = self._shadows.get(path)
        if shadow is None:
            if (before := recalled(path, frame)) is None:
                return None
            shadow = self._new(path)
            if before["text"] is not None:
                shadow.file.write_bytes(before["text"].encode())
            elif before.get("is_folder"):
                shadow.file.mkdir()
        if shadow.unread and to_read:
            with Path(path).open("rb") as real, shadow.file.open("r+b") as copy:
                copy.write(real.read(shadow.unread))
            shadow.unread = 0
        return shadow.file

    def to_write(self, path: str, frame: Frame, *, to_read: bool) -> Path:
        real = Path(path)
        if self.find(path, frame, to_read=False) is None:
            shadow = self._new(path)
            if real.is_dir():
                shadow.file.mkdir()
            elif real.exists():
                shadow.unread = real.stat().st_size
                shadow.file.touch()
                os.truncate(shadow.file, shadow.unread)
        return self.find(path, frame, to_read=to_read) or real

    def forget_content(self, path: str) -> None:
        self._shadows[path].unread = 0

    def _new(self, path: str) -> _Shadow:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="tracemask-"))
            oversight.claim(self._folder)
            # Made now, since setting a context variable from a finalizer can crash Python 3.11.
            in_no_run = Context().run(unwatched()(copy_context))
            weakref.finalize(self, in_no_run.run, shutil.rmtree, self._folder, ignore_errors=True)
        return self._shadows.setdefault(path, _Shadow(self._folder / str(next(self._numbers))))
