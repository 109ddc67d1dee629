"""Seams for model calls made by botocore. Its other requests are met in `http.client`.

Here a model call can start a trace, and a stream that the app abandons can be read to its counts.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from tracemask.adapter import Entry, ReplayStopped, Seam, contained, inside, refuse_overrun
from tracemask_integrations.http import framing, sse, tapes
from tracemask_integrations.http.apis import is_model_path
from tracemask_integrations.http.exchange import (
    Request,
    begin_exchange,
    describe_model,
    should_resend,
)
from tracemask_integrations.http.responses import Response, refusal


def _send(wrapped: Any, _session: Any, args: Any, kwargs: Any) -> Any:
    [request] = args or kwargs.values()
    if not is_model_path(urlsplit(request.url).path):
        return wrapped(request)
    ours = None
    with contained("an AWS request"):
        headers = {key.lower(): _text(value) for key, value in request.headers.items()}
        ours = Request(request.method, request.url, headers, _body(request.body))
    try:
        frame = begin_exchange(ours, describe_model)
        if ours is None or frame is None:
            return wrapped(request)
        if frame.served:
            result = frame.serve()
            return _respond(request, result, result.headers, frame)
        with inside(frame, is_remote=True):
            response = wrapped(_changed(request, ours) if ours.is_changed else request)
            if ours.is_changed and should_resend(frame, response.status_code):
                response.raw.close()
                response = wrapped(request)
            status, headers = response.status_code, response.headers
            if framing.BINARY in headers.get("content-type", "") and not frame.buffered:
                _tee(response.raw, tapes.Tape(frame, status, headers))
                return response
            body = response.content
        result, kept = tapes.finish(frame, status, headers, body)
        if frame.buffered:
            return _respond(request, result, kept)
        response.raw = _raw(body)  # InvokeModel hands it to the app to read
        return response
    except ReplayStopped as stop:
        result = refusal(stop)
        return _respond(request, result, result.headers)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _body(body: Any) -> bytes | None:
    if isinstance(body, io.BytesIO):
        body = body.getvalue()[body.tell() :]
    if isinstance(body, str):
        return body.encode()
    return bytes(body) if isinstance(body, bytes | bytearray) else None


def _changed(request: Any, ours: Request) -> Any:
    request = copy(request)
    request.url, request.body, request.headers = ours.url, ours.body, request.headers.copy()
    request.headers.update(ours.new_headers)
    return request


def _tee(raw: Any, tape: tapes.Tape) -> None:
    stream, close, reader = raw.stream, raw.close, framing.BinaryReader()

    def is_ending(chunk: bytes) -> bool:
        with contained("an AWS event stream"):
            return sse.has_ending(reader.read(chunk))
        return False

    def recording_stream(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        last: list[bytes] = []
        with tape.reading():
            chunks = map(tape.add, stream(*args, **kwargs))
            for chunk in chunks:
                # Apps leave at the stop reason without closing, and the counts come just after.
                if is_ending(chunk):
                    last = [chunk, *chunks]
                else:
                    yield chunk
        yield from last

    def closing() -> None:
        tape.end()
        close()

    raw.stream, raw.close = recording_stream, closing


def _raw(body: bytes) -> Any:
    return sys.modules["urllib3"].HTTPResponse(io.BytesIO(body), preload_content=False)


def _respond(request: Any, result: Response, headers: Mapping[str, str], frame: Any = None) -> Any:
    raw = _raw(result.body)

    def served() -> Iterator[bytes]:
        yield result.body
        refuse_overrun(frame)

    if frame is not None:
        raw.stream = served
    aws = sys.modules["botocore.awsrequest"]
    return aws.AWSResponse(request.url, result.status, headers, raw)


SEAMS = [Seam("botocore.httpsession", "URLLib3Session.send", wrapper=_send, entry=Entry())]
