"""The resolution of a store's name to folders. The name is a path, a glob, or a list like PATH."""

from __future__ import annotations

import glob
import os
from pathlib import Path

from tracemask_collector.errors import UsageError

DEFAULT_STORE = ".tracemask"


def folders(name: str | os.PathLike[str]) -> list[Path]:
    """Return the folders that a store's name stands for.

    They are absolute, since the app may change directory. Only the first is written, and may be
    new.
    """
    text = os.fspath(name)
    parts = [part for part in text.split(os.pathsep) if part]
    is_several = "*" in text or any(map(os.path.isdir, parts))  # unlike a new "runs/12:30"
    if os.path.exists(text) or not is_several:  # noqa: PTH110
        return [Path(text).absolute()]
    found: list[Path] = []
    for part in parts:
        if "*" in part:
            matches = [Path(match) for match in sorted(glob.glob(part))]  # noqa: PTH207
            stores = [match for match in matches if _is_store(match)]
            if not stores:
                raise UsageError(f"No store matches {part}.")
            found += stores
        elif found and not _is_store(Path(part)):
            raise UsageError(
                f"There is no store {part}. Of several stores, only the first may be new."
            )
        else:
            found.append(Path(part))
    return list(dict.fromkeys(folder.resolve() for folder in found))


def _is_store(folder: Path) -> bool:
    return (folder / "FORMAT").is_file() or (folder / "traces.duckdb").is_file()
