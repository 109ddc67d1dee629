"""Waiting out a rate limit, in model calls of our own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from time import sleep
from typing import Any, TypeVar

import httpx

_PAUSES = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 60

T = TypeVar("T")


def patiently(send: Callable[..., T], *arguments: Any) -> T:
    """`send` raises httpx's error for a status. An empty balance is a 429 too, but never passes."""
    for pause in _PAUSES:
        try:
            return send(*arguments)
        except httpx.HTTPStatusError as error:
            reply = error.response
            if reply.status_code != 429 or "insufficient_quota" in reply.text:
                raise
            sleep(_asked_pause(reply.headers, pause))
    return send(*arguments)


def _asked_pause(headers: httpx.Headers, otherwise: float) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, min(_LONGEST_PAUSE, float(headers[name]) / per_second))
    return otherwise
