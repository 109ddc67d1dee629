"""Requests of our own making: the app's at temperature 0, and a prompt to the app's model."""

from __future__ import annotations

from collections.abc import Mapping

from tracemask.adapter import active_run
from tracemask_integrations.http.apis import Api, Json

GENERATING = ("chat", "text_completion")

_LENGTH_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_RECOMPUTED_HEADERS = ("content-length", "accept", "accept-encoding", "idempotency-key")


def cooled(request: Json) -> Json | None:
    """In a greedy run, what to send in place of this request. None: send it as it is."""
    run = active_run()
    if run is None or not run.greedy:
        return None
    # Anthropic refuses the two together.
    return {key: value for key, value in request.items() if key != "top_p"} | {"temperature": 0}


def ask(api: Api, url: str, headers: Mapping[str, str], like: Json, prompt: str) -> str:
    """Only the settings that the request `like` has are sent, since models differ in theirs."""
    import httpx

    request = {key: like[key] for key in ("model",) if key in like}
    request |= {key: len(prompt) // 2 for key in _LENGTH_LIMITS if like.get(key)}
    request |= {"temperature": 0} if like.get("temperature") not in (None, 1) else {}
    if "messages" in like:
        request["messages"] = [{"role": "user", "content": prompt}]
    else:
        request["prompt" if api.operation == "text_completion" else "input"] = prompt
    kept = {
        name: value for name, value in headers.items() if name.lower() not in _RECOMPUTED_HEADERS
    }
    reply = httpx.post(url, json=request, headers=kept, timeout=300).raise_for_status()
    return str(api.read(reply.json()).content)
