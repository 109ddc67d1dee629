"""Where finished traces go: the store's spool, or an OTLP endpoint."""

from __future__ import annotations

import http.client
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import copy
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource

from tracemask._tracing.export.outbox import Destination
from tracemask._tracing.export.settings import Export
from tracemask_collector import otlp
from tracemask_collector.errors import UsageError
from tracemask_collector.redaction import Redactor
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool

_RETRYABLE = (429, 502, 503, 504)
_REQUEST_SECONDS = 10
_ENDPOINT_PATIENCE = 2
_DISK_PATIENCE = 30


@cache
def _environment() -> Resource:
    return Resource.create()


def _resource(version: str | None) -> dict[str, Any]:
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


def _encoder(redactor: Redactor | None, version: str | None) -> Callable[[Sequence[Span]], bytes]:
    _environment()  # now: it needs a thread pool, and at exit none can start

    def encode(spans: Sequence[Span]) -> bytes:
        hidden = [redactor.span(copy(span)) for span in spans] if redactor else spans
        return otlp.encode(hidden, _resource(version))

    return encode


def spool_sink(store: str | os.PathLike[str]) -> Callable[[Sequence[Span]], None]:
    """Writes at once, with the `redact` and `version` that `instrument` has set, if any."""
    encode, send, _ = to_spool(store, Export.redactor, Export.version)
    return lambda spans: send(encode(spans))


def to_spool(
    store: str | os.PathLike[str], redactor: Redactor | None, version: str | None
) -> Destination:
    return Destination(_encoder(redactor, version), Spool(store).append, _DISK_PATIENCE)


def to_endpoint(endpoint: str, redactor: Redactor | None, version: str | None) -> Destination:
    return Destination(_encoder(redactor, version), _poster(endpoint), _ENDPOINT_PATIENCE)


def _poster(endpoint: str) -> Callable[[bytes], None]:
    """Not the SDK's exporter: it encodes spans again, and waits out its retries at exit."""
    kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
    try:
        url = urlsplit(endpoint)
        kind = kinds[url.scheme]
        port = url.port or (443 if url.scheme == "https" else 80)
        if not url.hostname or url.username:
            raise ValueError
    except (KeyError, ValueError):
        raise UsageError(
            "The endpoint should be like http://localhost:4318. A token goes in TRACEMASK_TOKEN."
        ) from None
    connect = partial(kind, url.hostname, port, timeout=_REQUEST_SECONDS)
    path = (url.path if url.path.strip("/") else "/v1/traces") + (url.query and f"?{url.query}")
    headers = {"Content-Type": "application/x-protobuf"}
    if token := os.getenv("TRACEMASK_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise UsageError("TRACEMASK_TOKEN should be one line of ASCII.")
        headers["Authorization"] = f"Bearer {token}"

    def post(batch: bytes) -> None:
        try:
            # A connection per batch leaves none for a forked child to share.
            with closing(connect()) as connection:
                connection.request("POST", path, batch, headers)
                status = connection.getresponse().status
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(f"{url.hostname} cannot be reached: {error}") from None
        if status >= 300:
            refusal = ConnectionError if status in _RETRYABLE else ValueError
            hint = "; check TRACEMASK_TOKEN" if status in (401, 403) else ""
            raise refusal(f"{url.hostname} did not accept the spans (HTTP {status}){hint}")

    return post
