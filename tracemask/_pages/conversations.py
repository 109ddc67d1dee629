"""A span's input and output as people read them: messages by role, tool calls, and documents."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracemask._llm.dialects import foreign, request_of
from tracemask._llm.dialects.loose import messages_in
from tracemask._llm.request import Attachment, Message
from tracemask._report.wording import counted
from tracemask._values import content
from tracemask._values.classes import REPLY
from tracemask._values.encoding import Tree
from tracemask_collector.spans import Span
from tracemask_collector.texts import valid_unicode

_BLOCKS_AT_AN_END = 50
_CHARACTERS_AT_AN_END = 5_000
_ATTACHMENT_CHARACTERS = 600
_ENCODED = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{500,}=*")


class Block(NamedTuple):
    """A labelled piece of text on a page: a message, a tool call or a document."""

    label: str
    text: str


def input_blocks(span: Span) -> list[Block]:
    """Return a model call's prompt, or the messages and documents in another span's input."""
    request = request_of(span) if span.kind == "model" else None
    if request is None or not request.messages:
        return _in_value(span.input)
    names = ", ".join(tool.name for tool in request.tools)
    return [Block("tools offered", names)] * bool(names) + list(_said(request.messages))


def output_blocks(span: Span) -> list[Block]:
    reply = foreign.reply_of(span) if span.kind == "model" else ()
    return list(_said(reply)) or _in_value(span.output)


def abridged(blocks: list[Block]) -> list[Block]:
    """Keep the start and the end of a long conversation and of each text, and say what is not."""
    if (hidden := len(blocks) - 2 * _BLOCKS_AT_AN_END) > 0:
        gap = Block("…", f"[{counted(hidden, 'message')} not shown]")
        blocks = [*blocks[:_BLOCKS_AT_AN_END], gap, *blocks[-_BLOCKS_AT_AN_END:]]
    return [Block(valid_unicode(label), valid_unicode(shortened(text))) for label, text in blocks]


def shortened(text: str, at_an_end: int = _CHARACTERS_AT_AN_END) -> str:
    if (hidden := len(text) - 2 * at_an_end) <= 0:
        return text
    return (
        f"{text[:at_an_end]}\n… [{counted(hidden, 'character')} not shown] …\n{text[-at_an_end:]}"
    )


def transcript(blocks: Iterable[Block]) -> str:
    return "\n\n".join(f"{block.label}:\n{block.text}" for block in blocks)


def raw(stored: str | None) -> str:
    try:
        value = content.plain(content.without_generated(json.loads(stored or '""')))
    except foreign.UNREADABLE:
        return stored or ""
    return _ENCODED.sub(_in_place_of, _spelt(value))


def _in_place_of(encoded: re.Match[str]) -> str:
    """Name base64 by its size and checksum, so that two images still compare."""
    return f"[{len(encoded[0]):,} characters of data, {zlib.crc32(encoded[0].encode()):08x}]"


def _said(messages: Iterable[Message]) -> Iterator[Block]:
    for message in messages:
        if message.text or not (message.tool_calls or message.attachments):
            yield Block(message.role, message.text)
        yield from (_attached(message.role, each) for each in message.attachments)
        for call in message.tool_calls:
            given = call.arguments
            parsed = content.json_inside(given) if isinstance(given, str) else None
            yield Block(f"calls {call.name}", _spelt(given if parsed is None else parsed))


def _attached(role: str, attachment: Attachment) -> Block:
    text = _ENCODED.sub(_in_place_of, _spelt(attachment.block))
    return Block(f"{role}: {attachment.kind}", shortened(text, _ATTACHMENT_CHARACTERS))


def _in_value(stored: str | None) -> list[Block]:
    try:
        return list(_found(content.without_generated(json.loads(stored or "null"))))
    except foreign.UNREADABLE:
        return []


def _found(tree: Tree) -> Iterator[Block]:
    """Yield the replies, messages and documents that stand anywhere in a value."""
    if isinstance(tree, list):
        yield from (block for item in tree for block in _found(item))
    if not isinstance(tree, dict):
        return
    is_object = content.tag_of(tree) == "object"
    fields, cls = (tree["fields"], tree["type"].rpartition(":")[2]) if is_object else (tree, "")
    if is_object and tree["type"] == REPLY:
        yield from _said(messages_in([content.plain(fields) | {"role": "reply"}]))
    elif "role" in fields or cls.removesuffix("Chunk").endswith("Message"):
        role = content.plain(fields.get("role")) or cls.partition("Message")[0].lower()
        yield from _said(messages_in([content.plain(fields) | {"role": str(role or "message")}]))
    elif "page_content" in fields or (cls.endswith("Node") and "text" in fields):
        source = content.plain(fields.get("metadata")) or ""
        label = f"document {source and json.dumps(source, ensure_ascii=False)}".strip()
        yield Block(label, _spelt(content.plain(fields.get("page_content", fields.get("text")))))
    elif str(fields.get("type")).endswith(("_call", "_call_output")):
        yield from _said(messages_in([content.plain(fields)]))
    else:
        yield from (block for value in fields.values() for block in _found(value))


def _spelt(value: Tree) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
