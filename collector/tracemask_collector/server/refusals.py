"""Why a request is refused, in the terms of both transports."""

from __future__ import annotations

from enum import Enum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc import StatusCode

RETRY_SECONDS = 1


class Reason(Enum):
    MALFORMED = 400, StatusCode.INVALID_ARGUMENT
    UNAUTHENTICATED = 401, StatusCode.UNAUTHENTICATED
    TOO_LARGE = 413, StatusCode.RESOURCE_EXHAUSTED
    UNSUPPORTED = 415, StatusCode.UNIMPLEMENTED
    UNAVAILABLE = 503, StatusCode.UNAVAILABLE  # the only one that clients retry

    def __init__(self, http: int, grpc: StatusCode) -> None:
        self.http = http
        self.grpc = grpc


class Refusal(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _status_class() -> Any:
    """The two fields of `google.rpc.Status` that OTLP uses. Its package would move protobuf."""
    file = descriptor_pb2.FileDescriptorProto(name="status", package="google.rpc", syntax="proto3")
    fields = file.message_type.add(name="Status").field
    fields.add(name="code", number=1, type="TYPE_INT32")
    fields.add(name="message", number=2, type="TYPE_STRING")
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessages([file], pool)["google.rpc.Status"]


Status = _status_class()
