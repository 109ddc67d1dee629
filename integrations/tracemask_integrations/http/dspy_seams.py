"""Seams for DSPy's own client, lm15, which writes HTTP straight to its sockets.

DSPy's cache of replies is kept from replays, as it would hide their requests.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from http.client import responses as reasons
from typing import Any

from tracemask.adapter import (
    Entry,
    Frame,
    ReplayStopped,
    Seam,
    contained,
    refuse_overrun,
    skip_in_replay,
)
from tracemask_integrations.http import tapes
from tracemask_integrations.http.exchange import Request, begin_exchange, describe, should_resend
from tracemask_integrations.http.outgoing import sending
from tracemask_integrations.http.responses import Response, refusal

_PACKAGE = "dspy._vendor.lm15.transports"


def _begin(request: Any) -> tuple[Frame | None, Request | None, Any]:
    """Begin a request's span. Return its frame, the request in our form, and the one to send."""
    ours = None
    with contained("an HTTP request"):
        ours = Request(request.method, request.url, _by_name(request.headers), request.body or b"")
    frame = begin_exchange(ours, describe)
    if frame is not None and ours is not None and ours.is_changed:
        headers = {**ours.headers, **ours.new_headers}
        request = replace(request, url=ours.url, body=ours.body, headers=list(headers.items()))
    return frame, ours, request


def _by_name(headers: list[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers}


def _stream(wrapped: Any, _transport: Any, args: Any, kwargs: Any) -> Any:
    try:
        frame, ours, request = _begin(*args, **kwargs)
        if frame is None or ours is None:
            return wrapped(request)
        if frame.served:
            return _respond(frame.serve(), frame)
        with sending(frame, ours) as seen:
            response = seen(wrapped(request))
            if ours.is_changed and should_resend(frame, response.status):
                response.read()
                response = wrapped(*args, **kwargs)
            status, headers = response.status, _by_name(response.headers)
            body = response.read() if frame.buffered else None
        if body is not None:
            return _respond(_finished(frame, status, headers, body))
    except ReplayStopped as stop:
        return _respond(refusal(stop))
    tape, source = _tape(frame, response), response._chunks

    def chunks() -> Iterator[bytes]:
        with tape.reading():
            yield from map(tape.add, source)

    response._chunks = chunks()
    return response


async def _stream_async(wrapped: Any, _transport: Any, args: Any, kwargs: Any) -> Any:
    try:
        frame, ours, request = _begin(*args, **kwargs)
        if frame is None or ours is None:
            return await wrapped(request)
        if frame.served:
            return _respond(await frame.serve_async(), frame, is_async=True)
        with sending(frame, ours) as seen:
            response = seen(await wrapped(request))
            if ours.is_changed and should_resend(frame, response.status):
                await response.read()
                response = await wrapped(*args, **kwargs)
            status, headers = response.status, _by_name(response.headers)
            body = await response.read() if frame.buffered else None
        if body is not None:
            return _respond(_finished(frame, status, headers, body), is_async=True)
    except ReplayStopped as stop:
        return _respond(refusal(stop), is_async=True)
    tape, source = _tape(frame, response), response._chunks

    async def chunks() -> AsyncIterator[bytes]:
        with tape.reading():
            async for chunk in source:
                yield tape.add(chunk)

    response._chunks = chunks()
    return response


def _finished(frame: Frame, status: int, headers: dict[str, str], body: bytes) -> Response:
    result, kept = tapes.finish(frame, status, headers, body)
    return replace(result, extra=kept)


def _tape(frame: Frame, response: Any) -> tapes.Tape:
    """A tape for a real response, which ends when the response is released."""
    tape, release = (
        tapes.Tape(frame, response.status, _by_name(response.headers)),
        response._release,
    )

    def releasing(is_consumed: bool) -> Any:
        tape.end()
        return release(is_consumed)

    response._release = releasing
    return tape


def _respond(result: Response, frame: Frame | None = None, *, is_async: bool = False) -> Any:
    def chunks() -> Iterator[bytes]:
        yield result.body
        if frame:
            refuse_overrun(frame)

    async def chunks_async() -> AsyncIterator[bytes]:
        for chunk in chunks():
            yield chunk

    async def release_async(_: bool) -> None:
        return None

    types = sys.modules[f"{_PACKAGE}._types"]
    return (types.AsyncTransportResponse if is_async else types.TransportResponse)(
        status=result.status,
        reason=reasons.get(result.status, ""),
        headers=list(result.headers.items()),
        http_version="HTTP/1.1",
        chunks=chunks_async() if is_async else chunks(),
        release=release_async if is_async else lambda _: None,
    )


SEAMS = [
    Seam(f"{_PACKAGE}.{module}", target, wrapper=wrapper, entry=Entry())
    for module, target, wrapper in (
        ("_sync", "StdlibTransport.stream", _stream),
        ("_async", "StdlibAsyncTransport._do_stream", _stream_async),
    )
] + [Seam("dspy.clients.cache", f"Cache.{way}", wrapper=skip_in_replay) for way in ("get", "put")]
