"""The reader of LiteLLM's logs: the rows of its spend log, and its standard logging payloads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracemask_collector.foreign import content
from tracemask_collector.foreign.formats.records import Exported, Record, as_attributes
from tracemask_collector.spans import Attribute

_OPERATIONS = {"embedding": "embeddings", "mcp": "execute_tool"}  # by a word in the call's type


def is_call(record: Record) -> bool:
    return "call_type" in record and "start_time" in record and "prompt_tokens" in record


def spans(row: Record) -> Iterator[Exported]:
    """Yield a call as a trace of its own, since a gateway sees nothing of the app around it."""
    call_id, start = row.required("request_id", "id"), row.time("startTime")
    kind, metadata = row.text("call_type") or "", row.part("metadata")
    operation = next((name for word, name in _OPERATIONS.items() if word in kind), "chat")
    provider = row.text("custom_llm_provider")
    model = (row.text("model") or "").removeprefix(f"{provider}/")
    request = row.part("proxy_server_request")
    asked = _stored(row.get("messages")) or (request.get("messages") and request.fields)
    reply = _stored(row.get("response"))
    if choices := Record(reply).parts("choices"):
        reply = [choice.get("message", "text") for choice in choices]
    attributes = {
        Attribute.CONVERSATION: row.text("session_id"),
        "litellm.model_group": row.text("model_group"),
        "litellm.request_tags": _stored(row.get("request_tags")),
        **as_attributes("input", asked or request.get("input", "prompt"), is_model=True),
        **as_attributes("output", None if operation == "embeddings" else reply, is_model=True),
    }
    if (row.text("cache_hit") or "").lower() == "true":
        name = f"cache hit {model}"  # it lists the first call's tokens, which are not billed again
    else:
        name = f"{operation} {model}".strip()
        attributes[Attribute.OPERATION] = operation
        if operation == "execute_tool":
            attributes["gen_ai.tool.name"] = row.text("mcp_namespaced_tool_name")
        else:
            attributes |= _tokens(row, metadata.part("usage_object", "additional_usage_values"))
            attributes["gen_ai.request.model"] = model
            attributes["gen_ai.response.id"] = call_id
            attributes[Attribute.PROVIDER] = provider
    error = None
    if row.text("status") == "failure":
        told = Record(row.get("error_information") or metadata.get("error_information"))
        error = ": ".join(filter(None, [told.text("error_class"), told.text("error_message")]))
    # Some servers give each of their replies the same id.
    span_id = f"{call_id} {start // 10**9} {row.text('litellm_call_id')}"
    end = row.time("endTime", default=start)
    yield Exported(span_id, span_id, None, name, start, end, attributes, error)


def _stored(value: Any) -> Any:
    """Parse a cell. Unless it is told to keep prompts, LiteLLM writes an empty object."""
    return content.parsed(value) or None


def _tokens(row: Record, usage: Record) -> dict[str, Any]:
    sent, received = usage.part("prompt_tokens_details"), usage.part("completion_tokens_details")
    lasting = sent.part("cache_creation_token_details").count("ephemeral_1h_input_tokens")
    counts = {
        "gen_ai.usage.input_tokens": row.count("prompt_tokens"),
        "gen_ai.usage.output_tokens": row.count("completion_tokens"),
        "gen_ai.usage.cache_read.input_tokens": sent.count("cached_tokens")
        or usage.count("cache_read_input_tokens"),
        Attribute.CACHE_WRITES: sent.count("cache_creation_tokens", "cache_write_tokens")
        or usage.count("cache_creation_input_tokens"),
        Attribute.LASTING_CACHE_WRITES: lasting,
        Attribute.REASONING: received.count("reasoning_tokens"),
        "gen_ai.usage.audio.input_tokens": sent.count("audio_tokens"),
        "gen_ai.usage.audio.output_tokens": received.count("audio_tokens"),
    }
    return {name: count for name, count in counts.items() if count}
