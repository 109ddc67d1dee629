"""The dialects of the providers' HTTP APIs, by the names that traces hold."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tracemask._llm.dialects import blocks
from tracemask._llm.dialects.dialect import Dialect, tool_name
from tracemask._llm.dialects.gemini import GEMINI
from tracemask._llm.dialects.paths import Given, get, get_first, put
from tracemask._llm.request import CacheMark, EditFunction, NotEditable, Tool

_RESPONSES_CALLS = ("function_call", "custom_tool_call")


def _spelt(mark: CacheMark, kind: str) -> Given:
    return {"type": kind} | ({"ttl": mark.lifetime} if mark.lifetime else {})


class _OpenAI(Dialect):
    """OpenAI's chat and Responses APIs, whose JSON mode needs the word "json" in a message."""

    def edited(self, given: Given, edit: EditFunction) -> Given | None:
        new = super().edited(given, edit)
        is_json = get_first(given, ("response_format.type", "text.format.type")) == "json_object"
        if new and is_json and self._says_json(given) and not self._says_json(new):
            raise NotEditable
        return new

    def _says_json(self, given: Given) -> bool:
        return "json" in json.dumps(get(given, self.messages)).lower()


class _Anthropic(Dialect):
    """Anthropic's Messages API, where a cache mark is a key of a block or of the request."""

    def _with_mark(self, holder: Any, mark: CacheMark) -> Any:
        return holder | {"cache_control": _spelt(mark, "ephemeral")}

    def _with_request_mark(self, given: Given, mark: CacheMark | None) -> Given:
        return put(given, "cache_control", mark and _spelt(mark, "ephemeral"))


class _Converse(Dialect):
    """Bedrock's Converse API, where content is always blocks, and a cache mark is one of them."""

    def edited(self, given: Given, edit: EditFunction) -> Given | None:
        if (new := super().edited(given, edit)) is None:
            return None
        messages = [m | {"content": blocks.as_blocks(m["content"])} for m in new["messages"]]
        return put(new | {"messages": messages}, "system", blocks.as_blocks(new.get("system")))

    def _text_block(self, text: str) -> Given:
        return {"text": text}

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
        old = [entry for entry in get(given, self.tools) or [] if not blocks.is_cache_point(entry)]
        listed: list[Given] = []
        for tool in tools:
            same = (entry for entry in old if tool.definition in entry.values())
            listed.append(next(same, {"toolSpec": tool.definition}))
            listed = self._ending_in(listed, tool.cache_mark) if tool.cache_mark else listed
        return put(given, self.tools, listed)


def _at_the_top(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_SAMPLING = _at_the_top("temperature", "top_p", "top_logprobs")
_COMPLETIONS = Dialect("prompt", tools=None, effort=None, limits=("max_tokens",))
_OLLAMA = Dialect(effort="think", limits=("options.num_predict",))

DIALECTS: dict[str, Dialect] = {
    name: replace(dialect, name=name)
    for name, dialect in {
        "chat": _OpenAI(
            cache_key="prompt_cache_key",
            settings=_SAMPLING
            | _at_the_top("logprobs", "logit_bias", "frequency_penalty", "presence_penalty")
            | _at_the_top("stop", "verbosity"),
        ),
        "completions": _COMPLETIONS,
        "responses": _OpenAI(
            "input",
            system="instructions",
            effort="reasoning.effort",
            content=("content", "output"),
            roles=dict.fromkeys(_RESPONSES_CALLS, "assistant")
            | {f"{call}_output": "tool" for call in _RESPONSES_CALLS},
            limits=("max_output_tokens",),
            cache_key="prompt_cache_key",
            settings=_SAMPLING
            | {"verbosity": "text.verbosity", "reasoning_summary": "reasoning.summary"},
            text_type="input_text",
        ),
        "anthropic": _Anthropic(
            system="system",
            effort="output_config.effort",
            limits=("max_tokens",),
            settings=_at_the_top("temperature", "top_p", "top_k", "thinking"),
        ),
        "gemini": GEMINI,
        "converse": _Converse(
            system="system",
            tools="toolConfig.tools",
            effort="outputConfig.effort",
            limits=("inferenceConfig.maxTokens", "inferenceConfig.max_new_tokens"),
            settings={
                "temperature": "inferenceConfig.temperature",
                "top_p": "inferenceConfig.topP",
                "top_k": "additionalModelRequestFields.top_k",
                "thinking": "additionalModelRequestFields.thinking",
            },
        ),
        "llama": replace(_COMPLETIONS, limits=("max_gen_len",)),
        "ollama": _OLLAMA,
        "ollama-generate": replace(_OLLAMA, messages="prompt", system="system", tools=None),
    }.items()
}

# For a call whose dialect is not stored: the first of these of which its request has a key.
_TELLING_KEYS = {
    "gemini": ("contents",),
    "responses": ("input",),
    "ollama-generate": ("prompt",),
    "converse": ("toolConfig", "inferenceConfig", "outputConfig"),
    "anthropic": ("system", "output_config", "cache_control"),
    "ollama": ("think", "options"),
    "chat": ("messages",),
}


def suggested_by(given: Given) -> Dialect | None:
    """The dialect that a request's keys suggest."""
    return next((DIALECTS[n] for n, keys in _TELLING_KEYS.items() if given.keys() & keys), None)
