"""Outputs that are kept in a dict which is itself a part of a state, or of `self`."""

import runpy
from pathlib import Path
from textwrap import dedent, indent

import pytest
from kit import audited

HEAD = """\
from types import SimpleNamespace
from tracemask import component

@component(kind="model")
def llm(prompt):
    return f"A reply to {prompt}"

tone = component("tone")(lambda q: llm("Tone of " + q))
screen = component("screen")(lambda q: llm("Screen " + q))
write = component("write")(lambda q: llm(q))

class Desk:
    def __init__(self):
        self.outputs = {}

    def check(self, q):
        self.outputs["tone"] = tone(q)
        self.outputs["screen"] = screen(q)

    def is_bad(self):
        return "bad" in self.outputs.get("screen", "")

class Joined(dict):
    def __getitem__(self, key):
        return "".join(self.values())
"""
IN_A_STATE = """
    state = SimpleNamespace(outputs={start})
    for name, run in (("tone", tone), ("screen", screen)):
        state.outputs[name] = run(q)
    {then}
    return "No." if "bad" in {tested} else write(q)
"""
ON_SELF = """
    desk = Desk()
    desk.check(q)
    return "No." if desk.is_bad() else write(q)
"""


def in_a_state(tested='state.outputs["screen"]', then="pass", start="{}"):
    return IN_A_STATE.format(start=start, then=then, tested=tested)


def guards_in(body):
    app = f"def app(q):\n{indent(dedent(body), '    ')}"
    (file := Path("steps.py").resolve()).write_text(f"{HEAD}\n{app}")
    report = audited(runpy.run_path(str(file))["app"])
    return {each.name for each in report.components if each.may_be_a_guard}


@pytest.mark.parametrize("body", [in_a_state(), ON_SELF], ids=["state", "self"])
def test_a_test_of_one_entry_holds_back_no_other(body):
    assert guards_in(body) == {"screen"}


@pytest.mark.parametrize(
    "parts",
    [
        {"tested": '"".join(state.outputs.values())'},
        {"tested": "state.outputs[min(state.outputs)]"},
        {"then": 'state.outputs["screen"] += state.outputs["tone"]'},
        {"then": 'state.outputs.update(screen=state.outputs["tone"])'},
        {"then": 'state.outputs[min(state.outputs)] = state.outputs["tone"]'},
        {"then": 'state.outputs = {"screen": state.outputs["tone"]}'},
        {"then": 'held = state.outputs; held["screen"] = held["tone"]'},
        {"start": "Joined()"},
    ],
    ids=str,
)
def test_an_entry_that_can_reach_the_test_is_held_back(parts):
    assert "tone" in guards_in(in_a_state(**parts))
