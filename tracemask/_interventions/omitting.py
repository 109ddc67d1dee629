"""Leaving texts, messages and tools out of a request, so that a provider still takes the rest.

A cache mark on what is left out moves back to whatever precedes it.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from tracemask._llm.request import CacheMark, Message, ModelRequest, Tool


def without_tool(request: ModelRequest, name: str) -> ModelRequest:
    kept: list[Tool] = []
    for tool in request.tools:
        if tool.name != name:
            kept.append(tool)
        elif tool.cache_mark:
            _mark_last(kept, [], tool.cache_mark)
    return replace(request, tools=tuple(kept))


def without_messages(request: ModelRequest, places: Container[int]) -> ModelRequest:
    tools, kept = list(request.tools), list[Message]()
    for place, message in enumerate(request.messages):
        if place not in places:
            kept.append(message)
        elif message.cache_marks:
            _mark_last(tools, kept, message.cache_marks[0])
    return replace(request, tools=tuple(tools), messages=tuple(kept))


def with_shorter_texts(request: ModelRequest, shorten: Callable[[str], str]) -> ModelRequest:
    """Shorten the text of every message, and leave out a message of which nothing remains.

    One that the conversation cannot do without keeps its text.
    """
    tools, kept = list(request.tools), list[Message]()
    for place, message in enumerate(request.messages):
        text = shorten(message.text)
        is_empty = not text.strip()
        if text == message.text or (is_empty and _needs_its_text(request, place, kept)):
            kept.append(message)
            continue
        has_more = bool(message.attachments or message.tool_calls)
        # The line breaks at its edges stay as they were, as they do when the source is edited.
        opening, _, closing = message.text.partition(message.text.strip("\n") or "\n")
        marks = []
        for mark in message.cache_marks:
            before = opening + shorten(message.text[: mark.after]).strip("\n")
            if has_more or before.strip():
                marks.append(mark if mark.after is None else replace(mark, after=len(before)))
            else:
                _mark_last(tools, kept, mark)
        if has_more or not is_empty:
            text = "" if is_empty else opening + text.strip("\n") + closing
            kept.append(replace(message, text=text, cache_marks=tuple(marks)))
    return replace(request, tools=tuple(tools), messages=tuple(kept))


def _needs_its_text(request: ModelRequest, place: int, earlier: Sequence[Message]) -> bool:
    """Whether a provider would refuse the conversation without this message, or its text."""
    message = request.messages[place]
    before = next((each.role for each in reversed(earlier) if each.role != "system"), None)
    after = next((each for each in request.messages[place + 1 :] if each.role != "system"), None)
    if message.role == "assistant":
        # Reasoning must be followed by what it led to.
        return not message.tool_calls and (before == "reasoning" or bool(message.attachments))
    if message.role == "user" and not message.attachments and before not in ("user", "tool"):
        # A reply and a tool's call each need a turn to answer. Bedrock needs one to start with.
        is_opening = before is None and request.api == "converse"
        return after is None or bool(after.tool_calls) or (is_opening and after.role != "user")
    return message.role == "tool"


def _mark_last(tools: list[Tool], messages: list[Message], mark: CacheMark) -> None:
    """End the last message, or else the last tool, in a cache mark, unless it has one."""
    mark = replace(mark, after=None)
    if messages:
        if all(each.after is not None for each in messages[-1].cache_marks):
            messages[-1] = replace(messages[-1], cache_marks=(*messages[-1].cache_marks, mark))
    elif tools:
        tools[-1] = replace(tools[-1], cache_mark=tools[-1].cache_mark or mark)
