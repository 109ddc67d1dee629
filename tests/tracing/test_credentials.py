"""A planted fake secret reaches no stored file and no report."""

import dataclasses
import json
from contextlib import suppress
from http import HTTPStatus

import httpx
import pydantic
import pytest
import requests
from kit import audited, recorded, spans, stored_bytes

import tracemask
from tracemask import component

SECRET = "planted-fake-0123456789"
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
client = httpx.Client(verify=False)


@dataclasses.dataclass
class Login:
    user: str
    password: str


class Settings(pydantic.BaseModel):
    api_key: pydantic.SecretStr


@component(kind="tool")
def tool(*args, **kwargs):
    return "done"


@component(kind="tool")
def sign_in(api_key):
    return {"access_token": api_key}


@component(kind="tool")
def fetch(url):
    with suppress(httpx.HTTPError):
        component(lambda: client.get(f"{url}/down?key={SECRET}").raise_for_status())()


def redirecting(_):
    headers = {"location": f"/file?token={SECRET}"}
    transport = httpx.MockTransport(lambda _: httpx.Response(302, headers=headers))
    return httpx.Client(transport=transport).get("http://127.0.0.1/")


def granting(_):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={"token": SECRET}))
    return httpx.Client(transport=transport).post("http://127.0.0.1/login")


PLANTINGS = {
    "lone argument": lambda _: sign_in(SECRET),
    "keyword": lambda _: tool("a", openai_api_key=SECRET),
    "camel case": lambda _: tool({"clientSecret": SECRET, "openaiApiKey": SECRET}),
    "header dict": lambda _: tool({"headers": {"Authorization": SECRET, "Cookie": SECRET}}),
    "field": lambda _: tool(Login("ann", SECRET)),
    "SecretStr": lambda _: tool(Settings(api_key=SECRET)),
    "error text": fetch,
    "model header": lambda url: client.post(
        f"{url}/chat/completions?key={SECRET}", json=CHAT, headers={"x-api-key": SECRET}
    ),
    "model parameter": lambda url: client.post(
        f"{url}/chat/completions", json=CHAT | {"api_key": SECRET}
    ),
    "query": lambda url: client.get(f"{url}/search", params={"apikey": SECRET}),
    "form": lambda url: requests.post(f"{url}/login", data={"password": SECRET}),
    "userinfo": lambda url: requests.get(url.replace("//", f"//ann:{SECRET}@")),
    "redirect": redirecting,
    "granted token": granting,
}


@pytest.mark.parametrize("plant", PLANTINGS.values(), ids=PLANTINGS)
def test_a_secret_is_not_stored_and_the_trace_still_replays(model, plant):
    model.script = lambda request: HTTPStatus.GONE if "down" in request.path else "fine"

    def app(_):
        plant(model.url)

    [trace] = tracemask.record(app, ["question"])
    assert SECRET.encode() not in stored_bytes()  # the spool, which is not compressed
    assert len(spans()) > 1
    assert tracemask.replay(app, trace).changed is False
    assert SECRET.encode() not in stored_bytes()


def test_a_secret_is_in_no_report(cli):
    @component
    def account(question):
        return {"user": question, "api_key": SECRET}

    report = audited(lambda question: account(question))
    assert report.verdicts == {"account": "live"}
    shown = cli("report --json -").out
    assert json.loads(shown)["components"]
    assert SECRET not in f"{shown} {report!r} {spans('true')}"


def test_a_step_that_only_supplies_a_header_is_not_taken_for_dead(model):
    @component
    def log_in(_):
        return "session one"

    def app(question):
        return client.get(f"{model.url}/search", headers={"x-session": log_in(question)}).text

    assert recorded(app)("log_in").status == "blocked"


def test_names_that_only_resemble_a_credential_are_stored():
    data = {"key": "k", "token": "word", "max_tokens": "5", "password_hint": "pet", "monkey": "m"}
    data |= {"secret": "The butler did it.", "next_page_token": "0123456789" * 3}
    tracemask.record(tool, [data])
    assert json.loads(spans()[0].input) == data
