"""The tracing context: which span is open, and whether calls outside any span start a trace."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tracemask._source.untraced import is_untraced
from tracemask._source.usercode import user_frames
from tracemask._tracing.background import is_awaited
from tracemask._tracing.runs import Frame, Run, contain, open_frame
from tracemask._tracing.sampling.sampler import Sampler

is_accounted_for: ContextVar[bool] = ContextVar("tracemask_accounted_for", default=False)
"""This thread works on an item from a queue, and the item stands for that work in the outcome."""


class Process:
    """The tracing state that every thread of the process shares."""

    start_run: Callable[[], Run] | None = None
    """Set by `instrument`, as is the next."""
    sampler: Sampler | None = None
    exclusive = False
    """The process runs the app only on our behalf, as under the `audit` command."""
    roots: list[Frame] = []  # noqa: RUF012


class _Thread(threading.local):
    is_driver = False


_thread = _Thread()


@contextmanager
def driving_runs() -> Iterator[None]:
    """Say that this thread starts runs and compares them, and so is none of the app's workers."""
    was, _thread.is_driver = _thread.is_driver, True
    try:
        yield
    finally:
        _thread.is_driver = was


def current_frame() -> Frame | None:
    """The innermost open span, or None outside any recorded trace."""
    frame = open_frame.get()
    if frame is not None and not frame.records:
        frame = None
    if Process.exclusive and (frame is None or is_left_over(frame)):
        return _adopt_stray_thread() or frame
    return frame


def is_left_over(frame: Frame) -> bool:
    """Whether this thread has outlived its run, and now does others' work."""
    run = frame.run
    return run.finished and not is_accounted_for.get() and not is_awaited(run.background)


def is_unsampled() -> bool:
    """Whether this is inside a call that sampling left out."""
    frame = open_frame.get()
    return frame is not None and not frame.is_wanted


def _adopt_stray_thread() -> Frame | None:
    """Return the root of the only open run, for an app's thread that has no span of its own.

    A worker that the app feeds through a queue has no context, but with one run it can only be
    working for that. With several replays open, this stops the first.
    """
    roots = [root for root in Process.roots if not root.run.is_over]  # one may be stuck for good
    # Telling whose code a frame is may read files, untraced, and their seams come back here.
    if not roots or _thread.is_driver or is_untraced.get() or next(user_frames(), None) is None:
        return None
    if len(roots) > 1 and roots[0].run.replaying:
        roots[0].run.stop("the app works on a thread of its own; audit it with --workers 1")
    return roots[0] if len(roots) == 1 else None


@contextmanager
def as_root(frame: Frame) -> Iterator[None]:
    """List `frame` as an open root during the block, for threads that have no span to join."""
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


class contained:
    """A context manager that applies `contain` to a block of tracemask's own code.

    If the block raises, a recording goes on after it, and a replay stops.
    """

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        return None

    def __exit__(self, _type: object, fault: BaseException | None, _traceback: object) -> bool:
        if not isinstance(fault, Exception):
            return False
        contain(fault, self._where, active_run())
        return True
