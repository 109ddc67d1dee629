"""Who may use the collector."""

from __future__ import annotations

import hmac
import ipaddress

from tracemask_collector.server.refusals import Reason, Refusal


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_token(token: str | None, authorization: str) -> None:
    scheme, _, given = authorization.partition(" ")
    if token and not (
        scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())
    ):
        raise Refusal(
            Reason.UNAUTHENTICATED,
            "Send the collector's TRACEMASK_TOKEN in the header Authorization: Bearer TOKEN.",
        )
