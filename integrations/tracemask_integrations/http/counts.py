"""Putting what a reply says of its cost on its span."""

from __future__ import annotations

import json
from typing import Any

from tracemask_collector.spans import Attribute
from tracemask_collector.tokens import tier_named
from tracemask_integrations.http.apis import Tokens


def note_terms(
    attributes: dict[str, Any], tokens: Tokens, model: str, *, is_estimated: bool
) -> None:
    """Set the attributes that a call's price goes by, and remove any from an earlier count."""
    units = {unit: count for unit, count in tokens.units.items() if count}
    for name, value in {
        Attribute.RESPONSE_MODEL: model,
        Attribute.CACHE_WRITES: tokens.written,
        Attribute.LASTING_CACHE_WRITES: tokens.lasting,
        Attribute.REASONING: tokens.reasoning,
        Attribute.TIER: tier_named(tokens.tier),
        Attribute.UNITS: units and json.dumps(units),
        Attribute.ITERATIONS: tokens.iterations and json.dumps(tokens.iterations),
        Attribute.UNCOUNTED: tokens.uncounted,
        Attribute.ESTIMATED: is_estimated,
    }.items():
        if value:
            attributes[name] = value
        else:
            attributes.pop(name, None)
