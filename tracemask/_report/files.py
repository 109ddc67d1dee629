"""Writing the files that a command was asked for."""

from __future__ import annotations

import os
from pathlib import Path

from tracemask_collector.errors import UsageError

FilePath = str | os.PathLike[str]


def require_writable(*files: FilePath | None) -> None:
    """Raise `UsageError` if a path is a folder, or its folder is missing. Ask before spending."""
    for file in (Path(each) for each in files if each):
        if file.is_dir() or not file.parent.is_dir():
            why = "it is a folder" if file.is_dir() else f"there is no folder {file.parent}"
            raise UsageError(f"Cannot write {file}: {why}.")


def replace_whole(file: FilePath, text: str) -> None:
    """Write a file in one step, since a running app may read it at any moment."""
    path = Path(file)
    new = path.with_name(f".{path.name}.{os.getpid()}")
    new.write_bytes(text.encode())
    new.replace(path)
