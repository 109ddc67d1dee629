"""Seams for the `requests` library.

They sit above `http.client`, so that an adapter's own retries are one call, and a prompt of ours
can go through the app's proxy and certificates.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

from tracemask.adapter import Entry, Frame, Seam, contained
from tracemask_integrations.http import nested, tapes, wire
from tracemask_integrations.http.exchange import Request, begin_exchange, describe, should_resend
from tracemask_integrations.http.outgoing import sending
from tracemask_integrations.http.prompts import PATIENCE_SECONDS
from tracemask_integrations.http.responses import Response


def _send(wrapped: Any, adapter: Any, args: Any, kwargs: Any) -> Any:
    request, *args = args or [kwargs.pop("request")]
    ours = None
    with contained("an HTTP request"):
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        in_memory = body if isinstance(body, bytes) else None
        post = partial(_post, wrapped, request, kwargs)
        ours = Request(request.method, request.url, request.headers, in_memory, post)
    frame = begin_exchange(ours, describe)
    if ours is None or frame is None:
        with sending(None, request) as seen:
            return seen(wrapped(request, *args, **kwargs))
    if frame.served:
        return _respond(adapter, request, frame.serve(), frame)
    own = request
    if ours.is_changed:
        request = request.copy()
        request.url, request.body = ours.url, ours.body
        request.headers.update(ours.new_headers)
    with sending(frame, request) as seen:
        response = seen(wrapped(request, *args, **kwargs))
        if request is not own and should_resend(frame, response.status_code):
            response.close()
            response = wrapped(own, *args, **kwargs)
        nested.watch_reading(frame, response)
        if kwargs.get("stream") and not frame.buffered:
            response.raw = _tee(response, frame)
            return response
        result = Response.of(response.status_code, response.headers, response.content)
    result = frame.finish(result)
    return _respond(adapter, request, result) if frame.rewrite else response


def _post(
    send: Any, like: Any, options: Any, url: str, headers: Mapping[str, str], body: bytes
) -> Any:
    """Send a request of ours through the app's adapter."""
    request = like.copy()
    request.prepare("POST", url, headers, data=body)
    return send(request, **options | {"stream": False, "timeout": PATIENCE_SECONDS})


def _tee(response: Any, frame: Frame) -> Any:
    """Record a streamed body as `iter_content` reads it."""
    raw, stream = response.raw, response.raw.stream
    tape = tapes.Tape(frame, response.status_code, response.headers)

    def recording_stream(*args: Any, **kwargs: Any) -> Any:
        with tape.reading():
            yield from map(tape.add, stream(*args, **kwargs))

    raw.stream = recording_stream
    weakref.finalize(response, tape.end)  # the app may never read it
    return raw


def _respond(adapter: Any, request: Any, response: Response, frame: Frame | None = None) -> Any:
    body = wire.served_file(response.body, frame)
    raw = sys.modules["urllib3"].HTTPResponse(
        body, response.headers, response.status, preload_content=False
    )
    return adapter.build_response(request, raw)


SEAMS = [Seam("requests.adapters", "HTTPAdapter.send", wrapper=_send, entry=Entry())]
