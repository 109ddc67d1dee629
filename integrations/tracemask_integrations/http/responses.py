"""The HTTP response type that the seams of all clients share."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

# By these, boto knows an error's class, and its callers the tokens of InvokeModel.
_BEDROCKS_HEADER = re.compile(r"x-amzn-(errortype|bedrock-.*-token-count)", re.IGNORECASE)
# These describe the bytes on one connection, and not a body that is served.
_TRANSPORT = {"content-length", "content-encoding", "transfer-encoding", "connection", "keep-alive"}
_NOT_KEPT = {"content-type", "location", "set-cookie"}


@dataclass
class Response:
    """An HTTP response, in a form common to all clients."""

    status: int
    content_type: str
    body: bytes
    location: str | None = None
    is_partial: bool = False
    """Its reader left before the end."""
    extra: dict[str, str] = field(default_factory=dict)
    """Headers of a model's reply that are part of what it says."""
    kept: dict[str, str] = field(default_factory=dict)
    """Its other headers, but for cookies. Only a service's are stored."""
    sets_cookie: bool = False

    @classmethod
    def of(cls, status: int, headers: Mapping[str, str], body: bytes) -> Response:
        extra = {k.lower(): v for k, v in headers.items() if _BEDROCKS_HEADER.fullmatch(k)}
        kind, location = headers.get("content-type", ""), headers.get("location")
        kept = {k.lower(): v for k, v in headers.items() if k.lower() not in _NOT_KEPT}
        has_cookie = "set-cookie" in headers
        return cls(status, kind, body, location, extra=extra, kept=kept, sets_cookie=has_cookie)

    @property
    def headers(self) -> dict[str, str]:
        # The SDKs would otherwise sleep and retry an error that can only come back the same.
        headers = {name: value for name, value in self.kept.items() if name not in _TRANSPORT}
        headers |= {"content-type": self.content_type, "x-should-retry": "false"}
        return headers | self.extra | ({"location": self.location} if self.location else {})


def refusal(error: Exception) -> Response:
    """Build the HTTP 400 response that answers a request in a stopped replay.

    An exception would be retried, with pauses, by the SDKs.
    """
    said = {"message": str(error), "type": "tracemask"}
    return Response(400, "application/json", json.dumps({"error": said} | said).encode())
