"""A request as a call, and a response as what it contributed, for any HTTP client."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from tracemask.adapter import Call, Reply, Shape, Usage, current_frame, without_credentials
from tracemask_integrations.http import sse
from tracemask_integrations.http.apis import Api, Json, ModelReply, api_of
from tracemask_integrations.http.prompts import GENERATING, ask, cooled

_VOLATILE_HEADER = re.compile(
    r"\b(idempotency|request-?id|trace(parent|state|id)?|baggage|correlation|stainless|date"
    r"|timestamp|nonce|signature|content-(length|type))\b",
    re.IGNORECASE,
)
_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")
# These say nothing about the request: the service is down or busy, or the key is wrong.
_OUTAGES = (401, 402, 403, 408, 429)


@dataclass
class Response:
    status: int
    content_type: str
    body: bytes
    location: str | None = None

    @classmethod
    def of(cls, response: Any, body: bytes) -> Response:
        """From an httpx or requests response."""
        header = response.headers.get
        return cls(response.status_code, header("content-type", ""), body, header("location"))

    @property
    def headers(self) -> dict[str, str]:
        # The SDKs would otherwise sleep and retry an error that can only come back the same.
        headers = {"content-type": self.content_type, "x-should-retry": "false"}
        return headers | ({"location": self.location} if self.location else {})


def refusal(error: Exception) -> Response:
    """A stopped replay's answer. An exception would be retried, with pauses, by the SDKs."""
    body = json.dumps({"error": {"message": str(error), "type": "tracemask"}})
    return Response(400, "application/json", body.encode())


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
            ModelShape(api),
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
    return Call(
        f"{request.method} {address.hostname}",
        "tool",
        {"path": address.path, "query": query, "body": body},
        ServiceShape(),
        unstored=unstored,
        adapter="http",
    )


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


class ServiceShape(Shape):
    """The body is the content. The status is kept, and no other header than these two."""

    def capture(self, result: Response) -> Reply:
        wire: dict[str, Any] = {
            "status": result.status,
            "type": result.content_type,
            "location": result.location and _without_query_credentials(result.location),
        }
        text = _text_or_bytes(result.body)
        content = _parse(result.body, "") if "json" in result.content_type else text
        if content != text:
            # To serve it as it was spelt, unless that would store a token in the clear.
            wire["json"] = text if without_credentials(content) == content else None
        return Reply(content, wire=wire)

    def restore(self, contribution: Reply) -> Response:
        wire, body = contribution.wire, contribution.content
        if "json" in wire:
            is_original = wire["json"] is not None and json.loads(wire["json"]) == body
            body = wire["json"] if is_original else json.dumps(body)
        encoded = body if isinstance(body, bytes) else str(body).encode()
        return Response(wire["status"], wire["type"], encoded, wire["location"])

    def outage(self, contribution: Reply) -> str | None:
        return service_outage(contribution.wire["status"])


def service_outage(status: int) -> str | None:
    return f"HTTP {status}" if status >= 500 or status in (408, 429) else None


def _without_query_credentials(url: str) -> str:
    """A redirect may lead to a signed URL."""
    return re.sub(
        r"(?<=[?&])([^=&]+)=([^&#]+)",
        lambda pair: f"{pair[1]}={without_credentials({pair[1]: pair[2]})[pair[1]]}",
        url,
    )


def _text_or_bytes(body: bytes) -> str | bytes:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body


class ModelShape(Shape):
    """The text and tool calls are the content. Unmasked, the body is served byte for byte."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def capture(self, result: Response) -> Reply:
        body = result.body.decode(errors="replace")
        wire = {"status": result.status, "type": result.content_type, "body": body}
        message = self._read(wire)
        if message is None:
            return Reply("", wire=wire | {"unread": True})
        self._usage = message.usage
        return Reply(message.content, message.tool_calls, wire)

    def _read(self, wire: dict[str, Any]) -> ModelReply | None:
        if wire["status"] >= 300:
            return None
        try:
            if "event-stream" not in wire["type"]:
                return self._api.read(json.loads(wire["body"]))
            events = sse.read(wire["body"])
            failed = any(e.get("error") or e.get("type") == "response.failed" for e in events)
            return None if failed else self._api.read_events(events)
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def restore(self, contribution: Reply) -> Response:
        wire = contribution.wire
        body, message = wire["body"], self._read(wire)
        said = (contribution.content, contribution.tool_calls)
        if message is not None and said != (message.content, message.tool_calls):
            message.content, message.tool_calls = said
            if "event-stream" in wire["type"]:
                body = sse.write(self._api.write_events(message))
            else:
                body = json.dumps(self._api.write(message))
        return Response(wire["status"], wire["type"], body.encode())

    def usage(self, contribution: Reply) -> Usage | None:
        return None if contribution.wire.get("unread") else self._usage

    def outage(self, contribution: Reply) -> str | None:
        status = contribution.wire["status"]
        if status >= 500 or status in (*_OUTAGES, 404):
            return f"HTTP {status}"
        if status < 300 and contribution.wire.get("unread"):
            return f"HTTP {status} with an error or an unknown format in the body"
        return None
