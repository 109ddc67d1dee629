"""Helpers that the formats share, to read a record's fields and to write its span as OTLP."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tracemask_collector import otlp
from tracemask_collector.foreign import content
from tracemask_collector.spans import Attribute

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"\d{1,19}(\.\d*)?")
_COUNT = re.compile(r"\d{1,19}(\.0{1,2}|\.\d{1,19}[eE]\+?\d)?")  # 1.000 may be a thousand
_HEX = re.compile(r"[0-9a-f]+")


class Record:
    """A JSON object or a table's row, whose field names ignore case and underscores.

    One tool spells a field startTime, start_time or both.
    """

    def __init__(self, fields: Any) -> None:
        fields = content.parsed(fields)  # a table holds an object as text
        self.fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        self._by_letters = {letters(key): value for key, value in self.fields.items()}

    def __contains__(self, name: str) -> bool:
        return letters(name) in self._by_letters

    def get(self, *names: str) -> Any:
        """The first of these fields that has a value."""
        values = (self._by_letters.get(letters(name)) for name in names)
        return next((value for value in values if not is_blank(value)), None)

    def text(self, *names: str) -> str | None:
        return None if (value := self.get(*names)) is None else str(value)

    def part(self, *names: str) -> Record:
        return Record(self.get(*names))

    def parts(self, name: str) -> list[Record]:
        items = content.parsed(self.get(name))
        return [Record(i) for i in items if isinstance(i, dict)] if isinstance(items, list) else []

    def counts(self) -> dict[str, int | None]:
        """Each of its fields that is not an object, as a count."""
        return {k: self.count(k) for k, value in self.fields.items() if not isinstance(value, dict)}

    def count(self, *names: str) -> int | None:
        """Return a field as a whole number, or None if it is blank.

        It accepts 12.0, since a column of counts with a gap in it is saved as floats.
        """
        text = self.text(*names)
        if text is not None and not _COUNT.fullmatch(text):
            raise ValueError(f"{names[0]} should be a count such as 1200, not {text[:60]!r}.")
        return None if text is None else int(Decimal(text))

    def required(self, *names: str) -> str:
        if (text := self.text(*names)) is None:
            raise ValueError(f"A span has no {names[0]}.")
        return text

    def time(self, *names: str, default: int | None = None) -> int:
        """Return a field as nanoseconds since 1970. A time without a zone is in UTC."""
        if default is not None and self.get(*names) is None:
            return default
        text = self.required(*names)
        time = -1
        if _NUMBER.fullmatch(text):
            # Seconds, or pandas' milliseconds, or finer: only one unit gives a year after 1973.
            scaled = (int(Decimal(text) * 1000**power) for power in range(4))
            time = next((each for each in scaled if each >= 10**17), -1)
        else:
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
                time = (moment - _EPOCH) // timedelta(microseconds=1) * 1000
        if not 0 <= time < 2**63:
            raise ValueError(
                f"{names[0]} should be a time such as 2025-01-31T09:30:00Z, not {text[:60]!r}."
            )
        return time


def letters(name: str) -> str:
    return name.strip().replace("_", "").lower()


def is_blank(value: Any) -> bool:
    return value is None or value == "" or (type(value) is float and math.isnan(value))


_BESIDE_MESSAGES = {"system": Attribute.INSTRUCTIONS, "tools": Attribute.TOOLS}


def as_attributes(side: str, value: Any, *, is_model: bool = False) -> dict[str, str]:
    """Return `value` as the attributes that `content` reads. `side` is "input" or "output"."""
    if value is None:
        return {}
    if isinstance(value, str):
        return {f"{side}.value": value}
    if is_model:
        match value:
            case {"messages": [{"role": _}, *_] as messages} | ([{"role": _}, *_] as messages):
                beside = value if isinstance(value, dict) else {}
                return {f"gen_ai.{side}.messages": content.dumps(messages)} | {
                    name: content.dumps(beside[key])
                    for key, name in _BESIDE_MESSAGES.items()
                    if beside.get(key)
                }
    return {f"{side}.value": content.dumps(value), f"{side}.mime_type": "application/json"}


class Event(NamedTuple):
    """A timestamped event on an exported span."""

    name: str
    time_ns: int
    attributes: Mapping[str, Any]


@dataclass
class Exported:
    """A span read from another tool's export, with its ids as that tool wrote them."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    error: str | None = None
    events: list[Event] = field(default_factory=list)
    resource: Mapping[str, Any] = field(default_factory=dict)

    def add_to(self, request: ExportTraceServiceRequest) -> None:
        resource = request.resource_spans.add()
        _write(resource.resource.attributes, self.resource)
        span = resource.scope_spans.add().spans.add(
            trace_id=_id(self.trace_id, 16),
            span_id=_id(self.span_id, 8),
            parent_span_id=_id(self.parent_id, 8) if self.parent_id else b"",
            name=_valid(self.name),
            start_time_unix_nano=self.start_ns,
            end_time_unix_nano=min(self.end_ns, 2**63),
        )
        _write(span.attributes, self.attributes)
        for name, time_ns, attributes in self.events:
            _write(
                span.events.add(name=_valid(name), time_unix_nano=time_ns).attributes, attributes
            )
        if self.error is not None:
            span.status.code = trace_pb2.Status.STATUS_CODE_ERROR
            span.status.message = _valid(self.error)


def _id(text: str, size: int) -> bytes:
    """Convert a tool's id to `size` bytes: the id itself if it fits, or else a digest.

    It is not truncated, since part of a UUID may be only its time.
    """
    digits = text.lower().removeprefix("0x").replace("-", "")
    if len(digits) <= 2 * size and _HEX.fullmatch(digits):
        return int(digits, 16).to_bytes(size)
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=size).digest()


def _write(target: Any, pairs: Mapping[str, Any]) -> None:
    kept = {_valid(key): _value(value) for key, value in pairs.items() if not is_blank(value)}
    otlp.write_pairs(target, kept)


def _value(value: Any) -> Any:
    """Convert a value to an attribute as an SDK would: a scalar, a list of them, or else JSON."""
    if isinstance(value, str):
        return _valid(value)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return [None if item is None else _value(item) for item in value]
    return _valid(json.dumps(value, ensure_ascii=False))


def _valid(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
