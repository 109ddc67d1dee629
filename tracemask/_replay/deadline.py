"""Ending a replay that spins without ever reaching a seam."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Abort(BaseException):
    """Gets through `except Exception`, for an app that would otherwise never stop."""


@contextmanager
def deadline(seconds: float, on_expiry: Callable[[], None]) -> Iterator[None]:
    """Raise `Abort` in this thread after `seconds`. A blocking call must return first."""
    thread = ctypes.c_ulong(threading.get_ident())
    lock = threading.Lock()
    state = "running"

    def expire() -> None:
        nonlocal state
        with lock:
            if state == "running":
                state = "expired"
                on_expiry()
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Abort))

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
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, None)
                state = "done"
    except Abort:
        pass  # it arrived just as the run ended; `on_expiry` has said so
