"""Waiting out a rate limit or a passing fault, in model calls of our own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from time import sleep
from typing import TYPE_CHECKING, Any, TypeVar

from tracemask._llm.faults import is_passing, is_throttling

if TYPE_CHECKING:
    import httpx

_PAUSES = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 60
_RETRIES_OF_A_FAULT = 3

T = TypeVar("T")


def patiently(send: Callable[..., T], *arguments: Any) -> T:
    """Call `send`, retrying a few times after a rate limit, or a server or network error.

    It raises httpx's error for a bad status.
    """
    import httpx  # here, as an app that only records need not load it

    for retries, pause in enumerate(_PAUSES):
        try:
            return send(*arguments)
        except httpx.TransportError:
            if retries >= _RETRIES_OF_A_FAULT:
                raise
            sleep(pause)
        except httpx.HTTPStatusError as error:
            reply = error.response
            said = f"HTTP {reply.status_code} {reply.text * (reply.status_code == 429)}"
            if not (is_throttling(said) or (is_passing(said) and retries < _RETRIES_OF_A_FAULT)):
                raise
            sleep(_asked_pause(reply.headers, pause))
    return send(*arguments)


def _asked_pause(headers: httpx.Headers, otherwise: float) -> float:
    """Return the seconds that a Retry-After header asks for, up to a limit, or `otherwise`."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, min(_LONGEST_PAUSE, float(headers[name]) / per_second))
    return otherwise
