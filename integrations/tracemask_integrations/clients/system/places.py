"""Helpers for paths, and the rule for scratch files, which a replay may write as it likes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tracemask.adapter import Frame, is_by_library

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
"""The flags that open a file to change it."""
_DEVICES = ("/dev/", "/proc/")


def absolute(path: Any) -> str | None:
    """Return `path` as an absolute path, or None for a file descriptor or any other non-path."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def shown(path: str) -> str:
    """Return `path` relative to the working directory if it is under that.

    It then holds in another checkout.
    """
    return path.removeprefix(f"{Path.cwd()}{os.sep}")


def temporary(frame: Frame) -> set[str]:
    """The files and folders that this run has had `tempfile` make."""
    made: set[str] = frame.run.scratch.setdefault("temporary files", set())
    return made


def is_scratch(path: str, frame: Frame) -> bool:
    if path.startswith(_DEVICES) and not path.startswith("/dev/shm/"):
        return True
    if any(f"{path}{os.sep}".startswith(f"{made}{os.sep}") for made in tuple(temporary(frame))):
        return True
    home = Path.home()
    caches = (f"{home}{os.sep}.cache{os.sep}", f"{home}/Library/Caches/")
    is_cache = path.startswith(caches) or f"{os.sep}site-packages{os.sep}" in path
    return is_cache and is_by_library()
