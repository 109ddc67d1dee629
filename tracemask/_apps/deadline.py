"""Ending a replay that spins, or waits, without ever reaching a seam."""

from __future__ import annotations

import asyncio
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from time import monotonic, sleep
from typing import TypeVar

Result = TypeVar("Result")

_PATIENCE_SECONDS = 1.0
_LINGER_SECONDS = 0.5
_TICK_SECONDS = 0.05
_WAKE = getattr(signal, "SIGURG", None)  # ignored by default, so one that comes late does no harm


class Abort(BaseException):
    """Raised into an app that would otherwise never stop. It gets through `except Exception`."""


def _raise_in(ident: int) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(Abort))


def _abort(thread: threading.Thread) -> None:
    """Raise `Abort` in a thread. That takes effect only in Python code, so wake it if it waits."""
    ident = thread.ident or 0
    top = sys._current_frames().get(ident)
    _raise_in(ident)
    # While an abort waits for a thread that is stuck in C, Python 3.11 spins in any thread that is
    # traced. Taking one here lowers its flag, which the other raises again if it ever wakes.
    with suppress(Abort):
        _raise_in(threading.get_ident())
        _take_pending_abort()
    if _WAKE and thread is threading.main_thread():
        signal.pthread_kill(ident, _WAKE)
    elif top is not None and top.f_code is threading.Condition.wait.__code__:
        # Queues, events, futures, semaphores and barriers all wait here.
        with suppress(KeyError, RuntimeError):
            top.f_locals["waiter"].release()


def _take_pending_abort(*_: object) -> None:
    """Let an `Abort` that is pending in this thread be raised, as entering any function does.

    Withdrawing it would leave Python 3.11 flagged as having one for good, and then a profiler or a
    debugger spins for ever.
    """


def free_loop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> bool:
    """Abort a task that never awaits, and so cannot be cancelled. False if the loop stays stuck."""
    responded = threading.Event()
    loop.call_soon_threadsafe(responded.set)
    if not responded.wait(_PATIENCE_SECONDS / 4) and asyncio.current_task(loop):
        _abort(thread)
    return responded.wait(_PATIENCE_SECONDS / 2)


def within(
    seconds: float,
    work: Callable[[], Result],
    on_expiry: Callable[[], Iterable[threading.Thread]],
) -> Result | None:
    """What `work` returns, or None if its time ran out. `on_expiry` gives more threads to abort."""

    def limited() -> Result | None:
        with suppress(Abort), _deadline(seconds, on_expiry):
            return work()
        return None

    if not threading.current_thread().name.startswith("tracemask"):
        return limited()  # the app may hold what only its caller's thread can use
    # Only the main thread can be woken from every wait, so ours use one that they can leave.
    outcome: Future[Result | None] = Future()

    def report() -> None:
        try:
            outcome.set_result(limited())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=[report], daemon=True)
    thread.start()
    thread.join(seconds + 2 * _PATIENCE_SECONDS)
    return outcome.result() if outcome.done() else None


class _Alarms:
    """Starts functions when they are due, from one thread that runs while any is waiting.

    A thread for each replay would take a tenth of a quick one's time, and few run out of theirs.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._due: dict[Callable[[], None], float] = {}
        self._lock = threading.Lock()
        self._is_ticking = False

    def set(self, seconds: float, ring: Callable[[], None]) -> None:
        self._set_at = monotonic()
        self._due[ring] = self._set_at + seconds
        with self._lock:
            if not self._is_ticking:
                threading.Thread(target=self._tick, daemon=True).start()
                self._is_ticking = True

    def cancel(self, ring: Callable[[], None]) -> None:
        self._due.pop(ring, None)

    def _tick(self) -> None:
        while True:
            sleep(_TICK_SECONDS)
            for ring, due in self._due.copy().items():
                if due <= monotonic():
                    with suppress(RuntimeError):  # no thread can start now: try at the next tick
                        threading.Thread(target=ring, daemon=True).start()
                        self.cancel(ring)
            with self._lock:
                if not self._due and monotonic() > self._set_at + _LINGER_SECONDS:
                    self._is_ticking = False
                    return


_alarms = _Alarms()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_alarms.reset)


@contextmanager
def _deadline(
    seconds: float, on_expiry: Callable[[], Iterable[threading.Thread]]
) -> Iterator[None]:
    """Raise `Abort` in this thread after `seconds`, and again while it will not unwind."""
    thread = threading.current_thread()
    lock, ended = threading.Lock(), threading.Event()

    def expire() -> None:
        while not ended.is_set():
            with lock:
                if not ended.is_set():
                    for each in (*on_expiry(), thread):
                        _abort(each)
            ended.wait(_PATIENCE_SECONDS)

    is_main = thread is threading.main_thread()
    if _WAKE and is_main and signal.getsignal(_WAKE) == signal.SIG_DFL:
        signal.signal(_WAKE, _take_pending_abort)
    _alarms.set(seconds, expire)
    try:
        yield
    finally:
        try:
            with lock:
                ended.set()
        finally:
            ended.set()  # even if an abort arrived just now
            _alarms.cancel(expire)
        _take_pending_abort()
