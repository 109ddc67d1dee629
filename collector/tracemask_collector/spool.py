"""The store's folder and its spool, where any number of processes write without DuckDB."""

from __future__ import annotations

import os
import time
from pathlib import Path

from tracemask_collector.errors import UsageError

FORMAT_VERSION = 1


def require_known_format(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The store {folder} is from a newer version of tracemask (format {version}; this one "
            f"reads up to {FORMAT_VERSION}). Upgrade tracemask."
        )


class Spool:
    """One file per OTLP batch, renamed into place, so that a reader never sees half of one."""

    def __init__(self, store: str | os.PathLike[str]) -> None:
        # Absolute, since the app may change directory.
        self.store = Path(store).absolute()
        self._folder = self.store / "spool"
        self._format = self.store / "FORMAT"
        if self.store.is_file():
            raise UsageError(f"The store must be a folder, but {self.store} is a file.")
        if self._format.exists():
            version = self._format.read_text(encoding="utf-8-sig", errors="replace").strip()
            if not version.isdecimal():
                raise UsageError(f"{self._format} should hold the store's format number.")
            require_known_format(int(version), self.store)

    def create(self) -> None:
        self.store.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        if not self._format.exists():
            self._publish(self._format, f"{FORMAT_VERSION}\n".encode())

    def require_writable(self) -> None:
        try:
            self.create()
        except OSError as error:
            raise UsageError(f"Cannot write to the store {self.store}: {error.strerror}.") from None

    def append(self, batch: bytes) -> None:
        if not self._folder.is_dir():
            self.create()
        self._publish(self._folder / f"{time.time_ns():020}-{os.urandom(4).hex()}.otlp", batch)

    def pending(self) -> list[Path]:
        """The batches not yet folded into the database, oldest first."""
        return sorted(self._folder.glob("*.otlp"))

    def _publish(self, path: Path, content: bytes) -> None:
        draft = self._folder / f"{os.urandom(8).hex()}.part"
        try:
            draft.write_bytes(content)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
