"""A prompt as a provider's cache sees it: a chain of ever longer prefixes, with no text."""

from __future__ import annotations

import re
import zlib
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tracemask._llm.dialects import request_of
from tracemask._llm.request import CacheMark, Message, ModelRequest
from tracemask_collector.spans import Span

_STRIDE = 128
"""Bytes between two prefixes, where no block ends."""
_CHECKSUM_BITS = 32
_ATTACHMENT = 3000
"""The bytes of text that an image or a file counts as, since it is not billed by its size."""
_LEAST_TOKENS = 256
"""A shorter prompt is not read, as no cache would save much of it."""
_REMEMBERED = 20_000
_APIS_WITH_MARKS = ("anthropic", "converse")
# Part of such a prompt is held by the provider, so only its own counts can tell what was cached.
_REFERS_BACK = re.compile(r'"(previous_response_id|conversation|cachedContent)": ?["{]')

Prefix = int
"""A length in bytes and a checksum, in one number. A longer prefix is the larger."""


def size_of(prefix: Prefix) -> int:
    """The length of a prefix, in bytes."""
    return prefix >> _CHECKSUM_BITS


def of_size(size: int) -> Prefix:
    """A stand-in for any prefix of so many bytes."""
    return size << _CHECKSUM_BITS


class Mark(NamedTuple):
    """A cache mark, and the prefix that it ends."""

    prefix: Prefix
    is_lasting: bool
    """It is to be kept for an hour."""


class Block(NamedTuple):
    """A tool's definition, a message, or the part of one that a cache mark ends."""

    text: str
    mark: CacheMark | None = None
    hidden: int = 0
    """The bytes that its attachments count as."""


@dataclass(frozen=True, eq=False, slots=True)
class Prefixes:
    """The prefixes of one prompt, the shortest first."""

    chain: Sequence[Prefix]
    """One at every stride. Two prompts that start alike have chains that start alike."""
    blocks: Sequence[Prefix]
    """One at the end of each block. The last is the whole prompt."""
    marks: tuple[Mark, ...]
    takes_marks: bool
    """It was sent to an API that caches only what is marked."""
    has_key: bool

    @property
    def whole(self) -> Prefix:
        return self.blocks[-1]

    @classmethod
    def of(cls, request: ModelRequest) -> Prefixes | None:
        """Read a request's prompt in the order in which providers do. None if it is empty."""
        chain, ends, marks = array("Q"), array("Q"), []
        size = checksum = 0
        for block in blocks_of(request):
            text, start = memoryview(block.text.encode(errors="replace")), 0
            for end in range(_STRIDE - size % _STRIDE, len(text) + 1, _STRIDE):
                checksum, start = zlib.crc32(text[start:end], checksum), end
                chain.append((size + end) << _CHECKSUM_BITS | checksum)
            size, checksum = size + len(text) + block.hidden, zlib.crc32(text[start:], checksum)
            ends.append(size << _CHECKSUM_BITS | checksum)
            if block.mark:
                marks.append(Mark(ends[-1], block.mark.lifetime == "1h"))
        if request.cache_mark and ends:
            marks.append(Mark(ends[-1], request.cache_mark.lifetime == "1h"))
        takes_marks = request.api in _APIS_WITH_MARKS
        return (
            cls(chain, ends, tuple(marks), takes_marks, bool(request.cache_key)) if ends else None
        )


def blocks_of(request: ModelRequest) -> Iterator[Block]:
    """Yield a request's tools and then its messages, as text."""
    for tool in request.tools:
        yield Block(str(_unmarked(tool.definition)), tool.cache_mark)
    for message in request.messages:
        yield from _parts_of(message)


def bytes_in(request: ModelRequest) -> int:
    """The length of a request's whole prompt."""
    return sum(len(b.text.encode(errors="replace")) + b.hidden for b in blocks_of(request))


def _parts_of(message: Message) -> Iterator[Block]:
    calls = "".join(f" {call.id} {call.name} {call.arguments}" for call in message.tool_calls)
    attached = "".join(
        f" {zlib.crc32(repr(_unmarked(a.block)).encode())}" for a in message.attachments
    )
    opening, start, last = f"\n{message.role}{attached}: ", 0, None
    for mark in message.cache_marks:
        if mark.after is None or mark.after >= len(message.text):
            last = mark
        else:
            yield Block(opening + message.text[start : mark.after], mark)
            opening, start = "", mark.after
    hidden = _ATTACHMENT * len(message.attachments)
    yield Block(opening + message.text[start:] + calls, last, hidden)


def _unmarked(block: Any) -> Any:
    return (
        {k: v for k, v in block.items() if k != "cache_control"} if type(block) is dict else block
    )


class Marking(Protocol):
    """A hashable edit that adds cache marks."""

    def apply(self, request: ModelRequest) -> ModelRequest: ...


_known: dict[object, Prefixes | None] = {}


def whole_request_of(call: Span) -> ModelRequest | None:
    """The request of a stored model call, unless the provider holds part of its prompt."""
    stored = call.input or "", str(call.attributes.get("input.value"))
    return None if any(map(_REFERS_BACK.search, stored)) else request_of(call)


def prefixes_of(call: Span, marking: Marking | None = None) -> Prefixes | None:
    """The prefixes of a stored model call. None if its prompt is short, or not all there."""
    if (call.input_tokens or 0) < _LEAST_TOKENS or call.model_calls != 1:
        return None
    key = call.trace_id, call.span_id, call.start_ns, marking
    try:
        return _known[key]
    except KeyError:
        request = whole_request_of(call)
        found = Prefixes.of(marking.apply(request) if marking else request) if request else None
        if len(_known) >= _REMEMBERED:
            _known.clear()
        return _known.setdefault(key, found)
