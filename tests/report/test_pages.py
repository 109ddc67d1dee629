"""The collector's pages, from a real `tracemask serve`, in Chromium."""

from pathlib import Path

import httpx
import pytest
from kit import collecting, command

import tracemask
from tracemask import studies

SCRIPT = "<script>alert(1)</script><img src=x>"
APP = f"""
import os
from tracemask import component

@component("llm", kind="model")
def ask(prompt):
    return prompt.upper()

draft = component({SCRIPT!r})(lambda text: ask(f"Draft {{text}}"))
check = component("check")(lambda text: ask(f"Check {{text}}"))

def answer(question):
    if question == "bad":
        raise ValueError({SCRIPT!r})
    check(question)
    return draft(question) + "!"
"""
CREDENTIALS = {"http_credentials": {"username": "me", "password": "a token"}}


@pytest.fixture
def answer():
    Path("shop.py").write_text(APP)
    names = {"__name__": "shop"}
    exec(APP, names)
    return names["answer"]


def test_every_page_behind_the_token(visit, answer):
    traces = tracemask.record(answer, ["bad", *(f"{SCRIPT} number {n}." for n in range(70))])
    studies.findings([{"a": 1}], len, store=".tracemask")
    assert command("monitor", "shop.py:answer", "--once").returncode == 0
    replay = tracemask.replay(answer, traces[-1], {SCRIPT: "null"})

    with collecting(TRACEMASK_TOKEN="a token") as (_, url):
        for path in ("traces", f"traces/{traces[1]}", "audits", "monitor"):
            assert httpx.get(f"{url}/{path}").status_code == 401
            assert httpx.get(f"{url}/{path}", auth=("me", "wrong")).status_code == 401
        assert httpx.post(f"{url}/v1/traces", auth=("me", "a token")).status_code == 401

        def follow(page, link):
            return visit(url + link.get_attribute("href"), **CREDENTIALS)

        first = visit(f"{url}/traces", **CREDENTIALS)
        second = follow(first, first.get_by_text("Older traces"))
        listed = [
            id for page in (first, second) for id in page.locator(".listed code").all_inner_texts()
        ]
        assert listed == [trace[:12] for trace in reversed(traces)]
        assert SCRIPT in first.inner_text("main")
        for query, count in (
            ("q=NUMBER+7.", 1),
            ("failed=on", 1),
            (f"q={traces[3]}", 1),
            ("q=%27%25", 0),
        ):
            assert visit(f"{url}/traces?{query}", **CREDENTIALS).locator(".listed").count() == count

        trace = follow(first, first.locator(".listed a").first)
        assert trace.locator("summary .bar").count() == 5
        assert f"DRAFT {SCRIPT.upper()} NUMBER 69." in trace.inner_text("main")

        beside = follow(trace, trace.locator(f"a[href$='{replay.trace_id}']"))
        assert beside.locator("h1").inner_text() == "The outcome changed"
        assert beside.locator(".first b").all_inner_texts() == [SCRIPT]

        audits = visit(f"{url}/audits", **CREDENTIALS)
        assert SCRIPT in follow(audits, audits.get_by_text("can go")).inner_text("main")
        assert follow(audits, audits.get_by_text("flip")).locator("svg").count() == 1

        monitor = visit(f"{url}/monitor", **CREDENTIALS)
        assert monitor.locator("svg").count() == 1
        assert (
            monitor.locator("tr", has_text="check").locator(".verdict").first.inner_text() == "dead"
        )
        assert SCRIPT in monitor.inner_text("table")


def test_an_empty_store_bad_addresses_and_other_host_names():
    with collecting() as (_, url), httpx.Client(base_url=url, follow_redirects=True) as client:
        for path, words in (
            ("/", "No traces yet"),
            ("/audits", "None yet"),
            ("/monitor", "Nothing is"),
        ):
            assert words in client.get(path).text
        for path in ("/traces/abc", "/replays/abc", "/audits/abc", "/traces?before=<b>"):
            assert (client.get(path).status_code, "Not shown" in client.get(path).text) == (
                404,
                True,
            )
        assert client.post("/traces").status_code == 405
        assert client.get("/traces", headers={"host": "example.test"}).status_code == 401
