"""Requests that a replay really sends, where a failure could pass for the effect of a mask."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tracemask.adapter import Frame, current_frame, frames_around, has_stand_in
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute
from tracemask_integrations.http.exchange import is_telemetry, service_outage


def refuse_stand_in(frame: Frame, request: Any) -> None:
    """A served reply has stand-ins for its credentials, and the service would turn one away."""
    # A model's refusal is known for an outage, and a local model takes any key.
    if not frame.run.replaying or frame.span.kind == "model":
        return
    if has_stand_in(f"{request.url} {list(request.headers.values())}"):
        frame.run.stop(f"a new call of {frame.span.name} needs a credential that was not stored")


@contextmanager
def unrecorded(request: Any) -> Iterator[Callable[[Any], Any]]:
    """Around a request that has no span. Pass its response through the function that this gives.

    A tool may catch an error and return "nothing found". It has met an outage if its last request
    did, which leaves it free to retry.
    """
    caller = _replayed_caller()
    if caller is None:
        yield lambda response: response
        return
    refuse_stand_in(caller, request)

    def note(failure: str | None) -> None:
        caller.span.error = failure
        caller.span.attributes[Attribute.OUTAGE] = failure is not None

    def seen(response: Any) -> Any:
        note(service_outage(response.status_code))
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
