"""Copies of our spans for a tracer provider that the app set itself."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from typing import Any

from tracemask_collector.conventions import FIELD_ATTRIBUTES, attributes_of, otel_name
from tracemask_collector.spans import Attribute, Span

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT = (
    FIELD_ATTRIBUTES["input"],
    FIELD_ATTRIBUTES["output"],
    Attribute.RAISED,
    Attribute.EXPECTED,
    Attribute.STATE,
    Attribute.CONTEXT,
)


@lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    trace = sys.modules["opentelemetry.trace"]
    is_unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_unset else provider.get_tracer("tracemask")


def start(span: Span) -> Any:
    # An app that never imported OpenTelemetry has no provider.
    get_provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    tracer = get_provider and _tracer(get_provider())
    return tracer and tracer.start_span(otel_name(span), start_time=span.start_ns)


def attach(copy: Any) -> object:
    from opentelemetry import context, trace

    return context.attach(trace.set_span_in_context(copy))


def detach(token: Any) -> None:
    from opentelemetry import context

    context.detach(token)


def end(copy: Any, span: Span) -> None:
    from opentelemetry.trace import StatusCode

    attributes = attributes_of(span) | {"tracemask.copy_of": span.trace_id}
    captures = os.getenv(_CAPTURE_VARIABLE, "").upper() in ("TRUE", "SPAN_ONLY", "SPAN_AND_EVENT")
    if not captures:
        attributes = {k: v for k, v in attributes.items() if not k.startswith(_CONTENT)}
    copy.set_attributes(attributes)
    if span.error is not None:
        copy.set_status(StatusCode.ERROR, span.error if captures else span.error.partition(":")[0])
    copy.end(span.end_ns)
