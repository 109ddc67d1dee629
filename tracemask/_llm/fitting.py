"""Fitting a request's settings to another model, or to another effort.

A request for a model whose family is not known, or that was read from a framework's own call, keeps
its settings.

For a GPT, Claude or Gemini model:

- Effort, thinking: The nearest that the new model has, and no higher than before unless it has
  nothing lower.
- Output limit: Renamed where needed, and no more than the model writes. It grows by 4,096 if the
  model must now reason.
- Temperature, `top_p`, `stop` and the like: Dropped if the model refuses them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tracemask._llm.models import EFFORTS, ModelFacts, facts_of
from tracemask._llm.request import ModelRequest

_SAMPLING = ("temperature", "top_p", "top_k", "logprobs", "top_logprobs", "logit_bias")
_PENALTIES = ("frequency_penalty", "presence_penalty")
_ROOM_TO_REASON = 4096
"""Added to an output limit that was set for an answer alone."""


def with_model(request: ModelRequest, name: str) -> ModelRequest:
    """Address a request to another model, with settings that it takes.

    The new model reasons no harder than the old one did, as far as its levels allow.
    """
    return request if name == request.model else _fitted(replace(request, model=name), request)


def with_effort(request: ModelRequest, level: str) -> ModelRequest:
    """Set a request's effort to `level`, or to the nearest that its model has."""
    facts = facts_of(request.model)
    if facts and facts.least_budget is not None and level == "none":
        return _setting(request, thinking_budget=facts.least_budget)
    return _fitted(replace(request, effort=level), request)


def reasoning_of(request: ModelRequest) -> str | None:
    """The effort at which a request is answered: "none" for no reasoning, None if not known."""
    if (facts := facts_of(request.model)) is None:
        return request.effort
    budget = request.settings.get("thinking_budget")
    if facts.thinking and (_thinking_type(request) or facts.thinking[0]) == "disabled":
        return "none"
    if budget is not None:
        return "medium" if budget else "none"
    return request.effort or facts.default_effort


def reasons_unseen(request: ModelRequest) -> bool:
    """Whether a request is billed for reasoning that the reply's text does not show."""
    return reasoning_of(request) not in (None, False, "none")


def _fitted(new: ModelRequest, old: ModelRequest) -> ModelRequest:
    if (facts := facts_of(new.model)) is None or new.api is None:
        return new
    before = reasoning_of(old)
    new = _fit_effort(_fit_thinking(new, facts), facts, before)
    return _fit_sampling(_fit_limit(new, facts, before), facts)


def _fit_thinking(request: ModelRequest, facts: ModelFacts) -> ModelRequest:
    """Keep a way of thinking that the model has. Turn a budget into adaptive thinking."""
    budget = request.settings.get("thinking_budget")
    if budget is not None and (facts.least_budget is None or 0 <= budget < facts.least_budget):
        request = _setting(request, thinking_budget=facts.least_budget)
    if (kind := _thinking_type(request)) is None or kind in facts.thinking:
        return request
    is_adaptive = kind == "enabled" and "adaptive" in facts.thinking
    return _setting(request, thinking={"type": "adaptive"} if is_adaptive else None)


def _fit_effort(request: ModelRequest, facts: ModelFacts, before: str | None) -> ModelRequest:
    if not facts.efforts:
        request = replace(request, effort=None)
        is_off = before in ("none", "minimal") and reasoning_of(request) != "none"
        has_budget = is_off and request.api == "gemini" and facts.least_budget is not None
        return _setting(request, thinking_budget=facts.least_budget) if has_budget else request
    wanted = request.effort
    if request.api == "chat" and request.tools and not facts.reasons_with_chat_tools:
        wanted = "none"
    elif wanted is None and before in EFFORTS and _rank(reasoning_of(request)) > _rank(before):
        wanted = before
    if wanted not in EFFORTS:
        return request
    lower = [level for level in facts.efforts if _rank(level) <= _rank(wanted)]
    return replace(request, effort=lower[-1] if lower else facts.efforts[0])


def _fit_limit(request: ModelRequest, facts: ModelFacts, before: str | None) -> ModelRequest:
    if (limit := request.output_limit) is None:
        return request
    if before == "none" and reasoning_of(request) != "none":
        limit += _ROOM_TO_REASON
    request = replace(request, output_limit=(limit := min(limit, facts.output_limit)))
    if request.api == "chat" and facts.maker == "openai" and facts.reasons:
        request = replace(request, limit_key="max_completion_tokens")
    thinking = request.settings.get("thinking") or {}
    if thinking.get("budget_tokens", 0) >= limit == facts.output_limit:
        request = _setting(request, thinking=thinking | {"budget_tokens": limit // 2})
    return request


def _fit_sampling(request: ModelRequest, facts: ModelFacts) -> ModelRequest:
    refused = [] if facts.takes_stop else ["stop"]
    is_reasoning = reasoning_of(request) != "none"
    if facts.sampling == "never" or (facts.sampling == "without reasoning" and is_reasoning):
        refused += [*_SAMPLING, *_PENALTIES]
    elif "temperature" in request.settings and not facts.takes_both_samplers:
        refused.append("top_p")
    if facts.maker == "openai" and not facts.reasons:
        refused += ["verbosity", "reasoning_summary"]
    return _setting(request, **dict.fromkeys(refused))


def _setting(request: ModelRequest, **values: Any) -> ModelRequest:
    """Return a copy of the request with these settings. None removes one."""
    settings = {**request.settings, **values}
    return replace(request, settings={k: v for k, v in settings.items() if v is not None})


def _thinking_type(request: ModelRequest) -> str | None:
    kind: str | None = (request.settings.get("thinking") or {}).get("type")
    return kind


def _rank(level: str | None) -> int:
    return EFFORTS.index(level) if level in EFFORTS else 0
