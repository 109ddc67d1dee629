"""Checks on requests that a replay really sends, where a failure could pass for a mask's effect."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tracemask.adapter import (
    Frame,
    Seam,
    contained,
    current_frame,
    frames_around,
    has_stand_in,
    inside,
    note_request,
)
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute
from tracemask_integrations.http.exchange import is_telemetry
from tracemask_integrations.http.nested import is_nested
from tracemask_integrations.http.replies import service_outage


@contextmanager
def sending(frame: Frame | None, request: Any) -> Iterator[Callable[[Any], Any]]:
    """Wrap the real sending of a request, which has a span if `frame` is given.

    Pass the response through the function that this yields.
    """
    if frame is None:
        with _on_behalf_of_caller(request) as seen:
            yield seen
    elif is_nested(frame):
        with _on_behalf_of_caller(request) as seen, inside(frame):
            yield seen
    else:
        _refuse_stand_in(frame, request)
        with inside(frame, is_remote=True):
            yield lambda response: response


def _refuse_stand_in(frame: Frame, request: Any) -> None:
    """Stop a replay that is about to send a stand-in for a credential.

    A served reply has stand-ins for its credentials, and the service would turn one away.
    """
    # A model's refusal is known for an outage, and a local model takes any key.
    if not frame.run.replaying or frame.span.kind == "model":
        return
    if has_stand_in(f"{request.url} {list(request.headers.values())}"):
        frame.run.stop(
            f"a new call of {frame.span.name} needs a credential that was not stored; name the "
            "tool that fetches it in --allow-tools"
        )


@contextmanager
def _on_behalf_of_caller(request: Any) -> Iterator[Callable[[Any], Any]]:
    """Watch a request of a tool or the like, and in a replay note an outage on that one's span.

    Pass the response through the function that this yields. A tool may catch an error and return
    "nothing found". It has met an outage if its last request did, which leaves it free to retry.
    """
    caller = _replayed_caller()
    if caller is None:
        yield lambda response: response
        return
    _refuse_stand_in(caller, request)

    def note(failure: str | None) -> None:
        caller.span.error = failure
        caller.span.attributes[Attribute.OUTAGE] = failure is not None

    def seen(response: Any) -> Any:
        status = getattr(response, "status_code", None) or response.status
        note(f"HTTP {status}" if status in (401, 403) else service_outage(status))
        return response

    try:
        yield seen
    except Exception as error:
        note(type(error).__name__)
        raise


def _replayed_caller() -> Frame | None:
    frame = current_frame()
    if frame is None or not frame.run.replaying or is_telemetry():
        return None
    around = (each for each in frames_around() if not each.span.end_ns)
    return next((each for each in around if each.span.kind in OUTSIDE_KINDS), None)


def _put_header(wrapped: Any, _connection: Any, args: Any, kwargs: Any) -> Any:
    """Note any credential in a header sent through `http.client`, so that it is not stored.

    The request may have no span, but its token is a secret too.
    """
    with contained("an HTTP header"):
        name, *values = (each.decode("latin-1") if type(each) is bytes else each for each in args)
        note_request("GET", "", {name: " ".join(map(str, values))})
    return wrapped(*args, **kwargs)


SEAMS = [Seam("http.client", "HTTPConnection.putheader", wrapper=_put_header)]
