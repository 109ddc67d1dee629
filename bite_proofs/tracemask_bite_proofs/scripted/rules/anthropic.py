"""What Anthropic refuses, at its own API and through Bedrock."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tracemask_bite_proofs.scripted.calls import Call, Json, at, listed
from tracemask_bite_proofs.scripted.catalog import Spec
from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.prompts import Block
from tracemask_bite_proofs.scripted.reasoning import signature

_MOST_MARKS = 4
_LEAST_BUDGET = 1024


def check_messages(call: Call) -> None:
    body, messages = call.body, call.body["messages"]
    if call.limit is None or not messages:
        raise ApiError(f"{'max_tokens' if messages else 'messages'}: this is required.")
    for place, message in enumerate(messages):
        may_be_empty = place == len(messages) - 1 and message["role"] == "assistant"
        if not message["content"] and not may_be_empty:
            raise ApiError(f"messages.{place}: only a final assistant message may be empty.")
        if message["content"] and has_blank_text(message["content"]):
            raise ApiError(f"messages.{place}: a text block may not be blank.")
    if isinstance(body.get("system"), list) and has_blank_text(body["system"]):
        raise ApiError("system: a text block may not be blank.")
    uses = [[b for b in listed(m["content"]) if at(b, "type") == "tool_use"] for m in messages]
    check_pairs(messages, [[block["id"] for block in each] for each in uses], "tool_use_id")
    check_choice(
        at(body, "tool_choice.name"), [tool.get("name") for tool in listed(body.get("tools"))]
    )
    if at(body, "tool_choice.type") == "any" and not body.get("tools"):
        raise ApiError("tool_choice: it needs tools.")


def has_blank_text(content: Any) -> bool:
    texts = (block if isinstance(block, str) else block.get("text") for block in listed(content))
    return any(text is not None and not text.strip() for text in texts)


def check_choice(demanded: str | None, names: Sequence[str]) -> None:
    if demanded and demanded not in names:
        raise ApiError(f"tool_choice: {demanded} is not among the tools.")


def check_pairs(messages: Sequence[Json], uses: Sequence[Sequence[str]], answering: str) -> None:
    """Check that each turn opens with the results of the tool uses in the turn before.

    `uses` has the ids in each message, and `answering` is the path to that in a result. Neighbours
    of one role are one turn.
    """
    waiting: list[str] = []
    for _, group in groupby(range(len(messages)), lambda place: messages[place]["role"]):
        places = list(group)
        blocks = [block for place in places for block in listed(messages[place]["content"])]
        own = (b for b in blocks if at(b, "type") in (None, "text", "tool_result"))
        answered = [at(block, answering) for block in own if not at(block, "cachePoint")]
        for id in set(waiting) - set(answered[: len(waiting)]):
            raise ApiError(f"messages.{places[0]}: it must start with the tool_result of {id}.")
        for id in filter(None, answered[len(waiting) :]):
            raise ApiError(f"messages.{places[0]}: the tool_result of {id} follows no tool_use.")
        waiting = [id for place in places for id in uses[place]]
    if waiting:
        raise ApiError(f"messages.{len(messages) - 1}: no tool_result follows {waiting[0]}.")


def check_marks(prompt: Sequence[Block]) -> None:
    marks = [block.mark for block in prompt if block.mark]
    if len(marks) > _MOST_MARKS:
        raise ApiError(f"At most {_MOST_MARKS} blocks may have cache_control, not {len(marks)}.")
    if marks != sorted(marks, key=lambda lifetime: lifetime != "1h"):
        raise ApiError("A cache_control for an hour may not follow one for five minutes.")


def check_model(call: Call, spec: Spec) -> None:
    body, kind = call.body, call.thinking.get("type")
    if call.api not in ("anthropic", "converse"):
        return  # a gateway translates the settings
    if call.named_effort and call.named_effort not in spec.efforts:
        raise ApiError(f"This model does not support the effort '{call.named_effort}'.")
    if kind and kind not in spec.thinking:
        raise ApiError(f"This model does not support thinking of the type '{kind}'.")
    if kind == "enabled" and not _LEAST_BUDGET <= (call.budget or 0) < (call.limit or spec.writes):
        raise ApiError(f"budget_tokens must be at least {_LEAST_BUDGET}, and under max_tokens.")
    temperature = at(body, "temperature", "inferenceConfig.temperature")
    top_p = at(body, "top_p", "inferenceConfig.topP")
    top_k = at(body, "top_k", "additionalModelRequestFields.top_k")
    is_sampled = temperature not in (None, 1) or top_k is not None
    if (is_sampled and call.effort != "none") or (not spec.samples and (is_sampled or top_p)):
        raise ApiError("Sampling settings are not supported by this model, or while it thinks.")
    if spec.version >= 4.1 and None not in (temperature, top_p):
        raise ApiError("This model takes temperature or top_p, and not both.")
    if spec.version >= 4.6 and body["messages"][-1]["role"] == "assistant":
        raise ApiError("This model does not support a prefilled answer.")
    _check_signatures(call, spec)


def _check_signatures(call: Call, spec: Spec) -> None:
    may_drop = at(call.thinking, "block_binding.prefix_mismatch_behavior") == "drop_block"
    for place, message in enumerate(call.body["messages"]):
        for index, block in enumerate(listed(message["content"])):
            block = at(block, "reasoningContent.reasoningText") or block
            if (given := at(block, "signature")) is None:
                continue
            own, before = signature(call, at(block, "thinking", "text"), place)
            is_bound = spec.version >= 5.1 and not may_drop
            if not given.startswith(own + before if is_bound else own):
                raise ApiError(f"messages.{place}.content.{index}: invalid signature in thinking.")
