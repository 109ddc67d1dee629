"""The normalisation of token counts, so that they mean the same whoever reported them."""

from __future__ import annotations

_STANDARD_TIERS = ("", "default", "auto", "standard", "on_demand", "global", "not_available")


def whole_counts(
    sent: int | None,
    received: int | None,
    *,
    total: int | None = None,
    cache: int = 0,
    reasoning: int = 0,
) -> tuple[int | None, int | None]:
    """Return the tokens sent, cache reads and writes included, and received, reasoning included.

    Some providers count these apart. That shows in a total above the sum, or in a part that is
    larger than its whole.
    """
    if sent is None:
        return sent, received
    rest = max((total or 0) - sent - (received or 0), 0)
    if cache > sent or (cache and rest in (cache, cache + reasoning) and rest != reasoning):
        sent, rest = sent + cache, max(rest - cache, 0)
    if not rest and reasoning > (received or 0):
        rest = reasoning
    return sent, (received or 0) + rest if rest else received


def tier_named(said: object) -> str | None:
    """Return a service tier's name as the price table has it, or None for the standard one."""
    name = said.lower().removeprefix("on_demand_") if isinstance(said, str) else ""
    return None if name in _STANDARD_TIERS or name.endswith("unspecified") else name
