"""The types and settings that the HTTP and gRPC transports share."""

from __future__ import annotations

from typing import Any, NamedTuple
from urllib.parse import SplitResult

REQUEST_SECONDS = 10


class Target(NamedTuple):
    """An explicit OTLP endpoint and its headers. Without one, `OTEL_EXPORTER_OTLP_*` apply."""

    url: SplitResult
    headers: dict[str, str]


class Failed(BaseException):
    """The failure of one attempt to send. `may_pass` says that a later attempt could work.

    It is not an `Exception`, so that it passes through the exporter's own retries and logging.
    """

    def __init__(
        self, reason: str, *, may_pass: bool, wait: float = 0, rejected: int | None = None
    ) -> None:
        self.reason, self.may_pass = reason, may_pass
        self.wait = wait
        """The seconds for which the receiver asked to be left alone."""
        self.rejected = rejected
        """How many spans it turned down, if it took the batch."""


def require_all_taken(receiver: str, reply: Any) -> None:
    """Raise `Failed` if an OTLP reply is a partial success, which must not be tried again."""
    partial = reply.partial_success
    if partial.rejected_spans > 0:
        why = " ".join(partial.error_message.split())[:200] or "it gave no reason"
        reason = f"{receiver} rejected some spans ({why})"
        raise Failed(reason, may_pass=False, rejected=partial.rejected_spans)


def token_hint(target: Target | None) -> str:
    """Return the end of an "access denied" message, which names the variable to check."""
    return f"; check {'TRACEMASK_TOKEN' if target else 'OTEL_EXPORTER_OTLP_HEADERS'}"
