"""A prompt as the provider sees it: blocks of words, in the order in which it caches them."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracemask_bite_proofs.scripted.calls import Call, at, listed

_SYSTEM = ("system", "instructions", "systemInstruction.parts")
_MARKS = ("cache_control", "prompt_cache_breakpoint")
_INNER = ("content", "parts", "output", "toolResult.content")
_STRUCTURED = ("function", "custom", "toolUse", "functionCall", "functionResponse.response", "json")
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_TOKENS_OF_A_FILE = 85


@dataclass(frozen=True)
class Block:
    """A text, a tool's definition, a call or a file in a prompt."""

    role: str
    words: Sequence[str]
    mark: str | None = None
    """The lifetime of the cache mark that follows it, such as "5m"."""


def prompt_of(call: Call) -> list[Block]:
    """Read a request's tools, system prompt and messages."""
    body, blocks = call.body, list[Block]()
    for tool in listed(at(body, "tools", "toolConfig.tools")):
        if "cachePoint" in tool:
            _add(blocks, "tools", tool)
        else:
            definition = {key: value for key, value in tool.items() if key not in _MARKS}
            blocks.append(Block("tools", json.dumps(definition).split(), _mark(tool, *_MARKS)))
    _add(blocks, "system", at(body, *_SYSTEM))
    _add(blocks, "user", at(body, "messages", "contents", "input", "prompt"))
    if blocks and (mark := _mark(body, "cache_control")):
        blocks[-1] = replace(blocks[-1], mark=blocks[-1].mark or mark)
    return blocks


def tokens_of(prompt: Sequence[Block]) -> Iterator[str]:
    """Yield a prompt's tokens. Each is tagged with its role, which is part of a cached prefix."""
    for block in prompt:
        if block.words:
            yield f"{block.role}:{block.words[0]}"
            yield from block.words[1:]


def size_of(prompt: Sequence[Block]) -> int:
    return sum(len(block.words) for block in prompt)


def _add(blocks: list[Block], role: str, part: Any) -> None:
    """Append the blocks of a message, or of any part of one."""
    if isinstance(part, list):
        for each in part:
            _add(blocks, role, each)
    elif isinstance(part, dict):
        role = part.get("role", role)
        if (inner := at(part, "text", *_INNER)) is not None or "role" in part:
            _add(blocks, role, [inner, part.get("tool_calls")])
        elif words := _words(part):
            blocks.append(Block(role, words))
        if blocks and (mark := _mark(part, *_MARKS, "cachePoint")):
            blocks[-1] = replace(blocks[-1], mark=mark)
    elif part is not None:
        blocks.append(Block(role, str(part).split()))


def _words(part: dict[str, Any]) -> list[str]:
    """The tokens of a block that is no text. Reasoning that is sent back costs nothing."""
    if part.get("type") in _REASONING or part.keys() & {"cachePoint", "reasoningContent"}:
        return []
    if call := at(part, *_STRUCTURED) or ("name" in part and part):
        said = at(call, "arguments", "input", "args") if at(call, "name") else call
        text = said if isinstance(said, str) else json.dumps(said)
        return f"{at(call, 'name') or ''} {text}".split()
    file = json.dumps({key: value for key, value in part.items() if key not in _MARKS})
    return [str(zlib.crc32(file.encode()))] * _TOKENS_OF_A_FILE


def _mark(holder: dict[str, Any], *keys: str) -> str | None:
    mark = at(holder, *keys)
    return None if mark is None else at(mark, "ttl") or "5m"
