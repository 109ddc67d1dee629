"""Nested requests: those that a retriever, a model function or a tool sends to a service.

Each is recorded as a read, or as a write if its reply was empty or the app never read it.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import cache
from typing import Any

from tracemask.adapter import Call, Frame, Reply, crossing, frames_around, is_replaying
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute
from tracemask_integrations.http.replies import ServiceShape
from tracemask_integrations.http.responses import Response

_EMPTY = (b"", b"{}", b"null")
_LARGEST_STORED = 256 * 1024
_BODY = ("content", "_content", "text", "json", "raw", "stream", "read", "aread", "__reduce_ex__")
_ON_READ = "_tracemask_on_read"


def describe(name: str, sent: dict[str, Any], *, has_body: bool) -> Call:
    """Describe a nested request. `has_body`: its reply can have one, so an empty one is a sign."""
    # A recording counts it as a write until a reply is read. A replay goes by the recording.
    call = crossing(name, "write" if has_body and not is_replaying() else "read", "send", sent)
    call.attributes = {
        **(call.attributes or {}),
        Attribute.NESTED: True,
        Attribute.TOUCHES: [sent["path"]],
    }
    kinds = (frame.call.kind for frame in frames_around())
    sender = next(kind for kind in kinds if kind in OUTSIDE_KINDS)
    call.shape = NestedShape(has_body=has_body, can_run_again=sender != "tool")
    return call


def is_nested(frame: Frame) -> bool:
    return isinstance(frame.call.shape, NestedShape)


class NestedShape(ServiceShape):
    """The shape of a nested request's response. It marks the span as a read or a write."""

    def __init__(self, *, has_body: bool, can_run_again: bool) -> None:
        super().__init__()
        self._has_body, self._can_run_again = has_body, can_run_again
        self._is_empty = False
        self._is_read = True

    def capture(self, result: Response) -> Reply:
        assert self.frame is not None
        attributes = self.frame.span.attributes
        attributes.pop(Attribute.PARTIAL, None)  # of a provisional reply, which this replaces
        self._is_empty = result.body.strip() in _EMPTY
        self._mark()
        is_large = len(result.body) > _LARGEST_STORED and self._can_run_again
        reply = super().capture(replace(result, body=b"") if is_large else result)
        # The component's own span has what matters of a large reply. No cookie is ever stored.
        if is_large or (result.sets_cookie and self._can_run_again):
            attributes[Attribute.ABRIDGED] = True
        return reply

    def outage(self, contribution: Reply) -> str | None:
        """Return None: a failure is the component's, which may make up for it."""
        return None

    def note_reading(self, *, is_read: bool) -> None:
        self._is_read = is_read
        self._mark()

    def _mark(self) -> None:
        if self.frame is not None and not self.frame.run.replaying and self._has_body:
            span = self.frame.span
            span.side_effects = self._is_empty or not self._is_read
            span.attributes[Attribute.CROSSING] = "write" if span.side_effects else "read"


def note_reading(frame: Frame, *, is_read: bool) -> None:
    """Note whether the app has read the reply, if this is a nested request."""
    if isinstance(shape := frame.call.shape, NestedShape):
        shape.note_reading(is_read=is_read)


def watch_reading(frame: Frame, response: Any) -> None:
    """Count a nested request's reply as unread, until the app asks `response` for its body.

    This is for clients that load every body, whether the app wants it or not.
    """
    if is_nested(frame) and not frame.run.replaying:
        note_reading(frame, is_read=False)
        vars(response)[_ON_READ] = frame
        response.__class__ = _watching(response.__class__)


@cache
def _watching(base: Any) -> type:
    """A subclass of a client's response, whose instance reverts to `base` once its body is read."""
    own = (base.__module__.partition(".")[0], "tracemask_integrations")

    def look_up(response: Any, name: str) -> Any:
        if name in _BODY or name.startswith(("iter_", "aiter_")):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.partition(".")[0] not in own and (frame := vars(response).pop(_ON_READ, 0)):
                response.__class__ = base
                note_reading(frame, is_read=True)
        return base.__getattribute__(response, name)

    members = {"__getattribute__": look_up, "__module__": base.__module__, "__slots__": ()}
    return type(base.__name__, (base,), members)
