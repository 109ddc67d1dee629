"""Gemini's dialect. A request may spell a key in either case, and a list of one as its item."""

from __future__ import annotations

import re
from typing import Any

from tracemask._llm.dialects.blocks import as_blocks
from tracemask._llm.dialects.dialect import Dialect
from tracemask._llm.dialects.paths import Given
from tracemask._llm.request import EditFunction, ModelRequest

_LEVEL = ("generationConfig", "thinkingConfig", "thinkingLevel")
_LIMIT = ("generationConfig", "maxOutputTokens")
_ALLOWED = ("toolConfig", "functionCallingConfig", "allowedFunctionNames")
_SETTINGS = {
    "temperature": ("generationConfig", "temperature"),
    "top_p": ("generationConfig", "topP"),
    "top_k": ("generationConfig", "topK"),
    "thinking_budget": ("generationConfig", "thinkingConfig", "thinkingBudget"),
}
_FUNCTIONS = "functionDeclarations"
_REGULAR = Dialect(
    system="system",
    effort="effort",
    content=("parts", "content"),
    limits=(_LIMIT[-1],),
    name="gemini",
    settings={name: name for name in _SETTINGS},
)


class Gemini(Dialect):
    """Gemini's generateContent, which is put in a regular form to be read or edited."""

    def read(self, given: Given) -> ModelRequest:
        return _REGULAR.read(_regular(given))

    def edited(self, given: Given, edit: EditFunction) -> Given | None:
        old = _regular(given)
        if (new := _REGULAR.edited(old, edit)) is None:
            return None
        given = given | {"model": new["model"], "contents": [*map(_turn, new["messages"])]}
        if (system := new.get("system")) != old["system"]:
            path = ("systemInstruction", "parts") if system else ("systemInstruction",)
            given = _put(given, path, as_blocks(system))
        if (tools := new.get("tools", [])) != old["tools"]:
            functions = [tool["function"] for tool in tools if "function" in tool]
            groups = [tool["hosted"] for tool in tools if "hosted" in tool]
            groups[:0] = [{_FUNCTIONS: functions}] if functions else []
            given = _put(given, ("tools",), groups or None)
            if not functions:
                given = _put(given, ("toolConfig",), None)
            elif _get(given, *_ALLOWED):
                given = _put(given, _ALLOWED, [f["name"] for f in new["tool_choice"]["tools"]])
        if (effort := new.get("effort")) != old["effort"]:
            given = _put(given, _LEVEL, effort and effort.upper())
        for name, where in {_LIMIT[-1]: _LIMIT, **_SETTINGS}.items():
            if new.get(name) != old[name]:
                given = _put(given, where, new.get(name))
        return given


GEMINI = Gemini(effort=_LEVEL[-1], settings={name: path[-1] for name, path in _SETTINGS.items()})


def _regular(request: Given) -> Given:
    """Convert a Gemini request to the form that `_REGULAR` reads."""
    tools: list[Given] = []
    for group in _listed(request.get("tools")):
        tools += ({"function": each} for each in _get(group, _FUNCTIONS) or ())
        hosted = (key for key in group if key != _spelt(group, _FUNCTIONS))
        tools += ({"name": key, "hosted": {key: group[key]}} for key in hosted)
    choice = _get(request, "toolConfig", "functionCallingConfig") or {}
    allowed = [{"name": name} for name in _get(request, *_ALLOWED) or ()]
    effort = _get(request, *_LEVEL)
    return {
        "model": request.get("model"),
        "system": _listed(_get(request, "systemInstruction", "parts")) or None,
        "messages": [
            turn | {"role": turn.get("role", "user"), "parts": _listed(turn.get("parts"))}
            for turn in _listed(request["contents"])
        ],
        "tools": tools,
        "tool_choice": {"type": str(choice.get("mode")).lower()}
        | ({"mode": "required", "tools": allowed} if allowed else {}),
        "effort": effort and effort.lower(),
        _LIMIT[-1]: _get(request, *_LIMIT),
        **{name: _get(request, *path) for name, path in _SETTINGS.items()},
    }


def _turn(message: Given) -> Given:
    role = "model" if message["role"] == "assistant" else message["role"]
    return {"role": role, "parts": as_blocks(message.get("parts", message.get("content")))}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _spelt(holder: Given, key: str) -> str:
    snake = re.sub("[A-Z]", r"_\g<0>", key).lower()
    return snake if snake in holder else key


def _get(holder: Any, *path: str) -> Any:
    for key in path:
        holder = holder.get(_spelt(holder, key)) if isinstance(holder, dict) else None
    return holder


def _put(holder: Given, path: tuple[str, ...], value: Any) -> Given:
    key = _spelt(holder, path[0])
    inner = (_put(holder.get(key) or {}, path[1:], value) or None) if path[1:] else value
    return {k: v for k, v in (holder | {key: inner}).items() if v is not None}
