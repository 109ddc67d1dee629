"""urllib, urllib3, http.client, aiohttp and botocore are recorded and served as httpx is."""

import asyncio
import gzip
import http.client
import json
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import aiohttp
import botocore.session
import pytest
import requests
import urllib3
from kit import FEW, audited, components, recorded, spans, stored_bytes

import tracemask
from tracemask import component

GET = "GET 127.0.0.1"
draft = component("draft")(str.upper)
unread = component("unread")(lambda text: "fine")
pool = urllib3.PoolManager()


async def by_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()


def by_http_client(url):
    connection = http.client.HTTPConnection(url.split("/")[2])
    connection.request("GET", "/" + url.split("/", 3)[3])
    return connection.getresponse().read().decode()


GETS = {
    "urllib": lambda url: urlopen(url).read().decode(),
    "urllib by line": lambda url: b"".join(urlopen(url)).decode(),
    "urllib3": lambda url: pool.request("GET", url).data.decode(),
    "urllib3 streamed": lambda url: b"".join(
        pool.request("GET", url, preload_content=False).stream(4)
    ).decode(),
    "http.client": by_http_client,
    "aiohttp": lambda url: asyncio.run(by_aiohttp(url)),
    "requests": lambda url: requests.get(url).text,
}


@pytest.mark.parametrize("get", GETS.values(), ids=GETS)
def test_a_get_is_one_tool_call_and_is_repeated_only_if_allowed(wire, get):
    wire.reply = lambda request: {"sent": request.path}
    replay = recorded(
        lambda text: (unread(text), get(f"{wire.address}/sms?t={draft(text)}"))[1], "a"
    )

    assert [span.name for span in spans() if span.adapter == "http"] == [GET]
    assert replay("unread").changed is False
    assert replay(GET, lambda _: {"sent": "no"}).answer == '{"sent": "no"}'
    assert f"--allow-tools '{GET}'" in replay("draft").reason
    assert len(wire.requests) == 1
    assert replay("draft", lambda _: "B", allow_tools=GET).answer == '{"sent": "/sms?t=B"}'


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_call_by_urllib_is_billed_and_asked_anew(model, stream):
    def app(text):
        messages = [{"role": "user", "content": draft(text)}]
        body = json.dumps({"model": "m", "messages": messages, "stream": stream}).encode()
        request = Request(
            f"{model.url}/chat/completions", body, {"content-type": "application/json"}
        )
        return urlopen(request).read().decode()

    replay = recorded(app, "tea")
    [call] = [span for span in spans() if span.model_calls]
    assert call.input_tokens
    assert "milk" in replay("draft", lambda _: "milk").answer
    assert len(model.requests) == 2


def test_json_that_urllib_labels_as_a_form_is_a_model_call(wire):
    wire.reply = lambda _: {"choices": [{"message": {"role": "assistant", "content": "hello"}}]}
    body = json.dumps({"model": "m", "messages": []}).encode()
    recorded(lambda _: urlopen(f"{wire.address}/chat/completions", body).read())
    assert [span.model for span in spans() if span.model_calls] == ["m"]


def test_a_served_reply_has_its_headers_and_its_compression_but_no_secret(wire):
    headers = {"etag": "v1", "content-encoding": "gzip", "x-auth-token": "s3cr3t-of-a-reply"}
    headers["set-cookie"] = "id=c00kie-of-a-reply"
    wire.reply = lambda _: (200, headers, [gzip.compress(b"a page")])

    def app(_):
        with urlopen(wire.address) as response:
            return [response.headers["etag"], gzip.decompress(response.read()).decode()]

    recorded(app)
    assert b"-of-a-reply" not in stored_bytes()


def test_an_error_status_is_raised_again(wire):
    wire.reply = lambda _: (404, {}, [b"no such page"])

    def app(_):
        try:
            urlopen(wire.address)
        except HTTPError as error:
            return error.code

    recorded(app)
    assert len(wire.requests) == 1


def test_a_request_whose_reply_nobody_asks_for_is_sent_once(wire):
    wire.reply = lambda _: {}

    def app(text):
        connection = http.client.HTTPConnection(wire.address.removeprefix("http://"))
        connection.request("POST", "/events", text)
        while not wire.requests:
            time.sleep(0.001)
        connection.close()

    recorded(app)
    assert len(wire.requests) == 1


def test_a_kept_connection_outlives_a_blocked_replay(wire):
    wire.reply = lambda request: request.path
    connection = http.client.HTTPConnection(wire.address.removeprefix("http://"))

    def app(text):
        connection.request("GET", f"/{draft(text)}")
        return connection.getresponse().read()

    assert recorded(app, "a")("draft", lambda _: "B").status == "blocked"
    assert app("c") == b'"/C"'
    connection.close()


def test_botocore_is_served_although_each_request_is_signed_anew(wire):
    wire.reply = lambda _: (200, {"etag": "v1"}, [b"a note"])
    s3 = botocore.session.Session().create_client("s3", endpoint_url=wire.address)

    def app(text):
        unread(text)
        found = s3.get_object(Bucket="notes", Key="n")
        return [found["ETag"], found["Body"].read()]

    assert recorded(app)("unread").changed is False
    assert (components(), len(wire.requests)) == ({"unread", GET}, 1)


@pytest.mark.parametrize("body", [lambda: iter([b"a"]), lambda: str(time.time_ns()).encode()])
def test_a_step_whose_request_cannot_be_served_counts_as_a_tool(wire, body):
    wire.reply = lambda _: {}

    @component
    def upload(text):
        data = body()
        headers = {} if isinstance(data, bytes) else {"content-length": "1", "expect": "nothing"}
        return urlopen(Request(wire.address, data, headers)).read()

    report = audited(lambda text: [unread(text), upload(text)][1])
    assert (report.removable, len(wire.requests)) == (["unread"], len(FEW))


def test_a_request_outside_any_trace_is_left_alone(wire):
    wire.reply = lambda _: {}
    tracemask.instrument()
    assert urlopen(wire.address).read() == b"{}"
    assert not spans()
