"""What a replay produces anew obeys the rules of its trace, in a process that lacks them."""

import re

import pytest
from kit import FEW, QUICK, spans

import tracemask
from tracemask import component
from tracemask_collector.redaction_notes import note_of, patterns_in

EMAIL = r"[\w.+-]+@[\w-]+\.[\w.-]+"
ADDRESS = "ada@example.com"


@component
def plan(question):
    return "Be brief."


@component(kind="model")
def llm(prompt):
    return "Hello." if "brief" in prompt else f"Write to {ADDRESS}."


def app(question):
    return llm(f"{plan(question)} {question}")


@pytest.mark.parametrize("rule", [EMAIL, lambda text: re.sub(EMAIL, "[redacted]", text)])
def test_a_new_reply_is_in_no_store_and_no_report(rule, monkeypatch, caplog):
    tracemask.instrument(redact=rule)
    tracemask.record(app, FEW)
    tracemask.uninstrument()
    report = tracemask.audit(app, **QUICK)
    assert report.verdicts["plan"] == "live"
    monkeypatch.setitem(globals(), "plan", component("plan")(lambda _: "Go on."))
    result = tracemask.verify(app)
    kept = f"{report.to_json()} {result.to_json()} {spans('true')}"
    assert result.verdict != "same" and ADDRESS not in kept
    assert ("Write to [redacted]" in kept) == (rule is EMAIL) != ("not stored" in caplog.text)


@pytest.mark.parametrize("rule", [EMAIL, lambda text: re.sub(EMAIL, "[redacted]", text)])
def test_a_replays_error_is_in_no_report(rule):
    @component(kind="model")
    def picky(prompt):
        if "brief" not in prompt:
            raise LookupError(f"no plan for {ADDRESS}")
        return prompt

    def strict(question):
        return picky(f"{plan(question)} {question}")

    tracemask.instrument(redact=rule)
    tracemask.record(strict, FEW)
    tracemask.uninstrument()

    report = tracemask.audit(strict, **QUICK).to_json()

    assert ("LookupError" in report, ADDRESS in report) == (True, False)


def test_a_rule_that_may_hold_private_text_is_not_noted():
    rules = [EMAIL, re.compile(r"[a-z]{2}\d{6}", re.I), r"\bAda\b", "4111", "[A][d][a]", str.upper]
    assert patterns_in(note_of(rules)) == [EMAIL, r"(?i)[a-z]{2}\d{6}", None, None, None, None]
