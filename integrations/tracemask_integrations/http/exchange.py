"""A request as a call, for any HTTP client."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from tracemask.adapter import (
    Call,
    crossing,
    current_frame,
    is_accounted_for,
    note_request,
    without_credentials,
)
from tracemask_integrations.http.apis import Api, Json, api_of
from tracemask_integrations.http.prompts import GENERATING, ask, cooled
from tracemask_integrations.http.replies import ModelShape, ServiceShape

READS = ("GET", "HEAD", "OPTIONS")

_VOLATILE_HEADER = re.compile(
    r"\b(idempotency|request-?id|trace(parent|state|id)?|baggage|correlation|stainless|date"
    r"|timestamp|nonce|signature|content-(length|type))\b",
    re.IGNORECASE,
)
_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")


@dataclass
class Request:
    """What is about to be sent. Once `is_changed`, the client must be given a new request."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    """None if it is a stream."""
    is_changed: bool = False

    def change(self, content: Json) -> None:
        self.body, self.is_changed = json.dumps(content).encode(), True


def describe(request: Request) -> Call | None:
    """None for a request that is not ours to see."""
    address, headers = urlsplit(request.url), request.headers
    content = _parse(request.body, headers.get("content-type", ""))
    api = api_of(address.path, content) if request.method == "POST" else None
    path = note_request(request.method, request.url, headers)
    credentials: list[object] = [address.password]

    def unstored() -> object:
        steady = {k: v for k, v in headers.items() if not _VOLATILE_HEADER.search(k)}
        return [sorted(steady.items()), credentials]

    if api is not None:
        generates = api.operation in GENERATING
        if generates and (greedy := cooled(content)):
            request.change(content := greedy)
        deployment = _DEPLOYMENT.search(address.path)
        model = str(content.get("model") or (deployment and deployment[0]) or api.operation)
        return Call(
            model,
            "model",
            # Without the host, so that a recording replays wherever the model is served now.
            _in_call_order(without_credentials(content, credentials)),
            ModelShape(api, address.netloc),
            anonymous=True,
            model=model,
            ask=partial(ask, api, request.url, headers, content) if generates else None,
            unstored=lambda: [unstored(), address.hostname],
            attributes={"gen_ai.operation.name": api.operation, "server.address": address.hostname},
            adapter="http",
            edit=partial(_edit, request, api, content, model) if generates else None,
        )
    frame = current_frame()
    if frame is None or frame.is_outside or is_telemetry():
        return None
    query = [
        without_credentials({key: value}, credentials)
        for key, value in parse_qsl(address.query, keep_blank_values=True)
    ]
    body = without_credentials(content, credentials)
    name, sent = (
        f"{request.method} {address.hostname}",
        {"path": path, "query": query, "body": body},
    )
    call = Call(name, "tool", sent, unstored=unstored)
    if is_accounted_for.get():  # a worker cannot be blocked, as nobody would hear of it
        call = crossing(name, "read" if request.method in READS else "write", "send", sent)
    call.shape, call.adapter = ServiceShape(), "http"
    return call


def _edit(request: Request, api: Api, content: Json, model: str, edit: Any) -> Call | None:
    edited = api.dialect.edited(content | {"model": model}, edit)
    if edited is None:
        return None
    if edited["model"] != model:  # Azure goes by the path
        request.url = _DEPLOYMENT.sub(quote(edited["model"], safe=""), request.url)
    elif "model" not in content:
        del edited["model"]
    request.change(edited)
    return describe(request)


def is_telemetry() -> bool:
    """Whether an OpenTelemetry exporter is sending this."""
    from opentelemetry import context

    return bool(context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY))


def _parse(body: bytes | None, content_type: str) -> Any:
    if body is None:
        return iter(())  # cannot be stored, which marks the call as not replayable
    if boundary := re.search(r"boundary=([^;]+)", content_type):
        return hashlib.sha256(body.replace(boundary[1].encode(), b"")).hexdigest()
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return body
    if "x-www-form-urlencoded" in content_type:
        return [{key: value} for key, value in parse_qsl(text, keep_blank_values=True)]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _in_call_order(request: dict[str, Any]) -> dict[str, Any]:
    """Some agents list parallel tools' results as they finish, which a replay would reorder."""
    messages = request.get("messages")
    if not isinstance(messages, list):
        return request
    ordered: list[Any] = []
    calls: list[Any] = []
    start = 0
    for message in messages:
        ordered.append(message)
        if isinstance(message, dict) and message.get("tool_call_id") in calls:
            ordered[start:] = sorted(ordered[start:], key=lambda m: calls.index(m["tool_call_id"]))
        else:
            start = len(ordered)
            requested = message.get("tool_calls") if isinstance(message, dict) else None
            calls = [call["id"] for call in requested or () if "id" in call]
    return request | {"messages": ordered}
