"""Work that a run leaves for a running thread in a list, a deque or a variable.

No seam sees such an item go by, and the thread may write it at any later time. So the code that
changes what such a thread reads counts as having traffic that cannot be recorded.
"""

from __future__ import annotations

import asyncio
import dis
import queue
import sys
import threading
import traceback
from collections.abc import Hashable
from functools import lru_cache
from types import CodeType
from typing import get_args

from tracemask._source.usercode import is_user_frame
from tracemask._tracing.app_state import AppState
from tracemask_collector.spans import Kind

_QUEUES = (queue.Queue, queue.SimpleQueue, asyncio.Queue)
_RUNNERS = ("tracemask._apps.", "tracemask._replay.")


class Pollers:
    """The app's threads that loop in its own code, each with the state that it reads.

    Of one that has a queue, only that counts. The seams follow its items, unless they are put by a
    method that the app took hold of earlier.
    """

    def __init__(self) -> None:
        self._places: dict[str, set[Hashable]] = {}
        tops = sys._current_frames()
        for thread in threading.enumerate():
            top = tops.get(thread.ident or 0) if thread is not threading.main_thread() else None
            stack = [frame for frame, _ in traceback.walk_stack(top)] if top else []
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


@lru_cache(maxsize=256)
def _has_a_loop(code: CodeType) -> bool:
    return any("BACKWARD" in step.opname for step in dis.get_instructions(code))
