"""A request to a model, in a form that is the same for every provider and framework."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CacheMark:
    """A request that the provider cache the prompt up to some point."""

    lifetime: str | None = None
    """Such as "1h". None is the provider's default."""
    after: int | None = None
    """In a message, how many characters of its text come before the mark. None: all of it."""
    original: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    """The key and value that spell it."""
    is_read: bool = field(default=False, repr=False, compare=False)
    """It was in the request as given, and no edit added it."""


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool, as a later request repeats it."""

    id: str | None
    name: str
    arguments: Any
    """JSON, or text that spells it."""


@dataclass(frozen=True)
class Attachment:
    """A part of a message that is no text: an image, a file, a sound or signed reasoning."""

    kind: str
    """The provider's word for it, such as "image_url"."""
    block: Any = field(repr=False)


@dataclass(frozen=True)
class Message:
    """One speaker's turn, or one tool's result, however the provider groups those.

    An edit may change its text, and add a cache mark at its end. The rest is sent as it was.
    """

    role: str
    """"system", "user", "assistant" or "tool", unless the provider has a role of its own."""
    text: str
    original: Any = field(default=None, repr=False)
    """What it was read from."""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """For a tool's result, the id of the call that it answers."""
    attachments: tuple[Attachment, ...] = ()
    cache_marks: tuple[CacheMark, ...] = ()


@dataclass(frozen=True)
class Tool:
    """A tool that a request offers to the model."""

    name: str
    definition: Any
    """As the provider or framework spells it."""
    cache_mark: CacheMark | None = None


@dataclass(frozen=True)
class ModelRequest:
    """What a model is asked. Edit it with `dataclasses.replace`.

    A system prompt is a message, wherever it is sent.
    """

    model: str | None
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    effort: str | None = None
    """How hard a reasoning model is asked to think, such as "low"."""
    output_limit: int | None = None
    """The most tokens that the reply may have."""
    cache_mark: CacheMark | None = None
    """A mark that the provider puts at the end of the prompt."""
    cache_key: str | None = None
    """A name that sends requests with the same prefix to the same cache."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that only some models take, such as "temperature", by their names in the dialect."""
    limit_key: str | None = None
    """Which of the dialect's `limits` holds the output limit."""
    api: str | None = field(default=None, compare=False)
    """The name of its dialect, if that is a provider's own."""


EditFunction = Callable[[ModelRequest], ModelRequest]


class NotEditable(Exception):
    """The request cannot be read, or has no way to say what the edit asks for."""
