"""The reader of OpenTelemetry spans that a program has dumped one by one, under its own names.

Among those are Go's stdout exporter, JavaScript's spans as JSON, ClickHouse's table, Zipkin, and
OTLP's spans without their envelope.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracemask_collector.foreign import content
from tracemask_collector.foreign.formats import span_rows
from tracemask_collector.foreign.formats.records import Event, Exported, Record, letters

_START = ("start_time", "start_time_unix_nano", "start_timestamp", "timestamp")
_END = ("end_time", "end_time_unix_nano", "end_timestamp")
_NUMBER = r"(\d{1,19}(?:\.\d{1,19})?)"
_PERIOD = re.compile(f"PT(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?")
_FAILED = ("error", "statuscodeerror", "2")


def is_span(record: Record) -> bool:
    ids = _ids(record)
    return "trace_id" in ids and ("span_id" in ids or "id" in ids) and bool(record.get(*_START))


def _ids(span: Record) -> Record:
    return span.part("span_context") if "span_context" in span else span


def spans(span: Record, parent_id: str | None = None) -> Iterator[Exported]:
    ids, status, resource = _ids(span), span.part("status"), span.part("resource")
    span_id, start = ids.required("span_id", "id"), _time(span, _START, None)
    parent = span.part("parent", "parent_span_context").text("span_id")
    attributes = span_rows.attributes_in(span)
    attributes |= _pairs(span.get("attributes", "span_attributes", "tags"))
    code = status.text("code", "status_code") or span.text("status_code", "status") or ""
    error = status.text("message", "description") or span.text("status_message") or ""
    is_zipkin_error = "error" in span.part("tags")
    yield Exported(
        ids.required("trace_id"),
        span_id,
        span.text("parent_span_id", "parent_id") or parent or parent_id,
        span.text("name", "span_name") or "",
        start,
        _time(span, _END, start + _duration(span)),
        attributes,
        error if letters(code) in _FAILED or is_zipkin_error else None,
        [_event(event, start) for event in span.parts("events")],
        _pairs(resource.get("attributes") or span.get("resource_attributes", "resource")),
    )
    for child in span.parts("child_spans") or span.parts("children"):
        yield from spans(child, span_id)


def _event(event: Record, start: int) -> Event:
    time = _time(event, ("timestamp", "time", "time_unix_nano"), start)
    return Event(event.text("name") or "", time, _pairs(event.get("attributes")))


def _time(record: Record, names: tuple[str, ...], default: int | None) -> int:
    match record.get(*names):
        case [int(seconds), int(nanoseconds)]:  # JavaScript's
            record = Record({names[0]: seconds * 10**9 + nanoseconds})
    return record.time(*names, default=default)


def _duration(span: Record) -> int:
    """Return a span's duration in nanoseconds, or 0 if it gives none."""
    text = span.text("duration_ms", "duration") or ""
    if period := _PERIOD.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in period.groups())
        return round((hours * 3600 + minutes * 60 + seconds) * 10**9)
    if not re.fullmatch(_NUMBER, text):
        return 0
    if span.get("duration_ms") is not None:
        return round(float(text) * 10**6)
    # Zipkin and JavaScript count in microseconds, as in their timestamps, and ClickHouse in nano.
    return round(float(text) * (1000 if isinstance(span.get("timestamp"), int | float) else 1))


def _pairs(given: Any) -> dict[str, Any]:
    """Return attributes that are an object, or a list of keys with typed values."""
    given = content.parsed(given)
    if isinstance(given, list):
        pairs = [Record(item) for item in given if isinstance(item, dict)]
        return {pair.text("key") or "": _untyped(pair.get("value")) for pair in pairs}
    return span_rows.attributes_in(Record({"attributes": given}))


def _untyped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    typed = Record(value)
    if "array_value" in typed:
        return [_untyped(item.fields) for item in typed.part("array_value").parts("values")]
    if "kvlist_value" in typed:
        return _pairs(typed.part("kvlist_value").get("values"))
    if re.fullmatch(r"-?\d{1,19}", whole := typed.text("int_value") or ""):
        return int(whole)
    return typed.get("value", "string_value", "double_value", "bool_value", "bytes_value")
