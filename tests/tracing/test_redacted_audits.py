"""What depends on hidden text cannot show in a replay, so it is never called dead."""

import re

import pytest
from kit import FEW, QUICK, stored_bytes

import tracemask
from tracemask import component

EMAIL = r"\w+@\w+\.com"
PRIVATE = [f"{question} from ada@example.com" for question in FEW]


@component(kind="model")
def ask(prompt):
    return prompt.replace("question", "answer")


@component
def may_see_addresses(question):
    return True


@component
def critic(question):
    return ask(f"Criticise {question}")


@component
def app(question):
    # On a placeholder the substitution does nothing, so a replay shows no effect of the policy.
    allowed = may_see_addresses(question)
    if "?" in question:
        critic(question)
    return ask(question if allowed else re.sub(EMAIL, "someone", question))


def test_without_redaction_the_policy_is_live():
    assert tracemask.audit(app, PRIVATE, **QUICK).verdicts["may_see_addresses"] == "live"


@pytest.mark.parametrize("records_itself", [False, True])
def test_only_what_never_met_hidden_text_can_be_dead(records_itself):
    inputs = [*PRIVATE, *(f"{question}?" for question in FEW)]
    tracemask.instrument(redact=EMAIL)
    for question in () if records_itself else inputs:
        app(question)
    report = tracemask.audit(app, inputs if records_itself else None, **QUICK)
    assert report.verdicts == {"may_see_addresses": "inconclusive", "critic": "dead", "ask": "live"}
    assert report.removable == ["critic"]
    assert "6 inputs with redacted text" in report.model_dump_json()
    assert b"ada@" not in stored_bytes()


def test_leaving_out_the_traces_that_do_not_replay_clears_nobody():
    notice = component("notice")(lambda question: "Mind the address.")

    @component
    def entry(question):
        text = notice(question)
        return ask(f"{text} {question}" if re.search(EMAIL, question) else question)

    tracemask.instrument(redact=EMAIL)
    for question in (*FEW, *PRIVATE, "bob@example.com"):
        entry(question)
    report = tracemask.audit(entry, **QUICK)
    assert report.verdicts == {"notice": "inconclusive", "ask": "live"}
