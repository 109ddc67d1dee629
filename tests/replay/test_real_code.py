"""Apps as people write them, which a plain replay would not fit."""

import asyncio
import functools
import random
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus

import httpx
import pandas as pd
import pytest
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

import tracemask
from tracemask import component
from tracemask._values.decoding import decode
from tracemask._values.encoding import to_tree
from tracemask_collector.store import Store

QUESTIONS = [f"question {n}" for n in range(12)]


def audit(app, inputs=QUESTIONS, **options):
    return tracemask.audit(app, inputs, threshold=0.25, **options)


@component
def critic(text):
    return f"Fine: {text}"


@pytest.mark.parametrize("style", ["threads", "tasks"])
def test_results_gathered_as_they_finish_replay_in_their_recorded_order(style):
    @component(kind="retriever")
    def search(question, shelf):
        time.sleep(0.04 * (3 - shelf))
        return f"{question} on shelf {shelf}"

    @component(kind="retriever")
    async def search_async(question, shelf):
        await asyncio.sleep(0.04 * (3 - shelf))
        return f"{question} on shelf {shelf}"

    def with_threads(question):
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(search, question, shelf) for shelf in range(3)]
            return critic(question) and [each.result() for each in as_completed(futures)]

    async def with_tasks(question):
        tasks = [asyncio.create_task(search_async(question, shelf)) for shelf in range(3)]
        return critic(question) and [await each for each in asyncio.as_completed(tasks)]

    app = with_threads if style == "threads" else with_tasks
    [trace] = tracemask.record(app, ["tea"])
    replay = tracemask.replay(app, trace, mask={"critic": "null"})
    assert replay.answer == [f"tea on shelf {shelf}" for shelf in (2, 1, 0)]
    assert replay.changed is False


def test_parallel_branches_do_not_make_an_unread_step_a_fallback():
    @component(kind="model")
    def model(prompt):
        return f"Re {prompt}"

    @component
    def plan(question):
        return f"plan for {question}"

    def work(task):
        time.sleep(random.random() / 200)
        return model(task)

    def app(question):
        critic(question)
        steps = plan(question)
        with ThreadPoolExecutor() as pool:
            return list(pool.map(work, [f"{n} {question} {steps}" for n in "ABC"]))

    assert audit(app).removable == ["critic"]


def test_what_is_fetched_once_a_process_is_taken_from_the_trace_that_has_it(model):
    @functools.cache
    def preamble():
        return httpx.get(f"{model.address}/preamble").json()["reply"]

    def app(question):
        return f"{preamble()} {question}"

    _, later = tracemask.record(app, ["one", "two"])
    preamble.cache_clear()  # as in a new process
    assert tracemask.replay(app, later).changed is False
    assert len(model.requests) == 1


def test_a_call_that_an_edit_added_to_every_run_is_not_borrowed(model):
    fetches = {"one"}

    def app(question):
        return httpx.get(f"{model.address}/news").status_code if question in fetches else 200

    _, later = tracemask.record(app, ["one", "two"])
    fetches.add("two")
    assert tracemask.replay(app, later).status == "failed"


def test_a_model_behind_lru_cache_keeps_its_verdict_and_its_place(ask):
    @component
    @functools.lru_cache
    def write(question):
        return ask(f"Write {question}")

    @functools.lru_cache
    @component
    def review(text):
        return ask(f"Review {text}")

    def app(question):
        review(text := write(question))
        return text

    report = audit(app)
    assert report.verdicts == {"write": "live", "review": "dead"}
    assert report.savings.tokens == 12 * 11
    assert all("test_real_code.py:" in each.location for each in report.components)


def test_a_memory_file_is_read_as_each_run_found_it_and_gains_no_line(tmp_path):
    lessons = tmp_path / "lessons.md"
    lessons.touch()

    @component(kind="model")
    def decide(question, learnt):
        return f"{question} after {len(learnt)}"

    def app(question):
        decision = decide(question, lessons.read_text())
        with lessons.open("a") as file:
            file.write(f"{decision}\n")
        return decision

    assert audit(app).verdicts == {"decide": "live"}
    assert len(lessons.read_text().splitlines()) == len(QUESTIONS)


def test_a_fallback_model_after_a_429_replays_and_is_audited(model, ask):
    def script(request):
        is_busy = request.body["model"] == "busy"
        return HTTPStatus.TOO_MANY_REQUESTS if is_busy else f"Heard {request.text}"

    @component
    def plan(question):
        return f"plan for {question}"

    @component
    def write(prompt):
        try:
            return ask(prompt, "busy")
        except httpx.HTTPStatusError:
            return ask(prompt, "spare")

    def app(question):
        critic(question)
        return write(plan(question))

    model.script = script
    report = audit(app)
    assert (report.valid, report.left_out) == (True, [])
    assert report.verdicts == {"critic": "dead", "plan": "live", "write": "live"}


def test_a_429_that_the_app_only_hides_is_still_no_recording(model, ask):
    def app(question):
        try:
            return ask(question, "busy")
        except httpx.HTTPStatusError:
            return ask("Apologise", "spare")

    model.script = lambda r: HTTPStatus.TOO_MANY_REQUESTS if r.body["model"] == "busy" else "Sorry"
    assert "the service was failing" in audit(app, QUESTIONS[:2]).problems[0]


SALES = pd.DataFrame(
    {
        "item": ["tea", None, "tea"],
        "sold": [1, 2, 3],
        "price": [0.5, float("nan"), 2.0],
        "day": pd.to_datetime(["2026-01-01", "2026-01-02", None], utc=True),
    }
)


@pytest.mark.parametrize(
    "table",
    [
        SALES,
        SALES[:0],
        SALES[1:],
        SALES.set_index("day"),
        SALES.set_index(["item", "sold"]),
        SALES.astype({"item": "category", "sold": "Int64"}),
        SALES.groupby("item")["sold"].sum(),
        SALES.groupby("item").agg({"sold": ["min", "max"]}),
        pd.DataFrame([[1, 2]]),
        pd.Series([1.5]),
    ],
)
def test_a_table_comes_back_as_it_was(table):
    same = pd.testing.assert_series_equal if table.ndim == 1 else pd.testing.assert_frame_equal
    same(decode(to_tree(table)), table, check_index_type=False)


def test_a_table_from_a_tool_is_served_and_masked_by_rows():
    @component(kind="tool")
    def sales(question):
        return SALES

    def app(question):
        return int(sales(question)["sold"].sum())

    [trace] = tracemask.record(app, ["all"])
    masks = {"first(2)": 3, "null": 0, "drop": 0}
    assert {m: tracemask.replay(app, trace, mask={"sales": m}).answer for m in masks} == masks


def test_a_streamed_route_is_one_trace_whose_headers_count():
    @component
    def word(question):
        return f"about {question}"

    @component
    def topic(question):
        return question.upper()

    def parts(question):
        yield word(question)
        yield critic(question)

    @component
    def respond(question):
        return StreamingResponse(parts(question), headers={"x-topic": topic(question)})

    async def route(request):
        return respond(request.query_params["q"])

    tracemask.instrument()
    reply = TestClient(Starlette(routes=[Route("/", route)])).get("/?q=tea")
    tracemask.uninstrument()
    assert (reply.text, reply.headers["x-topic"]) == ("about teaFine: tea", "TEA")
    [row] = Store(".tracemask").rows("SELECT trace_id FROM traces")
    replays = [
        tracemask.replay(respond, row["trace_id"], mask=mask)
        for mask in ({}, {"word": "null"}, {"topic": "null"})
    ]
    assert [each.changed for each in replays] == [False, True, True]


def test_spans_keep_their_order_on_a_clock_that_hardly_ticks(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_700_000_000 * 10**9)
    rolls = iter(range(100))
    roll = component("roll", kind="tool")(lambda: next(rolls))

    def app(question):
        return [roll() for _ in range(20)]

    [trace] = tracemask.record(app, ["go"])
    assert tracemask.replay(app, trace).answer == list(range(20))


def test_an_app_that_does_not_replay_is_stopped_after_three_inputs(model, ask):
    def app(question):
        return ask(f"At {time.time()}: {question}")

    report = audit(app)
    assert len(model.requests) == 3
    assert not report.valid
    assert "pass --ignore" in report.problems[0]


def test_an_async_client_works_on_a_notebooks_loop_before_during_and_after(model):
    client = httpx.AsyncClient(base_url=model.url, timeout=5)

    async def app(question):
        body = {"model": "scripted", "messages": [{"role": "user", "content": question}]}
        reply = await client.post("/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]

    async def cell():
        before = await app("before")
        [trace] = tracemask.record(app, ["during"])
        answers = [before, tracemask.replay(app, trace).answer, await app("after")]
        await client.aclose()
        return answers

    assert asyncio.run(cell()) == ["Heard: before", "Heard: during", "Heard: after"]
