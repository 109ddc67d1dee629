"""The cost of each step by part: its whole bill, divided as its sampled prompts are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from tracemask._experiments.costs import Line
from tracemask._experiments.spending.readings import Reading, Step, prompt_dollars, step_of
from tracemask._llm.bills import Prices
from tracemask._report.spending.results import Basis, CacheUse, Part, PartCost, StepCost

_ROUNDING = 1e-9


def step_costs(
    lines: Iterable[Line], readings: dict[Step, Reading], prices: Prices
) -> list[StepCost]:
    """Return the steps, the costliest first. A step's calls of unknown price stand apart."""
    steps: dict[tuple[Step, bool], list[Line]] = defaultdict(list)
    for line in lines:
        if line.charge.calls or line.charge.size:
            step = step_of(line.name, line.role, line.path, line.charge.model)
            steps[step, line.charge.dollars(prices) is not None].append(line)
    found = [
        _step_cost(step, own, readings.get(step), prices, is_priced)
        for (step, is_priced), own in steps.items()
    ]
    return sorted(found, key=lambda step: (-(step.dollars or 0), -step.tokens, step.name))


def _step_cost(
    step: Step, lines: Sequence[Line], reading: Reading | None, prices: Prices, is_priced: bool
) -> StepCost:
    charges = [line.charge for line in lines]
    basis: Basis = "estimated" if any(charge.is_estimated for charge in charges) else "billed"
    sent, size = sum(c.sent for c in charges), sum(c.size for c in charges)
    reasoning = sum(line.reasoning for line in lines)
    whole = prompts = replies = thoughts = 0.0
    for line in lines:
        if rates := line.charge.rates(prices):
            whole += line.charge.dollars(prices) or 0
            prompts += prompt_dollars(line.charge, rates)
            replies += (line.charge.size - line.charge.sent) * rates.received
            thoughts += line.reasoning * rates.received
    amounts: dict[Part, tuple[float, float, Basis]] = {
        "output": (size - sent - reasoning, replies - thoughts, basis),
        "reasoning": (reasoning, thoughts, basis),
        "fees": (0, whole - prompts - replies, basis),
    }
    hit_rate = sum(charge.cached for charge in charges) / sent if sent else None
    best_rate = saving = None
    if reading and hit_rate is not None:
        tokens, dollars = sum(reading.tokens.values()), sum(reading.dollars.values())
        for part, count in reading.tokens.items():
            share = reading.dollars[part] / dollars if dollars else 0
            amounts[part] = sent * count / tokens, prompts * share, "estimated"
        best_rate = max(reading.best_read / tokens, hit_rate)
        saving = max(prompts - reading.best_dollars * sent / tokens, 0)
        saving = saving if saving > _ROUNDING and reading.best_dollars < dollars - _ROUNDING else 0
    else:
        amounts["unread"] = sent, prompts, basis
    return StepCost(
        name=step[0],
        model=step[1],
        model_calls=sum(charge.calls for charge in charges),
        tokens=size,
        input_tokens=sent,
        dollars=whole if is_priced else None,
        basis=basis,
        parts={
            part: PartCost(
                tokens=round(own[0]), dollars=own[1] if is_priced else None, basis=own[2]
            )
            for part in get_args(Part)
            if (own := amounts.get(part)) and (own[0] or (is_priced and abs(own[1]) > _ROUNDING))
        },
        cache=CacheUse(
            hit_rate=hit_rate,
            hit_rate_basis=basis,
            best_hit_rate=best_rate,
            best_saves=saving if is_priced else None,
        ),
    )


def parts_of(steps: Sequence[StepCost]) -> dict[Part, PartCost]:
    """Add up the steps' parts."""
    return {
        part: PartCost(
            tokens=sum(each.tokens for each in own),
            dollars=_known_sum(each.dollars for each in own),
            basis=_basis(each.basis for each in own),
        )
        for part in get_args(Part)
        if (own := [step.parts[part] for step in steps if part in step.parts])
    }


def cache_of(steps: Sequence[StepCost]) -> CacheUse:
    """Add up the steps' use of the cache. One whose prompts were not read stays as it was."""
    sent = sum(step.input_tokens for step in steps)
    read = sum(step.input_tokens * (step.cache.hit_rate or 0) for step in steps)
    best = sum(s.input_tokens * (s.cache.best_hit_rate or s.cache.hit_rate or 0) for s in steps)
    is_read = any(step.cache.best_hit_rate is not None for step in steps)
    return CacheUse(
        hit_rate=read / sent if sent else None,
        hit_rate_basis=_basis(step.basis for step in steps),
        best_hit_rate=best / sent if is_read else None,
        best_saves=_known_sum(step.cache.best_saves for step in steps),
    )


def _known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _basis(bases: Iterable[Basis]) -> Basis:
    return "estimated" if "estimated" in bases else "billed"
