"""Seams for aiohttp. Before its release 3.12, requests are guarded and not recorded."""

from __future__ import annotations

import asyncio
import inspect
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.client import responses as reasons
from types import MethodType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import (
    Entry,
    Frame,
    ReplayStopped,
    Seam,
    contained,
    current_frame,
    refuse_overrun,
)
from tracemask_integrations.http import nested, tapes
from tracemask_integrations.http.apis import is_model_path
from tracemask_integrations.http.exchange import (
    Request,
    begin_exchange,
    describe_or_guard,
    guard,
    should_resend,
)
from tracemask_integrations.http.outgoing import sending
from tracemask_integrations.http.responses import Response, refusal

_READS = ("read", "readany", "readline", "readuntil", "readchunk", "readexactly")


def _request(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
    method, address = given.get("method", ""), urlsplit(str(given.get("str_or_url")))
    # A session's base URL may hold the rest of the path.
    path = f"/{address.path}"
    may_be_ours = is_model_path(path) or "/responses/" in path or current_frame() is not None
    own = getattr(session, "_middlewares", None)  # from aiohttp 3.12
    if own is None:
        guard(method, address.hostname)
    if own is None or not may_be_ours:
        return wrapped(*args, **kwargs)
    own = own if kwargs.get("middlewares") is None else kwargs["middlewares"]
    decodes = kwargs.get("auto_decompress")
    ours = partial(_middleware, session.auto_decompress if decodes is None else decodes)
    return wrapped(*args, **kwargs | {"middlewares": (*own, ours)})


async def _middleware(is_decoded: bool, request: Any, send: Any) -> Any:
    ours = None
    with contained("an HTTP request"):
        body = await _body(request)
        ours = Request(request.method, str(request.url), request.headers.copy(), body)
    try:
        frame = begin_exchange(ours, describe_or_guard)
        if frame is not None and frame.served:
            result = await frame.serve_async()
            return _respond(request, result, result.headers, frame)
    except ReplayStopped as stop:
        result = refusal(stop)
        return _respond(request, result, result.headers)
    if ours is None or frame is None:
        return await send(request)
    with sending(frame, ours) as seen:
        own = request.url, body, request.headers.copy()
        if ours.is_changed:
            url = type(request.url)(ours.url, encoded=True)
            await _rewrite(request, url, ours.body, ours.new_headers)
        response = seen(await send(request))
        if ours.is_changed and should_resend(frame, response.status):
            response.close()
            await _rewrite(request, *own)
            response = await send(request)
        status, headers = response.status, response.headers
        if status == HTTPStatus.SWITCHING_PROTOCOLS:  # what follows is no body
            tapes.finish(frame, status, headers, b"")
            return response
        decode: Callable[[bytes], bytes] = (
            bytes if is_decoded else partial(tapes.decompressed, headers)
        )
        if not frame.buffered:
            tape = tapes.Tape(frame, status, headers, decode)
            response.content = _Tee(response.content, tape, frame)
            return response
        body = decode(await response.read())
    return _respond(request, *tapes.finish(frame, status, headers, body))


async def _rewrite(request: Any, url: Any, body: bytes | None, headers: Any) -> None:
    request.url = url
    await request.update_body(body)
    request.headers.update(headers)


async def _body(request: Any) -> bytes | None:
    """The request's body, or None if it is a stream, as all that follows an upgrade is."""
    if "upgrade" in request.headers:
        return None
    if isinstance(request.body, sys.modules["aiohttp"].BytesPayload):
        return bytes(await request.body.as_bytes())
    return b"" if request.body in (b"", None) else None


class _Reader:
    """A proxy for aiohttp's `StreamReader` that passes each read through `_read`."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._source, name)
        if name.startswith("iter_"):  # bound to this, they read through it
            return MethodType(found.__func__, self)
        return partial(self._read, found) if name in _READS else found

    def __aiter__(self) -> Any:
        return type(self._source).__aiter__(self)

    async def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class _Tee(_Reader):
    """A reader that copies a real response's body to a tape as the app reads it."""

    def __init__(self, source: Any, tape: tapes.Tape, frame: Frame) -> None:
        super().__init__(source)
        self._tape, self._frame = tape, frame
        nested.note_reading(frame, is_read=False)
        if source.is_eof():  # the app may never read or release it
            self._source = _loaded(tape.add(source.read_nowait()))
            tape.end(is_exhausted=True)
        weakref.finalize(self, tape.end)

    async def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        nested.note_reading(self._frame, is_read=True)
        try:
            data = await read(*args, **kwargs)
        except Exception as error:
            self._tape.fail(error)
            raise
        return self._seen(data)

    def read_nowait(self, n: int = -1) -> Any:
        nested.note_reading(self._frame, is_read=True)
        return self._seen(self._source.read_nowait(n))

    def _seen(self, data: Any) -> Any:
        self._tape.add(data[0] if isinstance(data, tuple) else data)
        if self._source.at_eof():
            self._tape.end(is_exhausted=True)
        return data

    def set_exception(self, *args: Any) -> None:
        """End the tape, and pass the call on. The response calls this when closed or released."""
        with suppress(TimeoutError):
            if self._source.is_eof():
                self._seen(self._source.read_nowait())
        self._tape.end()
        self._source.set_exception(*args)


class _Served(_Reader):
    """A reader of a served body, which refuses a read past the end of a partial recording."""

    def __init__(self, source: Any, frame: Frame) -> None:
        super().__init__(source)
        self._frame = frame

    async def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        if self._source.at_eof():
            refuse_overrun(self._frame)
        return await read(*args, **kwargs)


def _loaded(body: bytes) -> Any:
    """A `StreamReader` that holds a whole body."""
    no_connection = SimpleNamespace(_reading_paused=False, resume_reading=lambda **_: None)
    loop = asyncio.get_running_loop()
    content = sys.modules["aiohttp"].StreamReader(no_connection, len(body) + 1, loop=loop)
    content.feed_data(body)
    content.feed_eof()
    return content


def _respond(
    request: Any, result: Response, headers: Mapping[str, str], frame: Frame | None = None
) -> Any:
    aiohttp, multidict = sys.modules["aiohttp"], sys.modules["multidict"]
    loop = asyncio.get_running_loop()
    # Which of these the constructor takes depends on the version.
    parts: dict[str, Any] = dict.fromkeys(("writer", "continue100", "timer")) | {
        "request_info": request.request_info,
        "traces": [],
        "loop": loop,
        "session": request.session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    taken = inspect.signature(aiohttp.ClientResponse).parameters
    response = request.response_class(
        request.method, request.url, **{name: parts[name] for name in parts.keys() & taken}
    )
    response.status, response.reason = result.status, reasons.get(result.status, "")
    response.version = aiohttp.HttpVersion11
    response._headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(headers))
    response._raw_headers = tuple((k.encode(), v.encode()) for k, v in headers.items())
    content = _loaded(result.body)
    response.content = content if frame is None else _Served(content, frame)
    return response


SEAMS = [Seam("aiohttp", "ClientSession._request", wrapper=_request, entry=Entry())]
