"""The content of a message, which is a text or a list of blocks, in any provider's spelling.

A block is a text, a tool's call or result, a cache mark, or else an attachment.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from tracemask._llm.dialects.paths import first_set, get, get_first, put, with_key
from tracemask._llm.request import Attachment, CacheMark, NotEditable, ToolCall

_KINDS = ("type", "block_type")
_TEXT_KINDS = (None, "text", "input_text", "output_text")
# A key that only a tool's result has, and the path to what the tool gave.
_RESULTS = {
    "tool_use_id": "content",  # Anthropic
    "toolResult": "toolResult.content",  # Bedrock
    "functionResponse": "functionResponse.response",  # Gemini, in either of its spellings
    "function_response": "function_response.response",
    "call_id": "content",  # AutoGen
}
_ANSWERED = ("tool_call_id", "tool_use_id", "call_id", "toolUseId", "id")
_CALL_HOLDERS = ("function", "custom", "toolUse", "functionCall", "function_call")
_CALL_IDS = ("call_id", "tool_call_id", "toolUseId", "id")
_ARGUMENTS = ("arguments", "args", "input", "tool_kwargs")
_CACHE_POINT = "cachePoint"  # Bedrock's mark, which is a block of its own
_MARKS = ("cache_control", "prompt_cache_breakpoint", _CACHE_POINT)
_BETWEEN_BLOCKS = "\n\n"


def as_blocks(content: Any) -> Any:
    """Wrap a string in a list of one text block, for a format whose content is never bare text."""
    return [{"text": content}] if isinstance(content, str) else content


def _is_text(block: Any) -> bool:
    if isinstance(block, str):
        return True
    return isinstance(get(block, "text"), str) and get_first(block, _KINDS) in _TEXT_KINDS


def _text_blocks(content: Any) -> dict[int, str]:
    blocks = enumerate(content) if isinstance(content, list) else ()
    return {n: b if isinstance(b, str) else get(b, "text") for n, b in blocks if _is_text(b)}


def text_of(content: Any) -> str:
    """Return a message's content as one text, leaving out the blocks that are not text."""
    is_plain = isinstance(content, str)
    return content if is_plain else _BETWEEN_BLOCKS.join(_text_blocks(content).values())


def with_text(blocks: list[Any], text: str) -> list[Any]:
    """Return a copy of the blocks, changed so that their texts together read as `text`.

    Each line stays in its block. A block that is left empty goes, as Anthropic refuses one, and its
    cache mark moves to the block before.
    """
    if not (old := _text_blocks(blocks)):
        raise NotEditable
    new, kept = _shared_out(old, text), list[Any]()
    for place, block in enumerate(blocks):
        if place not in old:
            if not is_cache_point(block) or (kept and not is_cache_point(kept[-1])):
                kept.append(block)
        elif new[place] == old[place]:
            kept.append(block)
        elif new[place].strip():
            is_bare = isinstance(block, str)
            kept.append(new[place] if is_bare else with_key(block, "text", new[place]))
        elif kept and (mark := mark_on(block)) and not mark_on(kept[-1]):
            kept[-1] = with_mark(kept[-1], mark)
    return kept


def _shared_out(old: dict[int, str], text: str) -> dict[int, str]:
    """Divide a text among the blocks that held `old`, by matching its lines with theirs."""
    if len(old) == 1:
        return dict.fromkeys(old, text)
    held = [(place, line) for place, own in old.items() for line in _filled_lines(own)]
    if not held:
        return old | {next(iter(old)): text}
    matcher = SequenceMatcher(None, [line for _, line in held], _filled_lines(text), autojunk=False)
    places = (
        held[min(start + n, max(end - 1, 0))][0]
        for _, start, end, first, last in matcher.get_opcodes()
        for n in range(last - first)
    )
    lines: dict[int, list[str]] = {place: [] for place in old}
    place = held[0][0]
    for line in text.split("\n"):
        place = next(places) if line.strip() else place
        lines[place].append(line)
    new = {place: "\n".join(own).strip("\n") for place, own in lines.items()}
    return {n: old[n] if new[n].split() == old[n].split() else new[n] for n in old}


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def divided(blocks: list[Any], after: int) -> tuple[list[Any], list[Any]]:
    """Divide blocks after so many characters of their text. A block's mark stays at its end."""
    for place, text in _text_blocks(blocks).items():
        if after <= len(text):
            block, head, tail = blocks[place], text[:after], text[after:]
            if not isinstance(block, Mapping) or not head.strip():
                break
            if not tail.strip():
                return blocks[: place + 1], blocks[place + 1 :]
            plain = {key: value for key, value in block.items() if key not in _MARKS}
            return [*blocks[:place], plain | {"text": head}], [
                {**block, "text": tail},
                *blocks[place + 1 :],
            ]
        after -= len(text) + len(_BETWEEN_BLOCKS)
    raise NotEditable


def results_in(content: Any) -> dict[int, str]:
    """The blocks that are tool results, by place, each with the path to what the tool gave."""
    return {
        place: _RESULTS[sign]
        for place, block in (enumerate(content) if isinstance(content, list) else ())
        if get(block, "type") in (None, "tool_result") and (sign := first_set(block, _RESULTS))
    }


def call_answered_by(result: Any, path: str = "") -> str | None:
    """The id of the call that a tool's result answers. `path`: as `results_in` gives it."""
    holder = get(result, path.rpartition(".")[0]) or result
    found = get_first(holder, _ANSWERED)
    return found if isinstance(found, str) else None


def result_text(result: Any) -> str:
    """Return a tool's result as text.

    Gemini takes an object, which usually wraps one text. Bedrock takes JSON as a block.
    """
    if isinstance(result, list) and (data := [b["json"] for b in result if get(b, "json")]):
        return json.dumps(data[0], ensure_ascii=False)
    if not isinstance(result, Mapping):
        return text_of(result)
    [lone] = result.values() if len(result) == 1 else [None]
    return lone if isinstance(lone, str) else json.dumps(result, ensure_ascii=False)


def with_result(block: Any, path: str, text: str) -> Any:
    """Return a tool result's block with `text` as the result, in the form that it had."""
    was = get(block, path)
    if text == result_text(was):
        return block
    result: Any = text
    if isinstance(was, Mapping):
        result = {next(iter(was)) if len(was) == 1 else "output": text}
    elif isinstance(was, list):
        result = with_text([{"text": ""} if get(b, "json") else b for b in was], text)
    return put(block, path, result) if isinstance(block, dict) else with_key(block, path, result)


def tool_call_in(block: Any) -> ToolCall | None:
    """Read a block, or an item or an entry of `tool_calls`, as a call of a tool if it is one."""
    call = get_first(block, _CALL_HOLDERS) or block
    name = get(call, "name") or get(call, "tool_name")
    arguments = first_set(call, _ARGUMENTS) if isinstance(name, str) else None
    if arguments is None and (call is block or not name):
        return None
    id = get_first(call, _CALL_IDS) or get_first(block, _CALL_IDS)
    return ToolCall(id, name, get(call, arguments))


def attachments_in(content: Any) -> Iterator[Attachment]:
    """Yield the blocks that are not text, a tool's call or result, or a cache mark."""
    for block in content if isinstance(content, list) else ():
        is_known = _is_text(block) or first_set(block, (*_RESULTS, _CACHE_POINT, "json"))
        if not is_known and not tool_call_in(block):
            keys = block if isinstance(block, Mapping) else ()
            kind = get_first(block, _KINDS) or next(iter(keys), type(block).__name__)
            yield Attachment(str(kind), block)


def mark_on(holder: Any) -> CacheMark | None:
    """The cache mark that a block, a tool or a whole request carries."""
    if (key := first_set(holder, _MARKS)) is None:
        return None
    return CacheMark(get(holder, f"{key}.ttl"), original={key: get(holder, key)}, is_read=True)


def with_mark(holder: Any, mark: CacheMark) -> Any:
    """Return a copy of a block or a tool with a cache mark, spelt as where it was read."""
    if mark.original is None or not isinstance(holder, Mapping):
        raise NotEditable
    return {**holder, **mark.original}


def is_cache_point(block: Any) -> bool:
    return get(block, _CACHE_POINT) is not None


def marks_in(blocks: list[Any]) -> Iterator[CacheMark]:
    """Yield the cache marks of one message's blocks, each with its place in their text."""
    for place, block in enumerate(blocks):
        if mark := mark_on(block):
            is_last = all(map(is_cache_point, blocks[place + 1 :]))
            yield mark if is_last else replace(mark, after=len(text_of(blocks[: place + 1])))


def owners(content: list[Any], results: Mapping[int, str]) -> list[int | None]:
    """For each block, the place of the tool result that it is read with, or else None.

    A cache point goes with the block that it follows.
    """
    found: list[int | None] = []
    for place, block in enumerate(content):
        is_attached = found and is_cache_point(block)
        found.append(found[-1] if is_attached else place if place in results else None)
    return found
