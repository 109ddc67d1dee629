"""A plan as a whole: what it saves, what it spends, and how it is shown."""

import json
import random
import re
import sqlite3
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

import pytest
from kit import ROOT
from trim_kit import (
    ASIDES,
    HISTORY,
    PADDING,
    QUESTIONS,
    RULE,
    WIDE,
    clerk,
    documents,
    judging,
    made,
    order_in,
    trimmed,
    without_pleasantries,
)

import tracemask
from tracemask import component
from tracemask._apps.stored_traces import digest_of
from tracemask._pages import audits
from tracemask._replay.api import open_store

SHOP = '''
import httpx
from tracemask import component
from trim_kit import RULE, documents

client = httpx.Client()
PROMPT = RULE + """

About us. <script>alert(1)</script> We opened our doors long ago, and have grown a little every
year since then, though never by much.
"""
class CACHE:
    """One that calibration cannot find and switch off."""

@component(kind="retriever")
def search(question):
    return documents(question, count=6)

@component
def reply(question, found):
    user = "\\n".join([*found, question])
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": user}]
    sent = client.post("URL/chat/completions", json={"model": "gpt-4o", "messages": messages})
    return sent.json()["choices"][0]["message"]["content"]

def answer(question):
    return reply(question, search(question))

def cached(question):
    found = search(question)
    if not hasattr(CACHE, question):
        setattr(CACHE, question, reply(question, found))
    return getattr(CACHE, question) + reply(question, found)[:0]
'''


@pytest.fixture
def shop(model, monkeypatch):
    model.script = clerk()
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    Path("shop.py").write_text(SHOP.replace("URL", model.url))
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))


@pytest.fixture
def desk(model, chat):
    own = clerk()
    model.script = lambda request: PADDING if request.text.startswith("Rate") else own(request)
    search = component(name="search", kind="retriever")(lambda question: documents(question))
    critic = component(name="critic")(lambda question: chat(f"Rate {question}"))

    def app(question):
        critic(question)
        return chat(f"{RULE}\n\n{HISTORY}", "\n".join([*search(question), question]))

    return app


@pytest.mark.slow
def test_the_help_desk(model, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import trim_help_desk as benchmark

    model.script = script = benchmark.Script()
    found = benchmark.measure(script, "store", fresh=100)
    assert found.plan.confirmed
    assert {cut.kind for cut in found.plan.cuts} == {
        "remove",
        "items",
        "model",
        "section",
        "rounds",
    }
    assert found.saving >= 0.9 * found.best_saving
    assert found.plan.saving == pytest.approx(found.saving, abs=0.05)
    assert found.points_lost < 5
    assert found.recordings < 5
    assert list(benchmark.verdicts(found.build, "store").values()) == ["same", *["different"] * 3]


def test_the_command_and_its_files(shop, cli):
    printed = cli(
        "trim shop.py:answer --inputs cases.jsonl --margin 0.36 "
        "--json plan.json --html plan.html --markdown plan.md --diff cuts.patch"
    )
    assert "Expect the search to make up to 188 model calls" in printed.err
    assert re.search(r"The judge, gpt-4o, accounts for 92 calls.*\$", printed.err)
    assert re.search(r"what will be compared.* It will take \d+ days", printed.err)
    plan = json.loads(Path("plan.json").read_text())
    assert (plan["schema_version"], plan["confirmed"]) == (1, True)
    items, section = plan["cuts"]
    lines = Path("shop.py").read_text().splitlines()
    assert "count=6" in lines[int(items["location"].removeprefix("shop.py:")) - 1]
    assert lines[int(section["location"].removeprefix("shop.py:")) - 1].startswith("PROMPT = ")
    assert items["dollars_per_thousand"] == pytest.approx(
        items["saving"] * plan["dollars_per_thousand"], rel=0.05
    )
    assert "cold start" not in " ".join(plan["notes"])
    page = audits.one(open_store(None), type("Request", (), {"path_params": {"id": _latest()}}))
    for shown in (printed.out, cli("report").out, Path("plan.md").read_text(), page):
        assert f"1 cut saves {plan['saving_without_read_first']:.0%} of the bill" in shown
        assert "That I cannot tell you" in shown.replace("<ins>", "").replace("</ins>", "")
    assert "count=2" in Path("plan.md").read_text() and "count=2" in page
    outside_code = re.sub(r"(?ms)^```diff$.*?^```$", "", Path("plan.md").read_text())
    assert "<script>alert" not in Path("plan.html").read_text() + outside_code


def _latest():
    return open_store(None).rows("SELECT audit_id FROM audits")[0]["audit_id"]


def test_a_cache_that_the_recording_warmed_hides_no_harm(shop, cli):
    line = "trim shop.py:cached --inputs cases.jsonl --margin 0.36 --keep section --json -"
    plan = json.loads(cli(line).out)
    assert not [cut for cut in plan["cuts"] if cut["kind"] == "items" and cut["keep"] < 2]
    assert "starts cold" in " ".join(cut["why"] for cut in plan["failed"])


def test_it_stops_at_the_limit_and_resumes(desk, model):
    tracemask.record(desk, QUESTIONS)
    recorded = len(model.requests)
    stopped = trimmed(desk, max_spend=0.4, margin=0.3)
    assert 0.3 < stopped.spent.dollars <= 0.4
    assert "--max-spend" in stopped.warnings[-1] and "--max-spend" in stopped.stopped
    assert (stopped.confirmed, made(stopped.cuts)) == (True, {("remove", "critic")})
    assert ("items", 2) in made(stopped.unconfirmed)
    resumed = trimmed(desk, margin=0.3)
    assert (resumed.confirmed, resumed.stopped) == (True, None)
    assert made(resumed.cuts) == {("remove", "critic"), ("items", 2), ("section", HISTORY)}
    paid = len(model.requests) - recorded
    assert paid == stopped.spent.model_calls + resumed.spent.model_calls
    assert made(trimmed(desk, margin=0.3).cuts) == made(resumed.cuts)
    assert len(model.requests) - recorded == paid


def test_too_few_inputs_give_an_unconfirmed_plan(desk):
    plan = trimmed(desk, margin=0.1)
    assert not plan.confirmed
    assert ("items", 2) in made(plan.cuts)
    more = plan.agreement.more_inputs
    assert f"About {more} more inputs" in plan.to_markdown()
    inputs = [f"How long for order {100 + number}?" for number in range(len(QUESTIONS) + more)]
    assert not trimmed(desk, inputs[:-1], margin=0.1).confirmed
    assert trimmed(desk, inputs, margin=0.1).confirmed


def test_a_script_can_tell_a_plan_that_is_not_confirmed_and_an_outage(shop, cli, model):
    line = "trim shop.py:answer --inputs cases.jsonl --models gpt-4o-mini --json -"
    plan = json.loads(cli(line, code=1).out)
    assert (plan["confirmed"], bool(plan["cuts"]), plan["stopped"]) == (False, True, None)
    model.script = lambda _: HTTPStatus.SERVICE_UNAVAILABLE
    plan = json.loads(cli(line.replace("4o-mini", "4.1-nano --margin 0.36"), code=1).out)
    assert "not answering" in plan["stopped"]


def test_nothing_is_written_twice_and_a_write_is_compared(model, chat):
    model.script = clerk()
    search = component(name="search", kind="retriever")(lambda question: documents(question))
    with closing(sqlite3.connect("log.db")) as db:
        db.execute("CREATE TABLE replies (question, reply)")

    def app(question):
        reply = chat(RULE, "\n".join([*search(question), question]))
        with closing(sqlite3.connect("log.db")) as db, db:
            db.execute("INSERT INTO replies VALUES (?, ?)", (question, reply))
        return "Sent."

    plan = trimmed(app)
    assert (plan.confirmed, made(plan.cuts)) == (True, {("items", 2)})
    with closing(sqlite3.connect("log.db")) as db:
        assert db.execute("SELECT count(*) FROM replies").fetchone() == (len(QUESTIONS),)


def test_a_tool_that_would_have_to_run_again_is_named_first(model, chat):
    model.script = lambda request: str(len(request.text) % 7)
    asked = []
    track = component(name="track", kind="tool")(lambda code: asked.append(code) or "On its way.")

    def app(question):
        return question, track(chat(HISTORY, question))

    plan = trimmed(app)
    assert "--allow-tools 'track'" in plan.warnings[0]
    assert (plan.cuts, len(asked)) == ([], len(QUESTIONS))
    assert made(trimmed(app, allow_tools="track", keep="remove").cuts) == {("section", HISTORY)}


def test_a_scorer_that_minds_only_the_tone_adds_to_the_judge(model, chat):
    def script(request):
        return f"Yes, order {order_in(request.text)} is quite fine" + "!" * (
            HISTORY not in request.text
        )

    model.script = judging(script, lambda answer: answer.rstrip("!"))

    def app(question):
        return chat(HISTORY, question)

    assert made(trimmed(app).cuts) == {("section", HISTORY)}
    plan = trimmed(app, scorer=lambda _case, answer: "!" not in answer)
    assert not plan.cuts
    assert "scores 0 against 1" in plan.failed[0].why
    assert "does not replace it" in plan.warnings[0]


def test_an_audit_tells_steps_apart_where_every_answer_is_worded_anew(model, chat):
    chance, own = random.Random(0), clerk()
    model.script = judging(
        lambda request: " ".join([own(request), *chance.sample(ASIDES, 2)]), without_pleasantries
    )
    search = component(name="search", kind="retriever")(lambda question: documents(question))
    blog = component(name="blog", kind="retriever")(lambda question: [f"{len(question)} {PADDING}"])

    def app(question):
        return chat(RULE, "\n".join([*search(question), *blog(question), question]))

    report = tracemask.audit(app, QUESTIONS, **WIDE)
    assert (report["search"].verdict, report["blog"].verdict) == ("live", "inconclusive")
    assert (report.worth_trying_without, report.removable) == (["blog"], [])


def test_an_answer_that_breaks_only_on_an_unseen_input_is_still_traced_to_its_cut(model, chat):
    own, last = clerk(), max(QUESTIONS, key=digest_of)
    model.script = judging(
        lambda r: "No idea." if last in r.text and HISTORY not in r.text else own(r),
        without_pleasantries,
    )

    def app(question):
        return chat(
            f"{RULE}\n\n{HISTORY}", "\n".join(["Found:", *documents(question), f"Q: {question}"])
        )

    plan = trimmed(app, margin=0.45)
    assert (plan.confirmed, made(plan.cuts)) == (True, {("items", 2)})
    assert [cut.example.input for cut in plan.failed if cut.text == HISTORY] == [last]


def test_a_service_that_fails_on_spoilt_requests_is_told_from_one_that_is_down(model, chat):
    own, rules = clerk(), [f"Rule {letter}. {PADDING[:150]}".strip() for letter in "ABCDE"]

    def script(request):
        is_whole = all(rule in request.text for rule in rules)
        return own(request) if is_whole or request.answers else HTTPStatus.INTERNAL_SERVER_ERROR

    def app(question):
        return chat("\n\n".join([RULE, *rules, HISTORY]), f"{documents(question, 2)} {question}")

    model.script = script
    plan = trimmed(app)
    assert (plan.confirmed, made(plan.cuts)) == (True, {("section", HISTORY)})
    model.script = lambda _: HTTPStatus.INTERNAL_SERVER_ERROR
    plan = trimmed(app)
    assert not plan.confirmed
    assert "Stopped, as" in plan.warnings[0]
