"""The dialects of the providers' HTTP APIs, by the names that traces hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tracemask._llm.dialects import blocks
from tracemask._llm.dialects.dialect import Dialect, tool_name
from tracemask._llm.dialects.gemini import Gemini
from tracemask._llm.dialects.paths import Given, get, put
from tracemask._llm.request import CacheMark, EditFunction, NotEditable, Tool

_RESPONSES_CALLS = ("function_call", "custom_tool_call")


def _spelt(mark: CacheMark, kind: str) -> Given:
    return {"type": kind} | ({"ttl": mark.lifetime} if mark.lifetime else {})


class _Anthropic(Dialect):
    """Anthropic's Messages API, where a cache mark is a key of a block or of the request."""

    def _ending_in(self, content: Any, mark: CacheMark) -> Any:
        if not content:
            raise NotEditable
        *rest, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return [*rest, last | {"cache_control": _spelt(mark, "ephemeral")}]

    def _with_request_mark(self, given: Given, mark: CacheMark | None) -> Given:
        return put(given, "cache_control", mark and _spelt(mark, "ephemeral"))


class _Converse(Dialect):
    """Bedrock's Converse API, where content is always blocks, and a cache mark is one of them."""

    def edited(self, given: Given, edit: EditFunction) -> Given | None:
        if (new := super().edited(given, edit)) is None:
            return None
        messages = [m | {"content": blocks.as_blocks(m["content"])} for m in new["messages"]]
        return put(new | {"messages": messages}, "system", blocks.as_blocks(new.get("system")))

    def _ending_in(self, content: Any, mark: CacheMark) -> Any:
        return [*blocks.as_blocks(content), {"cachePoint": _spelt(mark, "default")}]

    def _tools(self, given: Given) -> Iterator[Tool]:
        listed = get(given, self.tools) or []
        for entry, following in zip(listed, [*listed[1:], None], strict=False):
            if not blocks.is_cache_point(entry):
                [spec] = entry.values()
                yield Tool(tool_name(spec), spec, blocks.mark_on(following))

    def _with_tools(self, given: Given, tools: tuple[Tool, ...]) -> Given:
        choice = get(given, "toolConfig.toolChoice") or {}
        if (demanded := get(choice, "tool.name")) and demanded not in [t.name for t in tools]:
            raise NotEditable
        if not tools:
            content = (block for message in given["messages"] for block in message["content"])
            if "any" in choice or any(get(block, "toolUse") for block in content):
                raise NotEditable  # a history with a tool's use is refused without tools
            return put(given, "toolConfig", None)
        listed, kept = get(given, self.tools) or [], [tool.definition for tool in tools]
        left = [e for e in listed if blocks.is_cache_point(e) or next(iter(e.values())) in kept]
        old = [tool.definition for tool in self._tools(given)]
        return put(given, self.tools, left + [{"toolSpec": s} for s in kept if s not in old])


_COMPLETIONS = Dialect("prompt", tools=None, effort=None, limits=("max_tokens",))
_OLLAMA = Dialect(effort="think", limits=("options.num_predict",))

DIALECTS: dict[str, Dialect] = {
    name: replace(dialect, name=name)
    for name, dialect in {
        "chat": Dialect(cache_key="prompt_cache_key"),
        "completions": _COMPLETIONS,
        "responses": Dialect(
            "input",
            system="instructions",
            effort="reasoning.effort",
            content=("content", "output"),
            roles=dict.fromkeys(_RESPONSES_CALLS, "assistant")
            | {f"{call}_output": "tool" for call in _RESPONSES_CALLS},
            limits=("max_output_tokens",),
            cache_key="prompt_cache_key",
        ),
        "anthropic": _Anthropic(
            system="system", effort="output_config.effort", limits=("max_tokens",)
        ),
        "gemini": Gemini(),
        "converse": _Converse(
            system="system",
            tools="toolConfig.tools",
            effort="outputConfig.effort",
            limits=("inferenceConfig.maxTokens", "inferenceConfig.max_new_tokens"),
        ),
        "llama": replace(_COMPLETIONS, limits=("max_gen_len",)),
        "ollama": _OLLAMA,
        "ollama-generate": replace(_OLLAMA, messages="prompt", system="system", tools=None),
    }.items()
}
