"""The store's folder and its spool, where any number of processes write without DuckDB."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tracemask_collector.errors import UsageError, explained
from tracemask_collector.locations import DEFAULT_STORE, folders

FORMAT_VERSION = 1
_ABANDONED_SECONDS = 3600


def require_known_format(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The store {folder} is from a newer version of tracemask (format {version}; this one "
            f"reads up to {FORMAT_VERSION}). Upgrade tracemask."
        )


class Spool:
    """The folder in which batches of spans wait to be folded into the database.

    Each OTLP batch is one file, renamed into place, so that a reader never sees half of one.
    """

    def __init__(self, store: str | os.PathLike[str]) -> None:
        self.store = folders(store)[0]
        self._folder = self.store / "spool"
        self._format = self.store / "FORMAT"
        with explained("read", self.store):
            self._require_store()

    def _require_store(self) -> None:
        if self.store.is_file():
            raise UsageError(f"The store must be a folder, but {self.store} is a file.")
        # Not `exists`, which from Python 3.14 takes a folder that is forbidden for an empty one.
        with suppress(FileNotFoundError, NotADirectoryError):
            version = self._format.read_text(encoding="utf-8-sig", errors="replace").strip()
            if not version.isdecimal():
                raise UsageError(f"{self._format} should hold the store's format number.")
            require_known_format(int(version), self.store)

    def create(self) -> None:
        self.store.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        if not self._format.exists():
            if self.store.name == DEFAULT_STORE:  # one that is named may be meant for a repository
                self._publish(self.store / ".gitignore", b"*\n")
            self._publish(self._format, f"{FORMAT_VERSION}\n".encode())

    def require_writable(self) -> None:
        """Create the store, and raise `UsageError` if it cannot be written.

        Call it before any work is paid for.
        """
        with explained("write to", self.store):
            self.create()
            tempfile.TemporaryFile(dir=self._folder).close()

    def append(self, batch: bytes, *, durable: bool = False) -> None:
        """Add a batch to the spool, as a new file.

        Any batch outlives this process. A `durable` one survives a power failure too.
        """
        path = self._folder / f"{time.time_ns():020}-{os.urandom(4).hex()}.otlp"
        try:
            self._publish(path, batch, durable=durable)
        except (FileNotFoundError, NotADirectoryError):
            self.create()
            self._publish(path, batch, durable=durable)

    def pending(self) -> list[Path]:
        """The batches not yet folded into the database, oldest first."""
        return sorted(self._folder.glob("*.otlp"))

    def pending_bytes(self) -> int:
        size = 0
        for file in self._folder.glob("*.otlp"):
            with suppress(FileNotFoundError):  # another process folded it
                size += file.stat().st_size
        return size

    def discard_abandoned(self) -> None:
        """Delete what killed writers left half written."""
        for draft in self._folder.glob("*.part"):
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()

    def _publish(self, path: Path, content: bytes, *, durable: bool = False) -> None:
        unique = path.stem if path.parent == self._folder else os.urandom(8).hex()
        draft = self._folder / f"{unique}.part"
        try:
            with draft.open("wb", buffering=0) as file:  # with the fewest system calls
                rest = memoryview(content)
                while rest:
                    rest = rest[file.write(rest) :]
                if durable:
                    os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            with suppress(FileNotFoundError, NotADirectoryError):
                draft.unlink()
            raise
        if durable and os.name == "posix":  # the new name is part of the folder
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
