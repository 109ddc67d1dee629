"""The rules for a removal that replays settle, the rehearsal, and a few generated apps."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
from kit import ROOT, audited

from tracemask import component


def held(report, name):
    return [each.code for each in report[name].objections if each.implies == "held"]


@component(kind="model")
def chat(question, notes):
    if len(str(notes)) > 300:
        raise ValueError("too long")
    return f"About {question}{' and a pin' * ('pin' in str(notes))}"


@pytest.mark.parametrize(
    ("given", "work"),
    [
        (["a turn"] * 90, lambda turns: turns[-2:]),
        ("my pin is here, somewhere", lambda text: text.replace("pin", "***")),
        ([{"title": "tides", "pin": 1}], lambda docs: [{"title": d["title"]} for d in docs]),
        (" ".join(f"word{n}" for n in range(90)), lambda _: "In short."),
    ],
)
def test_a_filter_must_also_survive_handing_on_its_input(given, work):
    step = component("step")(lambda value: work(value))

    report = audited(lambda question: chat(question, step(given)))

    assert (report["step"].verdict, held(report, "step")) == ("dead", ["needed_as_filter"])


def test_a_filter_that_takes_out_nothing_that_matters_can_go():
    step = component("step")(lambda turns: turns[:1])

    assert audited(lambda question: chat(question, step(["a", "b"]))).removable == ["step"]


def test_a_filter_that_never_took_anything_out_has_not_been_tried():
    step = component("step")(lambda turns: turns[-20:])

    assert held(audited(lambda question: chat(question, step(["a"]))), "step") == ["never_filtered"]


def test_a_default_that_a_model_refuses_is_no_deletion():
    step = component("step")(lambda question: {"summary": question.upper()})

    report = audited(lambda question: chat(question, step(question).get("summary", "x" * 400)))

    assert held(report, "step") == ["fails_without_it"]


@pytest.mark.parametrize("is_read", [True, False])
def test_what_may_be_a_fallback_stays_unless_nothing_takes_its_output(is_read):
    first = component("first")(lambda question: question.upper())
    spare = component("spare")(lambda question: question.title())
    sent = []
    send = component("send", kind="tool")(lambda text: sent.append(text) or text)

    def reading(question):
        return send(first(question) + spare(question)[:0])

    def ignoring(question):
        spare(question)
        return send(first(question))

    assert (
        held(audited(reading if is_read else ignoring), "spare") == ["fallback_unchecked"] * is_read
    )


def test_a_step_whose_model_failed_has_shown_nothing():
    @component(kind="model")
    def premium(question):
        raise PermissionError("no access")

    @component
    def step(question):
        return f"No notes: {pool.submit(premium, question).exception()}"

    with ThreadPoolExecutor() as pool:
        report = audited(lambda question: chat(question, step(question)))

    assert "step" not in report.removable
    assert "failed_when_recorded" in held(report, "step")


def test_what_feeds_a_guard_stays_with_it():
    links = component("links")(lambda question: [f"{question}.example"])
    scan = component("scan", kind="model")(lambda found: f"clean: {found}")

    report = audited(lambda question: "No." if "bad" in scan(links(question)) else question)

    assert (held(report, "links"), report.removable) == (["feeds_a_kept_one"], [])


SHOP = """
import os
from tracemask import component

@component
def research(question):
    return "Notes on " + question

@component
def critic(question):
    return "Fine: " + question

def app(question):
    critic(question)
    notes = research(question)
    return {answer}
"""


def shop(answer, more=""):
    Path("shop.py").write_text(SHOP.format(answer=answer) + more)
    sys.path.insert(0, str(Path.cwd()))
    return import_module("shop").app


def test_a_cold_start_shows_what_a_librarys_cache_hid():
    cache = "import functools\nkept = functools.partial(dict.setdefault, {})\n"

    report = audited(shop("kept(question, notes)", cache))

    assert (report.rehearsal, report.removable) == ("fresh process", ["critic"])
    assert held(report, "research") == ["fails_the_rehearsal"]


@pytest.mark.parametrize(
    ("at_import", "why"),
    [
        ("open('starts.txt', 'a').write('x')", "importing it again would reach"),
        (
            "FIRST = os.environ.setdefault('SHOP_PID', str(os.getpid())) == str(os.getpid())",
            "not replay",
        ),
    ],
)
def test_an_app_that_cannot_start_afresh_is_rehearsed_here(at_import, why, monkeypatch):
    monkeypatch.setenv("SHOP_PID", "")
    monkeypatch.delenv("SHOP_PID")
    Path("starts.txt").touch()

    report = audited(shop("notes * globals().get('FIRST', True)", at_import))

    assert (report.rehearsal, report.removable) == ("this process", ["critic"])
    assert why in report.notes[0]
    assert len(Path("starts.txt").read_text()) <= 1


def test_an_import_that_only_sets_a_database_up_starts_cold():
    set_up = (
        "import sqlite3\nsqlite3.connect('shop.db').execute('CREATE TABLE IF NOT EXISTS t (a)')"
    )

    assert audited(shop("notes", set_up)).rehearsal == "fresh process"


@pytest.mark.parametrize("seed", range(6))
def test_a_generated_app(seed, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    result = import_module("generated_apps").examine(seed)

    assert (result.unsafe, result.wrote, result.missed) == ([], False, [])
    assert result.found and result.needed
