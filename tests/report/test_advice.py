"""A report and a plan lead to the edit, in Chromium."""

import re
import shlex
from pathlib import Path

import pytest
from kit import FEW
from trim_kit import QUESTIONS, clerk

from tracemask._interventions import cuts, edits

AUDITED = """\
from tracemask import component

@component(kind="model")
def ask(prompt):
    return prompt.upper()

@component
def writer(question):
    return ask(question)

@component
def critic(text):
    return ask(text) + ask(text + "!")

@component
def is_rude(question):
    return "oaf" in question

def answer(question):
    if is_rude(question):
        return "No."
    critic(text := writer(question))
    return text
"""
TRIMMED = """\
import os, httpx
from tracemask import component
from trim_kit import HISTORY, RULE, documents

client = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])

def ask(prompt):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    return client.post("chat/completions", json=body).json()["choices"][0]["message"]["content"]

search = component("search", kind="retriever")(documents)

@component
def write(question, found):
    return ask("\\n\\n".join([question, HISTORY + " E=mc2.", RULE, *found]))

@component
def review(question):
    return ask(f"Review {question}")

def answer(question):
    review(question)
    return write(question, search(question))
"""
WIDTH = "each => each.getBoundingClientRect().width"


def opened(visit, cli, command, source, inputs):
    Path("app.py").write_text(source)
    Path("cases.csv").write_text("\n".join(["input", *inputs]))
    cli(f"{command} app.py:answer --inputs cases.csv --html report.html")
    return visit(Path("report.html").absolute().as_uri())


def rows(page, title):
    return page.locator("section", has=page.get_by_text(title, exact=True)).locator("article")


def replayed(cli, row):
    return cli(*shlex.split(row.locator(".command").inner_text())[1:]).out


def bar(page, name):
    return page.locator(".flow .step", has_text=re.compile(rf"^\s*{name}\b")).locator(".bar")


def test_an_audit_opens_with_the_edit_and_says_what_would_settle_the_rest(visit, cli):
    page = opened(visit, cli, "audit --threshold 0.3 --confidence 0.8", AUDITED, FEW)

    assert page.locator("h2").first.inner_text() == "What to do"
    [edit] = rows(page, "What to do").all()
    assert re.search(r"critic app.py:12\s+Delete it.*67% of model calls", edit.inner_text(), re.S)
    assert "The outcome is the same" in replayed(cli, edit)
    [held] = rows(page, "Held back").all()
    assert re.search(
        r"is_rude app.py:16.*Why: .*To settle it: .*add inputs", held.inner_text(), re.S
    )
    critic, writer = bar(page, "critic"), bar(page, "writer")
    assert critic.evaluate(WIDTH) == pytest.approx(2 * writer.evaluate(WIDTH), rel=0.05)
    assert (critic.locator(".saved").count(), writer.locator(".saved").count()) == (1, 0)


def test_a_plan_shows_where_the_money_goes_and_each_row_can_be_replayed(visit, cli, model):
    model.script = clerk()
    page = opened(visit, cli, "trim --margin 0.36", TRIMMED, QUESTIONS)

    made, doubtful, failed = (
        rows(page, title).all() for title in ("What to do", "Read first", "Tried, and failed")
    )
    assert (len(made), len(doubtful)) == (2, 1)
    for row in made + doubtful:
        assert re.search(r"\.py:\d+", row.locator(".place").inner_text())
        assert len(re.findall(r"take \d+ days", replayed(cli, row))) == 2
    [rule] = [row for row in failed if "Always give" in row.inner_text()]
    assert "That I cannot tell you" in replayed(cli, rule)
    marks = " ".join(page.locator(".flow .tag").all_inner_texts())
    assert re.fullmatch(r"remove: saves \d+% keep 2: saves \d+% shorter prompt: saves \d+%", marks)
    assert page.locator(".flow .step", has_text="write").locator(".live").count() == 2
    write, review = bar(page, "write"), bar(page, "review")
    assert write.evaluate(WIDTH) > 3 * review.evaluate(WIDTH)
    assert 0.4 < write.locator(".saved").evaluate(WIDTH) / write.evaluate(WIDTH) < 0.9


@pytest.mark.parametrize(
    "edit",
    [
        edits.MUTE,
        edits.First(2),
        edits.Model("a=b"),
        cuts.Effort("low"),
        cuts.LastTurns(0),
        cuts.WithoutTool("search"),
        cuts.WithoutPassage('Say "x = (1)".\nOù?'),
        cuts.FirstInPrompt(cuts.PromptList(1, "Documents:", ""), 3),
        cuts.EndLoop(("Revise",), 2, when="instead"),
    ],
    ids=str,
)
def test_every_edit_of_a_plan_is_read_back_from_its_command(edit):
    assert "=" not in edits.written(edit)
    assert edits.edit_named(edits.written(edit)) == edit
