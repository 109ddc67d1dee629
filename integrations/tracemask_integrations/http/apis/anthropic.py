"""Anthropic's messages, which Bedrock and Vertex serve too."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tracemask.adapter import DIALECTS
from tracemask_collector.tokens import tier_named
from tracemask_integrations.http.apis.base import (
    Api,
    Json,
    ModelReply,
    Tokens,
)


class AnthropicMessages(Api):
    """The wire format of Anthropic's Messages API."""

    dialect = DIALECTS["anthropic"]
    needs_limit = True

    def read(self, body: Json) -> ModelReply:
        blocks = body["content"]
        return ModelReply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [
                {"id": block["id"], "name": block["name"]}
                | {"arguments": block.get("partial_json") or json.dumps(block["input"])}
                for block in blocks
                if block["type"] == "tool_use"
            ],
            _tokens(body.get("usage") or {}),
            body.get("model", ""),
        )

    def read_events(self, events: list[Json]) -> ModelReply:
        body: Json = {"usage": {}}
        blocks: dict[int, Json] = {}
        for event in events:
            if event["type"] == "message_start":
                body = event["message"]
                # Its count of the output is only that of the first moment.
                body = body | {"usage": (body.get("usage") or {}) | {"output_tokens": None}}
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() & {"text", "partial_json"}:
                    block[key] = block.get(key, "") + event["delta"][key]
            elif event["type"] == "message_delta":
                body["usage"] |= {k: v for k, v in event["usage"].items() if v is not None}
        return self.read(body | {"content": list(blocks.values())})

    def write(self, message: ModelReply) -> Json:
        blocks: list[Json] = [
            {
                "type": "tool_use",
                "id": c["id"],
                "name": c["name"],
                "input": json.loads(c["arguments"]),
            }
            for c in message.tool_calls
        ]
        if message.content or not blocks:
            blocks.insert(0, {"type": "text", "text": message.content})
        usage = message.usage
        return {
            "id": f"msg_{message.id}",
            "type": "message",
            "role": "assistant",
            "model": message.model,
            "content": blocks,
            "stop_reason": "tool_use" if message.tool_calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.sent or 0} | {"output_tokens": usage.received or 0},
        }

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        body = self.write(message)
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        for index, block in enumerate(body["content"]):
            if block["type"] == "text":
                opened, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                opened = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield {"type": "content_block_start", "index": index, "content_block": opened}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": body["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": body["usage"]}
        yield {"type": "message_stop"}


def _tokens(usage: Json) -> Tokens:
    if "input_tokens" not in usage:
        return Tokens(received=usage.get("output_tokens"))
    # Unlike OpenAI's, this API's input_tokens leaves out what the cache read or wrote.
    cached, written = (usage.get(f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
    lasting = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    sent = usage["input_tokens"] + cached + written
    dearer = map(usage.get, ("speed", "service_tier", "inference_geo"))
    searches = (usage.get("server_tool_use") or {}).get("web_search_requests")
    apart = (each for each in usage.get("iterations") or () if each.get("type") != "message")
    return Tokens(
        *(sent, usage.get("output_tokens"), cached, written, lasting),
        tier=" ".join(filter(None, map(tier_named, dearer))),
        units={"web_searches": searches},
        iterations=tuple(map(_iteration, apart)),
        reasoning=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
    )


def _iteration(usage: Json) -> tuple[str | None, int, int, int, int]:
    own = _tokens(usage)
    return usage.get("model"), own.sent or 0, own.received or 0, own.cached or 0, own.written or 0
