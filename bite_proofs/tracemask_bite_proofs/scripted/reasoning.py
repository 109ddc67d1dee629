"""The signed or encrypted reasoning that a reply carries, and that the app must send back."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import replace

from tracemask_bite_proofs.scripted.calls import Call, Json, listed
from tracemask_bite_proofs.scripted.prompts import prompt_of, tokens_of

_THOUGHT = "Let me think."


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def signature(call: Call, thought: str, place: int | None = None) -> tuple[str, str]:
    """The halves of Claude's signature: for the thought, and for all before the message `place`."""
    before = replace(call, body=call.body | {"messages": call.body["messages"][:place]})
    return _digest(thought), _digest(" ".join(tokens_of(prompt_of(before))))


def with_reasoning(call: Call, id: str, body: Json) -> Json:
    """Add reasoning to a whole reply, or to an event of a stream that holds one."""
    if call.api == "anthropic":
        return body | {"content": [_thinking(call), *body["content"]]}
    if call.api == "responses":
        return body | {"output": [_item(call, id), *body["output"]]}
    if call.api == "converse":
        block = {"text": _THOUGHT, "signature": _thinking(call)["signature"]}
        content = body["output"]["message"]["content"]
        content.insert(0, {"reasoningContent": {"reasoningText": block}})
    elif call.spec and call.spec.maker == "google" and call.spec.version >= 3:
        _sign_first_call(body, base64.b64encode(id.encode()).decode())
    return body


def with_reasoning_events(call: Call, id: str, events: list[Json]) -> list[Json]:
    """Add reasoning to a stream, as its first block."""
    if call.api not in ("anthropic", "responses", "converse"):
        return [with_reasoning(call, id, event) for event in events]
    first, *rest = events
    for event in rest:
        for holder in (event, *(v for v in event.values() if isinstance(v, dict))):
            for key in holder.keys() & {"index", "output_index", "contentBlockIndex"}:
                holder[key] += 1
    if call.api == "responses":
        rest[-1]["response"] = with_reasoning(call, id, rest[-1]["response"])
        item = {"output_index": 0, "item": _item(call, id)}
        added = [{"type": f"response.output_item.{step}"} | item for step in ("added", "done")]
        return [each | {"sequence_number": n} for n, each in enumerate([first, *added, *rest])]
    block = _thinking(call)
    if call.api == "converse":
        at: Json = {"contentBlockIndex": 0}
        parts = ({"text": _THOUGHT}, {"signature": block["signature"]})
        added = [{"contentBlockDelta": at | {"delta": {"reasoningContent": p}}} for p in parts]
        return [first, *added, {"contentBlockStop": at}, *rest]
    keys = ("thinking", "signature")
    steps: list[tuple[str, Json]] = [
        ("start", {"content_block": block | dict.fromkeys(keys, "")}),
        *(("delta", {"delta": {"type": f"{key}_delta", key: block[key]}}) for key in keys),
        ("stop", {}),
    ]
    added = [{"type": f"content_block_{step}", "index": 0} | fields for step, fields in steps]
    return [first, *added, *rest]


def _thinking(call: Call) -> Json:
    signed = "".join(signature(call, _THOUGHT))
    return {"type": "thinking", "thinking": _THOUGHT, "signature": signed}


def _item(call: Call, id: str) -> Json:
    item = {"type": "reasoning", "id": f"rs_{id}", "summary": []}
    is_asked = "reasoning.encrypted_content" in listed(call.body.get("include"))
    return item | {"encrypted_content": _digest(id)} if is_asked else item


def _sign_first_call(body: Json, signed: str) -> None:
    for candidate in body.get("candidates", ()):
        for part in [p for p in candidate["content"]["parts"] if "functionCall" in p][:1]:
            part["thoughtSignature"] = signed
    for choice in body.get("choices", ()):
        for call in (choice.get("message") or choice["delta"]).get("tool_calls", ()):
            if call["index"] == 0:
                call["extra_content"] = {"google": {"thought_signature": signed}}
