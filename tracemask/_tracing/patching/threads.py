"""Carrying the open span into the app's own threads and pools."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from tracemask._source.usercode import is_user_frame
from tracemask._tracing.patching.seams import Seam
from tracemask._tracing.runs import open_frame

_PATCH_MODULES = (Seam.__module__, "wrapt")


def carrying_span(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, to be run on any thread under the span that is open now."""
    frame = open_frame.get()
    if frame is None:
        return function

    def _run_inside(*args: Any, **kwargs: Any) -> Any:
        token = open_frame.set(frame)
        try:
            if frame.records:
                frame.run.enter_thread()
            return function(*args, **kwargs)
        finally:
            open_frame.reset(token)

    return _run_inside


def _submit(wrapped: Any, _pool: Any, args: Any, kwargs: Any) -> Any:
    if args:
        return wrapped(carrying_span(args[0]), *args[1:], **kwargs)
    return wrapped(**{k: carrying_span(v) if k == "func" else v for k, v in kwargs.items()})


def _start(wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    # A library's thread, such as a pool's worker or an exporter, outlives the run that started it.
    starter = sys._getframe(1)
    while starter.f_back and starter.f_globals.get("__name__", "").startswith(_PATCH_MODULES):
        starter = starter.f_back
    if is_user_frame(starter):
        thread.run = carrying_span(thread.run)
    return wrapped(*args, **kwargs)


SEAMS = [
    Seam("concurrent.futures.thread", "ThreadPoolExecutor.submit", wrapper=_submit, unsampled=True),
    Seam("threading", "Thread.start", wrapper=_start, unsampled=True),
    *(
        Seam("multiprocessing.pool", f"ThreadPool.{method}", wrapper=_submit, unsampled=True)
        for method in ("apply_async", "_map_async", "imap", "imap_unordered")
    ),
]
