"""A failure is no reply: it gives no evidence, and running again gets past it."""

import json
from contextlib import suppress
from unittest.mock import patch

import httpx
import pytest
from kit import FEW, QUICK, recorded

import tracemask
from tracemask import component
from tracemask_integrations.http import replies, sse
from tracemask_integrations.http.apis import APIS, ModelReply

EVENTS = {"content-type": "text/event-stream"}


class Provider:
    """Answers "so", or else with `fault(whole reply)`."""

    def __init__(self, path="/messages", stream=False):
        self.path, self.stream, self.fault, self.calls = path, stream, None, 0
        self.client = httpx.Client(transport=httpx.MockTransport(self.respond))

    def respond(self, request):
        self.calls += 1
        api, reply = APIS[self.path][0], ModelReply("so")
        whole = sse.write(api.write_events(reply)) if self.stream else json.dumps(api.write(reply))
        headers = EVENTS if self.stream else {}
        return self.fault(whole) if self.fault else httpx.Response(200, headers=headers, text=whole)

    def app(self):
        draft = component("draft")(lambda question: f"about {question}")

        @component
        def write(text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            with suppress(httpx.HTTPError):
                reply = self.client.post(f"http://model.test{self.path}", json=body)
                return reply.raise_for_status().text
            return "Sorry."

        return lambda question: write(draft(question))


def refusing(status, **error):
    return lambda _: httpx.Response(status, json={"error": error})


def cutting(whole):
    return httpx.Response(200, headers=EVENTS, text="\n\n".join(whole.split("\n\n")[:1]) + "\n\n")


NO_MONEY = refusing(400, type="invalid_request_error", message="Top up your account.")
FAULTS = {
    "empty balance": ("/messages", False, NO_MONEY),
    "unheard-of status": ("/chat/completions", False, refusing(418, message="No.")),
    "failed response": (
        "/responses",
        False,
        lambda whole: httpx.Response(200, json=json.loads(whole) | {"status": "failed"}),
    ),
    **{f"cut {path}": (path, True, cutting) for path in ("/messages", "/responses")},
    "cut chat": ("/chat/completions", True, cutting),
}
each_fault = pytest.mark.parametrize(("path", "stream", "fault"), FAULTS.values(), ids=FAULTS)


def as_the_first_release():
    return patch.object(replies.ModelShape, "outage", lambda *_: None)


@each_fault
def test_a_failed_call_is_no_evidence_and_is_made_again(path, stream, fault):
    provider = Provider(path, stream)
    replay = recorded(provider.app())
    provider.fault = fault
    assert (replay("draft").status, replay("draft").changed) == ("failed", None)
    provider.fault = None
    assert replay("draft").changed is False


@each_fault
def test_a_failure_that_a_store_holds_as_a_reply_is_not_reused(path, stream, fault):
    provider = Provider(path, stream)
    replay = recorded(provider.app())
    provider.fault = fault
    with as_the_first_release():
        assert replay("draft").changed is True
    provider.fault = None
    assert replay("draft").changed is False


def test_the_providers_own_words_are_shown():
    provider = Provider()
    replay = recorded(provider.app())
    provider.fault = NO_MONEY
    assert "HTTP 400: Top up your account." in replay("draft").reason


@pytest.mark.parametrize(
    "error", [{"param": "messages", "message": "Too long."}, {"message": "messages.0: empty"}]
)
def test_a_request_that_the_mask_spoiled_is_its_effect_but_is_asked_again(error):
    provider = Provider()
    replay = recorded(provider.app())
    provider.fault = refusing(400, **error)
    assert replay("draft").answer == "Sorry."
    provider.fault = None
    assert replay("draft").changed is False


@pytest.mark.parametrize("stored_by", [suppress, as_the_first_release])
def test_inputs_on_which_the_app_hid_a_failure_are_recorded_again(stored_by):
    provider = Provider()
    app, provider.fault = provider.app(), NO_MONEY
    with stored_by():
        tracemask.record(app, FEW)
    provider.fault = None

    assert tracemask.audit(app, FEW, **QUICK).verdicts["write"] == "live"
    calls = provider.calls
    tracemask.audit(app, FEW, **QUICK)
    assert provider.calls == calls


@pytest.mark.parametrize("status", [401, 402, 403])
def test_a_services_refusal_is_not_remembered(status):
    statuses = [200, status, 200]
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(statuses.pop(0))))
    draft = component("draft")(str.upper)
    replay = recorded(lambda text: client.get(f"http://shop.test/{draft(text)}").status_code)

    assert replay("draft", allow_tools=["GET *"]).changed is not False
    assert replay("draft", allow_tools=["GET *"]).changed is False
