"""Probes of the seams that follow a run to a writer which it only wakes."""

from __future__ import annotations

import asyncio
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tracemask._replay.settings import ReplaySettings
from tracemask._tracing import oversight
from tracemask_bite_proofs.bench import Bench, Probe, holds, require

Writer = Callable[[Callable[[], None]], Callable[[], object]]
"""Starts a writer that calls `send` each time it is woken, and returns what wakes it."""

_PATIENCE_SECONDS = 10


def _on_a_thread(send: Callable[[], None]) -> Callable[[], object]:
    due = threading.Condition()

    def write() -> None:
        with due:
            while due.wait():
                send()

    def wake() -> None:
        while not vars(due)["_waiters"]:
            time.sleep(0.001)
        with due:
            due.notify()

    threading.Thread(target=write, daemon=True).start()
    return wake


def _on_a_loop(module: str, send: Callable[[], None]) -> Callable[[], object]:
    loop, due = import_module(module).new_event_loop(), asyncio.Event()

    async def write() -> None:
        while await due.wait():
            due.clear()
            send()

    threading.Thread(target=loop.run_until_complete, args=[write()], daemon=True).start()
    return lambda: loop.call_soon_threadsafe(due.set)


def _follows(seam: str, writer: Writer) -> Probe:
    """Return a probe that what a woken writer sends is laid to the run that woke it."""

    def check(bench: Bench) -> None:
        done: Any = threading.Lock()
        done.acquire()

        def send() -> None:
            with suppress(Exception), socket.socket(type=socket.SOCK_DGRAM) as own:
                own.bind(("127.0.0.1", 0))
                own.sendto(b"", own.getsockname())
            done.release()

        wake = writer(send)

        def app(_: str) -> None:
            wake()
            done.acquire(timeout=_PATIENCE_SECONDS)

        with oversight.paused(unless=True):
            recording = bench.record(app, "", ReplaySettings())
        require(bool(recording.forbidden_peer(recording.root)), "its traffic went unseen")

    return holds(seam, [seam], check)


def probes() -> Iterator[Probe]:
    yield _follows("threading:Condition.notify", _on_a_thread)
    yield _follows("asyncio:BaseEventLoop.call_soon_threadsafe", partial(_on_a_loop, "asyncio"))
    if find_spec("uvloop"):
        yield _follows("uvloop:Loop.call_soon_threadsafe", partial(_on_a_loop, "uvloop"))
