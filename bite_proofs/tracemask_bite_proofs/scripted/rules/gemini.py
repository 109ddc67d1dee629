"""What Gemini refuses."""

from __future__ import annotations

from typing import Any

from tracemask_bite_proofs.scripted.calls import BUDGET, Call, Json, at, listed
from tracemask_bite_proofs.scripted.catalog import Spec
from tracemask_bite_proofs.scripted.errors import ApiError

_SAMPLING = ("generationConfig.temperature", "generationConfig.topP", "generationConfig.topK")


def check_contents(call: Call) -> None:
    turns: list[Json] = listed(call.body["contents"])
    if not turns or not all(turn.get("parts") for turn in turns):
        raise ApiError("Neither contents nor the parts of a turn may be empty.")
    for before, turn in zip([{"role": "model"}, *turns], [*turns, {}], strict=True):
        if _parts(turn, "functionCall") and before.get("role") == "model":
            raise ApiError("A function call must follow a user's turn or a function response.")
        if len(_parts(before, "functionCall")) != len(_parts(turn, "functionResponse")):
            raise ApiError("A turn's function calls must be followed by as many responses.")
    groups = listed(call.body.get("tools"))
    declared = {f["name"] for group in groups for f in listed(at(group, "functionDeclarations"))}
    allowed = at(call.body, "toolConfig.functionCallingConfig.allowedFunctionNames")
    for name in set(listed(allowed)) - declared:
        raise ApiError(f"allowedFunctionNames has {name}, which is not declared.")


def check_model(call: Call, spec: Spec) -> None:
    if spec.version >= 3:
        _check_signatures(call)
    if call.api != "gemini":
        return  # the OpenAI-style endpoint translates the settings
    level, budget = call.named_effort, at(call.body, BUDGET)
    if level and (level not in spec.efforts or budget is not None):
        raise ApiError(f"The thinking level '{level}' is not supported here.")
    if budget is not None and (spec.version != 2.5 or (budget == 0 and "pro" in spec.name)):
        raise ApiError(f"This model does not support a thinking budget of {budget}.")
    if not spec.samples and at(call.body, *_SAMPLING) is not None:
        raise ApiError("This model does not support sampling settings.")


def _check_signatures(call: Call) -> None:
    """Check that each step since the user last spoke has a signature on its first call."""
    for turn in reversed(listed(at(call.body, "contents", "messages"))):
        if turn.get("role", "user") == "user" and not _parts(turn, "functionResponse"):
            return
        for first in (_parts(turn, "functionCall") or listed(turn.get("tool_calls")))[:1]:
            if not at(first, "thoughtSignature", "extra_content.google.thought_signature"):
                name = at(first, "functionCall.name", "function.name")
                raise ApiError(f"The function call {name} is missing its thought_signature.")


def _parts(turn: Json, key: str) -> list[Any]:
    return [part for part in listed(turn.get("parts")) if at(part, key) is not None]
