"""The edits that stand for making an app cheaper, which only `trim` tries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from tracemask._interventions.intervention import OutputEdit, RequestEdit, Site
from tracemask._interventions.omitting import with_shorter_texts, without_messages, without_tool
from tracemask._llm.fitting import with_effort
from tracemask._llm.request import ModelRequest, ToolCall
from tracemask._values import content
from tracemask._values.encoding import Tree

_BLANK_LINE = re.compile(r"\n[ \t]*(?:[-=*_]{3,}[ \t]*)?\n\s*")


@dataclass(frozen=True)
class Effort(RequestEdit):
    """An edit that sets a request's reasoning effort."""

    level: str

    def apply(self, request: ModelRequest) -> ModelRequest:
        return with_effort(request, self.level)


@dataclass(frozen=True)
class Brief(RequestEdit):
    """An edit that asks for a reply of at most so many words.

    The sentence ends the first message, so that a conversation's prefix stays cached.
    """

    words: int

    @property
    def sentence(self) -> str:
        return f"Reply in at most {self.words} words."

    def apply(self, request: ModelRequest) -> ModelRequest:
        if not request.messages or request.messages[0].role not in ("system", "user"):
            return request
        first, *rest = request.messages
        return replace(
            request, messages=(replace(first, text=f"{first.text}\n\n{self.sentence}"), *rest)
        )


@dataclass(frozen=True)
class Clip(RequestEdit):
    """An edit that keeps only the first characters of each result of one tool."""

    tool: str
    characters: int

    def apply(self, request: ModelRequest) -> ModelRequest:
        messages = list(request.messages)
        for place, tool in tool_results(request):
            if tool == self.tool and len(text := messages[place].text) > self.characters:
                messages[place] = replace(messages[place], text=text[: self.characters])
        return replace(request, messages=tuple(messages))


def tool_results(request: ModelRequest) -> Iterator[tuple[int, str]]:
    """Yield the index of each tool's result, and the tool's name. Without ids, they go in turn."""
    waiting: list[ToolCall] = []
    for place, message in enumerate(request.messages):
        waiting += message.tool_calls
        if message.role == "tool" and waiting:
            call = next((each for each in waiting if each.id == message.call_id), waiting[0])
            waiting.remove(call)
            yield place, call.name


@dataclass(frozen=True)
class WithoutTool(RequestEdit):
    """An edit that removes one tool's definition from a request."""

    name: str

    def apply(self, request: ModelRequest) -> ModelRequest:
        return without_tool(request, self.name)


@dataclass(frozen=True)
class WithoutPassage(RequestEdit):
    """An edit that removes a passage from a request's messages, and any message that it empties."""

    text: str
    """Whole lines."""

    def apply(self, request: ModelRequest) -> ModelRequest:
        passage = re.compile(rf"^{re.escape(self.text)}$\n*", re.MULTILINE)
        return with_shorter_texts(request, partial(passage.sub, ""))


@dataclass(frozen=True)
class LastTurns(RequestEdit):
    """An edit that keeps only the last `count` turns before the one being answered.

    System messages stay.
    """

    count: int

    def apply(self, request: ModelRequest) -> ModelRequest:
        starts = turn_starts(request)
        if len(starts) <= self.count + 1:
            return request
        earlier = range(starts[0], starts[-self.count - 1])
        return without_messages(
            request, {n for n in earlier if request.messages[n].role != "system"}
        )


def turn_starts(request: ModelRequest) -> list[int]:
    """Return the index of each user message that starts a turn of the conversation.

    One that follows another user message, or a tool's result, starts none.
    """
    roles = [None, *(message.role for message in request.messages)]
    return [
        place
        for place, message in enumerate(request.messages)
        if message.role == "user"
        and (message.text or message.attachments)
        and roles[place] not in ("user", "tool")
    ]


@dataclass(frozen=True)
class PromptList:
    """The place of a list in a prompt: lines or paragraphs that vary, between two fixed texts."""

    message: int
    """Its place in the request."""
    opening: str
    closing: str
    """Each starts a line. If empty, it is the edge of the message."""

    def parts(self, text: str) -> tuple[str, list[str], str] | None:
        """Split a text into what precedes the list, its items with their separators, and the rest.

        Return None if the opening or the closing is not found.
        """
        closing = rf"\s*^{re.escape(self.closing)}" if self.closing else r"\s*\Z"
        opened = re.search(rf"^{re.escape(self.opening)}\s*", text, re.MULTILINE)
        closed = opened and re.compile(rf"(?<!\s){closing}", re.MULTILINE).search(
            text, opened.end()
        )
        if not opened or not closed:
            return None
        body = text[opened.end() : closed.start()]
        gaps = list(_BLANK_LINE.finditer(body)) or list(re.finditer(r"\n(?=\S)", body))
        cuts = [0, *(gap.start() for gap in gaps), len(body)]
        items = [body[start:end] for start, end in pairwise(cuts)]
        return text[: opened.end()], items, text[closed.start() :]


@dataclass(frozen=True)
class FirstInPrompt(RequestEdit):
    """An edit that keeps only the first `count` items of a list in a prompt."""

    where: PromptList
    count: int

    def apply(self, request: ModelRequest) -> ModelRequest:
        messages, place = list(request.messages), self.where.message
        if place >= len(messages) or (parts := self.where.parts(messages[place].text)) is None:
            return request
        before, items, after = parts
        text = "".join([before, *items[: self.count], after])
        messages[place] = replace(messages[place], text=text)
        return replace(request, messages=tuple(messages))


@dataclass(frozen=True)
class FirstInLists(OutputEdit):
    """An edit that keeps only the first `count` items of an output's lists, and leaves text whole.

    One component may return both, as an HTTP client does a search's results and then each page.
    """

    count: int

    def apply(self, output: Tree, site: Site) -> Tree:
        return self.shortened(output)

    def shortened(self, output: Tree) -> Tree:
        return content.edit_lists(output, lambda items: items[: self.count])


@dataclass(frozen=True)
class EndLoop(OutputEdit):
    """An edit that simulates ending a loop of model calls after `calls` of them.

    The app's loop goes on, but the replies bring nothing new. With `when="instead"` the model is
    not asked.
    """

    openings: tuple[str, ...]
    """How messages start in the requests that belong to the loop."""
    calls: int = 0
    accumulates: bool = False
    """Its replies are collected, so later ones are empty. Otherwise the last is repeated."""

    def concerns(self, stored_input: str) -> bool:
        """Whether the call belongs to the loop: its request has every one of `openings`."""
        return all(f'"{opening}' in stored_input for opening in self.openings)

    @property
    def spares(self) -> int:
        return self.calls

    def apply(self, output: Tree, site: Site) -> Tree:
        if self.accumulates:
            return content.empty(output, site.frame.call.shape.stop_words)
        own = (span for span in site.frame.run.spans if span.name == site.frame.span.name)
        earlier = [span.output for span in own if span.output and self.concerns(span.input or "")]
        return json.loads(earlier[-1]) if earlier else output  # none, if all run side by side
