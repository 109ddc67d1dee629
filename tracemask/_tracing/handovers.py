"""Work that a run leaves for a running thread in a list, a deque or a variable.

No seam sees such an item go by, and the thread may write it at any later time. So the code that
changes what such a thread reads counts as having traffic that cannot be recorded.
"""

from __future__ import annotations

import asyncio
import dis
import queue
import threading
import time
from collections.abc import Hashable, Iterable
from functools import lru_cache
from types import CodeType
from typing import get_args

from tracemask._source.usercode import is_user_frame, stacks_by_thread
from tracemask._tracing.app_state import AppState
from tracemask_collector.spans import Kind

_QUEUES = (queue.Queue, queue.SimpleQueue, asyncio.Queue)
_SECONDS_KEPT = 0.25
_RUNNERS = ("tracemask._apps.", "tracemask._replay.")


class Pollers:
    """The app's threads that loop in its own code, each with the state that it reads.

    Of one that has a queue, only that counts. The seams follow its items, unless they are put by a
    method that the app took hold of earlier.
    """

    def __init__(self, threads: Iterable[threading.Thread]) -> None:
        self._places: dict[str, set[Hashable]] = {}
        stacks = stacks_by_thread()
        for thread in threads:
            stack = stacks.get(thread.ident or 0, [])
            own = [frame for frame in stack if is_user_frame(frame)]
            is_ours = any(f.f_globals.get("__name__", "").startswith(_RUNNERS) for f in stack)
            if not is_ours and any(_has_a_loop(frame.f_code) for frame in own):
                state = AppState()
                for frame in own:
                    state.add_running(frame.f_code, frame.f_globals, list(frame.f_locals.values()))
                name = f"thread {own[-1].f_code.co_name}"
                self._places[name] = state.instances_of(*_QUEUES) or state.places

    def fed_by(self, function: object) -> list[str]:
        """Name the threads that read what this function, or a helper of its own, changes."""
        if not self._places or function is None:
            return []
        state = AppState(get_args(Kind))
        state.add(function)
        changed = state.places_changed_by_name
        return [name for name, places in self._places.items() if changed & places]


def pollers() -> Pollers:
    """The pollers, which are looked for again when the threads change, and now and then."""
    return _pollers_among(
        frozenset(t for t in threading.enumerate() if _may_be_the_apps(t)),
        time.monotonic() // _SECONDS_KEPT,
    )


def _may_be_the_apps(thread: threading.Thread) -> bool:
    is_ours = thread.name.startswith("tracemask")
    return thread is not threading.main_thread() and not is_ours


@lru_cache(maxsize=1)
def _pollers_among(threads: frozenset[threading.Thread], _period: float) -> Pollers:
    return Pollers(threads)


@lru_cache(maxsize=256)
def _has_a_loop(code: CodeType) -> bool:
    return any("BACKWARD" in step.opname for step in dis.get_instructions(code))
