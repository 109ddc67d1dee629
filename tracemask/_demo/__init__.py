"""`tracemask demo`: a real audit of a bundled app, whose model answers from a recording."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from importlib import resources

import httpx

from tracemask._audit.settings import AuditSettings
from tracemask._demo import app
from tracemask._replay.apps import App
from tracemask._replay.cases import Case
from tracemask_collector.errors import UsageError

_INTRODUCTION = f"The app is a shop's order assistant: see the module {app.__name__}."


@dataclass(frozen=True)
class Staged:
    app: App
    cases: list[Case]
    settings: AuditSettings
    notes: list[str]


def stage(client: httpx.Client, model: str, *notes: str) -> Staged:
    app.model.client, app.model.name = client, model
    cases = [Case(message) for message in app.MESSAGES]
    return Staged(App(app.answer), cases, AuditSettings(), [_INTRODUCTION, *notes])


def completion(text: str, sent: int, received: int) -> httpx.Response:
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": sent, "completion_tokens": received}
    return httpx.Response(200, json={"choices": [{"message": message}], "usage": usage})


def recorded() -> Staged:
    recording = json.loads(resources.files(__name__).joinpath("replies.json").read_bytes())

    def reply(request: httpx.Request) -> httpx.Response:
        prompt = json.loads(request.content)["messages"][0]["content"]
        if prompt not in recording["replies"]:
            return httpx.Response(404)
        return completion(*recording["replies"][prompt])

    client = httpx.Client(base_url="http://recorded/v1/", transport=httpx.MockTransport(reply))
    return stage(
        client,
        recording["model"],
        f"The audit ran just now. The replies are real ones, recorded from {recording['source']}, "
        "so they have no sampling noise and take no time. --live asks a model instead.",
    )


def live(name: str | None) -> Staged:
    client = live_client()
    name = name or os.getenv("OPENAI_MODEL") or _only_model(client)
    return stage(client, name, f"The replies came from {name} at {client.base_url.host}.")


def live_client() -> httpx.Client:
    if not (url := os.getenv("OPENAI_BASE_URL")):
        raise UsageError("Set OPENAI_BASE_URL to an OpenAI-compatible API, and OPENAI_API_KEY.")
    key = os.getenv("OPENAI_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=url, headers=headers, timeout=120)


def _only_model(client: httpx.Client) -> str:
    """A local server offers one. Elsewhere, a cheap one that is widely known."""
    try:
        [model] = client.get("models").json()["data"]
        return str(model["id"])
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        return "gpt-4o-mini"
