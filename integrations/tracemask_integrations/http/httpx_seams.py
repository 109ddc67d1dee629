"""httpx and httpx2, whose classes are distinct. A streamed reply is passed on as it arrives."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from tracemask.adapter import (
    Entry,
    Frame,
    ReplayStopped,
    Seam,
    begin,
    contained,
    inside,
    refuse_overrun,
)
from tracemask_integrations.http import sse
from tracemask_integrations.http.exchange import Request, describe
from tracemask_integrations.http.outgoing import refuse_stand_in, unrecorded
from tracemask_integrations.http.replies import Response, refusal


def _begin(library: Any, request: Any) -> tuple[Frame | None, Any]:
    """The span, and the request to send. The app's own is left as it is: it may send it again."""
    call = None
    with contained("an HTTP request"):
        is_upload = "multipart" in request.headers.get("content-type", "")
        in_memory = is_upload or isinstance(request.stream, library.ByteStream)
        body = request.read() if in_memory else None
        ours = Request(request.method, str(request.url), request.headers, body)
        call = describe(ours)
    frame = begin(call)
    if frame is not None and ours.is_changed:
        headers = request.headers.copy()
        headers.pop("content-length", None)
        request = library.Request(
            ours.method, ours.url, headers=headers, content=ours.body, extensions=request.extensions
        )
    return frame, request


def _handle(name: str, wrapped: Any, _transport: Any, args: Any, kwargs: Any) -> Any:
    library = sys.modules[name]
    try:
        frame, request = _begin(library, *args, **kwargs)
        if frame is None:
            with unrecorded(request) as seen:
                return seen(wrapped(request))
        if frame.served:
            return _respond(library, frame.serve(), frame)
        refuse_stand_in(frame, request)
        with inside(frame, is_remote=True):
            response = wrapped(request)
            if frame.buffered:
                response.read()
        return _pass_on(library, frame, response)
    except ReplayStopped as stop:
        return _respond(library, refusal(stop))


async def _handle_async(name: str, wrapped: Any, _transport: Any, args: Any, kwargs: Any) -> Any:
    library = sys.modules[name]
    try:
        frame, request = _begin(library, *args, **kwargs)
        if frame is None:
            with unrecorded(request) as seen:
                return seen(await wrapped(request))
        if frame.served:
            return _respond(library, frame.serve(), frame)
        refuse_stand_in(frame, request)
        with inside(frame, is_remote=True):
            response = await wrapped(request)
            if frame.buffered:
                await response.aread()
        return _pass_on(library, frame, response)
    except ReplayStopped as stop:
        return _respond(library, refusal(stop))


def _pass_on(library: Any, frame: Frame, response: Any) -> Any:
    if not response.is_stream_consumed:
        response.stream = _stream_types(library)[0](library, frame, response)
        return response
    rewritten = frame.rewrite is not None
    result = frame.finish(Response.of(response, response.content))
    if not frame.buffered:
        return response
    # Once read, a response cannot go through the client again; an error keeps its Retry-After.
    kept = {
        k: v for k, v in response.headers.items() if not k.startswith(("content-", "transfer-"))
    }
    headers = result.headers if rewritten and not frame.span.error else kept
    return _respond(library, result, headers=headers | {"content-type": result.content_type})


def _respond(
    library: Any, response: Response, frame: Frame | None = None, headers: Any = None
) -> Any:
    stream = _stream_types(library)[1](response.body, frame)
    return library.Response(response.status, headers=headers or response.headers, stream=stream)


class _Tee:
    """Records the bytes as the client reads them, and ends the span when it stops."""

    def __init__(self, library: Any, frame: Frame, response: Any) -> None:
        self._library, self._frame, self._response = library, frame, response
        self._source = response.stream
        self._chunks: list[bytes] = []
        self._exhausted = False

    def __iter__(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in self._source:
                self._chunks.append(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in self._source:
                self._chunks.append(chunk)
                yield chunk

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
            self._exhausted = True
        except Exception as error:
            self._frame.fail(error, outage=True)
            raise
        finally:
            self._end()

    def close(self) -> None:
        self._end()
        self._source.close()

    async def aclose(self) -> None:
        self._end()
        await self._source.aclose()

    def _end(self) -> None:
        frame, response = self._frame, self._response
        if frame.span.end_ns:
            return
        try:
            raw = b"".join(self._chunks)
            # The transport's bytes may be compressed; a response of its own decodes them.
            body = self._library.Response(200, headers=response.headers, content=raw).content
        except Exception as fault:
            frame.fail(fault, outage=True)
            return
        whole = self._exhausted or sse.is_finished(body)
        frame.finish(Response.of(response, body, is_partial=not whole), partial=not whole)


class _Served:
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
    """The clients check a stream's class against their own library's."""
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
