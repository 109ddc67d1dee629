"""Seams that carry the open span through a queue, to a worker that started before the run.

In this module `line` is the queue object, as `queue` names the standard library's module.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import inspect
import queue
import threading
from collections import defaultdict, deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tracemask._tracing import oversight
from tracemask._tracing.background import Work
from tracemask._tracing.context import contained, is_accounted_for
from tracemask._tracing.crossings import crossing, watched_frame
from tracemask._tracing.hidden_inputs import hidden_inputs
from tracemask._tracing.interceptor import intercept
from tracemask._tracing.patching.seams import Seam
from tracemask._tracing.runs import Frame, open_frame

# Their queues hold connections, or work that another seam or an adapter follows.
_POOLS = """
    concurrent.futures multiprocessing anyio urllib3 redis sqlalchemy psycopg_pool grpc
    autogen_agentchat autogen_core crewai langchain_core langgraph llama_index workflows
"""
_WAYS_BACK = (
    concurrent.futures.Future,
    asyncio.Future,
    threading.Event,
    asyncio.Event,
    queue.Queue,
    queue.SimpleQueue,
    asyncio.Queue,
)


@dataclass(eq=False)
class _Handed:
    """An item that a run has put on a queue, with the span that it was put from."""

    item: object
    frame: Frame
    is_accounted_for: bool
    work: Work


@dataclass(eq=False)
class _Notes:
    """The bookkeeping for one queue: who made it, whether it is read, and what was put on it."""

    made_in: str | None = None
    """The trace that made the queue."""
    is_heard: bool = False
    """Someone has asked it for an item since it was patched."""
    handed: dict[int, deque[_Handed]] = field(default_factory=lambda: defaultdict(deque))


_notes: WeakKeyDictionary[Any, _Notes] = WeakKeyDictionary()
_taken: ContextVar[_Handed | None] = ContextVar("tracemask_taken", default=None)


def _notes_on(line: Any) -> _Notes:
    return _notes.get(line) or _notes.setdefault(line, _Notes())


def _init(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `__init__`, to note which trace made the queue."""
    _claim(line)
    return wrapped(*args, **kwargs)


def _claim(line: Any) -> None:
    """Note that the current trace, if there is one, made this queue."""
    frame = open_frame.get()
    if frame is not None and frame.records:
        _notes_on(line).made_in = frame.run.trace_id


def _reduce(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `__reduce_ex__`, so that a queue copied during a run counts as made in that run.

    A copy is made without `__init__`, as pydantic makes one of a field's default.
    """
    make, *rest = wrapped(*args, **kwargs)
    return (partial(_copy, make) if open_frame.get() else make), *rest


def _copy(make: Any, *arguments: Any) -> Any:
    """Make a copy of a queue, and note that the current trace made it."""
    _claim(line := make(*arguments))
    return line


def _put(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `put`: remember the span that an item came from, for the worker that takes it.

    The put counts as a write, unless the item awaits a reply or its work is already counted.
    A queue that the run itself made is left alone.
    """
    frame = watched_frame(_POOLS)
    if frame is None or not frame.run.is_ours or _notes_on(line).made_in == frame.run.trace_id:
        return wrapped(*args, **kwargs)
    item, notes = args[0] if args else kwargs["item"], _notes_on(line)
    is_accounted = is_accounted_for.get()
    with contained("a queue"):
        # A worker may batch what it takes, and send it long after the run has ended.
        if not is_accounted and not _awaits_reply(item):
            is_accounted = True
            intercept(crossing("queue", "write", "put", _content(item)), lambda: None)
            # A wait that began in C before the patch would take the item with no span.
            if frame.run.replaying and isinstance(line, queue.SimpleQueue) and not notes.is_heard:
                return None
    handed = _Handed(item, frame, is_accounted, Work(notes))
    notes.handed[id(item)].append(handed)
    if not is_accounted:
        pass  # the run itself waits for it
    elif notes.is_heard or (isinstance(line, queue.Queue) and vars(line.not_empty)["_waiters"]):
        frame.run.background.append(handed.work)
    elif frame.run.replaying and isinstance(line, queue.Queue):
        frame.run.on_end.append(partial(_take_back, line, handed))
    return wrapped(*args, **kwargs)


def _take_back(line: Any, handed: _Handed) -> None:
    """Remove a replay's item that nobody took, so that it does not wait there for the real app."""
    waiting = _notes_on(line).handed
    with line.mutex:
        places = [n for n, item in enumerate(line.queue) if item is handed.item]
        if not places or handed not in waiting.get(id(handed.item), ()):
            return
        del line.queue[places[-1]]
        waiting[id(handed.item)].remove(handed)
        if isinstance(line, queue.PriorityQueue):
            line.queue.sort()
    line.task_done()


def _awaits_reply(item: object) -> bool:
    """Whether an item carries a future, event or queue through which a worker can answer."""
    parts = item if isinstance(item, tuple | list | dict) else getattr(item, "__dict__", ())
    values = parts.values() if isinstance(parts, dict) else parts
    return any(isinstance(value, _WAYS_BACK) for value in values)


def _content(item: Any) -> object:
    """Return what to record of a queued item: for a function, its name and the data it holds."""
    if type(item) in (tuple, list):
        return list(map(_content, item))
    if isinstance(item, partial):
        return [_content(item.func), _content(item.args), item.keywords]
    if inspect.isroutine(item):
        return [item.__qualname__, getattr(item, "__defaults__", None), hidden_inputs(item)]
    return item


def _ask(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `get`: note that the queue is read, and that the worker is done with its last item."""
    _notes_on(line).is_heard = True
    if taken := _taken.get():
        taken.work.done.set()
    return wrapped(*args, **kwargs)


def _take(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Take an item, and move the worker into the span that put it, until it takes another."""
    item = wrapped(*args, **kwargs)
    notes, own = _notes_on(line), open_frame.get()
    if waiting := notes.handed.get(id(item)):
        handed = waiting.popleft()
        if not waiting:
            del notes.handed[id(item)]
        if (own is None or own.run.finished or _taken.get()) and _is_a_worker():
            _enter(handed)
        else:
            handed.work.done.set()
    elif (taken := _taken.get()) and taken.work.source is notes:
        _enter(None)
    return item


def _is_a_worker() -> bool:
    """Whether the caller can be a queue's worker.

    The main thread cannot, as it goes on to other things, unless this is a task on it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    return not is_main or asyncio._get_running_loop() is not None


def _enter(handed: _Handed | None) -> None:
    """Put this worker in the span that an item was put from, or in no span if None."""
    _taken.set(handed)
    open_frame.set(handed.frame if handed else None)
    if not handed:
        oversight.let_go()
    elif handed.frame.records:
        handed.frame.run.enter_thread()
    is_accounted_for.set(bool(handed and handed.is_accounted_for))


def _ask_and_take(wrapped: Any, line: Any, args: Any, kwargs: Any) -> Any:
    """Do both `_ask` and `_take`, for `SimpleQueue`, which has no inner `_get` to patch."""
    return _take(lambda: _ask(wrapped, line, args, kwargs), line, (), {})


SEAMS = [
    Seam(module, f"{cls}.{method}", wrapper=wrapper, always=True)
    for module, cls, wrappers in (
        ("queue", "Queue", {"__init__": _init, "get": _ask}),
        # Beneath `put` and `get`, which the app may have taken hold of, or be waiting in.
        *(
            ("queue", f"{kind}Queue", {"_put": _put, "_get": _take})
            for kind in ("", "Lifo", "Priority")
        ),
        ("queue", "SimpleQueue", {"__init__": _init, "put": _put, "put_nowait": _put}),
        ("queue", "SimpleQueue", {"get": _ask_and_take, "get_nowait": _ask_and_take}),
        ("asyncio", "Queue", {"__init__": _init, "put_nowait": _put, "get": _ask}),
        ("asyncio", "Queue", {"get_nowait": _take, "__reduce_ex__": _reduce}),
    )
    for method, wrapper in wrappers.items()
]
