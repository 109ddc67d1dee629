"""The result of `tracemask cost`, as its JSON has it. A figure that is not known is None."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

from tracemask._report.results import Cost

Part = Literal[
    "instructions", "tools", "history", "tool_results", "new_input", "unread",
    "output", "reasoning", "fees",
]  # fmt: skip
Basis = Literal["billed", "estimated"]
"""Billed: the provider's own counts, at the price that applies. Estimated: worked out by us."""


class PartCost(BaseModel):
    """What one part of the prompts or the replies cost."""

    tokens: int
    dollars: float | None
    basis: Basis


class CacheUse(BaseModel):
    """The share of input tokens that the prompt cache read, beside the best that it could."""

    hit_rate: float | None
    hit_rate_basis: Basis
    best_hit_rate: float | None
    best_saves: float | None
    """In dollars."""
    best_basis: Basis = "estimated"


class PrefixBreak(BaseModel):
    """Text that varies and stands before a long fixed text, which it keeps out of the cache."""

    step: str
    location: str | None
    where: str
    line: str
    is_seen_to_vary: bool
    """False: there was no second input to compare, and it looks like a time or an id."""
    tokens_behind: int
    basis: Basis = "estimated"


class Tier(BaseModel):
    """A cheaper service tier that the price table lists for a model."""

    model: str
    tier: str
    saves: float
    basis: Basis = "estimated"


class StepCost(BaseModel):
    """The calls that one step makes to one model. Unlike components, steps do not overlap."""

    name: str
    model: str | None
    model_calls: int
    tokens: int
    input_tokens: int
    dollars: float | None
    basis: Basis
    parts: dict[Part, PartCost]
    cache: CacheUse


class ComponentCost(Cost):
    """The cost of a component, with that of all inside it."""

    name: str
    kind: str
    traces: int


class Sample(BaseModel):
    """The traces whose prompts were read."""

    traces: int
    model_calls: int
    """Those whose prompts the traces hold."""
    is_redacted: bool


class CostReport(Cost):
    """What some traces cost: in all, by component, by step and by part."""

    traces: int
    spans: int
    input_tokens: int
    output_tokens: int
    components: list[ComponentCost]
    steps: list[StepCost]
    parts: dict[Part, PartCost]
    """This and `cache` cover the steps that have a price, or all if none has."""
    cache: CacheUse
    prefix_breaks: list[PrefixBreak]
    tiers: list[Tier]
    sample: Sample
