"""The conversion of spans to and from OTLP, following the OpenTelemetry GenAI conventions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from tracemask_collector.conventions import FIELD_ATTRIBUTES, attributes_of, otel_name
from tracemask_collector.foreign import describe
from tracemask_collector.spans import Attribute, Span

VALID_SPAN = (
    "A span needs a trace id of 16 bytes and a span id of 8, neither all zero, a parent id of 8 "
    "bytes or none, and times before the year 2262."
)
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_MOST_COUNTED = 2**41  # so that sums stay within a BIGINT
_OWN_NAME = FIELD_ATTRIBUTES["name"]
_FIELDS = {key: name for name, key in FIELD_ATTRIBUTES.items()}
_CLIENT, _INTERNAL = trace_pb2.Span.SPAN_KIND_CLIENT, trace_pb2.Span.SPAN_KIND_INTERNAL
_REPEATED = {
    *(FIELD_ATTRIBUTES[name] for name in ("name", "kind", "role", "adapter", "model")),
    Attribute.LOCATION,
    Attribute.OPERATION,
}
_FIELD_TYPES: dict[str, type] = {
    "path": tuple,
    "side_effects": bool,
    **dict.fromkeys(("model_calls", "input_tokens", "output_tokens", "cached_tokens"), int),
}


def encode(
    spans: Iterable[Span],
    resource: Mapping[str, Any],
    attributes: Callable[[Span], Mapping[str, Any]] = attributes_of,
) -> bytes:
    """Serialise spans as one OTLP request."""
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    write_pairs(resource_spans.resource.attributes, resource)
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = "tracemask"
    for span in spans:
        message = scope_spans.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id or ""),
            name=otel_name(span),
            kind=_CLIENT if span.kind in ("model", "retriever") else _INTERNAL,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
        )
        if span.error is not None:
            message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
            message.status.message = span.error
        pairs = message.attributes
        for key, value in attributes(span).items():
            if type(value) is not str:
                _write_value(pairs.add(key=key).value, value)
            elif key in _REPEATED:
                pairs.append(_text_pair(key, value))
            else:
                pairs.add(key=key).value.string_value = value
    return bytes(request.SerializeToString())


@lru_cache(maxsize=1024)
def _text_pair(key: str, text: str) -> KeyValue:
    """Return a text attribute from a cache: copying one takes a third of the time of making it."""
    return KeyValue(key=key, value=AnyValue(string_value=text))


def drop_invalid(request: ExportTraceServiceRequest) -> tuple[int, int]:
    """Remove what is not a `VALID_SPAN`. Returns how many spans stay, and how many went."""
    kept = dropped = 0
    for resource_spans in request.resource_spans:
        for scope_spans in resource_spans.scope_spans:
            valid = list(filter(_is_valid, scope_spans.spans))
            kept += len(valid)
            if invalid := len(scope_spans.spans) - len(valid):
                dropped += invalid
                del scope_spans.spans[:]
                scope_spans.spans.extend(valid)
    return kept, dropped


def _is_valid(message: trace_pb2.Span) -> bool:
    trace_id, span_id = message.trace_id, message.span_id
    return (
        len(trace_id) == 16
        and len(span_id) == 8
        and trace_id != _NO_TRACE
        and span_id != _NO_SPAN
        and len(message.parent_span_id) in (0, 8)
        and message.start_time_unix_nano | message.end_time_unix_nano < 2**63
    )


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
    attributes = _read_pairs(message.attributes)
    if message.events:
        attributes[Attribute.EVENTS] = [
            {"name": e.name, "time_ns": e.time_unix_nano, "attributes": _read_pairs(e.attributes)}
            for e in message.events[:]
        ]
    ids = message.trace_id.hex(), message.span_id.hex()
    parent = message.parent_span_id
    parent_id = parent.hex() if parent and parent != _NO_SPAN else None
    start, end = message.start_time_unix_nano, message.end_time_unix_nano
    # Passing the fields by name would be much slower.
    if _OWN_NAME in attributes and Attribute.COPY_OF not in attributes:
        span = Span(*ids, parent_id, message.name, "step", "call", start, end)
        _take_fields(span, attributes)
        # A guess at the provider is for other backends. Here it would change the price.
        if isinstance(inferred := attributes.pop(Attribute.INFERRED, None), tuple | list):
            for key in inferred:
                attributes.pop(str(key), None)
    else:
        name, kind, adapter, model, sent, received, cached = describe(message.name, attributes)
        span = Span(*ids, parent_id, name, kind, "unplaced", start, end, (), adapter)
        span.model, span.model_calls = model, int(kind == "model")
        span.input_tokens, span.output_tokens, span.cached_tokens = sent, received, cached
    if message.HasField("status") and message.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        span.error = message.status.message
    if parent_id is None or span.role == "root":
        attributes.update(resource)
    span.attributes = attributes
    return span


def _take_fields(span: Span, attributes: dict[str, Any]) -> None:
    """Move the attributes that stand for `Span` fields into those fields.

    A value that its column cannot hold stays an attribute, or it would cost its whole batch.
    """
    for key in _FIELDS.keys() & attributes.keys():
        name, value = _FIELDS[key], attributes[key]
        cls = type(value)
        if cls is _FIELD_TYPES.get(name, str) and (cls is str or _fits(value)):
            setattr(span, name, attributes.pop(key))


def _fits(value: int | tuple[Any, ...]) -> bool:
    if isinstance(value, tuple):
        return all(type(item) is str for item in value)
    return 0 <= value < _MOST_COUNTED


def write_pairs(target: Any, pairs: Mapping[str, Any]) -> None:
    add = target.add
    for key, value in pairs.items():
        _write_value(add(key=key).value, value)


def _write_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif value is None:
        target.SetInParent()
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()  # an empty one is not a missing value
        write_pairs(target.kvlist_value.values, value)
    else:
        target.array_value.SetInParent()
        for item in value:
            _write_value(target.array_value.values.add(), item)


def _read_pairs(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # Most values are text or counts, and asking for those outright is twice as fast.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _read_value(value)
        for pair in pairs[:]  # protobuf ends a loop over its own container by raising
    }


def _read_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return tuple(_read_value(item) for item in value.array_value.values)
        case "kvlist_value":
            return _read_pairs(value.kvlist_value.values)
        case "bytes_value":
            return value.bytes_value.hex()
        case scalar:
            return getattr(value, scalar)
