"""A prompt of our own, put to the app's model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tracemask_integrations.http import framing, signing, sse
from tracemask_integrations.http.apis import Endpoint, Json

_RECOMPUTED_HEADERS = ("content-length", "accept", "accept-encoding", "idempotency-key")


def ask(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], signer: Any, like: Json, prompt: str
) -> str:
    import httpx

    api = endpoint.api
    request = api.asking(prompt, like)
    if endpoint.streams and "stream" in like:  # Vertex wants to be told twice
        request["stream"] = like["stream"]
    body = json.dumps(request).encode()
    kept = {k.lower(): v for k, v in headers.items() if k.lower() not in _RECOMPUTED_HEADERS}
    kept["content-type"] = "application/json"
    if signer is not None:
        kept |= signing.signed(signer, url, kept, body)
    reply = httpx.post(url, content=body, headers=kept, timeout=300).raise_for_status()
    if form := framing.framing_of(reply.headers.get("content-type", ""), reply.content):
        return str(api.read_events(sse.read(framing.stored(form, reply.content))).content)
    return str(api.read(reply.json()).content)
