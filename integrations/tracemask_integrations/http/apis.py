"""The wire formats of model APIs: reading what a reply says, and writing one that says otherwise.

A masked reply is written from nothing but its text and tool calls. Editing the original instead
would let its reasoning, log probabilities and citations through.
"""

from __future__ import annotations

import array
import base64
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracemask.adapter import Dialect, Usage

Json = dict[str, Any]


@dataclass
class ModelReply:
    content: Any
    tool_calls: list[Json] = field(default_factory=list)
    """Each with "id", "name" and "arguments" (JSON text)."""
    usage: Usage = field(default_factory=Usage)
    model: str = ""


class Api(ABC):
    operation = "chat"
    dialect = Dialect()

    @abstractmethod
    def read(self, body: Any) -> ModelReply: ...

    @abstractmethod
    def write(self, message: ModelReply) -> Any: ...

    def read_events(self, events: list[Json]) -> ModelReply:
        return self.read(events[-1])

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        yield self.write(message)


def _counts(usage: Usage, input_name: str, output_name: str) -> Json:
    sent, received = usage.input_tokens or 0, usage.output_tokens or 0
    return {input_name: sent, output_name: received, "total_tokens": sent + received}


def _openai_usage(body: Json, sent: str, received: str) -> Usage:
    usage = body.get("usage") or {}
    cached = (usage.get(f"{sent}_details") or {}).get("cached_tokens")
    return Usage(usage.get(sent, usage.get("total_tokens")), usage.get(received), cached)


class OpenAIChat(Api):
    """`content` is a list only where several choices were asked for."""

    def read(self, body: Json) -> ModelReply:
        return self.read_events([body])

    def read_events(self, events: list[Json]) -> ModelReply:
        texts: dict[int, str] = defaultdict(str)
        calls: dict[int, Json] = defaultdict(lambda: {"id": "", "name": "", "arguments": ""})
        message = ModelReply("")
        for event in events:
            message.model = event.get("model") or message.model
            if event.get("usage"):
                message.usage = _openai_usage(event, "prompt_tokens", "completion_tokens")
            for choice in event["choices"] or ():
                part = choice.get("message") or choice.get("delta") or {}
                texts[choice.get("index", 0)] += part.get("content") or choice.get("text") or ""
                for position, call in enumerate(part.get("tool_calls") or ()):
                    whole, function = calls[call.get("index", position)], call.get("function", {})
                    whole["id"] = call.get("id") or whole["id"]
                    whole["name"] += function.get("name") or ""
                    whole["arguments"] += function.get("arguments") or ""
        message.content = list(texts.values()) if len(texts) > 1 else texts[0]
        message.tool_calls = list(calls.values())
        return message

    def write(self, message: ModelReply) -> Json:
        return self._envelope(message, "chat.completion", self._choices(message, "message")) | {
            "usage": _counts(message.usage, "prompt_tokens", "completion_tokens")
        }

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        kind = "chat.completion.chunk"
        for choice in self._choices(message, "delta"):
            # One tool call a chunk, as OpenAI sends them: LlamaIndex reads only a chunk's first.
            first, calls = choice["delta"], choice["delta"].get("tool_calls", [])
            first = first | {"tool_calls": calls[:1]} if calls else first
            for delta in [first, *({"tool_calls": [call]} for call in calls[1:])]:
                part = choice | {"delta": delta, "finish_reason": None}
                yield self._envelope(message, kind, [part])
            yield self._envelope(message, kind, [choice | {"delta": {}}]) | {
                "usage": _counts(message.usage, "prompt_tokens", "completion_tokens")
            }

    def _envelope(self, message: ModelReply, kind: str, choices: list[Json]) -> Json:
        return {"id": "chatcmpl-0", "object": kind, "created": 0, "model": message.model} | {
            "choices": choices
        }

    def _choices(self, message: ModelReply, key: str) -> list[Json]:
        calls = [
            {"index": index, "id": call["id"], "type": "function"}
            | {"function": {"name": call["name"], "arguments": call["arguments"]}}
            for index, call in enumerate(message.tool_calls)
        ]
        texts = message.content if isinstance(message.content, list) else [message.content]
        return [
            {
                "index": index,
                key: {"role": "assistant", "content": text or (None if calls else "")}
                | ({"tool_calls": calls} if calls else {}),
                "finish_reason": "tool_calls" if calls else "stop",
            }
            for index, text in enumerate(texts or [""])
        ]


class OpenAICompletions(OpenAIChat):
    operation = "text_completion"
    dialect = Dialect("prompt", tools=None, effort=None)

    def _choices(self, message: ModelReply, key: str) -> list[Json]:
        return [
            {"index": choice["index"], "text": choice[key]["content"], "finish_reason": "stop"}
            for choice in super()._choices(message, key)
        ]

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        yield self.write(message)


class OpenAIResponses(Api):
    dialect = Dialect(
        "input",
        system="instructions",
        effort="reasoning.effort",
        content=("content", "output"),
        roles={"function_call": "assistant", "function_call_output": "tool"},
    )

    def read(self, body: Json) -> ModelReply:
        items = body["output"]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        return ModelReply(
            "".join(part.get("text", "") for part in parts),
            [
                {"id": item["call_id"], "name": item["name"], "arguments": item["arguments"]}
                for item in items
                if item["type"] == "function_call"
            ],
            _openai_usage(body, "input_tokens", "output_tokens"),
            body.get("model", ""),
        )

    def read_events(self, events: list[Json]) -> ModelReply:
        if events[-1].get("type") in ("response.completed", "response.incomplete"):
            return self.read(events[-1]["response"])
        deltas = (e["delta"] for e in events if e.get("type") == "response.output_text.delta")
        return ModelReply("".join(deltas))

    def write(self, message: ModelReply) -> Json:
        text = {"type": "output_text", "text": message.content, "annotations": []}
        said = {"type": "message", "id": "msg_0", "role": "assistant", "content": [text]}
        items: list[Json] = [said] if message.content or not message.tool_calls else []
        items += [
            {"type": "function_call", "id": f"fc_{index}", "call_id": call["id"]}
            | {"name": call["name"], "arguments": call["arguments"]}
            for index, call in enumerate(message.tool_calls)
        ]
        return {
            "id": "resp_0",
            "object": "response",
            "created_at": 0,
            "model": message.model,
            "status": "completed",
            "output": [item | {"status": "completed"} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _counts(message.usage, "input_tokens", "output_tokens")
            | {"input_tokens_details": {"cached_tokens": 0}}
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
                yield "output_item.added", at | {"item": item | {"arguments": ""}}
                yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
                yield "function_call_arguments.done", at | {"arguments": item["arguments"]}
            yield "output_item.done", at | {"item": item}
        yield "completed", {"response": response}


class AnthropicMessages(Api):
    dialect = Dialect(system="system", effort="output_config.effort")

    def read(self, body: Json) -> ModelReply:
        blocks, usage = body["content"], body.get("usage") or {}
        # Unlike OpenAI's, this API's input_tokens leaves out what the cache read or wrote.
        cached = usage.get("cache_read_input_tokens") or 0
        sent = (
            usage.get("input_tokens", 0) + cached + (usage.get("cache_creation_input_tokens") or 0)
        )
        return ModelReply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [
                {"id": block["id"], "name": block["name"]}
                | {"arguments": block.get("partial_json") or json.dumps(block["input"])}
                for block in blocks
                if block["type"] == "tool_use"
            ],
            Usage(sent, usage.get("output_tokens"), cached),
            body.get("model", ""),
        )

    def read_events(self, events: list[Json]) -> ModelReply:
        body: Json = {"usage": {}}
        blocks: dict[int, Json] = {}
        for event in events:
            if event["type"] == "message_start":
                body = event["message"]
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
            "id": "msg_0",
            "type": "message",
            "role": "assistant",
            "model": message.model,
            "content": blocks,
            "stop_reason": "tool_use" if message.tool_calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input_tokens or 0}
            | {"output_tokens": usage.output_tokens or 0},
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


class Embeddings(Api):
    operation = "embeddings"

    def read(self, body: Json) -> ModelReply:
        vectors = [item["embedding"] for item in body["data"]]
        floats = [_floats(vector) if isinstance(vector, str) else vector for vector in vectors]
        usage = _openai_usage(body, "prompt_tokens", "completion_tokens")
        return ModelReply(floats, usage=usage, model=body.get("model", ""))

    def write(self, message: ModelReply) -> Json:
        # The OpenAI SDK asks for base64, but takes lists as well.
        data = [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(message.content)
        ]
        usage = _counts(message.usage, "prompt_tokens", "completion_tokens")
        return {"object": "list", "model": message.model, "data": data, "usage": usage}


def _floats(encoded: str) -> list[float]:
    return array.array("f", base64.b64decode(encoded)).tolist()


class Rerank(Api):
    """Cohere and Jina answer under "results", Voyage under "data"."""

    operation = "rerank"

    def read(self, body: Json) -> ModelReply:
        usage = _openai_usage(body, "prompt_tokens", "completion_tokens")
        return ModelReply(body["results"] if "results" in body else body["data"], usage=usage)

    def write(self, message: ModelReply) -> Json:
        # Nulled indices are all 0, which would name one document many times.
        indices = [result["index"] for result in message.content]
        if len(set(indices)) < len(indices):
            indices = list(range(len(indices)))
        results = [
            result | {"index": i} for result, i in zip(message.content, indices, strict=True)
        ]
        usage = {"total_tokens": message.usage.input_tokens or 0}
        return {"id": "0", "object": "list", "results": results, "data": results, "usage": usage}


# By how the path ends: the API, and the keys that a request to it has.
APIS: dict[str, tuple[Api, set[str]]] = {
    "/chat/completions": (OpenAIChat(), {"messages"}),
    "/completions": (OpenAICompletions(), {"model", "prompt"}),
    "/responses": (OpenAIResponses(), {"model"}),
    "/messages": (AnthropicMessages(), {"model", "messages"}),
    "/embeddings": (Embeddings(), {"model", "input"}),
    "/rerank": (Rerank(), {"query", "documents"}),
}


def api_of(path: str, body: Any) -> Api | None:
    """The keys matter: a POST to a chat service's /messages sends one, and is no model call."""
    for ending, (api, keys) in APIS.items():
        if path.endswith(ending) and isinstance(body, dict) and keys <= body.keys():
            return api
    return None
