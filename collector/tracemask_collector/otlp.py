"""Spans to and from OTLP, following the OpenTelemetry GenAI conventions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from tracemask_collector.conventions import FIELD_ATTRIBUTES, attributes_of, otel_name
from tracemask_collector.spans import Span

_FIELD_TYPES: dict[str, type] = {
    "path": tuple,
    "side_effects": bool,
    **dict.fromkeys(("model_calls", "input_tokens", "output_tokens", "cached_tokens"), int),
}


def encode(spans: Iterable[Span], resource: Mapping[str, Any]) -> bytes:
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    for key, value in resource.items():
        _write_value(resource_spans.resource.attributes.add(key=key).value, value)
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = "tracemask"
    for span in spans:
        message = scope_spans.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id or ""),
            name=otel_name(span),
            kind=trace_pb2.Span.SPAN_KIND_CLIENT
            if span.kind in ("model", "retriever")
            else trace_pb2.Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
        )
        if span.error is not None:
            message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
            message.status.message = span.error
        add = message.attributes.add
        for key, value in attributes_of(span).items():
            _write_value(add(key=key).value, value)
    return bytes(request.SerializeToString())


def decode(batch: bytes) -> Iterator[Span]:
    for resource_spans in ExportTraceServiceRequest.FromString(batch).resource_spans:
        resource = {
            pair.key: _read_value(pair.value)
            for pair in resource_spans.resource.attributes
            if pair.key.startswith("service.")
        }
        for scope_spans in resource_spans.scope_spans:
            for message in scope_spans.spans:
                yield _read_span(message, resource)


def _read_span(message: trace_pb2.Span, resource: Mapping[str, Any]) -> Span:
    attributes = {pair.key: _read_value(pair.value) for pair in message.attributes}
    fields: dict[str, Any] = {"name": message.name, "kind": "step", "role": "call"}
    for name, key in FIELD_ATTRIBUTES.items():
        # One value of another type would keep its whole batch out of the database.
        if _fits(attributes.get(key), _FIELD_TYPES.get(name, str)):
            fields[name] = attributes.pop(key)
    if message.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        fields["error"] = message.status.message
    if not message.parent_span_id:
        attributes.update(resource)
    return Span(
        trace_id=message.trace_id.hex(),
        span_id=message.span_id.hex(),
        parent_id=message.parent_span_id.hex() or None,
        start_ns=message.start_time_unix_nano,
        end_ns=message.end_time_unix_nano,
        attributes=attributes,
        **fields,
    )


def _fits(value: Any, cls: type) -> bool:
    items = value if isinstance(value, tuple) else ()
    return type(value) is cls and all(type(item) is str for item in items)


def _write_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    else:
        for item in value:
            _write_value(target.array_value.values.add(), item)


def _read_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return tuple(_read_value(item) for item in value.array_value.values)
        case "kvlist_value":
            return {pair.key: _read_value(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return value.bytes_value.hex()
        case scalar:
            return getattr(value, scalar)
