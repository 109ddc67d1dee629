"""The collector's pages, from a real `tracemask serve`, in Chromium."""

import re
import runpy
from http import HTTPStatus
from pathlib import Path

import httpx
import pytest
from kit import FEW, collecting, command

import tracemask
from tracemask import studies
from tracemask_bite_proofs import ToolCall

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
        assert follow(audits, audits.get_by_text("flip")).locator("svg").count() == 1

        monitor = visit(f"{url}/monitor", **CREDENTIALS)
        assert monitor.locator("svg").count() == 1
        assert (
            monitor.locator("tr", has_text="check").locator(".verdict").first.inner_text() == "dead"
        )
        assert SCRIPT in monitor.inner_text("table")
        assert SCRIPT in follow(monitor, monitor.get_by_text("latest report")).inner_text("main")
        locked = httpx.get(f"{url}/traces", headers={"accept": "text/html"})
        assert (locked.status_code, "as the password" in locked.text) == (401, True)


def test_rounds_stay_out_of_the_audits_versions_stay_apart_and_errors_are_pages(visit, cli, answer):
    Path("shop.py").write_text(f"{APP}\nanswer = component(answer)")
    app = runpy.run_path("shop.py", run_name="shop")["answer"]
    for version, count in (("1.0", 6), ("1.1", 3)):
        tracemask.instrument(version=version)
        for question in FEW[:count]:
            app(question)
        tracemask.uninstrument()
        cli(f"monitor shop.py:answer --once --app-version {version}")
    cli("audit shop.py:answer")

    with collecting() as (_, url):
        assert visit(f"{url}/audits").locator(".listed").count() == 1
        newer, older = visit(f"{url}/monitor").locator(".version").all()
        assert re.search(r"Version 1\.1.*on 3 traces", newer.inner_text(), re.S)
        assert re.search(r"Version 1\.0.*on 6 traces", older.inner_text(), re.S)
        assert [each.locator("table").count() for each in (newer, older)] == [1, 1]
        assert "no page at this address" in visit(f"{url}/trace", 404).inner_text("main")
        assert "POST /v1/traces" in httpx.get(f"{url}/trace").json()["message"]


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


def test_a_caught_failure_is_found_and_its_prompt_reads_as_a_conversation(visit, model):
    model.script = lambda r: (
        HTTPStatus.BAD_REQUEST if "fail" in r.text else ToolCall("look", {"shelf": 7})
    )
    client = httpx.Client(base_url=model.url)

    @tracemask.component
    def desk(question):
        messages = [
            {"role": "system", "content": f'Say "hello"\nand then {SCRIPT}'},
            {"role": "user", "content": question},
        ]
        return client.post(
            "/chat/completions", json={"model": "m", "messages": messages}
        ).is_success

    tracemask.instrument(version="1.2")
    for question in ("please fail", "tea"):
        desk(question)
    tracemask.uninstrument()
    tracemask.record(str.upper, [f"later {n}" for n in range(510)])

    with collecting() as (_, url):
        [failed] = visit(f"{url}/traces?failed=on").locator(".listed code").all_inner_texts()
        found = (
            visit(f"{url}/traces?q=say+%22hello%22+and").locator(".listed code").all_inner_texts()
        )
        assert found[1:] == [failed]
        page = visit(f"{url}/traces/{failed}")
        assert re.search(r"desk, version 1\.2, at \d{4}-\d\d-\d\d", page.inner_text("main"))
        assert page.locator(".said b").all_inner_texts() == ["system", "user"]
        assert page.locator(".said pre").first.inner_text() == f'Say "hello"\nand then {SCRIPT}'
        call = visit(f"{url}/traces/{found[0]}", color_scheme="dark").locator(".said").last
        assert call.inner_text().split() == ["calls", "look", "{", '"shelf":', "7", "}"]


def test_answers_that_part_late_are_shown_from_where_they_part(visit):
    ending = tracemask.component("ending")(lambda question: f"Regards to {question}")

    def app(question):
        return "word " * 3000 + ending(question)

    report = tracemask.audit(app, [f"q{n}" for n in range(8)])
    Path("report.html").write_text(report.to_html())
    with collecting() as (_, url):
        replay = f"{url}/replays/{report['ending'].examples[0].replay_id}"
        for page in map(visit, (Path("report.html").resolve().as_uri(), replay)):
            assert "Regards" in page.locator("del").first.inner_text()
            assert len(page.locator("pre:has(del)").first.inner_text()) < 500
        assert "its output differs" in page.locator("summary", has_text="app").inner_text()
