"""Keeping the adapter's own faults from the app, in seams that do more than describe a call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tracemask.adapter import contain, current_frame


@contextmanager
def contained(where: str) -> Iterator[None]:
    """A recording goes on after the block. A replay stops."""
    try:
        yield
    except Exception as fault:
        contain(fault, where, active_run())


def active_run() -> Any:
    frame = current_frame()
    return frame.run if frame else None


def is_replaying() -> bool:
    run = active_run()
    return bool(run and run.replaying)
