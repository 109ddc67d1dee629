"""Making a new process read edited copies in place of some of the app's files."""

from __future__ import annotations

import builtins
import io
import linecache
import os
import sys
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any


def read_instead(copies: Mapping[str, str]) -> None:
    """Have imports and `open` take each copy for the file whose real path is its key."""
    sys.dont_write_bytecode = True
    real_open, real_get_code = io.open, SourceFileLoader.get_code

    def copy_of(file: Any) -> str | None:
        is_path = isinstance(file, str | os.PathLike)
        return copies.get(os.path.realpath(file)) if is_path else None

    def opening(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        copy = copy_of(file) if set(mode) <= set("rbt") else None
        return real_open(copy or file, mode, *args, **kwargs)

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        """Compile the copy under the original's name, and leave its cached bytecode alone."""
        if (copy := copy_of(loader.path)) is None:
            return real_get_code(loader, name)
        # Steps are named after their lines. With no time, the entry is never found stale.
        lines = Path(copy).read_text(encoding="utf-8-sig").splitlines(keepends=True)
        linecache.cache[loader.path] = (0, None, lines, loader.path)
        return loader.source_to_code(Path(copy).read_bytes(), loader.path)

    builtins.open = io.open = opening
    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
