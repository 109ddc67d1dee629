"""The switch that hides our own calls, such as a judge's or an export's, from tracing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

is_untraced: ContextVar[bool] = ContextVar("tracemask_untraced", default=False)


@contextmanager
def untraced() -> Iterator[None]:
    """Trace and guard nothing in the block, nor in the tasks that it starts."""
    token = is_untraced.set(True)
    try:
        yield
    finally:
        is_untraced.reset(token)
