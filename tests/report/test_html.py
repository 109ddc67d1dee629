"""The self-contained reports, in Chromium."""

import re
import shlex
from pathlib import Path

from kit import FEW, QUICK, command

import tracemask
from tracemask import Case, component, studies

SCRIPT = "<script>alert('$x$')</script><img src=x>"
APP = f"""
from tracemask import component

first, second = (component(name)(str.upper) for name in ("first", "second"))
inner = component({SCRIPT!r})(str.lower)
outer = component("outer")(lambda text: inner(text))
writer = component("writer")(lambda text: {{"text": text + "!" * 300}})

def answer(question):
    outer(question)
    one, other = first(question), second(question)
    return writer(one or other)["text"]
"""
SIGNS = "verdicts => verdicts.map(each => getComputedStyle(each, ':before').content)"


def as_file(text):
    Path("report.html").write_text(text)
    return Path("report.html").absolute().as_uri()


def test_the_audits_report(visit, cli):
    Path("app.py").write_text(APP)
    Path("cases.csv").write_text("\n".join(["input", *(f"{SCRIPT} {text}" for text in FEW)]))
    options = "--inputs cases.csv --store traces --compare span --threshold 0.3 --confidence 0.8"
    cli(f"audit app.py:answer {options} --html report.html")

    page = visit(Path("report.html").absolute().as_uri())

    assert page.locator("h1").inner_text().startswith("2 of 5 components can go")
    assert SCRIPT in page.locator(".flow .flow").inner_text()
    assert page.locator("svg text", has_text="<script>alert('$x$')").count() == 1
    assert page.locator("li", has_text="first keep, second defer").count() == 1
    assert len(set(page.locator(".flow .verdict").evaluate_all(SIGNS))) == 3
    case = page.locator("details", has=page.locator("b", has_text="writer")).locator(".case").first
    assert SCRIPT in case.inner_text()
    assert case.locator("del").count() > 0
    line = shlex.split(case.locator("pre").last.inner_text())
    assert line[-4:] == ["--store", "traces", "--compare", "span"]
    assert "The outcome changed" in command(*line[1:]).stdout


def test_quality_stands_beside_change_and_charts_follow_the_theme(visit):
    writer = component("writer")(str.upper)
    cases = [Case(text, expected=text) for text in FEW]
    report = tracemask.audit(lambda text: writer(text), cases, scorer="expected", **QUICK)
    url, colours = as_file(report.to_html()), []

    for scheme in ("light", "dark"):
        page = visit(url, color_scheme=scheme)
        assert page.locator("svg").count() == 2
        colours.append(
            page.locator("svg text").last.evaluate("text => getComputedStyle(text).fill")
        )

    assert colours == ["rgb(27, 31, 36)", "rgb(230, 233, 237)"]


def test_each_study_says_what_was_asked_and_found_and_has_its_chart(visit):
    made = [
        studies.findings([{SCRIPT: 1, "b": 0}], lambda found: sum(found.values())),
        studies.checks({SCRIPT: bool}, [{"id": SCRIPT, "input": "x", "unsafe": True}]),
        studies.modes({"a": str, SCRIPT: str.strip}, [Case("x", expected="x")], scorer="expected"),
    ]
    found = ("flip without one agent", "unsafe cases escape", "cannot be told from a")
    for study, words in zip(made, found, strict=True):
        page = visit(as_file(study.to_html()))

        assert page.locator("main p").first.inner_text().endswith("?")
        assert words in page.inner_text("main")
        assert not re.search("load.bearing|bear load|composite|control", page.content(), re.I)
        assert page.locator("svg text", has_text="<script>alert").count() > 0
        assert SCRIPT in page.locator("table").first.inner_text()


def test_a_notebook_gets_a_table():
    step = component(SCRIPT)(str.upper)
    report = tracemask.audit(lambda text: step(text), FEW)

    for shown in (report, studies.findings([{SCRIPT: 1}], len)):
        assert re.search(r"<table>.*<td>&lt;script&gt;", shown._repr_html_(), re.S)
        assert "<style" not in shown._repr_html_()
