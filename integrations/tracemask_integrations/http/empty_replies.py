"""The reply that stands for a model call which a plan has removed."""

from __future__ import annotations

import json
from uuid import uuid4

from tracemask_integrations.http import framing, sse
from tracemask_integrations.http.apis import Endpoint, Json, ModelReply, Tokens
from tracemask_integrations.http.responses import Response

_FRAMINGS: dict[str | None, str] = {"aws.bedrock": framing.BINARY, "ollama": framing.LINES}


def empty_reply(endpoint: Endpoint, url: str, request: Json) -> Response:
    """Build a reply with no text and no tokens, streamed if the request asks for that."""
    api, reply = (
        endpoint.api,
        ModelReply("", usage=Tokens(0, 0), model=endpoint.model, id=uuid4().hex),
    )
    if not (endpoint.streams or request.get("stream", endpoint.provider == "ollama")):
        return Response(200, "application/json", json.dumps(api.write(reply)).encode())
    events = list(api.write_events(reply))
    if endpoint.verb == ":streamGenerateContent" and "alt=sse" not in url:
        return Response(200, "application/json", json.dumps(events).encode())
    form = _FRAMINGS.get(endpoint.provider, framing.EVENTS)
    return Response(200, form, framing.served(form, sse.write(events, says_done=api.says_done)))
