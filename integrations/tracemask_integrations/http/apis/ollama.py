"""Ollama's own API."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tracemask.adapter import DIALECTS
from tracemask_integrations.http.apis.base import Api, Json, ModelReply, Tokens


class OllamaChat(Api):
    """The wire format of Ollama's /api/chat."""

    dialect = DIALECTS["ollama"]
    settings = "options"

    def read(self, body: Json) -> ModelReply:
        return self.read_events([body])

    def read_events(self, events: list[Json]) -> ModelReply:
        said, last = list(map(self._said, events)), events[-1]
        return ModelReply(
            "".join(part.get("content") or "" for part in said),
            [
                {"id": call.get("id", ""), "name": call["function"]["name"]}
                | {"arguments": json.dumps(call["function"]["arguments"])}
                for part in said
                for call in part.get("tool_calls") or ()
            ],
            Tokens(last.get("prompt_eval_count"), last.get("eval_count")),
            last.get("model", ""),
        )

    def write(self, message: ModelReply) -> Json:
        return self._saying(message) | {
            "done": True,
            "done_reason": "stop",
            "prompt_eval_count": message.usage.sent or 0,
            "eval_count": message.usage.received or 0,
        }

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        yield self._saying(message)
        yield self.write(ModelReply("", usage=message.usage, model=message.model))

    def _prompt(self, text: str) -> Json:
        return super()._prompt(text) | {"stream": False}

    def _said(self, event: Json) -> Json:
        return dict(event["message"])

    def _fields(self, message: ModelReply) -> Json:
        calls = [
            {"function": {"name": call["name"], "arguments": json.loads(call["arguments"])}}
            | ({"id": call["id"]} if call["id"] else {})
            for call in message.tool_calls
        ]
        said = {"role": "assistant", "content": message.content}
        return {"message": said | ({"tool_calls": calls} if calls else {})}

    def _saying(self, message: ModelReply) -> Json:
        started = {"model": message.model, "created_at": "1970-01-01T00:00:00Z", "done": False}
        return started | self._fields(message)


class OllamaGenerate(OllamaChat):
    """The wire format of Ollama's /api/generate."""

    operation = "text_completion"
    dialect = DIALECTS["ollama-generate"]

    def _said(self, event: Json) -> Json:
        return {"content": event["response"]}

    def _fields(self, message: ModelReply) -> Json:
        return {"response": message.content}
