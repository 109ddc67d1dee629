"""`workers="auto"`, and audits of big apps."""

import pickle
import threading
import time
from http import HTTPStatus
from pathlib import Path
from types import SimpleNamespace

import pytest

import tracemask
from tracemask import component
from tracemask._apps import workers
from tracemask._apps.calling import App
from tracemask._apps.cases import as_cases
from tracemask._audit.audit import Audit
from tracemask._audit.settings import AuditSettings
from tracemask._experiments import pooling
from tracemask._replay import side_by_side
from tracemask._replay.cache.recordings import load_recordings
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.context import Process
from tracemask_collector.spans import Span
from tracemask_collector.store import Store

QUESTIONS = [f"question {n}" for n in range(14)]


@pytest.fixture
def crowd(model, monkeypatch):
    """A slow model. `peak` is the most calls that it had at once, and `limit` the most it takes."""
    monkeypatch.setattr(side_by_side, "_SLOW_CALL_SECONDS", 0.04)
    monkeypatch.setattr(workers, "_PAUSES", (0.05,) * 9)
    seen, lock = SimpleNamespace(now=0, peak=0, limit=99, refused=0), threading.Lock()

    def script(request):
        with lock:
            if seen.now >= seen.limit:
                seen.refused += 1
                return HTTPStatus.TOO_MANY_REQUESTS
            seen.now += 1
            seen.peak = max(seen.peak, seen.now)
        time.sleep(0.08)
        with lock:
            seen.now -= 1
        return f"Heard {request.text}"

    model.script = script
    return seen


def desk(ask, after=lambda question: None):
    plan, write, review = (component(name)(lambda text: ask(text)) for name in "PWR")

    def app(question):
        text = write(f"Write {plan(f'Plan {question}')}")
        review(f"Review {text}")
        after(question)
        return text

    return app


def audit(app, **options):
    return tracemask.audit(app, QUESTIONS, threshold=0.25, **options)


@pytest.mark.parametrize("limit", [99, 2])
def test_auto_runs_side_by_side_at_the_providers_pace_with_the_same_verdicts(ask, crowd, limit):
    crowd.limit = limit
    report = audit(desk(ask), workers="auto")
    assert (report.valid, report.left_out, report.inputs) == (True, [], len(QUESTIONS))
    assert report.verdicts == {"P": "live", "W": "live", "R": "dead"}
    assert crowd.peak > 1
    assert bool(crowd.refused) == (limit == 2)


def test_auto_goes_one_by_one_where_runs_share_state(ask, crowd):
    current = SimpleNamespace()

    def app(question):
        current.question = question
        return f"{ask(question)} for {current.question}"

    report = audit(app, workers="auto")
    assert (report.left_out, crowd.peak) == ([], 1)


def test_auto_records_an_app_that_writes_one_by_one(ask, crowd):
    def note(question):
        with Path("asked.txt").open("a") as file:
            file.write(f"{question}\n")

    tracemask.record(desk(ask, note), QUESTIONS[:6], workers="auto")
    assert (crowd.peak, Path("asked.txt").read_text().splitlines()) == (1, QUESTIONS[:6])
    tracemask.record(desk(ask), QUESTIONS[:6], workers="auto")
    assert crowd.peak > 1


def test_auto_records_one_by_one_where_a_write_is_only_declared(ask, crowd):
    send = component("send")(str.upper)
    tracemask.record(desk(ask, send), QUESTIONS[:6], workers="auto", side_effects="send")
    assert crowd.peak == 1


@pytest.mark.parametrize(("kind", "declared"), [("tool", ()), ("step", "send")])
def test_a_refused_recording_that_may_have_written_is_not_made_again(ask, crowd, kind, declared):
    sent = []
    send = component("send", kind=kind)(lambda question: sent.append(question))

    def app(question):
        if question not in QUESTIONS[: side_by_side.FIRST]:
            send(question)
        return ask(question)

    crowd.limit = 2
    tracemask.record(app, QUESTIONS, workers="auto", side_effects=declared)
    assert crowd.refused
    assert sorted(sent) == sorted(QUESTIONS[side_by_side.FIRST :])


def test_verify_replays_side_by_side_unasked_and_an_audit_says_what_auto_would_save(
    ask, crowd, monkeypatch
):
    def app(question):
        return ask(prefix + question)

    monkeypatch.setattr(side_by_side, "_WORTH_SAYING_SECONDS", 0)
    prefix, said = "Old ", []
    settings = AuditSettings(threshold=0.25)
    Audit(App(app), Store(".tracemask"), settings, said.append).run(as_cases(QUESTIONS))
    assert crowd.peak == 1
    assert any("--workers auto could" in (progress.advice or "") for progress in said)
    prefix = "New "
    tracemask.verify(app)
    assert crowd.peak > 1


def test_workers_is_a_number_or_auto(cli):
    Path("app.py").write_text("def app(question): return question")
    Path("cases.jsonl").write_text('"tea"')
    cli("record app.py:app --inputs cases.jsonl --workers auto")
    assert (
        "a number or auto"
        in cli("record app.py:app --inputs cases.jsonl --workers many", code=2).err
    )


def test_pools_give_the_verdicts_of_dropping_each_alone_in_fewer_replays(monkeypatch):
    idle = [component(f"idle {n}")(lambda question: question.upper()) for n in range(24)]
    rare, one, other = (
        component(name)(lambda question: question[-1]) for name in ("rare", "one", "other")
    )

    def app(question):
        for step in idle:
            step(question)
        digit, agree = rare(question), one(question) == other(question)
        return [question, digit * (question[-1] in "357"), agree or question[-1] not in "246"]

    pooled = audit(app, store="pooled")
    monkeypatch.setattr(pooling, "_FEWEST", 999)
    alone = audit(app, store="alone")
    assert pooled.verdicts == alone.verdicts
    assert "dead" not in [pooled.verdicts[name] for name in ("rare", "one", "other")]
    assert pooled.replays < alone.replays


def test_a_long_prompt_is_held_outside_memory_and_still_replays():
    prompt = "Où? " * 5000
    model = component("model", kind="model")(len)

    def app(question):
        return model(question + prompt)

    [trace] = tracemask.record(app, ["tea"])
    [call] = load_recordings(Store(".tracemask"), [trace], ReplaySettings())[trace].by_name["model"]
    assert type(call) is not Span
    sent = pickle.loads(pickle.dumps(call))
    assert (type(sent), sent.input) == (Span, f'"tea{prompt}"')
    assert tracemask.replay(app, trace).answer == len(prompt) + 3


def test_code_that_runs_beside_the_replays_is_not_taken_for_a_thread_of_the_app(ask, monkeypatch):
    monkeypatch.setattr(Process, "exclusive", True)  # as under a command
    tidy = component("tidy")(lambda text: text.strip())
    app = desk(ask, after=lambda question: time.sleep(0.002 * len(question)))

    report = audit(app, workers=4, compare=lambda one, other: tidy(one) == tidy(other))

    assert report.verdicts == {"P": "live", "W": "live", "R": "dead"}
