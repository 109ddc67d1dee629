"""The OTLP sender, built on OpenTelemetry's own exporters for HTTP and gRPC.

Left alone, an exporter retries for a while and then drops the batch, without saying whether a later
try could work. It also adds the headers that the app has set for its own telemetry. So each is
given a transport that makes one attempt and reports how it went. The outbox does the retrying.

The transport also holds the batch, in our own encoding, which costs a third of the SDK's. So an
exporter is only there to read the `OTEL_EXPORTER_OTLP_*` variables, and is given no span.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from tracemask._tracing.export.attempts import Failed, Target
from tracemask._tracing.export.outbox import Busy, PartlyRejected
from tracemask._tracing.export.required import agents_providers, required
from tracemask_collector import otlp
from tracemask_collector.conventions import attributes_of
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute, Span

_BY_VARIABLES = "otel"
_PROTOCOLS = {"http": "http/protobuf", "https": "http/protobuf", "grpc": "grpc", "grpcs": "grpc"}


def encoded(spans: Sequence[Span], resource: Mapping[str, Any]) -> bytes:
    """Serialise a batch, with the attributes that other backends require."""
    providers = agents_providers(spans)

    def attributes(span: Span) -> dict[str, Any]:
        own = attributes_of(span)
        implied = required(span, providers.get(span.span_id))
        if added := implied and {key: implied[key] for key in implied if key not in own}:
            own |= added | {Attribute.INFERRED: tuple(added)}
        return own

    return otlp.encode(spans, resource, attributes)


def sender(endpoint: str) -> Callable[[bytes], None]:
    """Return a function that makes one attempt to send a batch of spans to `endpoint`."""
    protocol, target = _by_variables() if endpoint == _BY_VARIABLES else _by_address(endpoint)
    if protocol == "grpc":
        from tracemask._tracing.export.over_grpc import exporter
    else:
        from tracemask._tracing.export.over_http import exporter
    return partial(_send, partial(exporter, target))


def _by_variables() -> tuple[str, None]:
    """Read the protocol from `OTEL_EXPORTER_OTLP_*`. The exporter finds the target itself."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    for name in names:
        if protocol := os.getenv(name, "").strip().lower():
            if protocol not in _PROTOCOLS.values():
                raise UsageError(f"{name} should be http/protobuf or grpc, not {protocol}.")
            return protocol, None
    return "http/protobuf", None


def _by_address(endpoint: str) -> tuple[str, Target]:
    """Parse an endpoint's URL into its protocol and target, with TRACEMASK_TOKEN if set."""
    try:
        url = urlsplit(endpoint)
        protocol = _PROTOCOLS[url.scheme]
        if not url.hostname or url.username or url.port == 0:
            raise ValueError
    except (KeyError, ValueError):
        raise UsageError(
            "The endpoint should be like http://localhost:4318 or grpc://localhost:4317, or be "
            f'"{_BY_VARIABLES}". A token goes in TRACEMASK_TOKEN.'
        ) from None
    token = os.getenv("TRACEMASK_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError("TRACEMASK_TOKEN should be one line of ASCII.")
    return protocol, Target(url, {"authorization": f"Bearer {token}"} if token else {})


def _send(new_exporter: Callable[[bytes], SpanExporter], batch: bytes) -> None:
    """Export a batch once. Raise `ConnectionError` if a retry could work, else `ValueError`."""
    # An exporter per batch leaves no connection for a forked child to share.
    exporter = new_exporter(batch)
    # As the SDK's processors do, or the app's instrumentors would trace the export.
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        if exporter.export([]) is not SpanExportResult.SUCCESS:
            raise ValueError("OpenTelemetry's exporter refused the spans, and has logged why")
    except Failed as failed:
        if failed.rejected:
            raise PartlyRejected(failed.reason, failed.rejected) from None
        if failed.may_pass:
            raise Busy(failed.reason, failed.wait) from None
        raise ValueError(failed.reason) from None
    finally:
        context.detach(token)
        exporter.shutdown()
