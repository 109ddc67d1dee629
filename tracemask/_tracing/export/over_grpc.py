"""The OTLP/gRPC exporter, making one attempt."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SpanExporter

from tracemask._tracing.export import attempts
from tracemask._tracing.export.attempts import Failed, Target

_RETRYABLE = (
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
)


def exporter(target: Target | None, batch: bytes) -> SpanExporter:
    """Build a gRPC exporter for `target`, or for what `OTEL_EXPORTER_OTLP_*` say if None."""
    made: Any
    if target is None:
        made = OTLPSpanExporter()
    else:
        is_secure = target.url.scheme == "grpcs"
        made = OTLPSpanExporter(
            f"{'https' if is_secure else 'http'}://{target.url.netloc}",
            insecure=not is_secure,
            credentials=grpc.ssl_channel_credentials() if is_secure else None,
            timeout=attempts.REQUEST_SECONDS,
            compression=grpc.Compression.NoCompression,
        )
    made._client = _Stub(made._client, made._endpoint, target, batch)  # it takes no stub
    return made  # type: ignore[no-any-return]


class _Stub:
    """A wrapper for the exporter's gRPC stub that sends `batch`, and raises `Failed`."""

    def __init__(self, stub: Any, address: str, target: Target | None, batch: bytes) -> None:
        self._stub, self._address, self._target, self._batch = stub, address, target, batch

    def Export(self, **call: Any) -> Any:
        call.update(request=ExportTraceServiceRequest.FromString(self._batch))
        if self._target:
            call.update(metadata=tuple(self._target.headers.items()))
        try:
            reply = self._stub.Export(**call)
        except grpc.RpcError as error:
            code = error.code().name
            is_denied = code in ("UNAUTHENTICATED", "PERMISSION_DENIED")
            hint = attempts.token_hint(self._target) if is_denied else ""
            reason = f"{self._address} did not accept the spans ({code}: {error.details()}){hint}"
            # RESOURCE_EXHAUSTED also means "too large", so OTLP retries it only when invited to.
            wait = _retry_delay(dict(error.trailing_metadata() or ()))
            may_pass = code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and wait is not None)
            raise Failed(reason, may_pass=may_pass, wait=wait or 0) from None
        attempts.require_all_taken(self._address, reply)
        return reply


def _retry_delay(trailers: dict[str, Any]) -> float | None:
    """Return the seconds in a failure's RetryInfo, which is a trailer or a detail of its status."""
    with suppress(DecodeError):
        status = Status.FromString(trailers.get("grpc-status-details-bin", b""))
        details = (each.value for each in status.details if each.Is(RetryInfo.DESCRIPTOR))
        if (info := next(details, trailers.get("google.rpc.retryinfo-bin"))) is not None:
            return float(RetryInfo.FromString(info).retry_delay.ToMilliseconds() / 1000)
    return None
