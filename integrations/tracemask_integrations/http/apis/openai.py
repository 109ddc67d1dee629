"""OpenAI's chat and completions, which most other providers speak too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tracemask.adapter import DIALECTS
from tracemask_integrations.http.apis.base import (
    NO_SIGNATURE,
    Api,
    Json,
    ModelReply,
    counts,
    openai_tokens,
)


class OpenAIChat(Api):
    """The wire format of OpenAI's Chat Completions API.

    A reply's `content` is a list only where several choices were asked for.
    """

    says_done = True

    def read(self, body: Json) -> ModelReply:
        return self.read_events([body])

    def read_events(self, events: list[Json]) -> ModelReply:
        texts: dict[int, str] = defaultdict(str)
        calls: dict[int, Json] = defaultdict(lambda: {"id": "", "name": "", "arguments": ""})
        message = ModelReply("")
        for event in events:
            message.model = event.get("model") or message.model
            counted = event if event.get("usage") else event.get("x_groq") or {}
            if counted.get("usage"):
                message.usage = openai_tokens(counted, "prompt_tokens", "completion_tokens")
            for choice in event["choices"] or ():
                part = choice.get("message") or choice.get("delta") or {}
                said = part.get("content") or choice.get("text") or ""
                if isinstance(said, list):
                    said = "".join(block["text"] for block in said if block["type"] == "text")
                    message.style = "blocks"
                texts[choice.get("index", 0)] += said
                for position, call in enumerate(part.get("tool_calls") or ()):
                    whole = calls[call.get("index", position)]
                    function = call.get("custom") or call.get("function") or {}
                    whole["id"] = call.get("id") or whole["id"]
                    whole["name"] += function.get("name") or ""
                    whole["arguments"] += function.get("arguments") or function.get("input") or ""
                    whole |= {"custom": True} if call.get("custom") else {}
                    if "google" in (call.get("extra_content") or ()):
                        message.style = "signed"
        message.content = list(texts.values()) if len(texts) > 1 else texts[0]
        message.tool_calls = list(calls.values())
        return message

    def write(self, message: ModelReply) -> Json:
        return self._envelope(message, "chat.completion", self._choices(message, "message")) | {
            "usage": counts(message.usage, "prompt_tokens", "completion_tokens")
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
                "usage": counts(message.usage, "prompt_tokens", "completion_tokens")
            }

    def _envelope(self, message: ModelReply, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{message.id}",
            "object": kind,
            "created": 0,
            "model": message.model,
            "choices": choices,
        }

    def _choices(self, message: ModelReply, key: str) -> list[Json]:
        calls = [
            {"index": index, "id": call["id"]} | _call(call)
            for index, call in enumerate(message.tool_calls)
        ]
        if calls and message.style == "signed":
            calls[0]["extra_content"] = {"google": {"thought_signature": NO_SIGNATURE}}
        texts = message.content if isinstance(message.content, list) else [message.content]
        if message.style == "blocks" and key == "message":
            texts = [[{"type": "text", "text": text}] for text in texts]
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
    """The wire format of OpenAI's legacy Completions API."""

    operation = "text_completion"
    dialect = DIALECTS["completions"]
    needs_limit = True  # or it writes 16 tokens

    def _choices(self, message: ModelReply, key: str) -> list[Json]:
        return [
            {"index": choice["index"], "text": choice[key]["content"], "finish_reason": "stop"}
            for choice in super()._choices(message, key)
        ]

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        yield self.write(message)


def _call(call: Json) -> Json:
    if call.get("custom"):
        return {"type": "custom", "custom": {"name": call["name"], "input": call["arguments"]}}
    return {"type": "function", "function": {"name": call["name"], "arguments": call["arguments"]}}
