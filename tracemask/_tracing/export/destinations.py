"""The destinations of finished traces: the store's spool, or an OTLP endpoint."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource

from tracemask._tracing.export.outbox import Destination
from tracemask._tracing.export.settings import Export
from tracemask_collector import otlp
from tracemask_collector.errors import explained
from tracemask_collector.redaction import Redactor
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool

_ENDPOINT_PATIENCE = 2
_DISK_PATIENCE = 30


@cache
def _environment() -> Resource:
    """Return the OpenTelemetry resource that the environment describes."""
    return Resource.create()


def _resource(version: str | None) -> dict[str, Any]:
    """Return the resource attributes to export, with the app's service name and version."""
    attributes = dict(_environment().attributes)
    own = getattr(trace.get_tracer_provider(), "resource", None)
    for key in (SERVICE_NAME, SERVICE_VERSION):
        if own and key in own.attributes:
            attributes[key] = own.attributes[key]
    if known := version or attributes.get(SERVICE_VERSION):
        attributes[SERVICE_VERSION] = str(known)
    return attributes


def app_version() -> str | None:
    """The version that traces of this process carry."""
    return _resource(Export.version).get(SERVICE_VERSION)


def _encoder(
    encode: Callable[[Sequence[Span], dict[str, Any]], Any],
    redactors: Callable[[], Sequence[Redactor | None]],
    version: str | None,
) -> Callable[[Sequence[Span]], Any]:
    """Return a function that redacts a batch of spans, and encodes it with the resource."""
    _environment()  # now: it needs a thread pool, and at exit none can start

    def encode_redacted(spans: Sequence[Span]) -> Any:
        for redactor in filter(None, redactors()):
            spans = [redactor.span(copy(span)) for span in spans]
        return encode(spans, _resource(version))

    return encode_redacted


def spool_sink(
    store: str | os.PathLike[str],
    redactors: Callable[[], Sequence[Redactor | None]] = lambda: [Export.redactor],
) -> Callable[[Sequence[Span]], None]:
    """Return a sink that writes spans to the spool at once.

    By default it uses the `redact` and `version` that `instrument` has set, if any.
    """
    encode, spool = _encoder(otlp.encode, redactors, Export.version), Spool(store)

    def write(spans: Sequence[Span]) -> None:
        with explained("write to", spool.store):
            spool.append(encode(spans))

    return write


def to_spool(
    store: str | os.PathLike[str], redactor: Redactor | None, version: str | None
) -> Destination:
    """Return the destination that appends traces to a store's spool."""
    encode = _encoder(otlp.encode, lambda: [redactor], version)
    return Destination(encode, Spool(store).append, _DISK_PATIENCE)


def to_endpoint(endpoint: str, redactor: Redactor | None, version: str | None) -> Destination:
    """Return the destination that sends traces to an OTLP endpoint."""
    from tracemask._tracing.export.endpoints import encoded, sender

    return Destination(
        _encoder(encoded, lambda: [redactor], version), sender(endpoint), _ENDPOINT_PATIENCE
    )
