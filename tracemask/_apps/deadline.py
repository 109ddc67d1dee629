"""Ending a replay that spins without ever reaching a seam."""

from __future__ import annotations

import asyncio
import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOOP_PATIENCE_SECONDS = 1.0


class Abort(BaseException):
    """Gets through `except Exception`, for an app that would otherwise never stop."""


def _abort(thread: threading.Thread) -> None:
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Abort))


def _take_pending_abort() -> None:
    """Entering any function raises it.

    Withdrawing it would leave Python 3.11 flagged as having one for good, and then a profiler or a
    debugger spins for ever.
    """


def free_loop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    """Abort a task that never awaits: it cannot be cancelled, and would stall every later run."""
    responded = threading.Event()
    loop.call_soon_threadsafe(responded.set)
    if not responded.wait(_LOOP_PATIENCE_SECONDS) and asyncio.current_task(loop):
        _abort(thread)


@contextmanager
def deadline(seconds: float, on_expiry: Callable[[], None]) -> Iterator[None]:
    """Raise `Abort` in this thread after `seconds`. A blocking call must return first."""
    thread = threading.current_thread()
    lock = threading.Lock()
    state = "running"

    def expire() -> None:
        nonlocal state
        with lock:
            if state == "running":
                state = "expired"
                on_expiry()
                _abort(thread)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        try:
            yield
        finally:
            timer.cancel()
            with lock:
                state = "done"
            _take_pending_abort()
    except Abort:
        pass  # it arrived just as the run ended; `on_expiry` has said so
