"""Reading a model call's request and reply from the attributes of another tracer's span.

A tracer keeps messages as one text of JSON, as numbered attributes, as events, or in the body that
was sent. It may do several of these, and cut any of them short, so the fullest is taken.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tracemask._llm.dialects.dialect import tool_name
from tracemask._llm.dialects.loose import messages_in
from tracemask._llm.dialects.paths import get
from tracemask._llm.dialects.providers import suggested_by
from tracemask._llm.request import Message, ModelRequest, NotEditable, Tool
from tracemask_collector.foreign.content import parsed, with_details
from tracemask_collector.spans import Attribute, Span

UNREADABLE = (NotEditable, ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading raises, as a stored request may be cut short, redacted or of an unknown form."""

_Attributes = Mapping[str, Any]

_PROMPTS = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "llm.prompts")
_BODIES = ("input.value", "langfuse.observation.input", "gen_ai.prompt")
_REPLIES = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_REPLY_BODIES = ("output.value", "langfuse.observation.output")
_TOOLS = (Attribute.TOOLS, "llm.tools", "llm.request.functions")
# OpenInference puts each item of a list under one of these.
_WRAPPERS = ("message", "message_content", "tool_call", "tool", "json_schema")
_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def request_of(call: Span) -> ModelRequest | None:
    """The request of a foreign model call, or None if the tracer kept no messages."""
    attributes = with_details(call.attributes)
    readers: list[Callable[[], ModelRequest]] = [
        *(partial(_from_body, parsed(attributes.get(key))) for key in _BODIES),
        *(partial(_from_messages, _value(attributes, key)) for key in _PROMPTS),
        partial(_from_messages, list(_in_events(attributes))),
        partial(_from_messages, attributes.get("input.value")),
    ]
    found = []
    for reader in readers:
        with suppress(*UNREADABLE):
            found.append(reader())
    fullest = max(found, key=lambda request: len(request.messages), default=None)
    if fullest is None or not fullest.messages:
        return None
    messages, instructions = fullest.messages, parsed(attributes.get(Attribute.INSTRUCTIONS))
    if instructions and not any(message.role == "system" for message in messages):
        messages = (*messages_in([{"role": "system", "content": instructions}]), *messages)
    tools = next((request.tools for request in found if request.tools), tuple(_tools(attributes)))
    return replace(fullest, model=call.model, messages=messages, tools=tools)


def reply_of(call: Span) -> tuple[Message, ...]:
    """The messages with which a foreign model call was answered, if the tracer kept them."""
    attributes = with_details(call.attributes)
    for key in _REPLIES:
        with suppress(*UNREADABLE):
            return messages_in({"role": "assistant"} | each for each in _value(attributes, key))
    for key in _REPLY_BODIES:
        match parsed(attributes.get(key)):
            case {"role": str()} as message:
                with suppress(*UNREADABLE):
                    return messages_in([message])
    return ()


def _from_body(body: Any) -> ModelRequest:
    """Read what a tracer kept as the call's input: a provider's request, or a framework's."""
    if not isinstance(body, dict):
        return _from_messages(body if isinstance(body, list) else None)
    if "model" not in body and "messages" in body:
        return _from_messages(body["messages"], is_text_a_message=False)
    if (dialect := suggested_by(body)) is None:
        raise NotEditable
    return dialect.read(body)


def _from_messages(items: Any, *, is_text_a_message: bool = True) -> ModelRequest:
    match items:
        case [list(batch)]:
            items = batch
        case str() if not items.startswith(("{", "[")):  # which would be JSON, cut short
            items = [items]
    if not isinstance(items, list | tuple):
        raise NotEditable
    if not is_text_a_message and any(isinstance(item, str) for item in items):
        raise NotEditable  # a framework's objects, as Python prints them
    # Langfuse lists each tool's definition as a message.
    offered = [item for item in items if get(item, "content.type") == "function"]
    tools = (Tool(tool_name(item["content"]), item["content"]) for item in offered)
    return ModelRequest(None, messages_in(i for i in items if i not in offered), tuple(tools))


def _in_events(attributes: _Attributes) -> Iterator[dict[str, Any]]:
    events = attributes.get(Attribute.EVENTS)
    for event in events if isinstance(events, list) else ():
        match event:
            case {"name": str(name), "attributes": dict(details)} if name in _EVENTS:
                yield {"role": _EVENTS[name]} | details


def _tools(attributes: _Attributes) -> Iterator[Tool]:
    listed = (_value(attributes, key) for key in _TOOLS)
    for tool in next((each for each in listed if isinstance(each, list | tuple)), ()):
        yield Tool(tool_name(parsed(tool)), parsed(tool))


def _value(attributes: _Attributes, name: str) -> Any:
    """The value of an attribute, or else the one spread over keys such as `name.0.role`."""
    if name in attributes:
        return parsed(attributes[name])
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{name}."):
            *path, last = key[len(name) + 1 :].split(".")
            holder = tree
            for part in path:
                if not isinstance(holder.get(part), dict):
                    holder[part] = {}
                holder = holder[part]
            holder[last] = value
    return _gathered(tree) if tree else None


def _gathered(tree: Any) -> Any:
    """Turn numbered keys into lists, and drop the wrappers around their items."""
    if not isinstance(tree, dict):
        return tree
    if numbers := [key for key in tree if key.isdecimal()]:
        return [_gathered(tree[key]) for key in sorted(numbers, key=int)]
    if wrapper := next((key for key in _WRAPPERS if key in tree), None):
        return _gathered(tree[wrapper])
    return {key: _gathered(value) for key, value in tree.items()}
