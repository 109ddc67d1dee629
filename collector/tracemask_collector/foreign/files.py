"""The reader of trace files: JSON, JSON Lines, protobuf, CSV or Parquet in, OTLP requests out."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tracemask_collector import otlp, otlp_json
from tracemask_collector.foreign import formats, tables

MAX_MEBIBYTES = 1024

_ANYTHING = re.compile(r"\S")
_NEXT_LINE = re.compile(r"^\{", re.MULTILINE)
_DECODER = json.JSONDecoder()
_PRINTED_SPAN = re.compile(r'\{\r?\n    "name": .*\n    "context": \{')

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
    for piece in _protobuf(data) or _records(data):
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
        yield formats.NO_SPANS if data.strip() else "It is empty."


def spans_in(request: ExportTraceServiceRequest) -> Iterator[trace_pb2.Span]:
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            yield from scope.spans


def _protobuf(data: bytes) -> list[Piece]:
    """Parse `data` as OTLP protobuf. Return an empty list if it is something else.

    JSON can start with a line feed too, so parsing decides.
    """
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


def _records(data: bytes) -> Iterator[Piece]:
    reader = formats.Reader()
    try:
        for place, document in _documents(data):
            if type(document) is ValueError:
                yield f"{place}: {document}"
            else:
                yield from reader.read(place, document)
    except ValueError as error:
        yield str(error)
    yield from reader.finish()


def _documents(data: bytes) -> tables.Rows:
    if tables.is_parquet(data):
        return tables.parquet_rows(data, MAX_MEBIBYTES * 2**20)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ValueError("It is neither whole OTLP protobuf nor JSON or CSV in UTF-8.") from None
    if rows := tables.csv_rows(text):
        return rows
    if not _PRINTED_SPAN.search(text) and not _NEXT_LINE.search(text):
        tables.refuse_other_table(text)
    return _json(text)


def _json(text: str) -> tables.Rows:
    """Yield each JSON document in `text` with its line, or a ValueError for an unreadable one."""
    # The console exporter prints its spans among whatever else the app prints.
    is_console = _PRINTED_SPAN.search(text) is not None
    opening = _PRINTED_SPAN if is_console else _ANYTHING
    line, counted = 1, 0
    found = opening.search(text)
    while found:
        offset = found.start()
        line += text.count("\n", counted, offset)
        counted = offset
        try:
            document, end = _DECODER.raw_decode(text, offset)
            found = opening.search(text, end)
        except (ValueError, RecursionError) as error:
            document = ValueError(_why(error, line))
            # In JSON Lines, the other lines are still good.
            found = (_PRINTED_SPAN if is_console else _NEXT_LINE).search(text, offset + 1)
        yield f"Line {line}", document


def _why(error: Exception, line: int) -> str:
    if isinstance(error, RecursionError):
        return otlp_json.TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "A number is too long to read."
    place = f" at line {error.lineno}, column {error.colno}"
    reason = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"This is not valid JSON ({reason}{place if error.lineno != line else ''})."
