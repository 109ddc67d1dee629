"""Bedrock's Converse API, and InvokeModel, whose body is that of the model's maker."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tracemask.adapter import DIALECTS
from tracemask_integrations.http.apis.anthropic import AnthropicMessages
from tracemask_integrations.http.apis.base import (
    Api,
    Json,
    ModelReply,
    Tokens,
    counts,
)
from tracemask_integrations.http.apis.openai import OpenAIChat
from tracemask_integrations.http.apis.retrieval import OneVector, VectorLists

_METRICS = "amazon-bedrock-invocationMetrics"


class Converse(Api):
    """The wire format of Bedrock's Converse API, which Nova's InvokeModel body shares."""

    dialect = DIALECTS["converse"]
    settings = "inferenceConfig"

    def read(self, body: Json) -> ModelReply:
        blocks = body["output"]["message"]["content"]
        cited = (block.get("citationsContent", {}).get("content", [block]) for block in blocks)
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        return ModelReply(
            "".join(part.get("text", "") for parts in cited for part in parts),
            [_call(use, json.dumps(use["input"])) for use in uses if _is_the_apps(use)],
            _tokens(body),
        )

    def read_events(self, events: list[Json]) -> ModelReply:
        message = ModelReply("")
        uses: dict[int, Json] = {}
        inputs: dict[int, str] = defaultdict(str)
        for event in events:
            if (opened := event.get("contentBlockStart")) and "toolUse" in opened["start"]:
                uses[opened["contentBlockIndex"]] = opened["start"]["toolUse"]
            elif more := event.get("contentBlockDelta"):
                message.content += more["delta"].get("text", "")
                inputs[more["contentBlockIndex"]] += (
                    more["delta"].get("toolUse", {}).get("input", "")
                )
            elif "metadata" in event:
                message.usage = _tokens(event["metadata"])
        message.tool_calls = [
            _call(use, inputs[index] or "{}") for index, use in uses.items() if _is_the_apps(use)
        ]
        return message

    def write(self, message: ModelReply) -> Json:
        blocks: list[Json] = [
            {
                "toolUse": {
                    "toolUseId": c["id"],
                    "name": c["name"],
                    "input": json.loads(c["arguments"]),
                }
            }
            for c in message.tool_calls
        ]
        if message.content or not blocks:
            blocks.insert(0, {"text": message.content})
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": "tool_use" if message.tool_calls else "end_turn",
            "usage": counts(message.usage, "inputTokens", "outputTokens", "totalTokens"),
            "metrics": {"latencyMs": 0},
        }

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        body = self.write(message)
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(body["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                block = {"toolUse": {"input": json.dumps(use.pop("input"))}}
                yield {"contentBlockStart": at | {"start": {"toolUse": use}}}
            yield {"contentBlockDelta": at | {"delta": block}}
            yield {"contentBlockStop": at}
        yield {"messageStop": {"stopReason": body["stopReason"]}}
        yield {"metadata": {"usage": body["usage"], "metrics": body["metrics"]}}

    def _prompt(self, text: str) -> Json:
        return {"messages": [{"role": "user", "content": [{"text": text}]}]}


def _is_the_apps(use: Json) -> bool:
    return use.get("type") != "server_tool_use"


def _call(use: Json, arguments: str) -> Json:
    return {"id": use["toolUseId"], "name": use["name"], "arguments": arguments}


def _tokens(body: Json) -> Tokens:
    usage, tier = body.get("usage") or {}, (body.get("serviceTier") or {}).get("type")
    if "inputTokens" not in usage:
        return Tokens()
    # As at Anthropic, inputTokens leaves these out. Nova has its own names for them.
    cached, written = (
        usage.get(f"cache{way}InputTokens") or usage.get(f"cache{way}InputTokenCount") or 0
        for way in ("Read", "Write")
    )
    lasting = sum(d["inputTokens"] for d in usage.get("cacheDetails") or () if d["ttl"] == "1h")
    sent = usage["inputTokens"] + cached + written
    return Tokens(sent, usage.get("outputTokens"), cached, written, lasting, tier)


class Llama(Api):
    """The wire format of Llama's text completions on Bedrock."""

    operation = "text_completion"
    dialect = DIALECTS["llama"]

    def read(self, body: Json) -> ModelReply:
        usage = Tokens(body.get("prompt_token_count"), body.get("generation_token_count"))
        return ModelReply(body["generation"], usage=usage)

    def read_events(self, events: list[Json]) -> ModelReply:
        return ModelReply("".join(self.read(event).content for event in events))

    def write(self, message: ModelReply) -> Json:
        return {
            "generation": message.content,
            "prompt_token_count": message.usage.sent,
            "generation_token_count": message.usage.received,
            "stop_reason": "stop",
        }


class Mistral(Llama):
    """The wire format of Mistral's text completions on Bedrock."""

    dialect = DIALECTS["completions"]

    def read(self, body: Json) -> ModelReply:
        return ModelReply(body["outputs"][0]["text"])

    def write(self, message: ModelReply) -> Json:
        return {"outputs": [{"text": message.content, "stop_reason": "stop"}]}


class Invoked(Api):
    """The wire format of Bedrock's InvokeModel, which wraps that of the model's maker.

    In a stream, each of the maker's events is a "chunk", and the last has Bedrock's counts.
    """

    def __init__(self, maker: Api) -> None:
        self._maker = maker
        self.operation, self.dialect = maker.operation, maker.dialect

    def read(self, body: Json) -> ModelReply:
        return self._maker.read(body)

    def write(self, message: ModelReply) -> Any:
        return self._maker.write(message)

    def read_events(self, events: list[Json]) -> ModelReply:
        chunks = [event["chunk"] for event in events]
        message = self._maker.read_events(chunks)
        if message.usage.received is None and (metrics := chunks[-1].get(_METRICS)):
            message.usage = Tokens(metrics["inputTokenCount"], metrics["outputTokenCount"])
        return message

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        *chunks, last = self._maker.write_events(message)
        sent, received = message.usage.sent or 0, message.usage.received or 0
        metrics = {"inputTokenCount": sent, "outputTokenCount": received}
        metrics |= {"invocationLatency": 0, "firstByteLatency": 0}
        yield from ({"chunk": chunk} for chunk in [*chunks, last | {_METRICS: metrics}])

    def cooled(self, request: Json) -> Json:
        return self._maker.cooled(request)

    def asking(self, model: str, prompt: str, max_tokens: int, like: Json) -> Json:
        return self._maker.asking(model, prompt, max_tokens, like)


# A key of the request, a part of the model's id, and the API.
_MAKERS: list[tuple[str, str, Api]] = [
    ("anthropic_version", "", AnthropicMessages()),
    ("messages", "nova", Converse()),
    ("inferenceConfig", "", Converse()),
    ("messages", "", OpenAIChat()),
    ("prompt", "llama", Llama()),
    ("prompt", "mistral", Mistral()),
    ("inputText", "embed", OneVector()),
    ("texts", "embed", VectorLists()),
]


def invoked(model: str, body: Json) -> Api | None:
    makers = (api for key, family, api in _MAKERS if key in body and family in model)
    return next(map(Invoked, makers), None)
