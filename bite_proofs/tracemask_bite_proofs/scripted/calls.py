"""A request for generated text, with its settings read from whichever API it is in."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tracemask_bite_proofs.scripted.catalog import Spec, spec_of

Json = dict[str, Any]

_LIMITS = (
    "max_completion_tokens",
    "max_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
    "inferenceConfig.maxTokens",
)
_EFFORTS = (
    "reasoning_effort",
    "reasoning.effort",
    "output_config.effort",
    "outputConfig.effort",
    "additionalModelRequestFields.output_config.effort",
    "generationConfig.thinkingConfig.thinkingLevel",
)
BUDGET = "generationConfig.thinkingConfig.thinkingBudget"


def at(holder: Any, *paths: str) -> Any:
    """The first value found at these dotted paths. Google takes a key in snake case too."""
    for path in paths:
        found = holder
        for key in path.split("."):
            if not isinstance(found, dict):
                found = None
                break
            found = found.get(key if key in found or key.islower() else _snake_case(key))
        if found is not None:
            return found
    return None


def _snake_case(key: str) -> str:
    return re.sub("([A-Z])", r"_\1", key).lower()


def listed(value: Any) -> list[Any]:
    """A value as a list: itself, a list of one, or none."""
    return value if isinstance(value, list) else [] if value is None else [value]


@dataclass(frozen=True)
class Call:
    """One request to a model."""

    api: str
    """Such as "chat", "responses", "anthropic", "gemini", "converse" or "embeddings"."""
    model: str
    body: Json
    is_bedrock: bool = False

    @property
    def spec(self) -> Spec | None:
        return spec_of(self.model)

    @property
    def error_form(self) -> str:
        return "bedrock" if self.is_bedrock else self.api.partition("-")[0]

    @cached_property
    def limit(self) -> int | None:
        """The most tokens that the reply may have, reasoning included."""
        limit: int | None = at(self.body, *_LIMITS)
        return limit

    @cached_property
    def named_effort(self) -> str | None:
        effort = at(self.body, *_EFFORTS)
        return None if effort is None else str(effort).lower()

    @cached_property
    def thinking(self) -> Json:
        """Claude's `thinking` setting."""
        return at(self.body, "thinking", "additionalModelRequestFields.thinking") or {}

    @property
    def budget(self) -> int | None:
        """The most tokens of reasoning, if the request gives a number."""
        budget: int | None = self.thinking.get("budget_tokens", at(self.body, BUDGET))
        return None if budget == -1 else budget

    @property
    def effort(self) -> str:
        """How hard the model reasons: "none" if it does not."""
        if (spec := self.spec) is None or self.budget == 0:
            return "none"
        if spec.maker == "anthropic":
            usual = "disabled" if "disabled" in spec.thinking else "adaptive"
            if self.thinking.get("type", usual) == "disabled":
                return "none"
        return self.named_effort or ("high" if self.budget else spec.default_effort)
