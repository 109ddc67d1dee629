"""Seams for httpx and httpx2, whose classes are distinct.

A streamed reply is passed on as it arrives.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from typing import Any

from tracemask.adapter import (
    Entry,
    Frame,
    ReplayStopped,
    Seam,
    contained,
    refuse_overrun,
)
from tracemask_integrations.http import nested, tapes
from tracemask_integrations.http.exchange import Request, begin_exchange, describe, should_resend
from tracemask_integrations.http.outgoing import sending
from tracemask_integrations.http.pools import for_this_loop, with_new_pool
from tracemask_integrations.http.prompts import PATIENCE_SECONDS
from tracemask_integrations.http.responses import Response, refusal


def _begin(library: Any, send: Any, request: Any) -> tuple[Frame | None, Any]:
    """Begin a request's span, and return its frame and the request to send.

    The app's own request is left as it is, since the app may send it again.
    """
    ours = None
    with contained("an HTTP request"):
        sent = dict(request.headers.items())  # in lower case, and far quicker to look into
        is_upload = "multipart" in sent.get("content-type", "")
        in_memory = is_upload or isinstance(request.stream, library.ByteStream)
        body = request.read() if in_memory else None
        post = partial(_post, library, send)
        ours = Request(request.method, str(request.url), sent, body, post)
    frame = begin_exchange(ours, describe)
    if frame is not None and ours is not None and ours.is_changed:
        headers = request.headers.copy()
        headers.update(ours.new_headers)
        request = library.Request(
            ours.method, ours.url, headers=headers, content=ours.body, extensions=request.extensions
        )
    return frame, request


def _post(library: Any, send: Any, url: str, headers: Mapping[str, str], body: bytes) -> Any:
    """Send a request of ours through the app's transport."""
    limits = {"timeout": library.Timeout(PATIENCE_SECONDS).as_dict()}
    request = library.Request("POST", url, headers=headers, content=body, extensions=limits)
    reply = send(request)
    reply.read()
    return reply


def _send_and_wait(send: Any, transport: Any, request: Any) -> Any:
    async def exchange() -> Any:
        async with with_new_pool(send, transport) as pooled:
            reply = await pooled(request)
            await reply.aread()
            return reply

    with ThreadPoolExecutor(1) as thread:  # this one may be running a loop already
        return thread.submit(copy_context().run, asyncio.run, exchange()).result()


def _handle(name: str, wrapped: Any, _transport: Any, args: Any, kwargs: Any) -> Any:
    library, [own] = sys.modules[name], args or kwargs.values()
    try:
        frame, request = _begin(library, wrapped, own)
        if frame is None:
            with sending(None, request) as seen:
                return seen(wrapped(request))
        if frame.served:
            return _respond(library, frame.serve(), frame)
        with sending(frame, request) as seen:
            response = seen(wrapped(request))
            if request is not own and should_resend(frame, response.status_code):
                response.close()
                response = wrapped(own)
            if frame.buffered:
                response.read()
        return _pass_on(library, frame, response)
    except ReplayStopped as stop:
        return _respond(library, refusal(stop))


async def _handle_async(name: str, wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    library, wrapped = sys.modules[name], for_this_loop(wrapped, transport)
    waiting, [own] = partial(_send_and_wait, wrapped, transport), args or kwargs.values()
    try:
        frame, request = _begin(library, waiting, own)
        if frame is None:
            with sending(None, request) as seen:
                return seen(await wrapped(request))
        if frame.served:
            return _respond(library, await frame.serve_async(), frame)
        with sending(frame, request) as seen:
            response = seen(await wrapped(request))
            if request is not own and should_resend(frame, response.status_code):
                await response.aclose()
                response = await wrapped(own)
            if frame.buffered:
                await response.aread()
        return _pass_on(library, frame, response)
    except ReplayStopped as stop:
        return _respond(library, refusal(stop))


def _pass_on(library: Any, frame: Frame, response: Any) -> Any:
    nested.watch_reading(frame, response)
    if not response.is_stream_consumed:
        response.stream = _stream_types(library)[0](library, frame, response)
        return response
    result, headers = tapes.finish(frame, response.status_code, response.headers, response.content)
    # Once read, a response cannot go through the client again.
    return _respond(library, result, headers=headers) if frame.buffered else response


def _respond(
    library: Any, response: Response, frame: Frame | None = None, headers: Any = None
) -> Any:
    stream = _stream_types(library)[1](response.body, frame)
    return library.Response(response.status, headers=headers or response.headers, stream=stream)


class _Tee:
    """A response stream that copies each chunk to a tape as the app reads it."""

    def __init__(self, library: Any, frame: Frame, response: Any) -> None:
        def decode(raw: bytes) -> Any:
            # The transport's bytes may be compressed; a response of its own decodes them.
            return library.Response(200, headers=response.headers, content=raw).content

        self._source = response.stream
        self._tape = tapes.Tape(frame, response.status_code, response.headers, decode)

    def __iter__(self) -> Iterator[bytes]:
        with self._tape.reading():
            for chunk in self._source:
                yield self._tape.add(chunk)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._tape.reading():
            async for chunk in self._source:
                yield self._tape.add(chunk)

    def close(self) -> None:
        self._tape.end()
        self._source.close()

    async def aclose(self) -> None:
        self._tape.end()
        await self._source.aclose()


class _Served:
    """A response stream that yields a body from memory, such as a recorded one."""

    def __init__(self, body: bytes, frame: Frame | None) -> None:
        self._body, self._frame = body, frame

    def __iter__(self) -> Iterator[bytes]:
        yield self._body
        if self._frame:
            refuse_overrun(self._frame)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


@cache
def _stream_types(library: Any) -> tuple[type, ...]:
    """Return `_Tee` and `_Served` as subclasses of this library's stream classes.

    The clients check a stream's class against their own library's.
    """
    bases = (library.SyncByteStream, library.AsyncByteStream)
    return tuple(type(cls.__name__, (cls, *bases), {}) for cls in (_Tee, _Served))


SEAMS = [
    Seam(library, target, wrapper=partial(handler, library), entry=Entry())
    for library in ("httpx", "httpx2")
    for target, handler in (
        ("HTTPTransport.handle_request", _handle),
        ("AsyncHTTPTransport.handle_async_request", _handle_async),
        ("MockTransport.handle_request", _handle),
        ("MockTransport.handle_async_request", _handle_async),
    )
]
