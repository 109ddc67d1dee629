"""The temperature of a stored request, and whether its model would take another."""

from __future__ import annotations

from typing import Any

from tracemask._llm.models import facts_of

_SETTINGS = ("generationConfig", "generation_config", "inferenceConfig", "options")


def temperature_of(request: Any) -> float | None:
    given = _setting(request, "temperature", _SETTINGS)
    return given if isinstance(given, int | float) else None


def takes_temperature(model: str, request: Any) -> bool:
    """Return whether a model accepts a temperature other than the default of 1.

    A model that was sent one does. Otherwise its name tells, or that it was asked to reason.
    """
    if temperature_of(request) not in (None, 1):
        return True
    effort = _setting(request, "reasoning_effort") or _setting(request, "effort", ("reasoning",))
    if effort == "none":
        return True
    thinking = _setting(request, "thinking", ("additionalModelRequestFields",))
    thinks = _setting(thinking, "type") in ("enabled", "adaptive")
    if effort or thinks or (facts := facts_of(model)) is None:
        return not (effort or thinks)
    reasons = facts.default_effort != "none" and facts.thinking[:1] != ("disabled",)
    return facts.sampling == "always" or (facts.sampling == "without reasoning" and not reasons)


def _setting(request: Any, name: str, within: tuple[str, ...] = ()) -> Any:
    """Look up `name` at the top of a request, or else under one of the keys `within`."""
    holders = [request, *map(request.get, within)] if isinstance(request, dict) else []
    return next((each[name] for each in holders if isinstance(each, dict) and name in each), None)
