"""Where finished traces go: the store's spool, or an OTLP endpoint."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from tracemask._tracing.runs import Sink
from tracemask_collector import otlp
from tracemask_collector.conventions import attributes_of, otel_name
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool


@cache
def _resource() -> Resource:
    return Resource.create()


def spool_sink(store: str | os.PathLike[str]) -> Sink:
    spool = Spool(store)
    resource = _resource().attributes
    return lambda spans: spool.append(otlp.encode(spans, resource))


def endpoint_sink(endpoint: str) -> Sink:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    url = urlsplit(endpoint)
    if url.scheme not in ("http", "https") or not url.netloc:
        raise UsageError(f"The endpoint should be like http://localhost:4318, not {endpoint!r}.")
    has_path = url.path.strip("/")
    exporter = OTLPSpanExporter(endpoint if has_path else f"{endpoint.rstrip('/')}/v1/traces")

    resource = _resource()  # now: it needs a thread pool, and at exit none can start

    def send(spans: Sequence[Span]) -> None:
        batch = [_readable(span, resource) for span in spans]
        if exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise ConnectionError(f"{url.hostname} did not accept the spans")

    return send


def _readable(span: Span, resource: Resource) -> ReadableSpan:
    """Built directly, so that no sampler, attribute limit or OTEL_SDK_DISABLED cuts a recording."""

    def context(span_id: str) -> SpanContext:
        sampled = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, sampled)

    return ReadableSpan(
        otel_name(span),
        context(span.span_id),
        context(span.parent_id) if span.parent_id else None,
        resource,
        attributes_of(span),
        kind=SpanKind.CLIENT if span.kind in ("model", "retriever") else SpanKind.INTERNAL,
        status=Status() if span.error is None else Status(StatusCode.ERROR, span.error),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=InstrumentationScope("tracemask"),
    )
