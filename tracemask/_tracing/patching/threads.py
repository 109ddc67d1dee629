"""Seams that carry the open span into the app's own threads and pools."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from tracemask._source.usercode import is_user_frame, span_entry, stacks_by_thread
from tracemask._tracing.background import Work
from tracemask._tracing.context import is_accounted_for, is_replaying
from tracemask._tracing.crossings import wake, watched_frame
from tracemask._tracing.patching.seams import Seam
from tracemask._tracing.runs import open_frame
from tracemask._tracing.unwatched import is_unwatched

_CARRIED: tuple[ContextVar[Any], ...] = (open_frame, is_accounted_for, is_unwatched)
_WAIT = threading.Condition.wait.__code__
_PASSED_THROUGH = (Seam.__module__, __name__, "wrapt", "asyncio.tasks")


def carrying_span(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function`, so that on any thread it runs under the span that is open now."""
    if (frame := open_frame.get()) is None:
        return function
    carried = [(variable, variable.get()) for variable in _CARRIED]

    @span_entry
    def _run_inside(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in carried]
        try:
            if not frame.records:
                return function(*args, **kwargs)
            frame.run.enter_thread()
            with frame.run.oversight.outlasting() if frame.run.oversight else nullcontext():
                return function(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    return _run_inside


def _is_asked_by_the_app() -> bool:
    """Whether the app's own code, and not a library, is starting this thread or task."""
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__name__", "").startswith(_PASSED_THROUGH):
        caller = caller.f_back
    return is_user_frame(caller)


def _own_work(source: Any) -> Work | None:
    """Register a thread or task that the app starts in a run of ours. Otherwise return None.

    The run waits for it when it ends. A replay that is out of time interrupts it.
    """
    frame = open_frame.get()
    if frame is None or not frame.records or not frame.run.is_ours or not _is_asked_by_the_app():
        return None
    code = getattr(source, "__code__", None) or getattr(source, "cr_code", None)
    work = Work(code or type(source).__name__)
    frame.run.background.append(work)
    return work


def _doing(work: Work, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` to note on `work` which thread runs it, and when it is done."""

    def do(*args: Any, **kwargs: Any) -> Any:
        work.thread = threading.current_thread()
        try:
            return function(*args, **kwargs)
        finally:
            work.done.set()

    return do


def _submit(wrapped: Any, _pool: Any, args: Any, kwargs: Any) -> Any:
    """Wrap a pool's method, so that the function given to it runs under the open span."""
    if args:
        return wrapped(carrying_span(args[0]), *args[1:], **kwargs)
    return wrapped(**{k: carrying_span(v) if k == "func" else v for k, v in kwargs.items()})


def _submit_one(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    """Wrap an executor's `submit` as `_submit` does, and register the job as background work."""
    if not args or (work := _own_work(args[0])) is None:
        return _submit(wrapped, pool, args, kwargs)
    future = _submit(wrapped, pool, (_doing(work, args[0]), *args[1:]), kwargs)
    future.add_done_callback(lambda _: work.done.set())  # it may be cancelled
    return future


def _start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `Thread.start`, so that a thread which the app starts runs under the open span."""
    # A library's thread, such as a pool's worker or an exporter, outlives the run that started it.
    if _is_asked_by_the_app():
        work = _own_work(getattr(thread, "_target", None) or thread.run)
        thread.run = carrying_span(thread.run)
        if work:
            thread.run = _doing(work, thread.run)
        if work and is_replaying():
            thread.daemon = True  # a mask may leave it waiting for ever
    return wrapped(*args, **kwargs)


def _create_task(wrapped: Any, _loop: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `create_task`, to register the app's task as background work of the run."""
    task = wrapped(*args, **kwargs)
    if work := _own_work(task.get_coro()):
        task.add_done_callback(lambda _: work.done.set())
    return task


def _call_soon(wrapped: Any, loop: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `call_soon_threadsafe`, so that the thread of another loop works for the run too."""
    frame = open_frame.get()
    overseeing = frame.run.oversight if frame is not None and frame.records else None
    if overseeing is None or not args:
        return wrapped(*args, **kwargs)

    def enlisted(*given: Any) -> Any:
        overseeing.enlist(frame)
        return args[0](*given)

    return wrapped(enlisted, *args[1:], **kwargs)


def _notify(wrapped: Any, condition: Any, args: Any, kwargs: Any) -> Any:
    """Wrap `Condition.notify`, so that a thread which waits on it works for the run too.

    Queues, futures and pools have seams of their own, which know more.
    """
    if condition._waiters and (frame := watched_frame("queue concurrent asyncio")):
        waiting = {
            ident
            for ident, [top, *_] in stacks_by_thread().items()
            if top.f_code is _WAIT and top.f_locals.get("self") is condition
        }
        wake(frame, (thread for thread in threading.enumerate() if thread.ident in waiting))
    return wrapped(*args, **kwargs)


SEAMS = [
    Seam("threading", "Condition.notify", wrapper=_notify, always=True),
    Seam("asyncio", "BaseEventLoop.call_soon_threadsafe", wrapper=_call_soon, always=True),
    Seam("uvloop", "Loop.call_soon_threadsafe", wrapper=_call_soon, always=True),
    Seam(
        "concurrent.futures.thread",
        "ThreadPoolExecutor.submit",
        wrapper=_submit_one,
        unsampled=True,
    ),
    Seam("threading", "Thread.start", wrapper=_start, unsampled=True),
    Seam("asyncio", "BaseEventLoop.create_task", wrapper=_create_task, always=True),
    *(
        Seam("multiprocessing.pool", f"ThreadPool.{method}", wrapper=_submit, unsampled=True)
        for method in ("apply_async", "_map_async", "imap", "imap_unordered")
    ),
]
