"""The switch that hides reads and writes from the clients' seams, though not other calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tracemask._tracing import oversight

is_unwatched: ContextVar[bool] = ContextVar("tracemask_unwatched", default=False)


@contextmanager
def unwatched() -> Iterator[None]:
    token = is_unwatched.set(True)
    try:
        with oversight.permitted(oversight.UNWATCHED):
            yield
    finally:
        is_unwatched.reset(token)
