"""Any other request is a tool: a replay repeats no POST and sends no mail."""

import smtplib
import socketserver
import threading
import urllib.request
from contextlib import suppress
from http import HTTPStatus

import httpx
import httpx2
import pytest
import requests
from kit import components, recorded

import tracemask
from tracemask import component

POST = "POST 127.0.0.1"
draft = component("draft")(lambda text: f"about {text}")
unread = component("unread")(lambda text: "fine")
client = httpx.Client(verify=False)


async def post_async(url, text):
    async with httpx.AsyncClient() as client:
        return (await client.post(url, json={"prompt": text})).text


def post_streamed(url, text):
    with requests.post(url, data=text, stream=True) as response:
        return b"".join(response.iter_content(4)).decode()


POSTS = {
    "httpx": lambda url, text: client.post(url, json={"prompt": text}).text,
    "httpx async": post_async,
    "httpx upload": lambda url, text: client.post(url, files={"file": text.encode()}).is_success,
    "httpx2": lambda url, text: httpx2.post(url, content=text).text,
    "requests": lambda url, text: requests.post(url, data={"text": text}).json(),
    "requests streamed": post_streamed,
}


@pytest.mark.parametrize("post", POSTS.values(), ids=POSTS)
def test_a_replay_repeats_no_post_unless_it_is_allowed(model, post):
    replay = recorded(lambda text: (unread(text), post(f"{model.url}/orders", draft(text)))[1])
    assert components() == {"unread", "draft", POST}
    assert replay("unread").changed is False
    blocked = replay("draft")
    assert (blocked.status, blocked.changed) == ("blocked", None)
    assert f"--allow-tools '{POST}'" in blocked.reason
    assert replay("draft", side_effects="POST *").changed is True
    assert len(model.requests) == 1
    assert replay("draft", allow_tools=POST).status == "ok"
    assert len(model.requests) == 2


def test_a_post_to_a_chat_services_messages_is_no_model_call(model):
    url = f"{model.url}/messages"
    replay = recorded(lambda text: client.post(url, json={"messages": [draft(text)]}).text)
    assert replay("draft").status == "blocked"


def test_a_post_whose_reply_was_read_past_us_is_not_repeated(model):
    def app(text):
        return requests.post(f"{model.url}/orders", data=text, stream=True).raw.read()

    [trace] = tracemask.record(app, ["tea"])
    assert (tracemask.replay(app, trace).changed, len(model.requests)) == (None, 1)


def test_a_reply_is_masked_as_json_and_keeps_its_status(model):
    def app(text):
        response = requests.get(f"{model.url}/search", params={"q": text})
        return [response.status_code, response.json()]

    masked = recorded(app)("GET *", lambda body: body | {"reply": "edited"})
    assert masked.answer == [200, {"reply": "edited"}]


def test_a_service_that_fails_on_a_new_call_is_no_effect_of_a_mask(model):
    replay = recorded(lambda text: client.post(f"{model.url}/search", content=draft(text)).text)
    model.script = lambda _: HTTPStatus.SERVICE_UNAVAILABLE
    assert replay("draft", allow_tools=POST).status == "failed"


@pytest.mark.parametrize(("kind", "post"), [("tool", client.post), ("retriever", requests.post)])
def test_a_failure_that_a_tool_hides_is_no_effect_of_a_mask(model, kind, post):
    @component(kind=kind, side_effects=False)
    def search(text):
        tries = (post(f"{model.url}/search", json={"prompt": text}) for _ in range(2))
        return next((each.json()["reply"] for each in tries if each.status_code == 200), "nothing")

    replay = recorded(lambda text: search(draft(text)))
    model.script = lambda _: "found" if len(model.requests) > 4 else HTTPStatus.TOO_MANY_REQUESTS
    assert replay("draft").status == "failed"
    assert replay("draft").answer == "found"  # at its second try


@pytest.mark.parametrize("post", [client.post, requests.post])
def test_the_stand_in_for_a_credential_is_never_sent(model, post):
    log_in = component("log_in", kind="tool")(lambda: {"access_token": "fake"})

    def app(text):
        headers = {"authorization": f"Bearer {log_in()['access_token']}"}
        return post(f"{model.url}/search", json={"prompt": draft(text)}, headers=headers).text

    masked = recorded(app)("draft", allow_tools=POST)
    assert (masked.changed, len(model.requests)) == (None, 1)
    assert "a credential that was not stored" in masked.reason


def test_a_post_that_cannot_be_recorded_blocks_the_replay_even_if_the_app_swallows_that(model):
    @component
    def order(text):
        with suppress(Exception):
            urllib.request.urlopen(f"{model.url}/orders", iter([text.encode()])).close()

    replay = recorded(lambda text: order(draft(text)))
    assert replay("draft").status == "blocked"
    assert tracemask.replay(order, *tracemask.record(order, ["tea"])).status == "blocked"
    assert len(model.requests) == 2


@pytest.fixture
def mailbox():
    """An SMTP server on loopback, which counts its connections."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            server.connections += 1
            self.wfile.write(b"220 ready\r\n")
            replies = {b"data": b"354", b"quit": b"221", b"hell": None}
            for line in self.rfile:
                if code := replies.get(line[:4].lower(), b"250"):
                    self.wfile.write(code + b" ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.connections = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_replay_sends_no_mail(mailbox):
    @component
    def notify(text):
        with smtplib.SMTP(*mailbox.server_address, local_hostname="localhost") as smtp:
            smtp.sendmail("a@localhost", "b@localhost", f"hello {text}")

    def app(text):
        notify(draft(text))

    [trace] = tracemask.record(app, ["tea"])
    assert tracemask.replay(app, trace).changed is False
    assert tracemask.replay(app, trace, {"draft": "null"}).changed is True
    assert tracemask.replay(app, trace, side_effects="notify").changed is False
    assert tracemask.replay(app, trace, {"draft": "null"}, side_effects="notify").changed is True
    assert mailbox.connections == 1
