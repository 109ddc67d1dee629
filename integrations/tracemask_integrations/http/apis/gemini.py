"""Google's API, as Gemini and Vertex serve it."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import replace

from tracemask.adapter import DIALECTS
from tracemask_integrations.http.apis.base import (
    NO_SIGNATURE,
    Api,
    Json,
    ModelReply,
    Tokens,
    counts,
    without_none,
)

_BY_MODALITY = {
    "promptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}


class Gemini(Api):
    """The wire format of Gemini's generateContent.

    A reply's `content` is a list only where several candidates were asked for.
    """

    dialect = DIALECTS["gemini"]
    settings = "generationConfig"

    def read(self, body: Json) -> ModelReply:
        return self.read_events([body])

    def read_events(self, events: list[Json]) -> ModelReply:
        if not any(event.keys() & {"candidates", "promptFeedback"} for event in events):
            raise KeyError("candidates")
        texts: dict[int, str] = defaultdict(str)
        message = ModelReply("")
        queries: set[str] = set()
        for event in events:
            message.model = event.get("modelVersion") or message.model
            if "promptTokenCount" in event.get("usageMetadata", ()):
                message.usage = _tokens(event["usageMetadata"])
            for candidate in event.get("candidates", ()):
                queries.update(
                    (candidate.get("groundingMetadata") or {}).get("webSearchQueries", ())
                )
                for part in candidate.get("content", {}).get("parts", ()):
                    said = "" if part.get("thought") else part.get("text", "")
                    texts[candidate.get("index", 0)] += said
                    if call := part.get("functionCall"):
                        message.style = "signed" if "thoughtSignature" in part else message.style
                        message.tool_calls.append(
                            {"id": call.get("id", ""), "name": call["name"]}
                            | {"arguments": json.dumps(call.get("args", {}))}
                        )
        if queries:
            units = {**message.usage.units, "web_searches": len(queries)}
            message.usage = replace(message.usage, units=units)
        message.content = list(texts.values()) if len(texts) > 1 else texts[0]
        return message

    def write(self, message: ModelReply) -> Json:
        calls: list[Json] = [
            {
                "functionCall": without_none(
                    {
                        "id": call["id"] or None,
                        "name": call["name"],
                        "args": json.loads(call["arguments"]),
                    }
                )
            }
            for call in message.tool_calls
        ]
        if calls and message.style == "signed":
            calls[0]["thoughtSignature"] = NO_SIGNATURE
        texts = message.content if isinstance(message.content, list) else [message.content]
        parts = (([{"text": text}] if text or not calls else []) + calls for text in texts or [""])
        return {
            "candidates": [
                {"content": {"role": "model", "parts": each}, "finishReason": "STOP", "index": n}
                for n, each in enumerate(parts)
            ],
            "modelVersion": message.model,
            "usageMetadata": counts(
                message.usage, "promptTokenCount", "candidatesTokenCount", "totalTokenCount"
            ),
        }

    def _prompt(self, text: str) -> Json:
        return {"contents": [{"role": "user", "parts": [{"text": text}]}]}


def _tokens(usage: Json) -> Tokens:
    sent = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
    said = [usage[key] for key in ("candidatesTokenCount", "thoughtsTokenCount") if key in usage]
    received = usage["totalTokenCount"] - sent if "totalTokenCount" in usage else sum(said)
    units = {
        unit.format(part["modality"].lower()): part.get("tokenCount")
        for key, unit in _BY_MODALITY.items()
        for part in usage.get(key) or ()
        if part.get("modality") in ("AUDIO", "IMAGE", "VIDEO")
    }
    tier = usage.get("serviceTier") or usage.get("trafficType")
    cached = usage.get("cachedContentTokenCount")
    thoughts = usage.get("thoughtsTokenCount")
    return Tokens(sent, max(received, 0), cached, tier=tier, units=units, reasoning=thoughts)


class GeminiEmbeddings(Api):
    """The wire format of Google's embeddings.

    `key` is where the reply holds the vectors: "embedding" for one text, "embeddings" for a batch,
    and "predictions" on Vertex.
    """

    operation = "embeddings"

    def __init__(self, key: str) -> None:
        self._key = key

    def read(self, body: Json) -> ModelReply:
        listed = [body[self._key]] if self._key == "embedding" else body[self._key]
        items = [item.get("embeddings", item) for item in listed]
        statistics = [item.get("statistics") or {} for item in items]
        counted = sum(int(s.get("token_count") or s.get("tokenCount") or 0) for s in statistics)
        sent = counted or (body.get("usageMetadata") or {}).get("promptTokenCount")
        return ModelReply([item["values"] for item in items], usage=Tokens(sent))

    def write(self, message: ModelReply) -> Json:
        items: list[Json] = [{"values": vector} for vector in message.content]
        if self._key == "predictions":
            items = [{"embeddings": item} for item in items]
        said = (items or [{"values": []}])[0] if self._key == "embedding" else items
        return {self._key: said, "usageMetadata": {"promptTokenCount": message.usage.sent}}
