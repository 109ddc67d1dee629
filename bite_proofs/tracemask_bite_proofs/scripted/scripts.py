"""What a script is given, and what it may answer."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from tracemask_bite_proofs.scripted.errors import ApiError


@dataclass(frozen=True)
class ToolCall:
    """A tool call that a script has the model make."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """A script's answer, with the number of tokens that the model spent on reasoning."""

    content: str | ToolCall | Sequence[ToolCall]
    reasoning: int | None = None
    """None leaves it to the request's effort."""


@dataclass(frozen=True)
class Request:
    """A request that the scripted model received, read alike whichever API it is in."""

    path: str
    body: Any

    @property
    def messages(self) -> list[dict[str, Any]]:
        given = (
            _first(
                self.body,
                "messages contents input prompt inputText texts content requests instances",
            )
            or []
        )
        return given if isinstance(given, list) else [{"role": "user", "content": given}]

    @property
    def text(self) -> str:
        """Everything that the model was told."""
        system = _first(self.body, "system instructions systemInstruction system_instruction")
        return "\n".join(filter(None, map(text_of, [system, *self.messages])))

    @property
    def last(self) -> str:
        return text_of(self.messages[-1])

    @property
    def answers(self) -> dict[str, str]:
        """The three answers in a judge's request, by id. Reply as in {"worse": ["B"]}."""
        shown = re.findall(r'<answer id="(\w)">(.*?)</answer>', self.text, re.DOTALL)
        return {id: html.unescape(text) for id, text in shown}

    @property
    def tool_results(self) -> list[str]:
        results = (m for m in self.messages if m.get("role") == "tool" or "output" in m)
        lists = (_first(message, "parts content") for message in self.messages)
        blocks = (
            b for each in lists if isinstance(each, list) for b in each if isinstance(b, dict)
        )
        within = filter(None, map(_result_in, blocks))
        return [text_of(each) or str(each.get("response", "")) for each in (*results, *within)]


def _result_in(block: dict[str, Any]) -> Any:
    is_one = block.get("type") == "tool_result"
    return block if is_one else _first(block, "toolResult functionResponse")


def _first(holder: dict[str, Any], keys: str) -> Any:
    return next(filter(None, map(holder.get, keys.split())), None)


def text_of(part: Any) -> str:
    if isinstance(part, list):
        return "\n".join(map(text_of, part))
    if isinstance(part, dict):
        return text_of(_first(part, "content text output parts toolResult"))
    return "" if part is None else str(part)


Script = Callable[[Request], str | ToolCall | Sequence[ToolCall] | Reply | HTTPStatus | ApiError]


def echo(request: Request) -> str:
    return f"Heard: {request.text}"
