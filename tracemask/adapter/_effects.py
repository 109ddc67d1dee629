"""Helpers that most adapters need around a call: for its effects, and the spans that it is in."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tracemask._tracing.calls import Call
from tracemask._tracing.context import current_frame, is_replaying
from tracemask._tracing.crossings import call_unwatched
from tracemask._tracing.interceptor import intercept
from tracemask._tracing.runs import Frame, open_frame
from tracemask._values.encoding import encode
from tracemask_collector.spans import Attribute


def effect(name: str, arguments: object) -> Call:
    """Describe a write that a replay compares with the recorded one and does not make."""
    return Call(name, "tool", arguments, side_effects=True, plumbing=True)


def count_as_outcome(adapter: str, name: str, value: object) -> None:
    """Have `value` compared beside the answer, as a side effect's arguments are."""
    call = effect(name, value)
    call.adapter = adapter
    intercept(call, lambda: None)


def note_read_only_hint(frame: Frame) -> None:
    """Note that an undeclared tool hands its call to a service, which says that it only reads.

    Unless it is seen to do more, replays may give it new requests. Its writes are still refused.
    """
    frame.span.attributes[Attribute.READ_ONLY_HINT] = True


def skip_in_replay(wrapped: Any, _: Any, args: Any, kwargs: Any, *, result: object = None) -> Any:
    """Return `result` in a replay, and otherwise make the call unwatched.

    This is a seam's wrapper, for a cache or a log that a replay must neither read nor write.
    """

    async def awaited() -> object:
        return result

    if not is_replaying():
        return call_unwatched(wrapped, *args, **kwargs)
    return awaited() if inspect.iscoroutinefunction(wrapped) else result


def frames_around() -> list[Frame]:
    """The current frame and its ancestors, innermost first. Some may have ended."""
    frame = current_frame()
    return [frame, *frame.ancestors()] if frame else []


def is_being_masked() -> bool:
    """Whether this is inside a component whose output will be replaced when it ends."""
    return any(frame.rewrite is not None and not frame.span.end_ns for frame in frames_around())


@contextmanager
def inside(frame: Frame, *, is_remote: bool = False) -> Iterator[None]:
    """Work in `frame`, and end it on an error, which for a remote call is an outage."""
    try:
        with frame:
            yield
    except BaseException as error:
        frame.fail(error, outage=is_remote and isinstance(error, Exception))
        raise


@contextmanager
def back_in(frame: Frame | None) -> Iterator[None]:
    """Work under a span that is open elsewhere, such as the one around this. Any thread may."""
    token = open_frame.set(frame)
    try:
        yield
    finally:
        open_frame.reset(token)


def restate(frame: Frame, call: Call) -> None:
    """Give an open span the input and shape of `call`, where they were not known at its start."""
    frame.call.input, frame.call.shape = call.input, call.shape
    frame.span.input, frame.input_problem = encode(call.input)
