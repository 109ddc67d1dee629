"""OpenAI's Responses API."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tracemask.adapter import DIALECTS
from tracemask_integrations.http.apis.base import (
    Api,
    Json,
    ModelReply,
    Tokens,
    counts,
    openai_tokens,
)

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_FEES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_UNKNOWN_FEES = ("code_interpreter_call", "image_generation_call")
_FREE_ACTIONS = ("open_page", "find_in_page")


class OpenAIResponses(Api):
    """The wire format of OpenAI's Responses API."""

    dialect = DIALECTS["responses"]

    def read(self, body: Json) -> ModelReply:
        items = body["output"]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        return ModelReply(
            "".join(part.get("text", "") for part in parts),
            [_read_call(item) for item in items if item["type"] in _ARGUMENTS],
            _with_fees(openai_tokens(body, "input_tokens", "output_tokens"), items),
            body.get("model", ""),
        )

    def read_events(self, events: list[Json]) -> ModelReply:
        if events[-1].get("type") in ("response.completed", "response.incomplete"):
            return self.read(events[-1]["response"])
        deltas = (e["delta"] for e in events if e.get("type") == "response.output_text.delta")
        return ModelReply("".join(deltas))

    def write(self, message: ModelReply) -> Json:
        text = {"type": "output_text", "text": message.content, "annotations": []}
        said = {"type": "message", "id": f"msg_{message.id}", "role": "assistant"}
        items: list[Json] = (
            [said | {"content": [text]}] if message.content or not message.tool_calls else []
        )
        items += [
            _write_call(f"{message.id}{n}", call) for n, call in enumerate(message.tool_calls)
        ]
        return {
            "id": f"resp_{message.id}",
            "object": "response",
            "created_at": 0,
            "model": message.model,
            "status": "completed",
            "output": [item | {"status": "completed"} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": counts(message.usage, "input_tokens", "output_tokens")
            | {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
            | {"output_tokens_details": {"reasoning_tokens": 0}},
        }

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        for number, (kind, event) in enumerate(self._events(self.write(message))):
            yield {"type": f"response.{kind}", "sequence_number": number} | event

    def _events(self, response: Json) -> Iterator[tuple[str, Json]]:
        started: Json = response | {"status": "in_progress", "output": [], "usage": None}
        yield "created", {"response": started}
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                [part] = item["content"]
                within = at | {"content_index": 0}
                yield "output_item.added", at | {"item": item | {"content": []}}
                yield "content_part.added", within | {"part": part | {"text": ""}}
                yield "output_text.delta", within | {"delta": part["text"], "logprobs": []}
                yield "output_text.done", within | {"text": part["text"], "logprobs": []}
                yield "content_part.done", within | {"part": part}
            else:
                key = _ARGUMENTS[item["type"]]
                yield "output_item.added", at | {"item": item | {key: ""}}
                yield f"{item['type']}_{key}.delta", at | {"delta": item[key]}
                yield f"{item['type']}_{key}.done", at | {key: item[key]}
            yield "output_item.done", at | {"item": item}
        yield "completed", {"response": response}


def _with_fees(tokens: Tokens, items: list[Json]) -> Tokens:
    """Add the uses of hosted tools that have a fee. Opening a page that was found has none."""
    billed = (i for i in items if (i.get("action") or {}).get("type") not in _FREE_ACTIONS)
    uses = Counter(item["type"] for item in billed)
    fees = {unit: uses[kind] for kind, unit in _FEES.items()}
    unknown = next((f"the fee of its {kind}" for kind in _UNKNOWN_FEES if uses[kind]), None)
    return replace(tokens, units={**tokens.units, **fees}, uncounted=unknown)


def _read_call(item: Json) -> Json:
    kind = item["type"]
    call = {"id": item["call_id"], "name": item["name"], "arguments": item[_ARGUMENTS[kind]]}
    return call | ({"custom": True} if kind == "custom_tool_call" else {})


def _write_call(id: str, call: Json) -> Json:
    kind, prefix = ("custom_tool_call", "ctc") if call.get("custom") else ("function_call", "fc")
    named = {"type": kind, "id": f"{prefix}_{id}", "call_id": call["id"], "name": call["name"]}
    return named | {_ARGUMENTS[kind]: call["arguments"]}
