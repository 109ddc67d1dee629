"""A planted fake secret reaches no stored file and no report."""

import base64
import dataclasses
import json
from contextlib import suppress
from http import HTTPStatus
from unittest.mock import patch

import httpx
import pydantic
import pytest
import requests
from kit import FEW, audited, recorded, spans, stored_bytes

import tracemask
from tracemask import component
from tracemask._values import secrets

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


def replying(text):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, text=text))
    return httpx.Client(transport=transport).post("http://127.0.0.1/login").text


@component(kind="tool")
def signed(badge, url):
    return client.get(f"{url}/search", headers={"authorization": f"Bearer {badge}"}).status_code


def echoing(_):
    transport = httpx.MockTransport(lambda r: httpx.Response(200, text=f"Hi {r.headers['x-auth']}"))
    return httpx.Client(transport=transport).get("http://127.0.0.1/", headers={"x-auth": SECRET})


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
    "token granted in a form": lambda _: replying(f"scope=a&access_token={SECRET}&type=bearer"),
    "DSN": lambda _: tool(f"postgresql://ann:{SECRET}@127.0.0.1/shop"),
    "DSN with no user": lambda _: tool({"cache": f"redis://:{SECRET}@127.0.0.1"}),
    "DSN of pairs": lambda _: tool(f"host=127.0.0.1 password={SECRET} dbname=shop"),
    "ODBC string": lambda _: tool(f"Server=127.0.0.1; Uid=ann; Pwd={SECRET};"),
    "DSN as bytes": lambda _: tool(f"amqp://ann:{SECRET}@127.0.0.1".encode()),
    "webhook": lambda url: client.post(f"{url}/hooks/7/{SECRET}", json={}),
    "webhook as an argument": lambda _: tool(f"https://hooks.example/a/{SECRET}"),
    "bot": lambda url: client.get(f"{url}/bot123:{SECRET}/getUpdates"),
    "sent in a header, and seen before": lambda url: signed(tool(f"use {SECRET}") and SECRET, url),
    "sent in a header, and echoed": echoing,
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
    secrets.forget()
    assert tracemask.replay(app, trace).changed is False
    assert SECRET.encode() not in stored_bytes()
    assert base64.b64encode(f"amqp://ann:{SECRET}".encode())[:40] not in stored_bytes()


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


@pytest.mark.parametrize(
    "text",
    [
        "client = connect(user=name, password=ask_for_password())",
        "Set password=yours in the file, as https://example.org/docs/GettingStartedGuide says.",
        "https://example.org/items?page_token=0123456789abcdefghijklmn&q=geese",
        "Our database is postgres.",
    ],
)
def test_code_prose_and_links_are_stored_as_they_are(text, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    tracemask.record(tool, [text])
    assert json.loads(spans()[0].input) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHOP_TOKEN", SECRET),
        ("PGPASSWORD", SECRET),
        ("DATABASE_URL", f"postgresql://ann:{SECRET}@127.0.0.1/shop"),
        ("ALERT_WEBHOOK", f"http://127.0.0.1/in/{SECRET}"),
    ],
)
def test_a_variables_value_is_not_stored_but_a_replay_is_given_it(
    name, value, monkeypatch, ask, capsys
):
    monkeypatch.setenv(name, value)
    read = component("read", kind="tool")(lambda: f"It is {SECRET}.")

    def app(question):
        print(handed := read())
        return ask(f"{question} {handed}")

    report = audited(app)
    assert report.valid and report.verdicts["read"] == "live"
    assert capsys.readouterr().out.count(f"It is {SECRET}.") > len(FEW)
    assert SECRET not in f"{report.to_json()} {report.to_html()} {spans('true')}"


def test_a_trace_that_holds_a_secret_from_before_it_was_known_still_replays(model):
    def app(_):
        tool(f"postgresql://ann:{SECRET}@127.0.0.1/shop")
        return client.get(f"{model.url}/v6/Planted0fake0in0a0path").status_code

    with (
        patch("tracemask._values.encoding.scrubbed", lambda text: text),
        patch.object(secrets, "without_path_tokens", lambda path, *_, **__: path),
    ):
        [trace] = tracemask.record(app, ["question"])
    assert SECRET.encode() in stored_bytes() and b"Planted0fake" in stored_bytes()
    assert tracemask.replay(app, trace).changed is False
