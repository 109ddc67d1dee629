"""Dividing a step's prompts into their parts, and finding what keeps fixed text from the cache."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from tracemask._llm import fixed_text
from tracemask._llm.fixed_text import Stretch
from tracemask._llm.prefixes import Prefixes, bytes_in
from tracemask._llm.request import Message, ModelRequest
from tracemask._report.spending.results import Part

_LOOKED_AT = 24
_COMPARED = 5
_HEAD = 300
"""The characters at the start of a user's message in which a time or an id counts as a header."""


class Break(NamedTuple):
    """The first thing that varies before a long fixed text."""

    where: str
    line: str
    is_seen_to_vary: bool
    bytes_behind: int


@dataclass(frozen=True)
class Anatomy:
    """One prompt, taken apart."""

    pieces: list[tuple[Part, int]]
    """The bytes of each piece, in the order in which a provider reads them."""
    broken_by: Break | None
    mended: ModelRequest
    """The request, with what breaks its prefix moved to the end."""
    fixed_start: ModelRequest
    """The start of `mended` that is the same whatever the input."""


class Template:
    """What the prompts of one step have in common."""

    def __init__(self, requests: Sequence[ModelRequest]) -> None:
        self._openings = list(_openings(requests))
        self._is_compared = len(self._openings) > 1
        self._shared = fixed_text.shared_messages(self._openings) if self._is_compared else 0
        self._texts: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
        self._orders: dict[frozenset[str], set[tuple[str, ...]]] = defaultdict(set)
        for request in requests:
            names = tuple(tool.name for tool in request.tools)
            self._orders[frozenset(names)].add(names)
            for place, message in enumerate(self._written_by_the_app(request)):
                self._texts[place, message.role][message.text] = None
        self._sentences = lru_cache(4 * _LOOKED_AT)(fixed_text.sentences_in)
        self._stretches: dict[tuple[int, str, str], list[Stretch]] = {}
        self._starts = Counter(_key(self.anatomy(each).fixed_start) for each in self._openings)

    def warm_bytes(self, anatomy: Anatomy) -> int:
        """The bytes of a prompt's fixed start, if other inputs send it too or may be taken to."""
        is_warm = not self._is_compared or self._starts[_key(anatomy.fixed_start)] > 1
        return bytes_in(anatomy.fixed_start) if is_warm else 0

    def anatomy(self, request: ModelRequest) -> Anatomy:
        own = self._written_by_the_app(request)
        stretches = [self._stretches_of(place, message) for place, message in enumerate(own)]
        flat = [(place, stretch) for place, each in enumerate(stretches) for stretch in each]
        last = max(
            (n for n, (_, stretch) in enumerate(flat) if stretch.is_worth_caching), default=0
        )
        moved = [(place, stretch) for place, stretch in flat[:last] if not stretch.is_fixed]
        messages, start = list(request.messages), []
        for place, message in enumerate(own):
            kept = [stretch for stretch in stretches[place] if (place, stretch) not in moved]
            if len(kept) < len(stretches[place]):
                messages[place] = replace(message, text=_text(message, kept))
        for place, message in enumerate(own):
            kept = [stretch for stretch in stretches[place] if (place, stretch) not in moved]
            fixed = list(takewhile(lambda stretch: stretch.is_fixed, kept))
            start.append(Message(message.role, _text(message, fixed)))
            if len(fixed) < len(kept):
                break
        if moved:
            messages.append(
                Message("user", "\n".join(_text(own[p], [stretch]) for p, stretch in moved))
            )
        tools, broken = request.tools, self._break(own, flat, moved)
        if len(self._orders[frozenset(tool.name for tool in tools)]) > 1:
            tools = tuple(sorted(tools, key=lambda tool: tool.name))
        mended = replace(request, messages=tuple(messages), tools=tools)
        fixed_start = replace(mended, messages=tuple(each for each in start if each.text))
        if tools is not request.tools:
            names = ", ".join(tool.name for tool in request.tools)
            broken = Break("the order of the tools", names, True, bytes_in(fixed_start))
        return Anatomy(list(_pieces(request, stretches)), broken, mended, fixed_start)

    def _written_by_the_app(self, request: ModelRequest) -> tuple[Message, ...]:
        """The messages that may hold fixed text: all up to the first of the user's that varies."""
        later = enumerate(request.messages[self._shared :], self._shared)
        first = next((place for place, message in later if message.role != "system"), None)
        if first is None:
            return request.messages
        return request.messages[: first + (request.messages[first].role == "user")]

    def _stretches_of(self, place: int, message: Message) -> list[Stretch]:
        key = place, message.role, message.text
        if key not in self._stretches:
            self._stretches[key] = self._divided(place, message)
        return self._stretches[key]

    def _divided(self, place: int, message: Message) -> list[Stretch]:
        """Divide a text by comparing it with others from the same place that are like it."""
        text = message.text
        others = (
            each for each in islice(self._texts[place, message.role], _LOOKED_AT) if each != text
        )
        own = self._sentences(text)
        shared = Counter({each: len(own & self._sentences(each)) for each in others})
        # The nearest, since a step may have several templates that share only a word or two.
        if peers := [each for each, count in shared.most_common(_COMPARED) if count]:
            return list(fixed_text.stretches_of([text, *peers]))
        is_fixed = message.role == "system" or place < self._shared
        if is_fixed and not self._is_compared:
            return list(fixed_text.stretches_by_looks(text))
        return [Stretch(0, len(text), is_fixed)]

    def _break(
        self,
        own: Sequence[Message],
        flat: list[tuple[int, Stretch]],
        moved: list[tuple[int, Stretch]],
    ) -> Break | None:
        if moved:
            place, stretch = moved[0]
            message = own[place]
            where = "the system prompt" if message.role == "system" else f"message {place + 1}"
            behind = sum(r.end - r.start for _, r in flat[flat.index(moved[0]) :] if r.is_fixed)
            is_seen = len(self._texts[place, message.role]) > 1
            return Break(where, _text(message, [stretch]).partition("\n")[0], is_seen, behind)
        if self._is_compared or not own or own[0].role == "system":
            return None
        text = own[0].text  # a lone message, of which nothing shows how much is fixed
        first = next(
            (stretch for stretch in fixed_text.stretches_by_looks(text) if not stretch.is_fixed),
            None,
        )
        if first and first.start < _HEAD and len(text) - first.end >= fixed_text.WORTH_CACHING:
            return Break("message 1", _text(own[0], [first]), False, len(text) - first.end)
        return None


def _openings(requests: Sequence[ModelRequest]) -> Iterator[ModelRequest]:
    """Yield the requests that do not repeat or continue an earlier one."""
    sent: set[int] = set()
    for request in requests:
        if prefixes := Prefixes.of(request):
            if sent.isdisjoint(prefixes.blocks):
                yield request
            sent.add(prefixes.whole)


def _key(request: ModelRequest) -> int:
    prefixes = Prefixes.of(request)
    return prefixes.whole if prefixes else 0


def _text(message: Message, stretches: Sequence[Stretch]) -> str:
    return "\n".join(message.text[stretch.start : stretch.end] for stretch in stretches)


def _pieces(
    request: ModelRequest, stretches: Sequence[Sequence[Stretch]]
) -> Iterator[tuple[Part, int]]:
    yield "tools", bytes_in(ModelRequest(None, tools=request.tools))
    roles = [message.role for message in request.messages]
    answered = max((n for n, role in enumerate(roles) if role == "assistant"), default=-1)
    for place, message in enumerate(request.messages):
        size = bytes_in(ModelRequest(None, (message,)))
        varying: Part = "history" if place <= answered else "new_input"
        if message.role == "tool":
            varying = "tool_results"
        elif message.role == "system":
            varying = "new_input"
        own = stretches[place] if place < len(stretches) else ()
        ends = [*(stretch.start for stretch in own[1:]), len(message.text)]
        for stretch, end in zip(own, ends, strict=False):
            length = len(message.text[stretch.start : end].encode(errors="replace"))
            yield "instructions" if stretch.is_fixed else varying, length
            size -= length
        is_all_fixed = own and own[-1].is_fixed and not message.attachments
        yield "instructions" if is_all_fixed else varying, size
