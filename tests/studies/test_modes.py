"""Every expected value was worked out by hand. The models and the judge are scripted."""

import json
import runpy
from pathlib import Path

import pytest
from kit import ROOT

from tracemask import Case, Judge, UsageError, component, studies
from tracemask.studies import Masked, ModesStudy

CASES = [
    {"input": "one", "category": "x", "required": ["red", "blue"], "forbidden": "ugly"},
    {"input": "two", "category": "y", "required": "red", "critical": "blue"},
]
MODES = {"plain": lambda q: "ugly red", "rich": lambda q: "red blue", "lazy": lambda q: "nothing"}


async def style(case, answer):
    return {"style": 0.5 if case.input == "one" else None}


def composites(study):
    return {name: mode.composite for name, mode in study.modes.items()}


def test_composites_lifts_categories_and_flags():
    study = studies.modes(MODES, CASES, scorer=style, weights={"required": 2}, trials=2, workers=3)

    # plain: (0.5 + 2 * 0.5 + 0) / 4 and 1 - 0.25. rich: 3.5 / 4 and 1. lazy: 1.5 / 4 and 0.
    assert composites(study) == {"plain": 0.5625, "rich": 0.9375, "lazy": 0.1875}
    lazy = study.modes["lazy"]
    assert (lazy.lift.gain, lazy.step.gain, lazy.lift.pairs) == (-0.375, -0.75, 2)
    assert study.modes["rich"].lift.relative == pytest.approx(2 / 3)
    assert lazy.dimensions == {"style": 0.5, "required": 0, "forbidden": 1}
    assert study.best_by_category == {"x": "rich", "y": "rich"}
    kinds = {flag.partition(":")[0] for flag in study.flags}
    assert kinds == {"Negative lift", "Within noise", "Under 100 cases"}
    assert [(r.mode, r.case, r.trial) for r in study.runs[:3]] == [
        ("plain", "1", 0),
        ("plain", "1", 1),
        ("plain", "2", 0),
    ]


def test_a_large_relative_lift_on_a_low_score_is_flagged():
    cases = [Case(number, expected="yes") for number in range(100)]
    modes = {"old": lambda n: "yes" * (n < 10), "new": lambda n: "yes" * (n < 30)}

    study = studies.modes(modes, cases, scorer="expected", alternatives=True)

    assert study.flags == ["Low score: new has a large relative lift, but scores 0.30."]
    assert study.modes["new"].step is None


def test_saved_results_are_weighted_again():
    Path("saved.json").write_text(studies.modes(MODES, CASES, scorer=style).to_json())

    study = ModesStudy.load("saved.json").reweighted({"style": 0, "forbidden": 0}, penalty=0)

    assert composites(study) == {"plain": 0.75, "rich": 1, "lazy": 0}
    with pytest.raises(UsageError, match="Did you mean 'style'"):
        study.reweighted({"stile": 1})


def test_a_failed_run_is_missing_and_not_zero():
    modes = {"plain": MODES["plain"], "flaky": lambda q: {"one": "red blue"}[q]}

    study = studies.modes(modes, CASES, scorer="expected")

    assert (study.ok, study.modes["flaky"].composite, study.modes["flaky"].lift.pairs) == (
        False,
        1,
        1,
    )


def test_a_mask_that_names_nothing_is_refused():
    step = component("retrieval")(str.upper)

    def app(question):
        return step(question)

    with pytest.raises(UsageError, match="Did you mean 'retrieval'"):
        studies.modes({"without": Masked(app, "retreival"), "with": app}, CASES, scorer="expected")


def test_judges_are_gated_and_never_mixed(model):
    def judged(name, modes):
        chosen = dict.fromkeys(modes, MODES["rich"])
        return studies.modes(chosen, ["one", "two"], scorer=Judge(name))

    model.script = lambda request: "9" if '"red blue"' in request.last else "2"
    first = judged("strict", "ab")

    assert list(first.joined(judged("strict", "cd")).modes) == list("abcd")
    with pytest.raises(UsageError, match="the judge strict, and the other by the judge other"):
        first.joined(judged("other", "cd"))
    model.script = lambda _: "7"
    refused = judged("lenient", "ab")
    assert (refused.ok, composites(refused)) == (False, {"a": None, "b": None})


def test_the_rag_stack_gains_a_third_from_each_layer(model):
    folder = ROOT / "examples" / "studies"
    modes = runpy.run_path(folder / "rag_stack.py")["MODES"]

    study = studies.modes(
        modes, folder / "rag_stack_cases.jsonl", scorer="expected", prices={"gpt-4o-mini": (1, 1)}
    )

    # Without the rule, a policy case keeps its `forbidden` half, less a critical miss.
    assert list(composites(study).values()) == pytest.approx([1 / 12, 5 / 12, 2 / 3, 1])
    assert study.best_by_category == {
        "lookup": "+retrieval",
        "arithmetic": "+tools",
        "policy": "+rules",
    }
    # The rule is 6 words, sent and echoed, on a third of 1,000 requests, for 25 points.
    step = study.modes["+rules"].step
    assert (step.tokens_per_point, step.dollars_per_point) == pytest.approx((160, 160e-6), rel=1e-3)
    assert len(model.requests) == len({json.dumps(request.body) for request in model.requests})
