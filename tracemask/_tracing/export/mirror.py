"""Copies of our spans for a tracer provider that the app set itself."""

from __future__ import annotations

import os
import sys
from copy import copy as shallow_copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tracemask._source.untraced import untraced
from tracemask._tracing.export.required import ERROR_TYPE, error_type, provider_of
from tracemask._tracing.export.settings import Export
from tracemask_collector.conventions import attributes_of, otel_name
from tracemask_collector.spans import Attribute, Span

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT = (Attribute.RAISED, Attribute.EXPECTED, Attribute.STATE, Attribute.CONTEXT)


@lru_cache(maxsize=1)
def _tracer_of(provider: Any) -> Any:
    """Return a provider's tracer, or None for the placeholder that OpenTelemetry starts with."""
    trace = sys.modules["opentelemetry.trace"]
    is_unset = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_unset else provider.get_tracer("tracemask")


def tracer() -> Any:
    """Return a tracer from the app's own provider, or None if it has set none."""
    # An app that never imported OpenTelemetry has no provider.
    get_provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    return get_provider and _tracer_of(get_provider())


def start(tracer: Any, span: Span) -> Any:
    """Start a copy of our span in the app's tracer, and return the copy."""
    # Given at the start, since the conventions let a sampler go by it.
    attributes = {Attribute.PROVIDER: provider_of(span)} if span.kind == "model" else None
    return tracer.start_span(
        otel_name(span), kind=_span_kind(span), attributes=attributes, start_time=span.start_ns
    )


def _span_kind(span: Span) -> Any:
    """Return OpenTelemetry's `SpanKind` for a span: client for a model or retriever."""
    kinds = sys.modules["opentelemetry.trace"].SpanKind
    return kinds.CLIENT if span.kind in ("model", "retriever") else kinds.INTERNAL


def attach(copy: Any) -> object:
    """Make the copy OpenTelemetry's current span. Return the token for `detach`."""
    from opentelemetry import context, trace

    return context.attach(trace.set_span_in_context(copy))


def detach(token: Any) -> None:
    """Restore the OpenTelemetry context from before `attach`."""
    from opentelemetry import context

    context.detach(token)


def end(copy: Any, span: Span) -> None:
    """Fill in the copy from our finished span, redacted, and end it.

    Inputs and outputs are left out unless the app has turned on the capture of content.
    """
    from opentelemetry.trace import StatusCode

    captures = os.getenv(_CAPTURE_VARIABLE, "").upper() in ("TRUE", "SPAN_ONLY", "SPAN_AND_EVENT")
    if not captures:
        span = _without_content(span)
    if redactor := Export.redactor:
        with untraced():
            span = redactor.span(shallow_copy(span))
    copy.set_attributes(attributes_of(span) | {Attribute.COPY_OF: span.trace_id})
    if span.error is not None:
        copy.set_attribute(ERROR_TYPE, error_type(span))
        copy.set_status(StatusCode.ERROR, span.error)
    copy.end(span.end_ns)


def _without_content(span: Span) -> Span:
    return replace(
        span,
        input=None,
        output=None,
        error=span.error and span.error.partition(":")[0],
        attributes={k: v for k, v in span.attributes.items() if not k.startswith(_CONTENT)},
    )
