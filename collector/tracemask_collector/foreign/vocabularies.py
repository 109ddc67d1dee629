"""The attribute names of OpenTelemetry GenAI and other tracers, and the reading of a span."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from tracemask_collector.foreign import monocle, usage_details
from tracemask_collector.spans import Attribute, Kind, Span
from tracemask_collector.tokens import tier_named, whole_counts

_PREFIX = "foreign:"
PLAIN = f"{_PREFIX}otel"
"""The adapter of a span that is no step of the app: an HTTP request, a queue, a database."""
IS_FOREIGN = f"starts_with(coalesce(adapter, ''), '{_PREFIX}')"
"""As a SQL condition on `spans`."""
COPY = f"{_PREFIX}tracemask"
"""That of our span's copy, come back by the app's own provider. It cannot be replayed."""
ORIGINAL_NAME = "tracemask.original_name"
LANGFUSE_KIND = "langfuse.observation.type"
LANGSMITH_KIND = "langsmith.span.kind"

# The key that gives a span's kind, and whose key it is. A span may have several: the first that
# says more than "step" decides, as OpenLLMetry's retriever is a "task" by its own key.
_KIND_KEYS = {
    "tracemask.kind": COPY,
    "openinference.span.kind": f"{_PREFIX}openinference",
    "traceloop.span.kind": f"{_PREFIX}openllmetry",
    "llm.request.type": f"{_PREFIX}openllmetry",
    "gen_ai.operation.name": f"{_PREFIX}genai",
    LANGFUSE_KIND: f"{_PREFIX}langfuse",
    LANGSMITH_KIND: f"{_PREFIX}langsmith",
    monocle.KIND: f"{_PREFIX}monocle",
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("model", "llm_request", "embedding", "embeddings", "rerank"), "model"),
    "generation": "model",
    **dict.fromkeys(("retriever", "retrieval", "vector_db_retrieve", "search_memory"), "retriever"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_OWN_NAME = "tracemask.name"
_NAME_KEYS = {
    "tool": ("gen_ai.tool.name", "tool.name", "traceloop.entity.name"),
    "agent": ("gen_ai.agent.name", "agent.name", "traceloop.entity.name", "graph.node.id"),
    "retriever": ("gen_ai.data_source.id", "traceloop.entity.name"),
    "step": ("traceloop.entity.name", "gen_ai.task.name"),
    "model": (),
}
_MODEL_KEYS = (
    "gen_ai.request.model",
    "gen_ai.response.model",
    "llm.model_name",
    "llm.request.model_name",
    "llm.response.model_name",
    "embedding.model_name",
    "langfuse.observation.model.name",
)
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "llm.token_count.prompt",
    "gen_ai.usage.prompt_tokens",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "llm.token_count.completion",
    "gen_ai.usage.completion_tokens",
)
_CACHED_TOKENS = (
    "gen_ai.usage.cache_read.input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "gen_ai.usage.cache_read_input_tokens",
)
_CACHE_WRITES = (
    Attribute.CACHE_WRITES,
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "gen_ai.usage.cache_creation_input_tokens",
)
_REASONING_TOKENS = (
    Attribute.REASONING,
    "llm.token_count.completion_details.reasoning",
    "gen_ai.usage.reasoning_tokens",
)
_TOTAL_TOKENS = ("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
_PROVIDER_KEYS = (Attribute.PROVIDER, "llm.provider", "gen_ai.system")
_RESPONSE_MODEL_KEYS = (Attribute.RESPONSE_MODEL, "llm.response.model_name")
_TIER_KEYS = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "gen_ai.response.service_tier",
)
_AUDIO_KEYS = {
    "llm.token_count.prompt_details.audio": "input_audio_tokens",
    "llm.token_count.completion_details.audio": "output_audio_tokens",
    "gen_ai.usage.audio.input_tokens": "input_audio_tokens",
    "gen_ai.usage.audio.output_tokens": "output_audio_tokens",
}
_LANGFUSE_USAGE = "langfuse.observation.usage_details"
_MOST_TOKENS = 2**40  # so that sums stay within a BIGINT


def is_foreign(span: Span) -> bool:
    return (span.adapter or "").startswith(_PREFIX)


class Description(NamedTuple):
    """The fields of a `Span` that can be read from one foreign span, without its trace."""

    name: str
    kind: Kind
    adapter: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None


class _Keys(NamedTuple):
    """The attribute names that may hold each fact about a span, in order of preference."""

    kind: tuple[str, ...] = tuple(_KIND_KEYS)
    name: tuple[str, ...] = (_OWN_NAME, *chain(*_NAME_KEYS.values()))
    model: tuple[str, ...] = _MODEL_KEYS
    sent: tuple[str, ...] = _INPUT_TOKENS
    received: tuple[str, ...] = _OUTPUT_TOKENS
    cached: tuple[str, ...] = _CACHED_TOKENS
    written: tuple[str, ...] = _CACHE_WRITES
    reasoning: tuple[str, ...] = _REASONING_TOKENS
    total: tuple[str, ...] = _TOTAL_TOKENS
    provider: tuple[str, ...] = _PROVIDER_KEYS
    response_model: tuple[str, ...] = _RESPONSE_MODEL_KEYS
    tier: tuple[str, ...] = _TIER_KEYS
    audio: tuple[str, ...] = tuple(_AUDIO_KEYS)


_KNOWN_KEYS = frozenset(chain(*_Keys()))


@lru_cache(1024)
def _among(present: frozenset[str]) -> _Keys:
    """Return the known attribute names, narrowed to those that are `present`.

    The result is cached: a tracer uses a few of the many spellings, and the same ones on span after
    span.
    """
    return _Keys(*(tuple(key for key in keys if key in present) for keys in _Keys()))


def describe(name: str, attributes: dict[str, Any]) -> Description:
    """Read a foreign span's name, kind, adapter, model and token counts from its attributes.

    It also adds to `attributes`: the original name, if it replaces that, and what the span's price
    depends on, under OpenTelemetry's names.
    """
    said = monocle.translated(attributes) if monocle.MARK in attributes else attributes
    if _LANGFUSE_USAGE in said:
        _spell_out_usage(attributes)
    keys = _among(_KNOWN_KEYS.intersection(said))
    adapter, kind = _kind(said, keys.kind)
    model = _text(said, keys.model)
    sent, received = _count(said, keys.sent), _count(said, keys.received)
    cached = None
    if sent is not None:
        if keys.cached or keys.written or keys.total or keys.reasoning:
            cached, written = _count(said, keys.cached), _count(said, keys.written)
            reasoning = _count(said, keys.reasoning) or 0
            sent, received = whole_counts(
                sent,
                received,
                total=_count(said, keys.total),
                cache=(cached or 0) + (written or 0),
                reasoning=reasoning,
            )
            if written:
                attributes[Attribute.CACHE_WRITES] = written
            if reasoning:
                attributes[Attribute.REASONING] = reasoning
        if keys.provider and (provider := _text(said, keys.provider)):
            attributes[Attribute.PROVIDER] = provider
        if keys.response_model and (response_model := _text(said, keys.response_model)):
            attributes[Attribute.RESPONSE_MODEL] = response_model
        if keys.tier and (tier := tier_named(_text(said, keys.tier))):
            attributes[Attribute.TIER] = tier
        if units := {_AUDIO_KEYS[key]: n for key in keys.audio if (n := _count(said, (key,)))}:
            attributes[Attribute.UNITS] = json.dumps(units)
    if adapter == PLAIN and (model or sent is not None or received is not None):
        adapter, kind = f"{_PREFIX}genai", "model"  # from before the conventions had operations
    # Neither building an agent nor, in LlamaIndex, building a request does any of the app's work.
    if said.get(Attribute.OPERATION) == "create_agent" or (
        kind == "model" and "._prepare_" in name
    ):
        adapter, kind = PLAIN, "step"
    own_name = keys.name and adapter != PLAIN and _text(said, (_OWN_NAME, *_NAME_KEYS[kind]))
    if own_name and own_name != name:
        attributes[ORIGINAL_NAME] = name
    cached = cached if sent else None
    return Description(own_name or name, kind, adapter, model, sent, received, cached)


def _spell_out_usage(attributes: dict[str, Any]) -> None:
    """Add the counts that Langfuse's SDK sends as JSON, under OpenTelemetry's names."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        counts = usage_details.from_langfuse(json.loads(attributes[_LANGFUSE_USAGE]))
        attributes.update({k: v for k, v in counts.items() if v and k not in attributes})


def _kind(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> tuple[str, Kind]:
    adapter = PLAIN
    for key in keys:
        word = attributes[key]
        if type(word) is str:
            adapter = _KIND_KEYS[key] if adapter == PLAIN else adapter
            if kind := _KINDS.get(word.lower()):
                return adapter, kind
    return adapter, "step"


def _text(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = attributes.get(key)
        if value and type(value) is str:
            return value
    return None


def _count(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> int | None:
    for key in keys:
        value = attributes[key]
        if type(value) in (int, float) and 0 <= value < _MOST_TOKENS:
            return int(value)
        if type(value) is str and value.isdecimal() and len(value) < 13:
            return int(value)
    return None
