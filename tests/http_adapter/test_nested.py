"""The requests of a retriever, a model function or a tool that a replay really runs."""

import asyncio
import json
from contextlib import suppress
from urllib.request import urlopen

import aiohttp
import httpx
import pytest
import requests
from kit import FEW, audited, components, recorded, spans, stored_bytes

import tracemask
from tracemask import component
from tracemask._replay.calls.new_calls import NewCalls

client = httpx.Client(verify=False)
draft = component("draft")(str.upper)


async def by_aiohttp(url, body, reads):
    async with aiohttp.ClientSession() as session:
        response = await session.post(url, json=body)
        return await response.json() if reads else None


def posting(send, read):
    return lambda url, body, reads: (read if reads else id)(send(url, body))


POSTS = {
    "httpx": posting(lambda url, body: client.post(url, json=body), lambda r: r.json()),
    "requests": posting(lambda url, body: requests.post(url, json=body), lambda r: r.json()),
    "urllib": posting(lambda url, body: urlopen(url, json.dumps(body).encode()), json.load),
    "aiohttp": lambda *arguments: asyncio.run(by_aiohttp(*arguments)),
}


@pytest.fixture
def paths(wire):
    def reply(request):
        return {} if "empty" in request.path else {"found": request.raw.decode()}

    wire.reply = reply
    return lambda: [request.path for request in wire.requests]


@pytest.mark.parametrize("kind", ["retriever", "model"])
@pytest.mark.parametrize("post", POSTS.values(), ids=POSTS)
def test_only_a_new_read_is_sent(wire, paths, post, kind):
    @component(kind=kind)
    def search(query):
        post(f"{wire.address}/settings", {}, True)
        post(f"{wire.address}/empty/{query}", {}, True)
        post(f"{wire.address}/unread", {"q": query}, False)
        return post(f"{wire.address}/search", {"q": query}, True)

    masked = recorded(lambda text: search(draft(text)), "tea")("draft", lambda _: "milk")

    assert paths() == ["/settings", "/empty/TEA", "/unread", "/search", "/search"]
    assert components() == {"draft", "search"}
    assert masked.changed


def test_what_feeds_only_a_withheld_request_is_live(wire, paths):
    @component(kind="retriever")
    def search(query):
        return client.post(f"{wire.address}/empty", json={"q": query}).json()

    report = audited(lambda text: [search(draft(text)), text])
    assert (report.verdicts["draft"], len(paths())) == ("live", len(FEW))


def test_a_write_and_a_read_at_one_path_are_told_apart(wire):
    wire.reply = lambda request: {} if b"mutation" in request.raw else {"found": 1}

    @component(kind="retriever")
    def search(query):
        client.post(f"{wire.address}/graphql", json={"query": f"mutation log {query}"}).json()
        return client.post(f"{wire.address}/graphql", json={"query": f"search for {query}"}).json()

    recorded(lambda text: search(draft(text)))("draft")
    assert [b"mutation" in request.raw for request in wire.requests] == [True, False, False]


def test_a_write_that_failed_when_recorded_is_not_tried_again(wire):
    wire.reply = lambda _: (200, {"content-encoding": "gzip"}, [b"garbled"])

    @component(kind="retriever")
    def search(query):
        with suppress(requests.RequestException):
            requests.post(f"{wire.address}/history", json={"q": query})
        return [query]

    assert recorded(lambda text: search(draft(text)))("draft").changed
    assert len(wire.requests) == 1


def test_a_changed_header_is_a_new_request(wire):
    wire.reply = lambda request: request.headers["x-query"]
    search = component("search", kind="retriever")(
        lambda query: client.get(wire.address, headers={"x-query": query}).json()
    )
    assert recorded(lambda text: search(draft(text)))("draft", lambda _: "milk").answer == "milk"


def test_a_model_function_that_is_asked_again_is_not_served_its_first_answer(wire):
    wire.reply = lambda _: len(wire.requests)
    ask = component("ask", kind="model")(lambda text: client.post(wire.address, json=text).json())
    times = component("times")(lambda: 1)
    replay = recorded(lambda text: [ask(text) for _ in range(times())])
    assert replay("times", lambda _: 2).answer == [1, 2]


def test_a_large_reply_is_not_stored_twice(wire):
    wire.reply = lambda _: "a long page " * 30_000
    search = component("search", kind="retriever")(lambda q: len(client.get(wire.address).text))
    assert recorded(lambda text: search(draft(text)))("draft").changed is False
    assert b"a long page" not in stored_bytes()
    assert max(len(span.output or "") for span in spans()) < 1000


def test_verify_sends_nothing_for_an_unchanged_retriever(wire, paths):
    @component(kind="retriever")
    def search(query):
        client.post(f"{wire.address}/empty", json={"q": query})
        return client.post(f"{wire.address}/search", json={"q": query}).json()

    def app(text):
        return search(text)

    tracemask.record(app, FEW)
    assert tracemask.verify(app).verdict != "different"
    assert len(paths()) == 2 * len(FEW)


@pytest.mark.parametrize("post", POSTS.values(), ids=POSTS)
def test_an_unknown_tool_that_runs_sends_no_new_request(wire, paths, post, monkeypatch):
    monkeypatch.setattr(NewCalls, "_permit", lambda *_: None)

    @component(kind="tool")
    def look_up(text):
        return [post(f"{wire.address}/search", text.lower(), True), text]

    replay = recorded(lambda text: look_up(draft(text)), "tea")
    assert replay("draft", lambda _: "Tea").answer == [{"found": '"tea"'}, "Tea"]
    blocked = replay("draft", lambda _: "milk")
    assert (blocked.status, len(paths())) == ("blocked", 1)
    assert "--allow-tools 'look_up' or --allow-tools 'POST 127.0.0.1'" in blocked.reason
    for name in ("look_up", "POST 127.0.0.1"):
        assert replay("draft", lambda _, n=name: n, allow_tools=name).status == "ok"
    assert len(paths()) == 3


@pytest.mark.parametrize("kind", ["retriever", "model"])
def test_a_read_by_declaration_runs_inside_an_unknown_tool(wire, paths, kind, monkeypatch):
    monkeypatch.setattr(NewCalls, "_permit", lambda *_: None)
    ask = component("ask", kind=kind)(lambda text: client.post(wire.address, content=text).json())
    look_up = component("look_up", kind="tool")(lambda text: ask(text))
    masked = recorded(lambda text: look_up(draft(text)))("draft", lambda _: "milk")
    assert masked.answer == {"found": "milk"}


def test_the_write_of_a_tool_named_as_a_side_effect_casts_no_doubt(wire, paths):
    notify = component("notify", kind="tool")(
        lambda t: client.post(wire.address, json=t).is_success
    )
    report = audited(lambda text: [draft(text), notify(text), text][1:], side_effects="notify")
    assert report.removable == ["draft"]
