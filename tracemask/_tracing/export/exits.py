"""Hooks for the ways in which a process ends without running `atexit`.

No signal handler is set. Python runs one only between bytecodes of the main thread, so a process
that is busy in C would no longer end when it is told to.

These cover the workers of Celery, gunicorn and uvicorn, by wrapping `os._exit` and
`signal.raise_signal`. In a `multiprocessing` pool, each call waits until its trace is out.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from types import ModuleType
from typing import Any


def before_abrupt_exit(last_words: Callable[[], None]) -> Callable[[], None]:
    """Have `last_words` called before the process ends itself. Returns what undoes that."""

    def if_fatal(number: int) -> None:
        if number == signal.SIGTERM and signal.getsignal(number) == signal.SIG_DFL:
            last_words()

    undo = ExitStack()
    # The children of Celery and multiprocessing end the first way, and uvicorn the second.
    undo.callback(_precede(os, "_exit", lambda status: last_words()))
    undo.callback(_precede(signal, "raise_signal", if_fatal))
    return undo.close


def _precede(module: ModuleType, name: str, first: Callable[..., object]) -> Callable[[], None]:
    """Patch a module's function to call `first` before it runs. Return what undoes that."""
    original = getattr(module, name)

    @wraps(original)
    def preceded(*args: Any, **kwargs: Any) -> None:
        try:
            first(*args, **kwargs)
        finally:
            original(*args, **kwargs)

    def undo() -> None:
        if getattr(module, name) is preceded:  # or else someone has wrapped it in turn
            setattr(module, name, original)

    preceded.__module__ = module.__name__  # where pickle looks for it
    setattr(module, name, preceded)
    return undo


def is_killed_unwarned() -> bool:
    """Whether this is a daemon of `multiprocessing`, which its parent ends with a signal."""
    multiprocessing = sys.modules.get("multiprocessing")
    if not (multiprocessing and multiprocessing.parent_process()):
        return False
    process, asyncio = multiprocessing.current_process(), sys.modules.get("asyncio")
    # Outside a pool, one with an event loop is a server's worker, which is asked to shut down.
    is_serving = asyncio and asyncio._get_running_loop() and "PoolWorker" not in process.name
    return bool(process.daemon and not is_serving)
