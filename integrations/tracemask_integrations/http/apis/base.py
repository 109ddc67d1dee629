"""The base class of wire formats, and the provider-neutral reply that they read and write."""

from __future__ import annotations

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracemask.adapter import DIALECTS, EditFunction
from tracemask_collector.tokens import whole_counts

Json = dict[str, Any]

GENERATING = ("chat", "text_completion")
# Gemini 3 wants a call's signature back, but that holds its reasoning. It takes this one instead.
NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()

_LENGTH_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# The version of the API, whether the provider may keep a prompt, and who may serve it.
_ABOUT_THE_ACCOUNT = ("anthropic_version", "store", "provider")
_READS = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens")
_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


@dataclass(frozen=True)
class Tokens:
    """The token counts of one model call. A count is None if the reply did not give it."""

    sent: int | None = None
    received: int | None = None
    """With those of reasoning."""
    cached: int | None = None
    written: int | None = None
    """To a cache. These and `cached` are among those sent."""
    lasting: int | None = None
    """Among `written`, those kept for an hour."""
    tier: str | None = None
    units: Mapping[str, int | None] = field(default_factory=dict)
    """Tokens with a rate of their own, and uses of hosted tools, by genai-prices' names."""
    iterations: tuple[tuple[str | None, int, int, int, int], ...] = ()
    """Billed steps that the counts leave out, as `Attribute.ITERATIONS` has them."""
    uncounted: str | None = None
    """What is billed too, in an amount that the reply does not give."""
    reasoning: int | None = None
    """Among those received."""


@dataclass
class ModelReply:
    """A model's reply in a provider-neutral form: its content, tool calls and usage."""

    content: Any
    tool_calls: list[Json] = field(default_factory=list)
    """Each with "id", "name" and "arguments": JSON text, or any text if it is "custom"."""
    usage: Tokens = field(default_factory=Tokens)
    model: str = ""
    style: str = ""
    """Where a format has several ways to say the same, the one that the reply used."""
    id: str = "0"
    """What the ids of the reply and of its items end in."""


class Api(ABC):
    """The base class of wire formats, which read and write replies. `dialect` edits requests."""

    operation = "chat"
    dialect = DIALECTS["chat"]
    settings: str | None = None
    """The key of the object that holds the temperature, if that is not the request itself."""
    says_done = False
    """Whether its server-sent events end in [DONE]."""
    needs_limit = False
    """Whether a request must say how long the reply may be."""

    @abstractmethod
    def read(self, body: Any) -> ModelReply: ...

    @abstractmethod
    def write(self, message: ModelReply) -> Any: ...

    def read_events(self, events: list[Json]) -> ModelReply:
        return self.read(events[-1])

    def write_events(self, message: ModelReply) -> Iterator[Json]:
        yield self.write(message)

    def edited(self, request: Json, edit: EditFunction) -> Json | None:
        """A copy of a request's body with an edit made, or None if that changes nothing."""
        return self.dialect.edited(request, edit)

    def cooled(self, request: Json) -> Json:
        given = request.get(self.settings) or {} if self.settings else request
        # Anthropic refuses the two together.
        cold = {k: v for k, v in given.items() if k not in ("top_p", "topP")} | {"temperature": 0}
        return request | {self.settings: cold} if self.settings else cold

    def asking(self, model: str, prompt: str, max_tokens: int, like: Json) -> Json:
        """Build a request for a prompt of ours, from `like`, one that the app sent to this API.

        Models differ in the settings that they take, so only those of `like` are sent. Another
        model than its own gets none that the API can do without.
        """
        request: Json = {key: like[key] for key in _ABOUT_THE_ACCOUNT if key in like}
        request |= {"model": model} | self._prompt(prompt)
        is_its_model = model == like["model"]
        if is_its_model or self.needs_limit:
            # The app's own limit is one that leaves its model room to reason.
            limits = filter(like.get, _LENGTH_LIMITS)
            request |= {key: max(like[key] * is_its_model, max_tokens) for key in limits}
        given = like.get(self.settings) or {} if self.settings else like
        can_cool = is_its_model and given.get("temperature") not in (None, 1)
        return self.cooled(request) if can_cool else request

    def _prompt(self, text: str) -> Json:
        key = self.dialect.messages
        return {key: [{"role": "user", "content": text}] if key == "messages" else text}


def openai_tokens(body: Json, sent: str, received: str) -> Tokens:
    usage = body.get("usage") or {}
    of_sent, of_received = (usage.get(f"{side}_details") or {} for side in (sent, received))
    # Gateways and other providers have their own places for these.
    cached = _first(of_sent | usage, *_READS)
    written = _first(of_sent | usage, *_WRITES)
    lifetimes = of_sent.get("cache_creation_token_details") or usage.get("cache_creation") or {}
    total = usage.get("total_tokens")
    counts = whole_counts(
        usage.get(sent, total),
        usage.get(received),
        total=total,
        cache=(cached or 0) + (written or 0),
        reasoning=of_received.get("reasoning_tokens") or 0,
    )
    sides = {"input": of_sent, "output": of_received}
    units = {f"{side}_audio_tokens": details.get("audio_tokens") for side, details in sides.items()}
    return Tokens(
        *counts,
        cached or of_sent.get("cached_tokens"),
        written,
        lifetimes.get("ephemeral_1h_input_tokens"),
        body.get("service_tier"),
        units,
        reasoning=of_received.get("reasoning_tokens"),
    )


def _first(counts: Json, *names: str) -> int | None:
    return next(filter(None, map(counts.get, names)), None)


def counts(usage: Tokens, sent: str, received: str, total: str = "total_tokens") -> Json:
    both = usage.sent or 0, usage.received or 0
    return {sent: both[0], received: both[1], total: sum(both)}


def without_none(request: Json) -> Json:
    return {key: value for key, value in request.items() if value is not None}
