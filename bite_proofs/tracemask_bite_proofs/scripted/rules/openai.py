"""What OpenAI and Azure refuse."""

from __future__ import annotations

import json
from collections import Counter
from itertools import zip_longest
from typing import Any

from tracemask_bite_proofs.scripted.calls import Call, Json, at, listed
from tracemask_bite_proofs.scripted.catalog import Spec
from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.stored import StoredResponses, items_of

_NEUTRAL = {"temperature": 1, "top_p": 1, "logprobs": False, "top_logprobs": 0}
_CALLS = ("function_call", "custom_tool_call")


def check_chat(call: Call) -> None:
    body = call.body
    for key in ("messages", "tools"):
        if body.get(key) == []:
            raise ApiError(f"'{key}' may not be an empty array.", key, "empty_array")
    needs = {"tool_choice": "tools", "parallel_tool_calls": "tools", "stream_options": "stream"}
    for key, needed in needs.items():
        if body.get(key) is not None and not body.get(needed):
            raise ApiError(f"'{key}' is allowed only with '{needed}'.", key)
    _check_choice(body)
    _check_json_mode(at(body, "response_format.type"), body["messages"], "messages")
    waiting: set[str] = set()
    for place, message in enumerate([*body["messages"], {"content": ""}]):
        param = f"messages.[{place}]"
        if message.get("role") == "tool":
            if message.get("tool_call_id") not in waiting:
                raise ApiError("A 'tool' message must answer a call just before it.", param)
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise ApiError(f"No 'tool' message answers {', '.join(sorted(waiting))}.", param)
        else:
            waiting = {each["id"] for each in listed(message.get("tool_calls"))}
        is_calling = waiting or message.get("function_call")
        if message.get("content") in (None, []) and not is_calling:
            raise ApiError("A message needs content.", f"{param}.content")


def check_responses(call: Call, stored: StoredResponses) -> None:
    body, items = call.body, items_of(call)
    _check_choice(body)
    _check_json_mode(at(body, "text.format.type"), items, "input")
    ids = Counter(item["id"] for item in items if item.get("id"))
    for item, following in zip_longest(items, items[1:]):
        id = item.get("id", "")
        if ids[id] > 1:
            raise ApiError(f"Duplicate item found with id {id}.", "input")
        if (reasoning := stored.reasoning_of.get(id)) and reasoning not in ids:
            raise ApiError(f"Item '{id}' came without its reasoning item '{reasoning}'.", "input")
        if item.get("type") != "reasoning":
            continue
        if body.get("store") is False and not item.get("encrypted_content"):
            raise ApiError(f"Item '{id}' was not stored.", "input", status=404)
        if not at(following, "id") or following.get("role", "assistant") != "assistant":
            raise ApiError(f"Reasoning item '{id}' came without the item that follows.", "input")
    if body.get("conversation"):
        return  # its earlier items are not known here
    calls = {item["call_id"] for item in items if item.get("type") in _CALLS}
    outputs = [f"{kind}_output" for kind in _CALLS]
    answered = {item["call_id"] for item in items if item.get("type") in outputs}
    for id in calls ^ answered:
        raise ApiError(f"No tool {'output' if id in calls else 'call'} found for {id}.", "input")


def check_model(call: Call, spec: Spec) -> None:
    body, effort = call.body, call.named_effort
    param = "reasoning.effort" if call.api == "responses" else "reasoning_effort"
    refused = [] if spec.efforts or effort is None else [param]
    if spec.efforts:
        is_sampled = call.effort == "none"
        keys = ["max_tokens", *["stop"] * spec.name.startswith(("o3", "o4"))]
        refused += [key for key in keys if body.get(key) is not None]
        refused += [
            k for k, v in _NEUTRAL.items() if not is_sampled and body.get(k) not in (None, v)
        ]
    for key in refused:
        message = f"Unsupported parameter: '{key}' is not supported with this model."
        raise ApiError(message, key, "unsupported_parameter")
    if effort and effort not in spec.efforts:
        message = f"Unsupported value: '{effort}'. This model takes {', '.join(spec.efforts)}."
        raise ApiError(message, param, "unsupported_value")
    has_tools = call.api == "chat" and body.get("tools")
    if has_tools and "gpt-5.6-luna" in spec.name and call.effort != "none":
        raise ApiError("Here this model takes function tools only at the effort 'none'.", param)


def _check_choice(body: Json) -> None:
    choice, tools = body.get("tool_choice"), listed(body.get("tools"))
    if choice == "required" and not tools:
        raise ApiError("'tool_choice' is allowed only with 'tools'.", "tool_choice")
    named = at(choice, "allowed_tools.tools", "tools") or [choice]
    for name in set(map(_name, named)) - {None, *map(_name, tools)}:
        raise ApiError(f"'tool_choice' names {name}, which is not in 'tools'.", "tool_choice")


def _name(tool: Any) -> Any:
    return at(tool, "function.name", "custom.name", "name")


def _check_json_mode(kind: str | None, messages: list[Json], param: str) -> None:
    if kind == "json_object" and "json" not in json.dumps(messages).lower():
        raise ApiError(f"For 'json_object' output, '{param}' must hold the word 'json'.", param)
