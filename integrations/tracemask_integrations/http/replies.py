"""Converting HTTP responses to maskable replies and back, and telling a reply from an outage."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tracemask.adapter import (
    Frame,
    NotEditable,
    Reply,
    Shape,
    Usage,
    may_be_secret,
    reasons_unseen,
    without_credentials,
)
from tracemask_integrations.http import background, batches, framing, sse, stream_usage
from tracemask_integrations.http.apis import Api, Json, ModelReply, Tokens
from tracemask_integrations.http.counts import note_terms
from tracemask_integrations.http.estimates import estimated
from tracemask_integrations.http.responses import Response

_PART_OF_THE_REQUEST = re.compile(
    r"^(messages|input|prompt|system|tools)\b|\bmessages\.\d|Request\.contents\b"
)

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|\w*spend_limit\w*")

_ending_hosts: set[str] = set()
"""Those that have been seen to mark the end of a stream. A home-made server may not."""


class ServiceShape(Shape):
    """The shape of a response from a service that is not a model.

    The body is the content. A masked reply keeps its status, and of its headers only Content-Type
    and Location.
    """

    def __init__(self) -> None:
        self.frame: Frame | None = None

    def capture(self, result: Response) -> Reply:
        wire: dict[str, Any] = {
            "status": result.status,
            "type": result.content_type,
            "location": result.location,
            "headers": {k: v for k, v in result.kept.items() if not may_be_secret(k)},
        }
        wire |= {"left": True} if result.is_partial else {}
        text = _text_or_bytes(result.body)
        content: Any = text
        with suppress(ValueError, RecursionError):
            content = (
                json.loads(text)
                if "json" in result.content_type and isinstance(text, str)
                else text
            )
        if content != text:
            # To serve it as it was spelt, unless that would store a token in the clear.
            wire["json"] = text if without_credentials(content) == content else None
        if self.frame is not None:
            batches.note(self.frame, result.status, content)
        return Reply(content, wire=wire)

    def restore(self, contribution: Reply | None) -> Response:
        if contribution is None:  # a withheld write that the recording has no reply to
            return Response(200, "application/json", b"{}")
        wire, body = contribution.wire, contribution.content
        if "json" in wire:
            is_original = wire["json"] is not None and json.loads(wire["json"]) == body
            body = wire["json"] if is_original else json.dumps(body)
        encoded = body if isinstance(body, bytes) else str(body).encode()
        is_masked = self.frame is not None and self.frame.rewrite is not None
        return Response(
            wire["status"],
            wire["type"],
            encoded,
            wire["location"],
            is_partial="left" in wire and not is_masked,
            kept={} if is_masked else wire.get("headers", {}),
        )

    def outage(self, contribution: Reply) -> str | None:
        return service_outage(contribution.wire["status"])

    def is_error(self, contribution: Reply) -> bool:
        return bool(contribution.wire["status"] >= 400)


def service_outage(status: int) -> str | None:
    return f"HTTP {status}" if status >= 500 or status in (402, 408, 429) else None


def _text_or_bytes(body: bytes) -> str | bytes:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body


class ModelShape(Shape):
    """The shape of a model API's response.

    The text and tool calls are the content. Unmasked, the body is served as it came.
    """

    def __init__(
        self, api: Api, host: str, *, empty: Callable[[], Response], is_background: bool = False
    ) -> None:
        self._empty = empty
        self.is_background = is_background
        self.asked_for_counts = False
        """We asked for the stream's counts, and the app does not expect them."""
        self.frame: Frame | None = None
        self.api = api
        self._host = host
        self._usage: Usage | None = None
        self._last: tuple[Json, ModelReply | None] = {}, None

    def capture(self, result: Response) -> Reply:
        form = framing.framing_of(result.content_type, result.body) if result.status < 300 else None
        body = framing.stored(form, result.body)
        wire: Json = {"status": result.status, "type": result.content_type, "body": body}
        wire |= {"left": True} if result.is_partial else {}
        wire |= {"framing": form} if form not in (None, framing.EVENTS) else {}
        wire |= {"headers": result.extra} if result.extra else {}
        self._hand_on(result)
        message = self._read(wire)
        if message is None:
            self._usage = Usage(0, 0) if result.status >= 300 else None
            return Reply("", wire=wire | {"refused" if _blames_request(wire) else "unread": True})
        self._count(message, wire)
        if self.asked_for_counts and form:
            wire["body"] = stream_usage.without_counts(body)
            result.body = framing.served(form, wire["body"])
        wire |= {"custom": True} if _has_custom_call(message) else {}
        return Reply(message.content, message.tool_calls, wire)

    def _count(self, message: ModelReply, wire: Json) -> None:
        assert self.frame is not None
        tokens = said = (
            message.usage if message.usage.sent is not None else _in_headers(wire, message.usage)
        )
        if _framing(wire) or self.is_background or self.api.operation == "embeddings":
            tokens = estimated(self.api, self.frame.call.input, replace(message, usage=said))
        if said.received is None and tokens.received and self._may_reason():
            tokens = replace(tokens, uncounted="the reasoning of a stream that gives no counts")
        self._usage = Usage(tokens.sent, tokens.received, tokens.cached)
        note_terms(self.frame.span.attributes, tokens, message.model, is_estimated=tokens != said)

    def _may_reason(self) -> bool:
        assert self.frame is not None
        with suppress(NotEditable):
            return reasons_unseen(self.api.dialect.read(self.frame.call.input))
        return False

    def _read(self, wire: Json) -> ModelReply | None:
        """The reply on this wire. The last is kept, as one is asked for several times running."""
        if wire != self._last[0]:
            self._last = dict(wire), self._parsed(wire)
        return self._last[1]

    def _parsed(self, wire: Json) -> ModelReply | None:
        if wire["status"] >= 300:
            return None
        try:
            if not _framing(wire):
                body = json.loads(wire["body"])
                return None if _reports_error(body) else self.api.read(body)
            events = sse.read(wire["body"])
            return None if any(map(_reports_error, events)) else self.api.read_events(events)
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def restore(self, contribution: Reply | None) -> Response:
        if contribution is None:
            return self._empty()
        wire, api = contribution.wire, self.api
        body, message, form = wire["body"], self._read(wire), _framing(wire)
        content, calls = contribution.content, contribution.tool_calls
        if message is not None and _has_custom_call(message) and not wire.get("custom"):
            assert self.frame is not None
            self.frame.run.stop("the trace lacks a model's calls of custom tools; record it again")
        if message is not None and (content, calls) != (message.content, message.tool_calls):
            message = replace(message, content=content, tool_calls=calls, id=self._masked_id(body))
            if form:
                body = sse.write(api.write_events(message), says_done=api.says_done)
            else:
                body = json.dumps(api.write(message))
        served = framing.served(form, body)
        return self._hand_on(
            Response(
                wire["status"],
                wire["type"],
                served,
                is_partial="left" in wire,
                extra=wire.get("headers", {}),
            )
        )

    def _masked_id(self, body: str) -> str:
        """An id that no other reply of the run has, and that is the same in every replay.

        An app may send a reply back, and the Responses API refuses two items with one id.
        """
        asked = self.frame.span.input if self.frame else None
        return hashlib.sha256(json.dumps([asked, body]).encode()).hexdigest()[:24]

    def _hand_on(self, response: Response) -> Response:
        if self.is_background and self.frame is not None:
            background.note(self.frame, response)
        return response

    def usage(self, contribution: Reply) -> Usage | None:
        return self._usage

    def outage(self, contribution: Reply) -> str | None:
        """Describe the outage that a reply shows, or return None if it shows none.

        Any error is the service's, unless it says which part of the request is at fault.
        """
        wire, status = contribution.wire, contribution.wire["status"]
        if status >= 400 and not _blames_request(wire):
            said = str(_error(wire).get("message") or "")[:160] if status == 400 else ""
            credit = _OUT_OF_CREDIT.search(wire["body"]) if status == 429 else None
            return ": ".join(filter(None, [f"HTTP {status}", said, credit and credit[0]]))
        if status < 300 and (wire.get("unread") or self._read(wire) is None):
            return f"HTTP {status} with {_error_in_body(wire) or 'an unknown format'} in the body"
        is_cut = status < 300 and _framing(wire) and self._is_cut(wire["body"])
        return "the stream ended early" if is_cut and not wire.get("left") else None

    def is_error(self, contribution: Reply) -> bool:
        return contribution.wire["status"] >= 400 or super().is_error(contribution)

    def _is_cut(self, body: str) -> bool:
        if sse.has_ending(body):
            _ending_hosts.add(self._host)
            return False
        return self._host in _ending_hosts or sse.promises_ending(body)


def _framing(wire: Json) -> str | None:
    return wire.get("framing") or (framing.EVENTS if "event-stream" in wire["type"] else None)


def _has_custom_call(message: ModelReply) -> bool:
    return any("custom" in call for call in message.tool_calls)


def _in_headers(wire: Json, otherwise: Tokens) -> Tokens:
    sides = (f"x-amzn-bedrock-{side}-token-count" for side in ("input", "output"))
    sent, received = map(wire.get("headers", {}).get, sides)
    return Tokens(int(sent), int(received or 0)) if sent else otherwise


def _reports_error(event: Json) -> bool:
    reasons = [choice.get("finish_reason") for choice in event.get("choices") or ()]
    states = [event.get("type"), event.get("status"), *reasons]
    return bool(event.get("error")) or any(
        s in ("error", "failed", "response.failed") for s in states
    )


def _error_in_body(wire: Json) -> str | None:
    """Name the error that a reply with a good status holds, as a stream's event may."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        events = sse.read(wire["body"]) if _framing(wire) else [json.loads(wire["body"])]
        for event in filter(_reports_error, events):
            error = event.get("error") or (event.get("response") or {}).get("error") or event
            kinds = map(error.get, ("code", "type")) if isinstance(error, dict) else ()
            kind = re.search(r"\w{1,60}", str(next(filter(None, kinds), "")))
            return f"the error {kind[0]}" if kind and kind[0] != "error" else "an error"
    return None


def _error(wire: Json) -> Json:
    with suppress(ValueError, AttributeError, RecursionError):
        error = (body := json.loads(wire["body"])).get("error") or body
        return error if isinstance(error, dict) else {"message": error}
    return {}


def _blames_request(wire: Json) -> bool:
    """Return whether an error is the fault of the request, and not of the service.

    A redirect or a 413 is, and so is a 400 or 422 that names a part of the request. OpenAI names
    the faulty parameter, and the others' messages give its path.
    """
    if 300 <= wire["status"] < 400 or wire["status"] == 413:
        return True
    error = _error(wire) if wire["status"] in (400, 422) else {}
    is_named = error.get("param") not in (None, "", "None", "model")
    return is_named or bool(_PART_OF_THE_REQUEST.search(str(error.get("message"))))
