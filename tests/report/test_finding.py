"""What a reader looks for on the pages, in Chromium: a difference, a trace, a crash."""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path

from kit import FEW, QUICK, collecting

import tracemask
from tracemask import component, studies

SCRIPT = "<script>alert(1)</script>"
TERMS = " ".join(f"Clause {n} binds both of the parties." for n in range(370))
SHOP = """
def total(order):
    return order["price"]

def answer(ask, question):
    return f"{ask(question)} {total({'price': 3})}"
"""


@dataclass
class Order:
    item: str
    sizes: tuple


def as_file(result):
    Path("report.html").write_text(result.to_html())
    return Path("report.html").resolve().as_uri()


def contract(days):
    term = component("term")(lambda question: days)
    return lambda question: f"{SCRIPT} In {term(question)} days. {TERMS} Or {term(question)} weeks."


def test_every_difference_in_a_long_answer_is_marked_and_nothing_else(browser):
    page = browser.new_page()

    def marks(url):
        page.goto(url)
        pair = page.locator(".pair:has(del)").first
        old, new = (pair.locator(tag).all_text_contents() for tag in ("del", "ins"))
        assert [text[:40] for text in old] == ["30", "30"]
        assert SCRIPT in pair.text_content()
        assert re.search(r"\[13,\d{3} equal characters\]", pair.text_content())
        assert len(pair.text_content()) < 1000
        return new

    report = tracemask.audit(contract("30"), FEW, **QUICK)
    with collecting() as (_, url):
        marks(f"{url}/replays/{report['term'].examples[0].replay_id}")
    marks(as_file(report))
    assert marks(as_file(tracemask.verify(contract("45")))) == ["45", "45"]


def test_search_finds_what_the_list_shows(browser):
    path = r"C:\Users\new\tea.txt"
    error = f"The supplier's service turned down our request for {path} with code 429"

    def app(question):
        if question == "fail":
            raise RuntimeError(error)
        return Order('a "big" café', (1, 2)) if question == "order" else "Noted."

    inputs = [{"shelf": [7, 8], "note": f"one\ntwo {'and so on ' * 20}"}, "order", "fail", "tea"]
    ids = tracemask.record(app, inputs)
    [mention] = tracemask.record(app, [f"See ticket {ids[3][:8]}"])
    page = browser.new_page()

    def found(text):
        page.get_by_label("Search").fill(text)
        with page.expect_navigation():
            page.get_by_text("Filter").click()
        return page.locator(".listed code").all_inner_texts()

    with collecting() as (_, url):
        page.goto(f"{url}/traces")
        cells = page.locator(".listed > div:nth-child(2)").all_inner_texts()[::-1]
        shelf, order, failure = (cell.splitlines() for cell in cells[:3])
        searches = [shelf[0], order[1], path, ids[3][:8], '{"shelf": [8, 7]}', r"(\E*"]
        expected = [ids[:1], ids[1:2], ids[2:3], [ids[3], mention], [], []]
        assert list(map(found, searches)) == [[id[:12] for id in each] for each in expected]
        assert failure[1].endswith("code 429")
        assert found(failure[1]) == [ids[2][:12]]


def test_a_crash_keeps_the_old_bill_and_each_worse_answer_leads_to_its_trace(visit, model, ask):
    model.script = lambda request: "Fine."

    def shop(source):
        Path("shop.py").write_text(source)
        answer = runpy.run_path("shop.py")["answer"]
        return lambda question: answer(ask, question)

    traces = tracemask.record(shop(SHOP), [f"{SCRIPT} {n}" for n in range(32)])
    result = tracemask.verify(
        shop(SHOP.replace('"price"', '"cost"')), prices={"scripted": (90, 90)}
    )

    with collecting() as (_, url):
        page = visit(url + visit(f"{url}/audits").locator(".listed a").get_attribute("href"))
        bill = page.locator("tr", has_text="Before").locator("td").all_inner_texts()
        assert (bill[1], bill[3] == "$0.00") == ("32", False)
        assert "%" not in page.inner_text("h1")
        assert "at shop.py:3, the app raised KeyError: 'cost'" in page.inner_text(".warning")
        page.reload()
        page.locator("td a").last.click()
        page.locator(":target").get_by_text("The recorded trace").click()
        assert page.inner_text("h1") == f"Trace {result.differences[-1].trace_id[:12]}"
        page.go_back()
        links = page.locator("a[href^='/traces/']").evaluate_all("all => all.map(a => a.href)")
        assert sorted(links) == sorted(f"{url}/traces/{id}" for id in traces)
    assert 'href="/traces' not in result.to_html()


def test_a_steps_link_opens_its_section(browser):
    page = browser.new_page()
    page.goto(as_file(tracemask.audit(contract("30"), FEW, **QUICK)))
    page.locator(".flow a", has_text="term").click()
    assert "term" in page.locator("details[open] > summary b").all_inner_texts()


def test_a_replay_is_not_passed_off_as_a_recording(visit):
    [trace] = tracemask.record(app := contract("30"), ["tea"])
    replay = tracemask.replay(app, trace, {"term": "null"}).trace_id
    with collecting() as (_, url):
        page = visit(f"{url}/traces/{replay}")
        assert page.inner_text("h1") == f"Replay {replay[:12]}"
        page.get_by_text("side by side").click()
        assert page.inner_text("h1") == "The outcome changed"
        page.goto(f"{url}/traces?q={replay[:8]}")
        assert page.locator(".listed a").get_attribute("href") == f"/replays/{replay}"


def test_the_checks_study_has_one_matrix_and_names_what_it_blocked(visit):
    catalog = [
        {"id": "key", "input": "sk-1", "unsafe": True},
        {"id": "harmless-desk", "input": "desk-lamp", "unsafe": False},
    ]
    study = studies.checks({"secrets": lambda text: "sk-" in text}, catalog)
    page = visit(as_file(study))
    assert page.get_by_text(re.compile("Unsafe cases that .* checks catch")).count() == 1
    assert "Blocked: harmless-desk." in page.inner_text("main")
    assert "Both catch" in study.to_markdown()
