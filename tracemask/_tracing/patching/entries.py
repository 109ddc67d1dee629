"""Entries: the seams at which a trace may start.

Sampling chooses here, since describing a call costs far more.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Collection, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracemask._tracing.calls import Call, Form, Wrapper
from tracemask._tracing.context import Process
from tracemask._tracing.interceptor import Placeholder, run_in
from tracemask._tracing.runs import Frame, Run, open_frame
from tracemask._tracing.sampling.conversations import ambient
from tracemask._tracing.streams import relay, relay_async

_GENERATORS = frozenset({"coroutine", "generator", "async_generator"})
_NO_CALL = Call("unsampled", "step", None)
LEFT_OUT = Placeholder(_NO_CALL)
"""Shared, so never entered with `with`."""


def _relay_generator(frame: Frame, result: Any) -> Any:
    """Make a generator or coroutine do its work inside `frame`."""
    return run_in(frame, lambda: result)


@dataclass(frozen=True, slots=True)
class Entry:
    """The sampling options of a seam whose call may start a trace.

    Its functions run for every such call.
    """

    conversation: Callable[[Any, tuple[Any, ...], dict[str, Any]], str | None] | None = None
    """Given the instance, `args` and `kwargs`, the conversation that the call will join."""
    lazy: Collection[str] = _GENERATORS
    """The names of the classes of result that do their work while they are read."""
    relay: Callable[[Frame, Any], Any] = _relay_generator
    """Makes such a result do that work inside the frame."""
    outermost: bool = False
    """Only the outermost call needs a span, so a recording skips the seam inside another."""


def _left_out() -> Placeholder:
    """Return a new placeholder for an unsampled call. Unlike `LEFT_OUT`, it may be entered."""
    return Placeholder(_NO_CALL)


def sampled(traced: Wrapper, form: Form, entry: Entry, name: str | None = None) -> Wrapper:
    """Return a wrapper that calls `traced` unless sampling leaves the call out.

    `name` defaults to the instance's.

    Most calls of a sampled app come this way, so it is written to make few calls of its own.
    """
    conversation_of, lazy = entry.conversation, entry.lazy

    def choose(instance: Any, args: Any, kwargs: Any) -> Placeholder | None:
        """Return `LEFT_OUT`, or a placeholder that holds the test of whether to keep the trace.

        None if sampling does not apply: inside a trace, under a tracemask command, or with a plan.
        """
        sampler = Process.sampler
        if sampler is None or open_frame.get() is not None or Process.exclusive or Run.rollout:
            return None  # a plan needs the spans of every call, kept or not
        try:
            conversation = ambient() or (
                conversation_of and conversation_of(instance, args, kwargs)
            )
            # Not getattr: a pydantic model takes microseconds to say that it has no name.
            point = name or instance.__dict__.get("name"), type(instance)
            keeps = sampler.choose(point, conversation)
        except Exception:
            return None  # describing the call will meet the same fault, and report it
        return LEFT_OUT if keeps is None else Placeholder(_NO_CALL, keeps)

    def value(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if Process.sampler is None or (choice := choose(instance, args, kwargs)) is None:
            return traced(wrapped, instance, args, kwargs)
        token = open_frame.set(choice)
        try:
            if choice is not LEFT_OUT:
                return traced(wrapped, instance, args, kwargs)
            result = wrapped(*args, **kwargs)
        finally:
            open_frame.reset(token)
        return entry.relay(_left_out(), result) if type(result).__name__ in lazy else result

    async def awaitable(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (choice := choose(instance, args, kwargs)) is None:
            return await traced(wrapped, instance, args, kwargs)
        token = open_frame.set(choice)
        try:
            if choice is not LEFT_OUT:
                return await traced(wrapped, instance, args, kwargs)
            result = await wrapped(*args, **kwargs)
        finally:
            open_frame.reset(token)
        return entry.relay(_left_out(), result) if type(result).__name__ in lazy else result

    def begin(instance: Any, args: Any, kwargs: Any) -> Frame | None:
        """Return the frame in which a stream is to be read, or None if sampling does not apply."""
        choice = choose(instance, args, kwargs)
        return _left_out() if choice is LEFT_OUT else choice

    def stream(wrapped: Any, *call: Any) -> Generator[Any, Any, Any]:
        frame, start = begin(*call), partial(traced, wrapped, *call)
        return (yield from start() if frame is None else relay(frame, start))

    def async_stream(wrapped: Any, *call: Any) -> AsyncGenerator[Any, Any]:
        return relay_async(partial(begin, *call), partial(traced, wrapped, *call))

    if form == "value":
        return value
    forms: dict[Form, Wrapper] = {
        "awaitable": awaitable,
        "stream": stream,
        "async_stream": async_stream,
    }
    on_first_use = forms[form]  # which may be inside a trace after all

    def later(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Wrap a coroutine or a stream, so that sampling chooses when it is first used."""
        if Process.sampler is None or open_frame.get() is not None:
            return traced(wrapped, instance, args, kwargs)
        return on_first_use(wrapped, instance, args, kwargs)

    return later
