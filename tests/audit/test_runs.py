"""Running an audit: resuming, workers, failures and cost. The model is scripted."""

import asyncio
from http import HTTPStatus

import pytest
from kit import FEW, QUICK, audited

import tracemask
from tracemask import component
from tracemask_bite_proofs.scripted import echo

RIGHT = {"writer": "live", "critic": "dead", "editor": "live"}


@pytest.fixture
def app(ask):
    writer, critic, editor = (
        component(name)(lambda text, name=name: ask(f"As the {name}: {text}", "gpt-4o-mini"))
        for name in RIGHT
    )

    def app(question):
        if question == "bad":
            raise ValueError("no such question")
        draft = writer(question)
        critic(draft)
        return editor(draft)

    return app


def test_tokens_are_the_endpoints_and_money_follows_the_price(app, model):
    tracemask.record(app, FEW)
    recorded = model.tokens

    listed = tracemask.audit(app, **QUICK)
    given = tracemask.audit(app, prices={"gpt-4o-mini": (2, 2)}, **QUICK)

    assert listed.total.tokens == sum(c.cost.tokens for c in listed.components) == recorded
    assert 0.15 < listed.total.dollars / recorded * 1e6 < 0.6
    assert given.total.dollars == pytest.approx(recorded * 2e-6)
    assert listed.new_model_calls == len(model.requests) - 3 * len(FEW)


@pytest.mark.parametrize("inputs", [FEW, None])
def test_an_audit_repeats_from_the_store_with_no_model(app, model, inputs):
    first = audited(app)
    model.requests.clear()

    again = tracemask.audit(app, inputs, **QUICK)

    assert first.verdicts == again.verdicts == RIGHT
    assert (again.new_model_calls, model.requests) == (0, [])


@pytest.mark.parametrize("calls", [7, 21])
def test_an_interrupted_audit_resumes_without_paying_twice(app, model, calls):
    whole = audited(app, store="other")
    needed = len(model.requests)
    model.requests.clear()
    armed = iter([True])

    def interrupted(question):
        if len(model.requests) >= calls and next(armed, False):
            raise KeyboardInterrupt
        return app(question)

    with pytest.raises(KeyboardInterrupt):
        audited(interrupted)
    assert len(model.requests) < needed

    assert audited(interrupted).verdicts == whole.verdicts
    assert len(model.requests) == needed


def test_workers_change_nothing_in_the_result(app):
    def result(workers):
        report = audited(app, store=f"s{workers}", workers=workers)
        return [(c.name, c.verdict, c.changed, c.tried) for c in report.components]

    assert result(4) == result(1)


def test_an_input_on_which_the_app_raises_is_left_out(app):
    report = tracemask.audit(app, [*FEW, "bad"], **QUICK)

    assert (report.valid, report.verdicts) == (True, RIGHT)
    assert [left.reason for left in report.left_out] == [
        "the app raised ValueError when it was recorded"
    ]


@pytest.mark.parametrize("status", [HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY])
def test_an_outage_is_no_effect_of_a_mask_and_loses_nothing(app, model, status):
    tracemask.record(app, FEW)
    model.script = lambda _: status

    during = tracemask.audit(app, **QUICK)
    assert (during.valid, during["writer"].verdict) == (False, "inconclusive")
    assert during["writer"].changed == 0
    assert "Run it again to resume" in during.problems[0]

    model.script = echo
    assert tracemask.audit(app, **QUICK).verdicts == RIGHT


def test_an_app_that_has_changed_gives_an_invalid_audit(app):
    prefix = []

    def edited(question):
        return app("".join(prefix) + question)

    tracemask.record(edited, FEW)
    prefix.append("Please: ")
    report = tracemask.audit(edited, **QUICK)

    assert (report.valid, report.removable) == (False, [])
    assert set(report.verdicts.values()) == {"inconclusive"}
    assert "6 of 6 traces do not replay" in report.problems[0]


def test_an_async_app_is_audited_inside_a_running_loop():
    @component
    async def shout(text):
        return text.upper()

    async def app(question):
        return await shout(question)

    async def notebook():
        return tracemask.audit(app, FEW)

    assert asyncio.run(notebook()).verdicts == {"shout": "live"}


def test_a_whole_state_taken_as_the_answer_draws_a_warning():
    write = component("write")(lambda question: {"answer": question})
    grade = component("grade")(lambda question: {"grade": question})

    def app(question):
        return write(question) | grade(question)

    assert "whole state" in audited(app).warnings[0]
    picked = tracemask.audit(app, answer="answer", **QUICK)
    assert (picked.verdicts, picked.warnings) == ({"write": "live", "grade": "dead"}, [])


def test_a_deleted_component_does_not_come_back_from_older_traces():
    ask = component("llm", kind="model")(str.upper)
    mood, edits = component("mood")(str.lower), []

    def app(question):
        if not edits:
            mood(question)
        return ask(f"{edits} {question}")

    audited(app)
    edits.append("a new prompt")

    again = audited(app)
    assert (again.verdicts, again.traces) == ({"llm": "live"}, 6)
    assert tracemask.audit(app, **QUICK).verdicts == {"llm": "live"}


def test_an_app_that_always_raises_is_quoted(app):
    [problem] = tracemask.audit(app, ["bad"]).problems

    assert "(ValueError: no such question). `tracemask show " in problem


def test_recording_ends_early_if_the_first_runs_all_fail(app, model):
    model.script = lambda _: HTTPStatus.UNAUTHORIZED

    report = audited(app)

    assert not report.valid
    assert len(model.requests) == 3
    assert "one argument" not in " ".join(report.problems)
