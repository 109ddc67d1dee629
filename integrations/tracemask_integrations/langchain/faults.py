"""Keeping the adapter's own faults from the app, in seams that do more than describe a call."""

from __future__ import annotations

from typing import Any

from tracemask.adapter import contain, current_frame


class contained:
    """If the block raises, a recording goes on after it. A replay stops."""

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        return None

    def __exit__(self, _type: object, fault: BaseException | None, _traceback: object) -> bool:
        if not isinstance(fault, Exception):
            return False
        contain(fault, self._where, active_run())
        return True


def active_run() -> Any:
    frame = current_frame()
    return frame.run if frame else None


def is_replaying() -> bool:
    run = active_run()
    return bool(run and run.replaying)
