"""The reader of exports with one span per record.

These are Phoenix's table and API, and the console exporter of Python's SDK.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracemask_collector.foreign import content
from tracemask_collector.foreign.formats.records import Event, Exported, Record, is_blank

_COLUMN = "attributes."
_KIND = "openinference.span.kind"
_LISTED_OBJECTS = re.compile(r"""\[\{['"]""")


def is_span(record: Record) -> bool:
    return "context.trace_id" in record or "trace_id" in record.part("context")


def spans(row: Record) -> Iterator[Exported]:
    context, status = row.part("context"), row.part("status")
    attributes = attributes_in(row)
    if (kind := row.text("span_kind")) not in (None, "UNKNOWN"):
        attributes.setdefault(_KIND, kind)
    failed = (row.get("status_code") or status.get("status_code")) == "ERROR"
    start = row.time("start_time")
    resource = row.part("resource")
    yield Exported(
        context.text("trace_id") or row.required("context.trace_id"),
        context.text("span_id") or row.required("context.span_id", "span_id"),
        row.text("parent_id"),
        row.text("name") or "",
        start,
        row.time("end_time", default=start),
        attributes,
        (row.text("status_message") or status.text("description") or "") if failed else None,
        [_event(event, start) for event in Record({"all": _cell(row.get("events"))}).parts("all")],
        resource.part("attributes").fields or resource.fields,
    )


def _event(event: Record, start: int) -> Event:
    time = event.time("timestamp", default=start)
    return Event(event.text("name") or "", time, event.part("attributes").fields)


def attributes_in(row: Record) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for key, value in row.part("attributes").fields.items():
        attributes.update(_flattened(key, value))
    for column, value in row.fields.items():
        if column.lower().startswith(_COLUMN):
            key = column[len(_COLUMN) :]
            key = key.lower() if column[0].isupper() else key  # a sheet recased the header
            if "token_count." in key:
                value = row.count(column)
            attributes.update(_flattened(key, value if key.endswith(".value") else _cell(value)))
    return attributes


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a nested value as attributes with dotted names.

    Phoenix gathers the attributes `messages.0.role`, `messages.1.role` into a list.
    """
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and key.endswith(".value"):
        yield key, value
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _flattened(f"{key}.{name}", member)
    elif not is_blank(value):
        yield key, value


def _cell(value: Any) -> Any:
    """Parse a cell that holds a list of objects, as JSON or as a Python literal.

    In a CSV file, pandas writes a list of objects as its repr.
    """
    if not isinstance(value, str) or not _LISTED_OBJECTS.match(value):
        return value
    if value[2] == "'":
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = json.dumps(ast.literal_eval(value))
    return content.parsed(value)
