"""Reading messages whose dialect is not known, as tracers and frameworks spell them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tracemask._llm.dialects.dialect import Dialect
from tracemask._llm.dialects.paths import Given, get, get_first
from tracemask._llm.dialects.providers import DIALECTS
from tracemask._llm.request import Message
from tracemask_collector.foreign.content import parsed

_CONTENT = ("content", "parts", "contents", "blocks", "output")
_DIALECT = Dialect(roles=DIALECTS["responses"].roles)
_SPEAKERS = ("system", "developer", "user", "human", "assistant", "ai", "model", "tool")


def messages_in(items: Iterable[Any]) -> tuple[Message, ...]:
    """Read a list of messages. Raises `NotEditable` if one of them names no speaker."""
    read = _DIALECT.read({"messages": [_regular(item) for item in items]})
    return tuple(replace(message, original=None) for message in read.messages)


def _regular(item: Any) -> Any:
    """Spell a message as OpenAI's chat API does, with Anthropic's blocks for tools' results."""
    match parsed(item):
        case {"lc": _, "id": [*_, str(cls)], "kwargs": dict(fields)}:  # serialised by LangChain
            item = {"role": cls.partition("Message")[0].lower()} | fields
        case {"type": str(role), "data": dict(fields)}:
            item = {"role": role} | fields
        case dict(lone) if len(lone) == 1 and next(iter(lone)) in _SPEAKERS:
            [(role, content)] = lone.items()
            item = {"role": role, "content": content}
    if not isinstance(item, dict):
        return item
    calls = item.get("tool_calls") or get(item, "additional_kwargs.tool_calls")
    return item | {"content": _content(get_first(item, _CONTENT)), "tool_calls": calls}


def _content(content: Any) -> Any:
    match parsed(content):
        case [{"type": "text" | "image" | "image_url" | "tool_use" | "tool_result"}, *_] as blocks:
            content = blocks  # some tracers keep a list of blocks as its JSON
    if isinstance(content, list | tuple) and all(isinstance(b, str | dict) for b in content):
        return [block if isinstance(block, str) else _block(block) for block in content]
    return _text(content)


def _block(block: Given) -> Given:
    match block:
        case {"type": "text", "content": text}:
            return {"type": "text", "text": _text(text)}
        case {"type": "tool_call_response"}:
            result = _text(get_first(block, ("response", "result")))
            return {"type": "tool_result", "tool_use_id": block.get("id") or "", "content": result}
    return block


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
