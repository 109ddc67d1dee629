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


def _set_pending(thread: threading.Thread, error: type[BaseException] | None) -> None:
    pending = None if error is None else ctypes.py_object(error)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), pending)


def free_loop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    """Abort a task that never awaits: it cannot be cancelled, and would stall every later run."""
    responded = threading.Event()
    loop.call_soon_threadsafe(responded.set)
    if not responded.wait(_LOOP_PATIENCE_SECONDS) and asyncio.current_task(loop):
        _set_pending(thread, Abort)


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
                _set_pending(thread, Abort)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        try:
            yield
        finally:
            timer.cancel()
            with lock:
                if state == "expired":
                    _set_pending(thread, None)
                state = "done"
    except Abort:
        pass  # it arrived just as the run ended; `on_expiry` has said so
