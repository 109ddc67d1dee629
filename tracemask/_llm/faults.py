"""A provider's faults: which will pass, and which a retry or a fallback has made up for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from tracemask._values.encoding import Tree
from tracemask_collector.spans import Attribute, Span

_OVERLOAD = re.compile(r"\b(429|503|529)\b|rate.?limit|throttl|overloaded", re.IGNORECASE)
# These come as a 429 too, but waiting does not help.
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit")
_LASTING = re.compile(r"\bHTTP (?!408|409|429)[34]\d\d\b|unknown format")
_PROMPT_KEYS = ("content", "text", "input", "prompt", "prompts", "system", "instructions")


def is_passing(outage: str | None) -> bool:
    """Whether a call that the service failed so is worth making again."""
    return bool(outage and not _LASTING.search(outage) and not _OUT_OF_CREDIT.search(outage))


def is_throttling(error: str | None) -> bool:
    """Whether an error says that the provider has too much to do just now."""
    return bool(error and _OVERLOAD.search(error) and not _OUT_OF_CREDIT.search(error))


def unrecovered_outage(spans: Sequence[Span]) -> Span | None:
    """A call that the service failed, and that neither a retry nor another model made good."""
    unanswered, replaced = _unanswered(spans), fell_back(spans)
    return next((span for span in unanswered if span.span_id not in replaced), None)


def fell_back(spans: Sequence[Span]) -> frozenset[str]:
    """The ids of failed calls whose prompt went on to a fallback model. Replays fail there too."""
    return frozenset(
        failed.span_id
        for failed in _unanswered(spans)
        if failed.kind == "model" and any(_is_fallback_for(later, failed) for later in spans)
    )


def _unanswered(spans: Sequence[Span]) -> list[Span]:
    """The calls that met an outage, and whose request never succeeded on another try."""
    failed = [span for span in spans if span.attributes.get(Attribute.OUTAGE)]
    answered = {(s.name, s.input) for s in spans if s.error is None} if failed else set()
    return [span for span in failed if (span.name, span.input) not in answered]


def _is_fallback_for(later: Span, failed: Span) -> bool:
    """Whether `later` is a successful model call that took over the failed one's prompt."""
    if later.kind != "model" or later.error or later.path != failed.path:
        return False
    own, other = (set(_prompt(json.loads(span.input or "null"))) for span in (later, failed))
    return later.start_ns >= failed.end_ns and bool(own) and own == other


def _prompt(request: Tree, key: str = "prompt") -> Iterator[str]:
    """The texts of a request, in whichever provider's format."""
    if isinstance(request, str) and key in _PROMPT_KEYS:
        yield request
    elif isinstance(request, list):
        yield from (text for item in request for text in _prompt(item, key))
    elif isinstance(request, dict):
        yield from (text for name, value in request.items() for text in _prompt(value, name))
