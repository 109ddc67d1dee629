"""`tracemask demo`: a real trim of a bundled app, whose model answers from a recording."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._apps.loading import app_at
from tracemask._demo import app
from tracemask._demo.model import recorded_model
from tracemask._llm.client import Chat
from tracemask._trim.settings import TrimSettings

TARGET = f"{app.__name__}:answer"
_INTRODUCTION = f"The app is a shop's order assistant: see the module {app.__name__}."


@dataclass(frozen=True)
class Staged:
    """The demo's app, cases and settings, ready to trim, with notes for the user."""

    app: App
    cases: list[Case]
    notes: list[str]
    settings: TrimSettings = field(default_factory=lambda: TrimSettings(compare="exact"))
    """The reply is a filled-in template, which needs no judge."""


def stage(chat: Chat, *notes: str) -> Staged:
    app.Client.chat = chat
    cases = [Case(message) for message in app.MESSAGES]
    return Staged(app_at(TARGET, app.answer), cases, [_INTRODUCTION, *notes])


def recorded() -> Staged:
    chat, source = recorded_model()
    staged = stage(
        chat,
        f"The search ran just now. The replies are real ones, recorded from {source}, "
        "so they have no sampling noise and take no time. --live asks a model instead.",
        "That model is free to run. Here it is priced like a small hosted one, at $0.15 and $0.60 "
        "per million tokens in and out.",
    )
    return replace(staged, settings=replace(staged.settings, prices={chat.model: (0.15, 0.60)}))


def live(model: str | None) -> Staged:
    chat = Chat.at(model)
    return stage(chat, f"The replies came from {chat.model} at {chat.client.base_url.host}.")
