"""Reading the token details that LangChain reports, and that LangSmith and Langfuse store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tracemask_collector.spans import Attribute

_TIERS = ("flex", "priority")


def as_attributes(details: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes for cache reads and writes, reasoning, the service tier and audio.

    Each name says which side it is of, as in "input_flex_cache_read". On a tier, the tier's name is
    put before a count's, and cache writes may be given only by their lifetimes.
    """
    counts = {name: count for name, count in details.items() if type(count) is int and count > 0}

    def summed(*words: str, side: str = "") -> int | None:
        named = (name for name in counts if any(word in name for word in words) and side in name)
        return sum(counts[name] for name in named) or None

    audio = {f"{side}_audio_tokens": summed("audio", side=side) for side in ("input", "output")}
    units = {unit: count for unit, count in audio.items() if count}
    return {
        "gen_ai.usage.cache_read.input_tokens": summed("cache_read", "cached"),
        Attribute.CACHE_WRITES: summed("ephemeral") or summed("cache_creation", "cache_write"),
        Attribute.LASTING_CACHE_WRITES: summed("ephemeral_1h"),
        Attribute.REASONING: summed("reasoning"),
        Attribute.TIER: next((tier for tier in _TIERS if summed(tier)), None),
        Attribute.UNITS: json.dumps(units) if units else None,
    }


def from_langfuse(details: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes for all the counts in Langfuse's `usageDetails`."""
    counts = {name: count for name, count in details.items() if type(count) is int and count >= 0}

    def summed(*words: str) -> int:
        return sum(count for name, count in counts.items() if any(word in name for word in words))

    # Langfuse counts cached and reasoning tokens apart from "input" and "output". The total tells
    # when a tracer has not.
    sent, received = summed("input", "prompt_tokens"), summed("output", "completion_tokens")
    plain = counts.get("input", 0), counts.get("output", 0)
    if sum(plain) == counts.get("total"):
        sent, received = plain
    if not sent and not received:
        return {}
    return as_attributes(counts) | {
        "gen_ai.usage.input_tokens": sent,
        "gen_ai.usage.output_tokens": received or None,
        "gen_ai.usage.total_tokens": counts.get("total"),
    }
