"""The path from a request's bytes to the spool, which both transports share."""

from __future__ import annotations

import asyncio
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tracemask_collector import otlp
from tracemask_collector.secrets.received import scrub
from tracemask_collector.server.refusals import Reason, Refusal
from tracemask_collector.spool import Spool

MIB = 2**20
Parser = Callable[[bytes], ExportTraceServiceRequest]
Inflate = Callable[[bytes], bytes]
Redact = Callable[[ExportTraceServiceRequest], object]


@dataclass(frozen=True)
class Limits:
    """The collector's limits on request size, backlog, free disk space and upload time."""

    request_bytes: int = 64 * MIB  # after decompression
    backlog_bytes: int = 256 * MIB  # acknowledged, and not yet in the database
    free_bytes: int = 128 * MIB  # left on the disk, so that the database can still be written
    body_seconds: float = 30


def parse_protobuf(body: bytes) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        request.ParseFromString(body)
    except DecodeError:
        raise ValueError("This is not OTLP protobuf, or it nests over 100 messages deep.") from None
    return request


class Intake:
    """The receiver of export requests, which checks, scrubs and redacts them into the spool.

    It also enforces the `Limits`, and keeps the counts that the health endpoint reports.
    """

    def __init__(self, spool: Spool, limits: Limits, redact: Redact | None = None) -> None:
        self.limits = limits
        self.accepted_spans = 0
        self.rejected_spans = 0
        self.refused_requests = 0
        self.backlog_bytes = spool.pending_bytes()
        self._spool = spool
        self._redact = redact
        self._held_bytes = 0
        self._counting = threading.Lock()
        # One parses while the other waits for the disk. More would only hold more memory.
        self._workers = ThreadPoolExecutor(2, "tracemask-intake")

    def close(self) -> None:
        self._workers.shutdown()

    def obstacle(self) -> str | None:
        """Return why no span can be taken at the moment, or None if spans can be."""
        if self.backlog_bytes >= self.limits.backlog_bytes:
            return "Spans are arriving faster than the database takes them."
        try:
            self._spool.create()
            free = shutil.disk_usage(self._spool.store).free
        except OSError as error:
            return f"The store cannot be written: {error.strerror}."
        return "The store's disk is nearly full." if free < self.limits.free_bytes else None

    def require_ready(self) -> None:
        if obstacle := self.obstacle():
            raise Refusal(Reason.UNAVAILABLE, obstacle)

    def require_size(self, size: int) -> None:
        if size > self.limits.request_bytes:
            limit = self.limits.request_bytes / MIB
            raise Refusal(Reason.TOO_LARGE, f"A request may hold {limit:g} MiB. Send fewer spans.")

    def hold(self, size: int) -> None:
        """Count bytes of a request that wait in memory, until `release`."""
        if self._held_bytes + size > 2 * self.limits.request_bytes:
            raise Refusal(Reason.UNAVAILABLE, "Too many requests are waiting.")
        self._held_bytes += size

    def release(self, size: int) -> None:
        self._held_bytes -= size

    def recount_backlog(self) -> None:
        """Measure the spool again, since any process that reads the store also empties it."""
        self.backlog_bytes = self._spool.pending_bytes()

    async def accept(
        self, body: bytes, parse: Parser, inflate: Inflate = bytes
    ) -> ExportTraceServiceResponse:
        """Write a request's valid spans to the spool, and return once they are on the disk."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._workers, self._accept, body, parse, inflate)

    def _accept(self, body: bytes, parse: Parser, inflate: Inflate) -> ExportTraceServiceResponse:
        try:
            body = inflate(body)
            request = parse(body)
        except ValueError as error:
            raise Refusal(Reason.MALFORMED, str(error)) from None
        accepted, rejected = otlp.drop_invalid(request)
        had_secrets = scrub(request)
        if self._redact:
            self._redact(request)
        # Writing a request out again costs ten times as much as parsing it.
        if had_secrets or self._redact or rejected or parse is not parse_protobuf:
            body = request.SerializeToString()
        written = self._write(body) if accepted else 0
        with self._counting:
            self.accepted_spans += accepted
            self.rejected_spans += rejected
            self.backlog_bytes += written
        response = ExportTraceServiceResponse()
        if rejected:
            response.partial_success.rejected_spans = rejected
            response.partial_success.error_message = otlp.VALID_SPAN
        return response

    def _write(self, batch: bytes) -> int:
        try:
            self._spool.append(batch, durable=True)
        except OSError as error:
            why = f"The store cannot be written: {error.strerror}."
            raise Refusal(Reason.UNAVAILABLE, why) from None
        return len(batch)
