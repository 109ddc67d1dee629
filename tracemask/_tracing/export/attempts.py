"""What the two transports of `endpoints` share."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import SplitResult

REQUEST_SECONDS = 10


class Target(NamedTuple):
    """An endpoint that was named to us. Without one, `OTEL_EXPORTER_OTLP_*` say where to send."""

    url: SplitResult
    headers: dict[str, str]


class Failed(BaseException):
    """Not an `Exception`, so that it passes through the exporter's own retries and logging."""

    def __init__(self, reason: str, *, may_pass: bool) -> None:
        self.reason, self.may_pass = reason, may_pass


def token_hint(target: Target | None) -> str:
    return f"; check {'TRACEMASK_TOKEN' if target else 'OTEL_EXPORTER_OTLP_HEADERS'}"
