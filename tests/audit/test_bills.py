"""Savings against the endpoint's own meter, and spending against its limit."""

import json
import re
from pathlib import Path

import pytest
from kit import FEW, QUICK, audited, roots

import tracemask
from tracemask import UsageError, component

A_DOLLAR_A_TOKEN = {"scripted": (1e6, 1e6)}


@pytest.fixture(autouse=True)
def repeating_the_question(model):
    model.script = lambda request: " ".join(re.findall(r"question \d+", request.last)[:1])


def metered(model, app):
    before = model.tokens
    for question in FEW:
        app(question)
    return model.tokens - before


def test_a_saving_counts_what_a_step_adds_to_later_prompts(model, ask):
    padding = component(name="padding")(lambda question: "Be kind. " * 50 * int(question[-1]))
    advice = component(name="advice")(lambda question: ask(question) + " Be brief." * 20)
    write = component(name="write")(lambda prompt: ask(prompt))

    def app(question):
        return write(f"{question} {padding(question)} {advice(question)}")

    report = audited(app, prices=A_DOLLAR_A_TOKEN)

    saved = metered(model, app) - metered(model, write)
    assert report.removable == ["padding", "advice"]
    assert (report.savings.tokens, report.savings.dollars) == (saved, pytest.approx(saved))
    assert report.savings.model_calls == len(FEW)
    assert report["padding"].cost.tokens == 0 < report["padding"].saving.tokens < saved


def test_a_step_that_makes_later_calls_cheap_is_not_called_skippable(model, ask):
    shorten = component(name="shorten")(lambda text: ask(text))
    write = component(name="write")(lambda text: [ask(f"{n} {text}") for n in range(3)])

    def app(question, shorten=shorten):
        return write(shorten(question + " and so on" * 100))

    report = audited(app)

    found = report["shorten"]
    assert found.saving.tokens == metered(model, app) - metered(model, lambda q: app(q, str)) < 0
    assert (found.skippable, found.objections[-1].code) == (False, "skipping_costs_more")


def test_a_dead_step_whose_removal_raises_the_bill_is_held_back(ask):
    topic = component(name="topic")(lambda question: "shops")
    write = component(name="write")(lambda prompt: ask(prompt))

    report = audited(lambda question: write(f"{question} {topic(question) or 'all things ' * 50}"))

    assert (report["topic"].verdict, report.removable) == ("dead", [])
    assert "the bill is" in report["topic"].kept_because


@pytest.fixture
def chain(ask):
    plan = component(name="plan")(lambda question: ask(question))
    write = component(name="write")(lambda prompt: ask(prompt))
    return lambda question: write(plan(question))


def test_a_run_reports_what_the_endpoint_billed(model, chain):
    report = audited(chain, prices=A_DOLLAR_A_TOKEN)

    spent = report.spent
    assert (spent.model_calls, spent.tokens) == (len(model.requests), model.tokens)
    assert f"${model.tokens:.2f}" in report.to_markdown()
    assert audited(chain, prices=A_DOLLAR_A_TOKEN).spent.dollars == 0


def test_max_spend_stops_each_run_and_the_next_goes_on(model, chain):
    whole = audited(chain, prices=A_DOLLAR_A_TOKEN, store="unlimited")
    limit, runs = whole.spent.dollars / 5, []

    while not runs or "out_of_money" in [each.code for each in runs[-1].objections]:
        runs.append(audited(chain, prices=A_DOLLAR_A_TOKEN, max_spend=limit))
        assert len(runs) < 12

    assert "run it again to resume" in runs[0].warnings[-1]
    assert runs[0].traces < len(FEW)
    assert all(run.valid and run.spent.dollars <= limit for run in runs)
    assert runs[-1].verdicts == whole.verdicts
    assert sum(run.spent.dollars for run in runs) <= whole.spent.dollars * 1.5


def test_max_spend_stops_at_a_model_with_no_price(model, chain):
    report = audited(chain, max_spend=100)

    assert "the price of scripted" in report.warnings[-1]
    assert len(model.requests) == 1
    with pytest.raises(UsageError, match="Nothing could be recorded"):
        audited(chain, ["another"], max_spend=0)


def test_a_replay_minds_max_spend(chain):
    [trace] = tracemask.record(chain, FEW[:1])
    options = {"mask": {"plan": "null"}, "prices": A_DOLLAR_A_TOKEN}

    assert tracemask.replay(chain, trace, max_spend=1, **options).status == "budget"
    assert tracemask.replay(chain, trace, max_spend=50, **options).dollars_spent > 0


def test_the_shell_resumes_a_recording_and_takes_edits_with_parameters(cli, model):
    Path("shop.py").write_text(
        "import httpx, tracemask\n"
        "@tracemask.component\n"
        "def search(question): return [question, 'more', 'still more']\n"
        "@tracemask.component\n"
        "def write(found):\n"
        "    body = {'model': 'scripted', 'messages': [{'role': 'user', 'content': str(found)}]}\n"
        f"    return httpx.post('{model.url}/chat/completions', json=body).json()['choices']\n"
        "def answer(question): return write(search(question))\n"
    )
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, FEW)))
    Path("pyproject.toml").write_text("[tool.tracemask.prices]\nscripted = [1e6, 1e6]")
    record = "record shop.py:answer --inputs cases.jsonl --max-spend 30"

    assert "Run it again to resume" in cli(record).err
    assert "$" in cli(record).out
    assert len(roots()) == len(FEW)
    masks = ("--mask", "search=first(1)", "--mask", "write=model(llama3:8b)")
    cli("replay shop.py:answer", roots()[0].trace_id, *masks)
    assert (model.requests[-1].body["model"], model.requests[-1].last) == (
        "llama3:8b",
        "['question 0']",
    )
    assert "shop.py:3" in cli("audit shop.py:answer", *(f"--{k}={v}" for k, v in QUICK.items())).out
