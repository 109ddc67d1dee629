"""The OTLP requests in a file: JSON, JSON Lines or protobuf, gzipped or not."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tracemask_collector import otlp, otlp_json

MAX_MEBIBYTES = 1024

_SPACE = re.compile(r"\s*")
_NEXT_REQUEST = re.compile(r"^\{", re.MULTILINE)
_DECODER = json.JSONDecoder()
_WRAPPERS = ("trace", "result")  # of Tempo's and Jaeger's query APIs
_NOT_OTLP = "It holds no OTLP spans. Expected OTLP JSON (with resourceSpans) or OTLP protobuf."

Piece = ExportTraceServiceRequest | str
"""A request whose spans can all be stored, or a sentence on what had to be left out."""


def read(file: Path) -> Iterator[Piece]:
    try:
        with file.open("rb") as raw:
            is_gzip = raw.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=raw) if is_gzip else raw).read(MAX_MEBIBYTES * 2**20 + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield "Its gzip data is damaged or cut short."
    except OSError as error:
        yield f"It cannot be read: {error.strerror}."
    else:
        if len(data) > MAX_MEBIBYTES * 2**20:
            yield f"It is over {MAX_MEBIBYTES:,} MiB. Split it."
        else:
            yield from pieces(data)


def pieces(data: bytes) -> Iterator[Piece]:
    is_empty = True
    for piece in _protobuf(data) or _json(data):
        if isinstance(piece, str):
            is_empty = False
            yield piece
            continue
        kept, dropped = otlp.drop_invalid(piece)
        is_empty = is_empty and not kept and not dropped
        if dropped:
            yield f"Left out {dropped:,} of {kept + dropped:,} spans. {otlp.VALID_SPAN}"
        if kept:
            yield piece
    if is_empty:
        yield _NOT_OTLP if data.strip() else "It is empty."


def spans_in(request: ExportTraceServiceRequest) -> Iterator[trace_pb2.Span]:
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            yield from scope.spans


def _protobuf(data: bytes) -> list[Piece]:
    """Nothing unless it is protobuf. JSON can start with a line feed too, so parsing decides."""
    if data.startswith(b"\n"):
        return [request] if (request := _request(data)) else []
    # The OpenTelemetry Collector's file exporter writes each request after its length.
    found: list[Piece] = []
    offset = 0
    while offset < len(data):
        end = offset + 4 + int.from_bytes(data[offset : offset + 4])
        request = _request(data[offset + 4 : end]) if end <= len(data) else None
        if request is None:
            return found and [*found, f"It is damaged or cut short from byte {offset:,} on."]
        found.append(request)
        offset = end
    return found


def _request(data: bytes) -> ExportTraceServiceRequest | None:
    try:
        request: ExportTraceServiceRequest = ExportTraceServiceRequest.FromString(data)
    except DecodeError:
        return None
    return request if request.resource_spans else None


def _json(data: bytes) -> Iterator[Piece]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        yield "It is neither whole OTLP protobuf nor JSON in UTF-8."
        return
    line, counted = 1, 0
    offset = _after_space(text, 0)
    while offset < len(text):
        line += text.count("\n", counted, offset)
        counted = offset
        try:
            document, end = _DECODER.raw_decode(text, offset)
        except (ValueError, RecursionError) as error:
            yield f"Line {line}: {_why(error, line)}"
            # In JSON Lines, the other lines are still good.
            following = _NEXT_REQUEST.search(text, offset + 1)
            end = following.start() if following else len(text)
        else:
            for item in document if isinstance(document, list) else [document]:
                try:
                    yield otlp_json.request_from(_unwrapped(item), lenient=True)
                except ValueError as error:
                    yield f"Line {line}: {error}"
        offset = _after_space(text, end)


def _why(error: Exception, line: int) -> str:
    if isinstance(error, RecursionError):
        return otlp_json.TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "A number is too long to read."
    place = f" at line {error.lineno}, column {error.colno}"
    reason = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"This is not valid JSON ({reason}{place if error.lineno != line else ''})."


def _after_space(text: str, offset: int) -> int:
    found = _SPACE.match(text, offset)
    return found.end() if found else offset


def _unwrapped(document: Any) -> Any:
    for key in _WRAPPERS if isinstance(document, dict) else ():
        if isinstance(document.get(key), dict):
            return document[key]
    return document
