"""The OTLP/HTTP exporter, making one attempt."""

from __future__ import annotations

import gzip
import ssl
import time
import zlib
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExporter
from requests.adapters import HTTPAdapter

from tracemask._tracing.export import attempts
from tracemask._tracing.export.attempts import Failed, Target

_RETRYABLE = (429, 502, 503, 504)
_COMPRESSIONS: dict[str, Any] = {"gzip": gzip.compress, "deflate": zlib.compress}


def exporter(target: Target | None, batch: bytes) -> SpanExporter:
    """Build an HTTP exporter for `target`, or for what `OTEL_EXPORTER_OTLP_*` say if None."""
    if target is None:
        return OTLPSpanExporter(session=_Session(None, batch))
    url = target.url if target.url.path.strip("/") else target.url._replace(path="/v1/traces")
    return OTLPSpanExporter(
        url.geturl(),
        timeout=attempts.REQUEST_SECONDS,
        compression=Compression.NoCompression,
        session=_Session(target, batch),
    )


class _Session(requests.Session):
    """The exporter's HTTP session, which sends `batch`, and raises `Failed` unless it is taken.

    With a target, it drops the headers and certificates that the app set for its own telemetry.
    """

    def __init__(self, target: Target | None, batch: bytes) -> None:
        super().__init__()
        self._target, self._batch = target, batch
        if target:
            self.trust_env = False
            if target.url.scheme == "https":
                self.mount("https://", _SystemTrust())

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        compress = _COMPRESSIONS.get(str(request.headers.get("Content-Encoding")), bytes)
        request.prepare_body(compress(self._batch), None)
        if self._target:  # the exporter has applied the app's variables, whatever it was given
            kept = {name: request.headers[name] for name in ("Content-Type", "Content-Length")}
            request.prepare_headers(kept | self._target.headers)
            options.update(verify=True, cert=None)
        options.update(allow_redirects=False)
        host = urlsplit(request.url or "").hostname
        try:
            response = super().send(request, **options)
        except OSError as error:
            raise Failed(f"{host} cannot be reached: {_first(error)}", may_pass=True) from None
        if (status := response.status_code) >= 300:
            hint = attempts.token_hint(self._target) if status in (401, 403) else ""
            reason = f"{host} did not accept the spans (HTTP {status}){hint}"
            raise Failed(reason, may_pass=status in _RETRYABLE, wait=_retry_after(response))
        attempts.require_all_taken(str(host), _reply(response))
        return response


def _retry_after(response: requests.Response) -> float:
    """Return the seconds that Retry-After asks for, as a number or a date, or else 0."""
    asked = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(asked))
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(asked)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return 0


def _reply(response: requests.Response) -> ExportTraceServiceResponse:
    """Parse the body of a success. Some receivers answer in JSON, and some with a mere "OK"."""
    reply = ExportTraceServiceResponse()
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if "json" in response.headers.get("Content-Type", ""):
            json_format.Parse(response.content, reply, ignore_unknown_fields=True)
        else:
            reply.ParseFromString(response.content)
    return reply


def _first(error: BaseException) -> BaseException:
    """The socket's own error, which two libraries have wrapped."""
    return _first(error.__context__) if error.__context__ else error


class _SystemTrust(HTTPAdapter):
    """A transport adapter that verifies TLS against the system's certificate store.

    By itself requests trusts only its own bundle, and not a company's certificate authority.
    """

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=_system_context())

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the SSL context does the verifying.

        The inherited method would load requests' own bundle into it for each batch.
        """


@cache
def _system_context() -> ssl.SSLContext:
    return ssl.create_default_context()
