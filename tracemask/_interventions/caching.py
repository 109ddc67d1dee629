"""The edits that get more of a prompt read from the provider's cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.clauses import digests, known_start
from tracemask._llm.models import facts_of
from tracemask._llm.request import CacheMark, Message, ModelRequest

TOOLS = -1
"""In place of a message's index: the tools' definitions, which come before all messages."""
_MOST_MARKS = 4
_BETWEEN = "\n\n"


def mark_for(request: ModelRequest) -> CacheMark | None:
    """A new cache mark as this request's model and API take it, or None if they take none."""
    facts = facts_of(request.model)
    if request.api in ("anthropic", "converse"):
        return CacheMark()
    if facts is None or request.api not in ("chat", "responses"):
        return None
    if facts.maker == "anthropic":  # behind a gateway
        return CacheMark(original={"cache_control": {"type": "ephemeral"}})
    breakpoint = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return CacheMark(original=breakpoint) if facts.caches == "at breakpoints" else None


@dataclass(frozen=True)
class Cache(RequestEdit):
    """An edit that adds cache marks or a cache key to a request."""

    changes_no_token: ClassVar[bool] = True

    after: int | None = None
    """The message that ends the fixed prefix, or `TOOLS`."""
    until: str = ""
    """The text with which that prefix ends, if it ends inside the message."""
    whole: Literal["request", "message"] | None = None
    """Where the mark goes that caches the whole prompt, for the next call of a conversation."""
    key: str | None = None
    fixed: tuple[int, ...] = field(default=(), repr=False)
    """Digests of the prefix's clauses, which find its end once other edits have shortened it."""

    def apply(self, request: ModelRequest) -> ModelRequest:
        if self.key:
            return replace(request, cache_key=request.cache_key or self.key)
        if (mark := mark_for(request)) is None or not request.messages:
            return request
        tools, messages = list(request.tools), list(request.messages)
        after, until = self._end_of_prefix(messages)
        if after == TOOLS and tools:
            tools[-1] = replace(tools[-1], cache_mark=tools[-1].cache_mark or mark)
        elif after is not None and 0 <= after < len(messages):
            messages[after] = _marked(messages[after], mark, until)
        if self.whole == "message":
            messages[-1] = _marked(messages[-1], mark)
        marked = replace(request, tools=tuple(tools), messages=tuple(messages))
        if self.whole == "request":
            marked = replace(marked, cache_mark=request.cache_mark or mark)
        return marked if _are_marks_taken(marked) else request

    @cached_property
    def _fixed(self) -> frozenset[int]:
        return frozenset(self.fixed)

    def _end_of_prefix(self, messages: Sequence[Message]) -> tuple[int | None, str]:
        """`after` and `until`, for as much of the fixed prefix as these messages still have."""
        if self.after is None or not self.fixed:
            return self.after, self.until
        fixed = self._fixed
        for place, message in reversed(list(enumerate(messages[: self.after + 1]))):
            if self.until and self.until in message.text:
                return place, self.until
            if self.until and (start := known_start(message.text, fixed)):
                return place, start
            if not self.until and not fixed.isdisjoint(digests(message.text)[:1]):
                return place, ""
        return TOOLS, ""


def _marked(message: Message, mark: CacheMark, until: str = "") -> Message:
    """Add a mark to a message: after the text `until` if it is given, or else at the end."""
    before, found, rest = message.text.partition(until) if until else (message.text, "", "")
    if until and not found:
        return message
    mark = replace(mark, after=len(before + found) if rest.strip() else None)
    if not message.text.strip() or any(each.after == mark.after for each in message.cache_marks):
        return message
    marks = sorted([*message.cache_marks, mark], key=lambda m: m.after or len(message.text))
    return replace(message, cache_marks=tuple(marks))


def _are_marks_taken(request: ModelRequest) -> bool:
    """Whether a provider takes a request's marks: few enough, and those for an hour first."""
    on_messages = (mark for message in request.messages for mark in message.cache_marks)
    marks = [*(tool.cache_mark for tool in request.tools), *on_messages, request.cache_mark]
    is_brief = [mark.lifetime != "1h" for mark in marks if mark]
    return len(is_brief) <= _MOST_MARKS and is_brief == sorted(is_brief)


@dataclass(frozen=True)
class Move(RequestEdit):
    """An edit that moves the parts of a message that vary to behind its fixed text."""

    message: int
    between: tuple[tuple[str, str], ...]
    """For each part, the fixed texts before and after it. An empty one is the message's start."""
    behind: str | None
    """The fixed text behind which the parts go. None: the end of the whole prompt."""

    def parts(self, text: str) -> tuple[str, list[str]]:
        """Return the text without the parts that move, and those parts."""
        moved = []
        for before, after in self.between:
            head, found, rest = text.partition(before) if before else ("", "", text)
            part, closing, tail = rest.partition(after)
            if closing and (found or not before) and part.strip():
                moved.append(part.strip())
                text = head + found + part[len(part.rstrip()) :] * bool(before) + closing + tail
        return text, moved

    def apply(self, request: ModelRequest) -> ModelRequest:
        messages = list(request.messages)
        if self.message >= len(messages):
            return request
        text, moved = self.parts(messages[self.message].text)
        if not moved or (self.behind is not None and self.behind not in text):
            return request
        added = _BETWEEN + "\n".join(moved)
        if self.behind is not None:
            text = text.replace(self.behind, self.behind + added, 1)
        messages[self.message] = replace(messages[self.message], text=text)
        if self.behind is None:
            messages[-1] = replace(messages[-1], text=messages[-1].text + added)
        return replace(request, messages=tuple(messages))
