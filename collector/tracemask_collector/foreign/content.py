"""The extraction of a foreign span's input and output from its attributes and their envelopes."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tracemask_collector.foreign import monocle
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.texts import nests_deeper

MAX_NESTING = 40

_Attributes = Mapping[str, Any]


class _Side(NamedTuple):
    """The attribute names under which tracers keep one side of a call: its input or its output."""

    openinference: str
    keys: tuple[str, ...]
    envelopes: tuple[str, ...]
    messages: str
    numbered_message: re.Pattern[str]


_INPUT = _Side(
    "input",
    (
        "traceloop.entity.input",
        "gen_ai.task.input",
        "gen_ai.tool.call.arguments",
        "gen_ai.retrieval.query.text",
    ),
    ("inputs", "input_str"),
    "gen_ai.input.messages",
    re.compile(r"(?:gen_ai\.prompt|llm\.input_messages)\.(\d{1,6})\.(?:message\.)?(role|content)"),
)
_OUTPUT = _Side(
    "output",
    (
        "traceloop.entity.output",
        "gen_ai.task.output",
        "gen_ai.tool.call.result",
        "gen_ai.retrieval.documents",
    ),
    ("outputs", "output"),
    "gen_ai.output.messages",
    re.compile(
        r"(?:gen_ai\.completion|llm\.output_messages)\.(\d{1,6})\.(?:message\.)?(role|content)"
    ),
)


def input_of(span: Span) -> Any:
    """Return the span's input as plain JSON, or None if the tracer kept none."""
    return _read(span, _INPUT)


def output_of(span: Span) -> Any:
    return _read(span, _OUTPUT)


def first_with_content(spans: Sequence[Span]) -> Span | None:
    return next((s for s in spans if input_of(s) is not None or output_of(s) is not None), None)


def fill_from_first(span: Span, sources: Sequence[Span]) -> None:
    """Set `span.input` and `span.output`, as tagged JSON, from the first source that has either."""
    sides = ((input_of(source), output_of(source)) for source in sources)
    values = next((pair for pair in sides if pair != (None, None)), (None, None))
    span.input, span.output = (None if v is None else dumps(_tagged(v)) for v in values)


def dumps(value: Any) -> str:
    """Serialise `value` as JSON, replacing lone surrogates.

    JSON inside an attribute can spell half a surrogate pair, which is not UTF-8.
    """
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _tagged(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_tagged(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "text": str(value)}
    if not isinstance(value, dict):
        return value
    members = {key: _tagged(item) for key, item in value.items()}
    return {"$": "map", "items": list(members.items())} if "$" in members else members


def with_details(attributes: _Attributes) -> _Attributes:
    """Return the attributes, together with the content that the span's events carry.

    The GenAI conventions let an event carry the messages in place of the span.
    """
    if monocle.MARK in attributes:
        return monocle.translated(attributes)
    events = attributes.get(Attribute.EVENTS)
    for event in events if isinstance(events, list) else ():
        match event:
            case {"name": "gen_ai.client.inference.operation.details", "attributes": dict(details)}:
                return {**details, **attributes}
    return attributes


def _read(span: Span, side: _Side) -> Any:
    attributes = with_details(span.attributes)
    # A model's messages say more plainly what its input.value holds as the framework's objects.
    if span.kind == "model" and (text := _lone_text(_messages(attributes, side))):
        return text
    if (value := attributes.get(f"{side.openinference}.value")) not in (None, ""):
        is_json = attributes.get(f"{side.openinference}.mime_type") == "application/json"
        return parsed(value) if is_json else value
    for key in side.keys:
        if (value := attributes.get(key)) not in (None, ""):
            is_openllmetry = "traceloop.span.kind" in attributes
            return _unwrapped(parsed(value), side) if is_openllmetry else parsed(value)
    messages = _messages(attributes, side)
    return _lone_text(messages) or messages or None


def parsed(value: Any) -> Any:
    """Parse a text that holds a JSON object, array or string. Return any other value as it is."""
    if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
        return value
    try:
        loaded = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return value if nests_deeper(loaded, MAX_NESTING) else loaded


def _unwrapped(value: Any, side: _Side) -> Any:
    """Take a value out of OpenLLMetry's envelope, if it is in one.

    OpenLLMetry wraps LangChain's values, and the arguments of a function that it decorates.
    """
    if not isinstance(value, dict) or "kwargs" not in value:
        return value
    if value.keys() == {"args", "kwargs"}:
        return lone_argument(value)
    wrapped = [value[key] for key in side.envelopes if key in value]
    return next((item for item in wrapped if item is not None), None) if wrapped else value


def lone_argument(value: Any) -> Any:
    """Unwrap `{"args": ..., "kwargs": ...}` to its only argument, or to None if it has none.

    Decorators keep a function's input as its `args` and `kwargs`. Any other value is returned as it
    is.
    """
    match value:
        case {"args": list(args), "kwargs": dict(kwargs)} if len(value) == 2:
            arguments = [*args, *kwargs.values()]
            return arguments[0] if len(arguments) == 1 else value if arguments else None
    return value


def _messages(attributes: _Attributes, side: _Side) -> Any:
    if whole := parsed(attributes.get(side.messages)):
        return whole
    messages: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := side.numbered_message.fullmatch(key):
            messages.setdefault(int(found[1]), {})[found[2]] = value
    return [messages[number] for number in sorted(messages)]


def _lone_text(messages: Any) -> str | None:
    """Return the text of the only message besides the app's instructions, or else None."""
    if not isinstance(messages, list | tuple) or not all(isinstance(m, dict) for m in messages):
        return None
    match [message for message in messages if message.get("role") not in ("system", "developer")]:
        case [{"content": str(text)}] | [{"parts": [{"type": "text", "content": str(text)}]}]:
            return text
    return None
