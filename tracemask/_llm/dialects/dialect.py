"""Reading a `ModelRequest` from a JSON body or a method's arguments, and writing it back.

An edit is made on copies, and attachments, tool calls and cache marks are sent as they were. Some
cannot be written, such as an effort for an API that has none, or losing a tool that `tool_choice`
demands.

An *item* is one entry in the provider's list of messages. An item that holds tool results is read
as several `Message`s.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby
from operator import is_
from typing import Any

from tracemask._llm.dialects import blocks
from tracemask._llm.dialects.paths import Given, first_set, get, get_first, put, with_key
from tracemask._llm.request import (
    CacheMark,
    EditFunction,
    Message,
    ModelRequest,
    NotEditable,
    Tool,
    ToolCall,
)

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant"}
_PLAIN = {"role", "content"}
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")  # refused in a request with no tools
_ALLOWED = ("tool_choice.allowed_tools.tools", "tool_choice.tools")
_TOOL_NAMES = ("function.name", "custom.name", "name", "metadata.name", "type")
_Known = dict[object, tuple[Any, tuple[Any, ...]]]
"""By its id, an item with the messages that it holds, or a list with its tools."""


@dataclass(frozen=True)
class Dialect:
    """Where a request keeps its parts, as dotted paths. The defaults are OpenAI's chat API.

    A message or a block may be a dict or a pydantic model.
    """

    messages: str = "messages"
    """A list of messages, or one text from the user."""
    system: str | None = None
    tools: str | None = "tools"
    effort: str | None = "reasoning_effort"
    content: tuple[str, ...] = ("content",)
    """A message's text, or list of blocks, is in the first of these that it has."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """For a message with no `role`: by its `type`."""
    parameters: tuple[str, ...] = ()
    """For a method: the names of its positional arguments."""
    limits: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    """The output limit is at the first of these that is set, and a new one goes to the first."""
    cache_key: str | None = None
    name: str | None = None
    """For a provider's own format, what a trace calls it."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The paths of the settings that only some models take, by a name that dialects share."""
    text_type: str = "text"
    """The `type` of a block of text."""

    @cached_property
    def spelt(self) -> str:
        """What a trace holds in order to read its request again: the name, or else the fields."""
        usual = asdict(Dialect())
        return self.name or json.dumps({k: v for k, v in asdict(self).items() if v != usual[k]})

    def read(self, given: Given) -> ModelRequest:
        """Read a request. Raises `NotEditable` if it is not in this dialect."""
        return self._read(given, {})

    def _read(self, given: Given, known: _Known) -> ModelRequest:
        """`known` keeps the items that are read, so that an edited copy costs only its new ones."""
        items = get(given, self.messages) or ()
        if isinstance(items, str):
            items = [_Bare("user", items)]
        if not isinstance(items, list | tuple):
            raise NotEditable
        if system := get(given, self.system):
            items = [_Bare("system", system), *items]
        for item in items:
            if id(item) not in known:
                known[id(item)] = item, tuple(self._messages(item))
        if id(tools := get(given, self.tools)) not in known:
            known[id(tools)] = tools, tuple(self._tools(given))
        return ModelRequest(
            given.get("model"),
            tuple(message for item in items for message in known[id(item)][1]),
            known[id(tools)][1],
            get(given, self.effort),
            get_first(given, self.limits),
            blocks.mark_on(given),
            get(given, self.cache_key),
            {n: v for n, path in self.settings.items() if (v := get(given, path)) is not None},
            first_set(given, self.limits),
            self.name,
        )

    def edited(self, given: Given, edit: EditFunction) -> Given | None:
        """A copy of `given` with the edit made, or None if that changes nothing."""
        known: _Known = {}
        old = self._read(given, known)
        new = edit(old)
        if new == old:
            return None
        if new.messages != old.messages:
            given = self._with_messages(given, list(new.messages), known)
        if new.tools != old.tools:
            given = self._with_tools(given, new.tools)
        if new.cache_mark != old.cache_mark:
            given = self._with_request_mark(given, new.cache_mark)
        limit = new.limit_key or next(iter(self.limits), None)
        if old.limit_key not in (None, limit):
            given = put(put(given, old.limit_key, None), limit, old.output_limit)
        for name in sorted({*old.settings, *new.settings}):
            if new.settings.get(name) != old.settings.get(name):
                given = put(given, self.settings.get(name), new.settings.get(name))
        paths = {"model": "model", "effort": self.effort, "cache_key": self.cache_key}
        for setting, path in (paths | {"output_limit": limit}).items():
            if (value := getattr(new, setting)) != getattr(old, setting):
                given = put(given, path, value)
        if not _reads_as(self._read(given, known), new):
            raise NotEditable
        return given

    def _messages(self, item: Any) -> Iterator[Message]:
        """One for each tool result that the item holds as a block, and one for all the rest."""
        if isinstance(item, str):  # one of a batch of prompts
            item = _Bare("user", item)
        role = get(item, "role") or self.roles.get(kind := get(item, "type"), kind)
        if not isinstance(role, str):
            raise NotEditable
        content = get(item, self._key(item))
        if type(content) is str and type(item) is dict and item.keys() == _PLAIN:  # as most are
            role = getattr(role, "value", role)
            yield Message(_ROLES.get(role, role), content, item)
            return
        results = blocks.results_in(content)
        own: dict[int | None, list[Any]] = {}
        if isinstance(content, list):
            for owner, block in zip(blocks.owners(content, results), content, strict=True):
                own.setdefault(owner, []).append(block)
        for place, path in results.items():
            given = get(content[place], path)
            yield Message(
                "tool",
                blocks.result_text(given),
                _Result(item, place),
                call_id=blocks.call_answered_by(content[place], path),
                attachments=tuple(blocks.attachments_in(given)),
                cache_marks=tuple(blocks.marks_in(own[place])),
            )
        if results and None not in own:
            return
        role, rest = getattr(role, "value", role), own.get(None, [])
        yield Message(
            _ROLES.get(role, role),
            blocks.text_of(content),
            item,
            _tool_calls(item, rest),
            blocks.call_answered_by(item) if role == "tool" else None,
            tuple(blocks.attachments_in(rest)),
            tuple(blocks.marks_in(rest)),
        )

    def _key(self, item: Any) -> str:
        keys = ("content",) if isinstance(item, _Bare) else self.content
        return first_set(item, keys) or keys[0]

    def _tools(self, given: Given) -> Iterator[Tool]:
        for tool in get(given, self.tools) or ():
            yield Tool(tool_name(tool), tool, blocks.mark_on(tool))

    def _with_messages(self, given: Given, messages: list[Message], known: _Known) -> Given:
        if self.system:
            is_apart = bool(messages) and messages[0].role == "system"
            is_apart = is_apart and isinstance(messages[0].original, _Bare | None)
            system = get(self._item([messages.pop(0)]), "content") if is_apart else None
            given = put(given, self.system, system or None)
        items = []
        for source, group in groupby(messages, _source):
            parts, (item, read) = list(group), known.get(source, (None, ()))
            is_as_read = len(parts) == len(read) and all(map(is_, parts, read))
            items.append(item if is_as_read else self._item(parts))
        if not items:
            raise NotEditable
        if all(isinstance(item, _Bare) for item in items):
            texts = [item.content for item in items]
            is_one = isinstance(get(given, self.messages), str)
            return put(given, self.messages, texts[0] if is_one else texts)
        was = get(given, self.messages)
        if any(type(item) is dict for item in items) and not isinstance(was[0], dict):
            raise NotEditable  # a new message, among a framework's own classes or bare texts
        return put(given, self.messages, items)

    def _item(self, parts: list[Message]) -> Any:
        """Write back the messages that were read from one item."""
        rest = next((each for each in parts if not isinstance(each.original, _Result)), None)
        item = rest.original if rest else parts[0].original.item
        if rest and item is None:
            return {"role": rest.role, "content": self._marked(rest.text, rest)}
        was = content = get(item, key := self._key(item))
        if results := blocks.results_in(content):
            texts = {p.original.place: p.text for p in parts if isinstance(p.original, _Result)}
            content = [
                blocks.with_result(block, results[place], texts[place]) if place in texts else block
                for place, (block, owner) in enumerate(
                    zip(content, blocks.owners(content, results), strict=True)
                )
                if (rest if owner is None else owner in texts)
            ]
        if rest and rest.text != blocks.text_of(content):
            is_list = isinstance(content, list)
            content = blocks.with_text(content, rest.text) if is_list else rest.text
        for mark in rest.cache_marks if rest else ():
            content = self._marked_within(content, mark)
        content = self._marked(content, parts[-1])
        if content == was:
            return item
        is_bare = isinstance(item, _Bare)
        return _Bare(item.role, content) if is_bare else with_key(item, key, content)

    def _marked(self, content: Any, last: Message) -> Any:
        """Return an item's content with the cache mark that its last message should end in."""
        mark = _end_mark(last)
        if mark is None or (isinstance(content, list) and content and blocks.mark_on(content[-1])):
            return content
        return self._ending_in(content, mark)

    def _marked_within(self, content: Any, mark: CacheMark) -> Any:
        """Write a new mark that falls inside a message's text, by dividing the text there."""
        if mark.after is None or mark.is_read:
            return content
        listed = [self._text_block(content)] if isinstance(content, str) else content
        before, after = blocks.divided(listed, mark.after)
        return [*self._ending_in(before, mark), *after]

    def _text_block(self, text: str) -> Given:
        return {"type": self.text_type, "text": text}

    def _ending_in(self, content: Any, mark: CacheMark) -> Any:
        """Add a cache mark after the content."""
        if not content:
            raise NotEditable
        *rest, last = [self._text_block(content)] if isinstance(content, str) else content
        return [*rest, self._with_mark(last, mark)]

    def _with_mark(self, holder: Any, mark: CacheMark) -> Any:
        """Put a cache mark on a block or a tool. Here, only one that was read can be written."""
        return blocks.with_mark(holder, mark)

    def _with_request_mark(self, given: Given, mark: CacheMark | None) -> Given:
        """Set the cache mark of the whole request, in the dialects that have one."""
        raise NotEditable

    def _with_tools(self, given: Given, tools: tuple[Tool, ...]) -> Given:
        gone = {tool.name for tool in self._tools(given)} - {tool.name for tool in tools}
        choice = given.get("tool_choice")
        if path := first_set(given, _ALLOWED):
            allowed = [tool for tool in get(given, path) if tool_name(tool) not in gone]
            if not allowed and "required" in (
                get(choice, "mode"),
                get(choice, "allowed_tools.mode"),
            ):
                raise NotEditable
            given = put(given, path, allowed) if allowed else put(given, "tool_choice", "none")
        elif not isinstance(choice, str) and tool_name(choice) in gone:
            raise NotEditable
        if not tools:
            if (get(choice, "type") or choice) in ("required", "any"):
                raise NotEditable
            given = {key: value for key, value in given.items() if key not in _ABOUT_TOOLS}
        return put(given, self.tools, [*map(self._definition, tools)] or None)

    def _definition(self, tool: Tool) -> Any:
        if tool.cache_mark is None or blocks.mark_on(tool.definition):
            return tool.definition
        return self._with_mark(tool.definition, tool.cache_mark)


@dataclass(frozen=True)
class _Bare:
    """A message that is sent as its content alone."""

    role: str
    content: Any


@dataclass(frozen=True)
class _Result:
    """Where a tool's result stands: among the blocks of an item, which may hold several."""

    item: Any
    place: int


def _source(message: Message) -> object:
    """Return a grouping key that is equal for the messages that were read from one item."""
    original = message.original
    return (
        object()
        if original is None
        else id(original.item if isinstance(original, _Result) else original)
    )


def _tool_calls(item: Any, own_blocks: list[Any]) -> tuple[ToolCall, ...]:
    """The calls that an item lists, or else those among its blocks, or else the one that it is."""
    holders = get(item, "tool_calls") or own_blocks or [item]
    others = (each for each in holders if get(each, "type") != "text")
    return tuple(filter(None, map(blocks.tool_call_in, others)))


def _end_mark(message: Message) -> CacheMark | None:
    return next((mark for mark in message.cache_marks if mark.after is None), None)


def _reads_as(written: ModelRequest, meant: ModelRequest) -> bool:
    """Whether the parts of a request that must read back the same, once an edit is written, do.

    Whitespace is ignored, since it goes with the blocks that it kept apart.
    """
    one, other = (
        [m for m in each.messages if m.role != "system" or m.text.strip()]
        for each in (written, meant)
    )
    is_alike = len(one) == len(other) and all(map(_says_the_same, one, other))
    return is_alike and _settings(written) == _settings(meant)


def _says_the_same(one: Message, other: Message) -> bool:
    if one.role != other.role or bool(one.cache_marks) != bool(other.cache_marks):
        return False
    return one.text == other.text or one.text.split() == other.text.split()


def _settings(request: ModelRequest) -> object:
    settings = request.effort, request.output_limit, request.cache_mark, request.cache_key
    tools = [(tool.name, bool(tool.cache_mark)) for tool in request.tools]
    return request.model, tools, settings, request.settings


def tool_name(tool: Any) -> str:
    for path in _TOOL_NAMES:
        if isinstance(name := get(tool, path), str):
            return name
    return ""
