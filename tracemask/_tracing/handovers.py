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
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from types import CodeType
from typing import get_args

from tracemask._tracing.app_threads import app_threads, own_frames, places_of
from tracemask._tracing.places import Places
from tracemask_collector.spans import Kind

_QUEUES = (queue.Queue, queue.SimpleQueue, asyncio.Queue)
_SECONDS_KEPT = 0.25


class Pollers:
    """The app's threads that loop in its own code, each with the state that it reads.

    Of one that has a queue, only that counts. The seams follow its items, unless they are put by a
    method that the app took hold of earlier.
    """

    def __init__(self, threads: Iterable[threading.Thread]) -> None:
        self._places: dict[str, set[Hashable]] = defaultdict(set)
        for frames in own_frames(threads):
            if any(_has_a_loop(frame.f_code) for frame in frames):
                places = places_of(frames)
                name = f"thread {frames[-1].f_code.co_name}"
                self._places[name] |= places.instances_of(*_QUEUES) or places.keys

    def fed_by(self, function: object) -> list[str]:
        """Name the threads that read what this function, or a helper of its own, changes."""
        if not self._places or function is None:
            return []
        reached = Places(get_args(Kind))
        reached.add(function)
        changed = reached.changed_by_name
        return [name for name, places in self._places.items() if changed & places]


def pollers() -> Pollers:
    """The pollers, which are looked for again when the threads change, and now and then."""
    return _pollers_among(frozenset(app_threads()), time.monotonic() // _SECONDS_KEPT)


@lru_cache(maxsize=1)
def _pollers_among(threads: frozenset[threading.Thread], _period: float) -> Pollers:
    return Pollers(threads)


@lru_cache(maxsize=256)
def _has_a_loop(code: CodeType) -> bool:
    return any("BACKWARD" in step.opname for step in dis.get_instructions(code))
