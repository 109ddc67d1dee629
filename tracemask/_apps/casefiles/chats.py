"""Chats in case files, which often end in the answer that the app should give."""

from __future__ import annotations

from typing import Any

KEYS = ("messages", "conversations", "conversation", "turns", "contents")

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "model", "bot", "bard"), "assistant"),
}


def _role(message: Any) -> str | None:
    if not isinstance(message, dict):
        return None
    role = message.get("role") or ("value" in message and message.get("from"))
    if not role and message.get("type") in ("human", "ai", "system", "tool"):  # LangChain, ragas
        role = message["type"]
    return _ROLES.get(role.lower(), role) if isinstance(role, str) else None


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and not {"user", "assistant"}.isdisjoint(map(_role, value))


def ends_in_answer(value: Any) -> bool:
    """Return whether a chat, or a chat in a dict, has the assistant speak last."""
    held = value.values() if isinstance(value, dict) else [value]
    return any(is_chat(chat) and _role(chat[-1]) == "assistant" for chat in held)


def split(chat: list[Any]) -> tuple[list[Any], Any]:
    """Return a chat up to the user's last message, and the text of its last answer.

    The tool calls between the two are the app's work, so they go too.
    """
    roles = list(map(_role, chat))
    asking = (index for index, role in enumerate(roles) if role == "user")
    asked = max(asking, default=roles.index("assistant") - 1)
    return [_standard(message) for message in chat[: asked + 1]], _text(_standard(chat[-1]))


def _standard(message: Any) -> Any:
    """Convert a ShareGPT message, which no client takes, to OpenAI's form."""
    if isinstance(message, dict) and "from" in message and "value" in message:
        return {"role": _role(message), "content": message["value"]}
    return message


def _text(message: dict[str, Any]) -> Any:
    data = message.get("data")
    said = data.get("content") if isinstance(data, dict) else message.get("content")
    said = said or message.get("parts")
    if isinstance(said, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in said)
        said = "".join(text for text in texts if isinstance(text, str))
    return said or None
