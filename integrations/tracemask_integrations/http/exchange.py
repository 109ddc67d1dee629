"""Describing an HTTP request as a call for the interceptor, whichever client sends it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tracemask.adapter import (
    Call,
    Frame,
    active_run,
    begin,
    contained,
    crossing,
    current_frame,
    is_accounted_for,
    note_request,
    unreadable,
    watched_frame,
    without_credentials,
)
from tracemask_collector.spans import Attribute
from tracemask_integrations.http import background, nested, signing, stream_usage
from tracemask_integrations.http.apis import GENERATING, Endpoint, Json, endpoint_of
from tracemask_integrations.http.empty_replies import empty_reply
from tracemask_integrations.http.prompts import Post, Prompter, post_directly
from tracemask_integrations.http.replies import ModelShape, ServiceShape, service_outage

_VOLATILE_HEADER = re.compile(
    r"\b(idempotency|request-?id|trace(parent|state|id)?|baggage|correlation|stainless|date"
    r"|timestamp|nonce|signature|content-(length|type))\b",
    re.IGNORECASE,
)
# What AWS's SDKs add to a model call, anew for each.
_SDK_HEADER = re.compile(r"x-amz-|amz-sdk-|user-agent", re.IGNORECASE)
# Of those, the ones that say nothing of what another AWS service is asked to do.
_SIGNING_HEADER = re.compile(r"x-amz-(content-sha|security)|amz-sdk-|user-agent", re.IGNORECASE)


@dataclass
class Request:
    """An HTTP request that is about to be sent, in a form common to all clients.

    Once `is_changed`, the client must be given a new request.
    """

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    """None if it is a stream."""
    post: Post = post_directly
    """Sends a request of ours as the app's client would, with its proxy and certificates."""
    new_headers: dict[str, str] = field(default_factory=dict)
    """Those to set on a changed request."""

    @property
    def is_changed(self) -> bool:
        return bool(self.new_headers)

    @cached_property
    def content(self) -> Any:
        """The body, parsed once. Pass a changed copy to `change`, and never edit it in place."""
        return _parse(self.body, self.headers.get("content-type", ""))

    def change(self, content: Json) -> None:
        self.content, self.body = content, json.dumps(content).encode()
        self.new_headers = {"content-length": str(len(self.body))}
        if signer := signing.signer_of(self.headers):
            self.new_headers |= signing.signed(signer, self.url, self.headers, self.body)


def begin_exchange(
    request: Request | None, describing: Callable[[Request], Call | None]
) -> Frame | None:
    """Begin a request's span and return its frame, or None if it should simply be sent."""
    if request is None:
        return None
    call = None
    with contained("an HTTP request"):
        if poll := background.poll(request.method, request.url):
            return poll
        call = describing(request)
    frame = begin(call)
    if frame and frame.records and isinstance(shape := frame.call.shape, ModelShape | ServiceShape):
        shape.frame = frame
        if isinstance(shape, ModelShape) and frame.run.is_ours and not frame.served:
            _ask_for_all(request, shape, frame)
    return frame


def should_resend(frame: Frame, status: int) -> bool:
    """Whether a plan's edit of this request met an error, so that the app's own is to be sent.

    A replay never does that, as it is there to show such a failure.
    """
    if frame.call.on_answer is None or frame.run.replaying:
        return False
    with contained("a plan's request"):
        return frame.call.on_answer(status >= 400, service_outage(status) is not None)
    return status >= 400


def _ask_for_all(request: Request, shape: ModelShape, frame: Frame) -> None:
    """Change what is sent so that the reply holds all that we need. The trace keeps the app's."""
    if shape.is_background and frame.run.replaying:
        request.change(request.content | {"background": False})  # a mask needs the whole reply
    elif counted := stream_usage.asking(shape.api, request.url, request.content):
        shape.asked_for_counts = frame.is_read_whole = True
        request.change(counted)


def describe_model(request: Request) -> Call | None:
    return _model_call(request, request.content)


def _model_call(request: Request, content: Any) -> Call | None:
    endpoint = endpoint_of(request.url, content) if request.method == "POST" else None
    if endpoint is None:
        return None
    api, address, headers = endpoint.api, urlsplit(request.url), request.headers
    note_request(request.method, request.url, headers)
    who, signer = signing.identity(headers), signing.signer_of(headers)
    can_change = api.operation in GENERATING and (who is None or signer is not None)
    run = active_run()
    if can_change and run and run.greedy:
        request.change(content := api.cooled(content))
    credentials: list[object] = [address.password]
    is_stored = not (run and run.is_silent)
    asked = _in_call_order(without_credentials(content, credentials) if is_stored else {**content})
    if endpoint.verb:
        asked = asked | {"model": endpoint.model} | ({"stream": True} if endpoint.streams else {})

    def unstored() -> object:
        return [[_steady(headers, _SDK_HEADER), credentials], address.hostname]

    prompter = Prompter(endpoint, request.url, headers, signer, content, request.post)
    attributes = {Attribute.OPERATION: api.operation, Attribute.HOST: address.hostname}
    if api.operation in GENERATING:
        attributes[Attribute.DIALECT] = api.dialect.name
    return Call(
        endpoint.model,
        "model",
        asked,  # without the host, so that a recording replays wherever the model is served now
        ModelShape(
            api,
            address.netloc,
            empty=partial(empty_reply, endpoint, request.url, content),
            is_background=content.get("background") is True and not content.get("stream"),
        ),
        anonymous=True,
        model=endpoint.model,
        ask=prompter.ask if can_change else None,
        unstored=unstored,
        attributes=attributes
        | ({Attribute.PROVIDER: endpoint.provider} if endpoint.provider else {}),
        adapter="http",
        edit=partial(_edit, request, endpoint, content) if can_change else None,
    )


def _steady(headers: Mapping[str, str], by_signer: re.Pattern[str]) -> list[tuple[str, str]]:
    """The headers that two runs agree on. `by_signer`: those to leave out of a signed request."""
    steady = {str(k): v for k, v in headers.items() if _is_steady(k)}
    if who := signing.identity(headers):
        unsigned = (key for key in steady if not by_signer.match(key))
        steady = {key.lower(): steady[key] for key in unsigned} | {"authorization": who}
    return sorted(steady.items())


@lru_cache(maxsize=1024)
def _is_steady(header: str) -> bool:
    return not _VOLATILE_HEADER.search(header)


def describe_or_guard(request: Request) -> Call | None:
    """Describe a request of a client that libraries use for their own ends, such as metrics.

    Harmless traffic is let be. A request that a replay could not be served, as its body is a stream
    or differs from run to run, is traffic that cannot be read.
    """
    if (frame := watched_frame()) is None:
        return describe_model(request)
    if request.body is None and not frame.is_outside and not is_accounted_for.get():
        guard(request.method, urlsplit(request.url).hostname)
        return None
    if (call := describe(request)) and call.kind == "tool":
        call.peer = call.name
    return call


def guard(method: str, host: str | None) -> None:
    """Announce a request that cannot be recorded. A replay may refuse it, by raising."""
    if not is_telemetry():
        unreadable(f"{method.upper()} {host}")


def describe(request: Request) -> Call | None:
    """Describe a request as a model call or a tool call, or return None if it is not traced."""
    address, headers, content = urlsplit(request.url), request.headers, request.content
    if call := _model_call(request, content):
        return call
    path = note_request(request.method, request.url, headers)
    credentials: list[object] = [address.password]

    def unstored() -> object:
        return [_steady(headers, _SIGNING_HEADER), credentials]

    frame = current_frame()
    if frame is None or is_telemetry():
        return None
    if frame.is_outside and (frame.call.adapter == "http" or watched_frame() is None):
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
    if is_accounted_for.get():  # a worker cannot be blocked, as nobody would hear of it
        call = crossing(name, "write", "send", sent)
        call.shape = ServiceShape()
    elif frame.is_outside:
        has_body = request.method != "HEAD" and "upgrade" not in headers
        call = nested.describe(name, sent, has_body=has_body)
        call.unstored = unstored
    else:
        call = Call(name, "tool", sent, ServiceShape(), unstored=unstored)
    call.adapter, call.is_remote = "http", True
    return call


def _edit(request: Request, endpoint: Endpoint, content: Json, edit: Any) -> Call | None:
    edited = endpoint.api.edited(content | {"model": endpoint.model}, edit)
    if edited is None:
        return None
    request.url, edited = endpoint.addressed(request.url, edited, content)
    request.change(edited)
    return describe_model(request)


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
    # urllib labels any body as a form, JSON too.
    if "x-www-form-urlencoded" in content_type and not text.startswith("{"):
        return [{key: value} for key, value in parse_qsl(text, keep_blank_values=True)]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _in_call_order(request: dict[str, Any]) -> dict[str, Any]:
    """Return the request with its tool results sorted in the order of their calls.

    Some agents list parallel tools' results as they finish, which a replay would reorder.
    """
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
