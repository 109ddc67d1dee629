"""Telling a provider's passing fault from a lasting one, by the error that a call recorded."""

from __future__ import annotations

import re

_OVERLOAD = re.compile(r"\b(429|503|529)\b|rate.?limit|throttl|overloaded", re.IGNORECASE)
# These come as a 429 too, but waiting does not help.
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit")
_LASTING = re.compile(r"\bHTTP (?!408|409|429)[34]\d\d\b|unknown format")


def is_passing(outage: str | None) -> bool:
    """Whether a call that the service failed so is worth making again."""
    return bool(outage and not _LASTING.search(outage) and not _OUT_OF_CREDIT.search(outage))


def is_throttling(error: str | None) -> bool:
    """Whether an error says that the provider has too much to do just now."""
    return bool(error and _OVERLOAD.search(error) and not _OUT_OF_CREDIT.search(error))
