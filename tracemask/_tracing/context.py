"""Which span is open here, and whether calls outside any span start a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tracemask._source.usercode import user_frames

if TYPE_CHECKING:
    from tracemask._tracing.frames import Frame
    from tracemask._tracing.runs import Run
    from tracemask._tracing.sampling.sampler import Sampler
    from tracemask_collector.redaction import Redactor

open_frame: ContextVar[Frame | None] = ContextVar("tracemask_frame", default=None)
is_untraced: ContextVar[bool] = ContextVar("tracemask_untraced", default=False)


class Process:
    """State shared by every thread."""

    start_run: Callable[[], Run] | None = None
    """Set by `instrument`, as are the next three."""
    sampler: Sampler | None = None
    redactor: Redactor | None = None
    version: str | None = None
    exclusive = False
    """The process runs the app only on our behalf, as under the `audit` command."""
    roots: list[Frame] = []  # noqa: RUF012


def current_frame() -> Frame | None:
    """The innermost open span, or None outside any recorded trace."""
    frame = open_frame.get()
    if frame is not None and not frame.records:
        frame = None
    if Process.exclusive and (frame is None or frame.run.finished):
        return _adopt_stray_thread() or frame
    return frame


def is_unsampled() -> bool:
    """Whether this is inside a call that sampling left out."""
    frame = open_frame.get()
    return frame is not None and not frame.is_wanted


def _adopt_stray_thread() -> Frame | None:
    """A worker that the app feeds through a queue has no context, but there is only one run."""
    roots = list(Process.roots)
    if not roots or next(user_frames(), None) is None:
        return None
    if len(roots) > 1 and roots[0].run.replaying:
        roots[0].run.stop("the app works on a thread of its own; audit it with --workers 1")
    return roots[0] if len(roots) == 1 else None


@contextmanager
def untraced() -> Iterator[None]:
    """For calls of our own, such as a judge's, which are no part of the app."""
    token = is_untraced.set(True)
    try:
        yield
    finally:
        is_untraced.reset(token)


@contextmanager
def as_root(frame: Frame) -> Iterator[None]:
    Process.roots.append(frame)
    try:
        yield
    finally:
        Process.roots.remove(frame)


def active_run() -> Run | None:
    frame = current_frame()
    return frame.run if frame else None


def is_replaying() -> bool:
    run = active_run()
    return run is not None and run.replaying
