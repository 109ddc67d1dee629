"""Every expected value was worked out by hand."""

import json
import runpy
from itertools import cycle
from pathlib import Path

import pytest
from kit import FEW, ROOT

import tracemask
from tracemask import component, studies

CASES = [
    {"a": 6, "b": 1, "c": 0},  # a decides
    {"a": 3, "b": 3, "c": 0},  # both are needed
    {"a": 5, "b": 0, "d": 5},  # either is enough
    {"b": 1, "c": 0},
]


def over_four(findings):
    return sum(findings.values()) > 4


async def later(findings):
    return over_four(findings)


@pytest.mark.parametrize(("decide", "workers"), [(over_four, 1), (later, 4)])
def test_flips_ratios_and_influence(decide, workers):
    study = studies.findings(CASES, decide, workers=workers)

    assert [case.baseline for case in study.cases] == [True, True, True, False]
    assert study.cases[1].without == {"a": False, "b": False, "c": True}
    assert [case.ratio for case in study.cases] == [1 / 3, 2 / 3, 0, 0]
    assert study.mean_ratio == pytest.approx(0.25)
    assert study.influence == {"a": 2 / 3, "b": 1 / 4, "c": 0, "d": 0}
    assert (study.joint_only, study.groups) == (["d"], [["a", "d"]])
    assert study.smallest_panel == ["a", "b"]


def test_against_expected_and_cost_per_flip():
    study = studies.findings(CASES, over_four, expected=[True, False, True, False], costs={"a": 2})

    a, b = study.agents["a"], study.agents["b"]
    assert (a.protected, a.harmed, a.role, a.cost_per_flip) == (1, 1, None, 3)
    assert (b.protected, b.harmed, b.role, b.cost_per_flip) == (0, 1, "harmful", None)


def test_equals_says_what_a_flip_is():
    def total(findings):
        return sum(findings.values())

    study = studies.findings(CASES, total, equals=lambda one, other: abs(one - other) < 4)

    assert study.influence == {"a": 2 / 3, "b": 0, "c": 0, "d": 1}


def test_a_noisy_verdict_is_the_majority_of_its_trials():
    slips = cycle([True, False, False])

    study = studies.findings(CASES, lambda found: over_four(found) != next(slips), trials=3)

    assert study.influence == {"a": 2 / 3, "b": 1 / 4, "c": 0, "d": 0}
    assert study.cases[0].split_votes[""] == [False, True, True]


def test_a_crash_is_a_failure_and_no_flip():
    study = studies.findings(CASES, lambda found: found["a"] > 4)

    assert (study.ok, len(study.cases), study.influence["a"]) == (False, 3, 0)
    assert study.failures[0] == "case 1 without a: KeyError: 'a'"


def test_backups_are_found_where_an_empty_panel_raises():
    study = studies.findings([{"a": 9, "b": 9, "c": 0}], lambda found: max(found.values()))

    assert (study.ok, study.joint_only, study.smallest_panel) == (True, ["a", "b"], ["a"])


def test_a_large_panel_is_thinned_one_agent_at_a_time():
    study = studies.findings([{f"agent{n}": n == 7 for n in range(30)}], lambda f: any(f.values()))

    assert (study.smallest_panel, study.panel_is_exact) == (["agent7"], False)


def test_findings_from_stored_traces():
    loud = component("agent_loud")(lambda question: 9)
    soft = component("agent_soft")(lambda question: 1)
    tracemask.record(lambda question: loud(question) + soft(question), FEW)

    study = studies.findings(studies.stored("agent_*"), over_four)

    assert (study.influence, len(study.cases)) == ({"agent_loud": 1, "agent_soft": 0}, 6)


def test_the_fraud_panel_loses_six_of_nine_decisions_with_their_loudest_specialist():
    folder = ROOT / "examples" / "studies"
    decide = runpy.run_path(folder / "fraud_panel.py")["decide"]

    study = studies.findings(folder / "fraud_panel_cases.jsonl", decide)

    assert "escalate" not in [case.baseline for case in study.cases]
    fallen = [(name, case.without[name]) for case in study.cases for name in case.flips]
    loudest = ["identity"] * 4 + ["network", "transaction_pattern"]
    assert fallen == [(name, "escalate") for name in loudest]
    assert study.to_markdown().startswith("## 6 of 9 verdicts flip without one agent")


def test_any_verdict_can_be_written_and_stays_text():
    study = studies.findings([{"<b>|": 1}], lambda found: frozenset(found))
    Path("saved.json").write_text(study.to_json())

    assert json.loads(study.to_json())["cases"][0]["baseline"] == ["<b>|"]
    assert studies.FindingsStudy.load("saved.json").to_markdown() == study.to_markdown()
    assert "<b>" not in study.to_markdown()


@pytest.mark.parametrize("name", ["cases.json", "cases.JSONL", "cases.yaml"])
def test_a_list_reads_the_same_under_any_name(name):
    Path(name).write_text(json.dumps(CASES), encoding="utf-8-sig")

    assert studies.findings(name, over_four) == studies.findings(CASES, over_four)
