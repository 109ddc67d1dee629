"""The files in a store that say what is being recorded: a lock for an app, a mark for an input.

A command that finds another one recording the same app into its store waits, and then uses those
traces.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tracemask_collector.errors import explained
from tracemask_collector.store import Store


class Marks:
    """One app's marks in a store. A mark that outlasts its run shows that the run was cut short."""

    def __init__(self, store: Store, app: str) -> None:
        self._store = store
        self._prefix = hashlib.sha256(app.encode(errors="replace")).hexdigest()[:16]
        self._folder = store.folder / "recording"

    def _create_folder(self) -> None:
        self._store.spool.create()
        self._folder.mkdir(exist_ok=True)

    @contextmanager
    def running(self, digest: str) -> Iterator[None]:
        """Mark an input during the block. The mark stays if the block raises or is killed."""
        mark = self._folder / f"{self._prefix}-{digest}"
        with explained("write to", self._store.folder):
            if not self._folder.is_dir():
                self._create_folder()
            mark.touch()
        yield
        mark.unlink(missing_ok=True)

    def unfinished(self) -> set[str]:
        """The digests of the inputs whose run began, and left no trace."""
        marks = (f.glob(f"recording/{self._prefix}-*") for f in self._store.folders)
        return {mark.name.partition("-")[2] for found in marks for mark in found}

    @contextmanager
    def alone(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Keep other commands from choosing what to record of this app, during the block."""
        from filelock import FileLock, Timeout

        lock = FileLock(self._folder / f"{self._prefix}.lock")
        with explained("write to", self._store.folder):
            self._create_folder()
            try:
                lock.acquire(timeout=0)
            except Timeout:
                on_wait()
                lock.acquire()
        try:
            yield
        finally:
            lock.release()
