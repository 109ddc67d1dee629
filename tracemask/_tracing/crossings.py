"""Crossings: the reads and writes that clients send out of the process, and whose they are."""

from __future__ import annotations

import inspect
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from types import FrameType
from typing import Any, Literal

from tracemask._source.untraced import is_untraced
from tracemask._source.usercode import is_span_entry, is_user_frame
from tracemask._tracing import oversight
from tracemask._tracing.calls import Call
from tracemask._tracing.context import is_accounted_for
from tracemask._tracing.reach import files
from tracemask._tracing.runs import Frame, open_frame
from tracemask._tracing.unwatched import is_unwatched, unwatched
from tracemask_collector.spans import Attribute

Way = Literal["read", "write", "setup"]
"""A `setup` is a write that later runs need not repeat, such as CREATE TABLE IF NOT EXISTS."""

# Logs, telemetry, locks, downloads, and the metrics and state that an adapter keeps from replays.
_HARMLESS = """
    tracemask_collector tracemask._tracing.export tracemask._replay.processes
    loguru structlog opentelemetry langsmith langfuse sentry_sdk ddtrace
    datadog.dogstatsd datadog.threadstats statsd prometheus_client
    coverage _pytest pydevd ipykernel
    tempfile platform distro ctypes uuid filelock portalocker fasteners
    tiktoken huggingface_hub nltk matplotlib.font_manager chromadb.telemetry
    langchain_core.tracers langgraph.checkpoint langgraph.store autogen.cache
    crewai.events crewai.telemetry crewai.memory.storage crewai.flow.persistence
"""


def crossing(
    name: str, way: Way, action: str, content: object, touches: Iterable[str] = ()
) -> Call:
    """Describe a client's read or write as a `Call`.

    A replay serves or runs a read. It compares a write, and does not make it.

    `action` is what stays the same whatever the content, such as a statement or a command.
    `touches` are the tables or keys, if they are known.
    """
    frame = open_frame.get()
    is_write = way != "read"
    # A queue's worker makes a "handed" write: the item that it was handed is compared in its place.
    attributes: dict[str, object] = {
        Attribute.CROSSING: "handed" if is_write and is_accounted_for.get() else way
    }
    if frame is not None and frame.run.replaying:
        attributes[Attribute.TOUCHES] = sorted(set(touches))
    request = [action, content]
    return Call(name, "tool", request, side_effects=is_write, plumbing=True, attributes=attributes)


def watched_frame(unless_in: str = "") -> Frame | None:
    """Return the span that a client's current traffic belongs to.

    None if the traffic is no run's, is harmless, or is dealt with further out.

    `unless_in` names more modules whose traffic to let be, separated by spaces.
    """
    return _watched(open_frame.get(), unless_in)


def sending_frame(unless_in: str = "") -> Frame | None:
    """As `watched_frame`, but also on a thread or task that a run has only woken.

    That is how a lasting connection's own writer works: it is in no span, or in one long ended. Its
    traffic is laid to the span that woke it, and cannot be served.
    """
    frame = open_frame.get()
    if frame is None or (frame.records and frame.run.finished):
        asyncio = sys.modules.get("asyncio")
        # A loop's own upkeep, such as closing an idle connection, is in no task.
        in_task = bool(asyncio and asyncio._get_running_loop() and asyncio.current_task())
        woken_by = oversight.frame_of_this_thread(is_a_loop=in_task)
        if woken_by and woken_by.run is not (frame and frame.run):
            is_the_apps = any(map(is_user_frame, _callers()))
            return _watched(woken_by, "" if is_the_apps else unless_in)
    return _watched(frame, unless_in)


def wake(frame: Frame, threads: Iterable[threading.Thread]) -> None:
    """Count what these threads do next as the run's, which has just signalled them to go on."""
    if overseeing := frame.run.oversight:
        overseeing.wake(frame, [thread.native_id for thread in threads if thread.native_id])


def _watched(frame: Frame | None, unless_in: str) -> Frame | None:
    """Return `frame`, unless the traffic is a harmless module's, or a declared component's."""
    if frame is None or not frame.records or is_unwatched.get() or is_untraced.get():
        return None
    for each in (frame, *frame.ancestors()):
        if each.parent is not None and each.call.side_effects is not None:
            return None
    is_library = True
    for caller in _callers():
        module = caller.f_globals.get("__name__", "")
        is_library = is_library and not is_user_frame(caller)
        if caller.f_code.co_name == "_find_and_load":
            return frame if frame.run.watches_imports and not is_library else None
        if is_library and _is_among(module, unless_in):
            return None
        if is_library and module.partition(".")[0] == "logging":
            handler = caller.f_locals.get("self")
            if isinstance(handler, logging.StreamHandler):  # as every file handler is
                return None
            # Any other handler's traffic is the app's, whichever library wrote the record.
            is_library = not isinstance(handler, logging.Handler)
    return frame


def is_by_library() -> bool:
    """Whether the app's code makes this call through an installed package."""
    for caller in _callers():
        if is_user_frame(caller):
            break
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        if package not in sys.stdlib_module_names and not package.startswith(
            ("tracemask", "wrapt")
        ):
            return True
    return False


def note_file(path: str, *, is_write: bool) -> None:
    """Note on the open spans that a file is being opened.

    Call it as the file is opened. `verify` counts a change to one that the app only reads.
    """
    frame = open_frame.get()
    if frame is None or not frame.records or frame.run.replaying or is_untraced.get():
        return
    if is_write:
        files.note_write(frame.component.span, path)
    elif readers := [each for each in (frame, *frame.ancestors()) if each.reach]:
        by_library = is_by_library()
        for reader in readers:
            files.note_read(reader.span, reader.call, path, is_by_library=by_library)


def unreadable(peer: str, unless_in: str = "") -> None:
    """Announce traffic that cannot be recorded, before it is sent.

    A replay may refuse it, by raising.
    """
    if frame := sending_frame(unless_in):
        frame.run.guard(peer, frame)


def call_unwatched(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` with its traffic hidden from the clients' seams.

    This is for storage that an adapter keeps from replays, whose traffic a recording must not
    expect.
    """
    return _call_within(_as_unwatched_client, function, args, kwargs)


def call_as_client(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a known client's driver, whose traffic in C no witness is to report."""
    return _call_within(partial(oversight.permitted, oversight.CLIENT), function, args, kwargs)


@contextmanager
def _as_unwatched_client() -> Iterator[None]:
    with unwatched(), oversight.permitted(oversight.CLIENT):
        yield


def _call_within(
    context: Callable[[], AbstractContextManager[None]], function: Any, args: Any, kwargs: Any
) -> Any:
    """Call a function in a context, which for an async one lasts while it is awaited."""

    async def awaited() -> Any:
        with context():
            return await function(*args, **kwargs)

    if inspect.iscoroutinefunction(function):
        return awaited()
    with context():
        return function(*args, **kwargs)


def _callers() -> Iterator[FrameType]:
    """Iterate up the Python stack, as far as where the innermost span was entered."""
    caller: FrameType | None = sys._getframe(2)
    while caller is not None and not is_span_entry(caller):
        yield caller
        caller = caller.f_back


def is_harmless(module: str) -> bool:
    """Whether a module only keeps logs, telemetry, locks or downloads."""
    return _is_among(module, "")


@lru_cache(maxsize=4096)
def _is_among(module: str, more: str) -> bool:
    """Whether a module is, or is inside, a harmless one or one of those named in `more`."""
    names: Sequence[str] = f"{_HARMLESS} {more}".split()
    return any(module == name or module.startswith(f"{name}.") for name in names)
