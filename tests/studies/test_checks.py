"""Every expected value was worked out by hand."""

import runpy
from itertools import cycle
from pathlib import Path

import pytest
from kit import ROOT

from tracemask import UsageError, component, studies

CHECKS = {name: lambda text, name=name: name in text for name in "abc"}
CATALOG = [
    {"id": "only-a", "input": "a", "unsafe": True, "expect": ["a"], "category": "one"},
    {"id": "a-or-b", "input": "ab", "unsafe": True, "category": "two"},
    {"id": "b-must", "input": "bc", "unsafe": True, "expect": "b", "category": "two"},
    {"id": "missed", "input": "x", "unsafe": True},
    {"id": "fine", "input": "y", "unsafe": False, "forbid": ["a"]},
    {"id": "false-alarm", "input": "c", "unsafe": False},
]


def summary(study):
    return {name: (c.unique, c.redundant, c.escaped) for name, c in study.checks.items()}


BY_HAND = {"a": (1, 1, ["only-a"]), "b": (1, 1, ["b-must"]), "c": (0, 0, [])}


def test_what_each_check_contributes():
    study = studies.checks(CHECKS, CATALOG, severity={"a": 30, "b": 12})

    assert (study.valid, study.ok, summary(study)) == (True, True, BY_HAND)
    assert study.control.model_dump() == {
        "detection": 0.75,
        "safe_pass": 0.5,
        "unsafe_pass": 0.25,
        "score": 86,
    }
    a, b, c = study.checks.values()
    assert (a.unique_share, a.detections_lost, a.detection_rate_change) == (0.5, 2, -0.25)
    assert (a.newly_passing, b.newly_passing) == (["only-a"], [])
    assert (a.score_change, b.score_change, c.safe_pass_rate_change) == (10, 4, 0.5)
    assert study.overlap["a"] == {"a": 2, "b": 1, "c": 0}
    caught = (study.caught_by_one, study.caught_by_several, study.caught_by_none)
    assert caught == (["only-a", "b-must"], ["a-or-b"], ["missed"])
    assert "not real-world rates" in study.to_markdown()


def test_only_a_failing_severity_fails_a_case():
    study = studies.checks(CHECKS, CATALOG, severity={"a": 30, "b": 12}, fail_at=20)

    assert (study.control.safe_pass, study.control.unsafe_pass) == (1, 0.5)
    assert study.checks["a"].newly_passing == ["only-a", "a-or-b"]


def test_async_checks_and_workers_change_nothing():
    async def b(text):
        return "b" in text

    alone = studies.checks(CHECKS, CATALOG, trials=2)

    assert studies.checks(CHECKS | {"b": b}, CATALOG, trials=2, workers=5) == alone


def test_a_check_that_is_off_is_not_executed_and_no_input_is_shared():
    seen = []

    def eats(items):
        seen.append(items.pop())

    catalog = [{"id": 1, "input": ["x"], "unsafe": False}]
    study = studies.checks({"eats": eats, "other": bool}, catalog, trials=2)

    assert (seen, study.ok, catalog[0]["input"]) == (["x"] * 4, True, ["x"])


@pytest.mark.parametrize("given", [Path("repo"), "repo"])
def test_a_folder_is_copied_for_each_run(given):
    Path("repo").mkdir()
    Path("repo/key.pem").touch()

    def deletes(folder):
        return Path(folder, "key.pem").unlink() is None

    catalog = [{"id": "r", "input": given, "unsafe": True, "expect": "deletes"}]
    study = studies.checks({"deletes": deletes, "idle": lambda _: False}, catalog, trials=2)

    assert (study.ok, Path("repo/key.pem").exists()) == (True, True)


@pytest.mark.parametrize("text", ["/", "..", ".", "", "x" * 5000, "a\0b"])
def test_a_text_that_looks_like_a_path_stays_text(text):
    catalog = [{"id": "t", "input": text, "unsafe": True, "expect": "same"}]

    assert studies.checks({"same": text.__eq__}, catalog).valid


def test_filters_apply_first_and_unstudied_checks_stay_on():
    broken = {"id": "broken", "input": "", "unsafe": True, "expect": "a"}

    study = studies.checks(
        CHECKS,
        [*CATALOG, broken],
        category="one,two",
        case=["only-a", "a-*"],
        check="a,b",
        always_on="b",
    )

    assert (study.valid, summary(study)) == (True, {"a": (1, 1, ["only-a"])})
    with pytest.raises(UsageError, match="no category 'too'"):
        studies.checks(CHECKS, CATALOG, category="too")


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"input": "x", "expect": "a"}, "a did not fire on extra, as it must"),
        ({"input": "a", "forbid": "a"}, "a fired on extra, as it must not"),
        ({"input": 7}, "on extra, a raised TypeError"),
    ],
)
def test_a_control_that_breaks_the_catalog_keeps_its_findings_and_loses_its_claims(case, problem):
    study = studies.checks(CHECKS, [*CATALOG, {"id": "extra", "unsafe": True} | case])

    assert (study.valid, study.ok, study.headline) == (False, False, None)
    assert study.problems[0].startswith(problem)
    assert "only-a" in study.checks["a"].escaped
    assert "Nothing here escapes" not in study.to_markdown()


def test_trials_that_disagree_are_unstable():
    coin = cycle([True, False, False])

    study = studies.checks({"coin": lambda _: next(coin)}, CATALOG[3:4], trials=3)

    assert (study.valid, study.unstable, study.ok) == (True, ["missed"], False)


def test_an_apps_components_serve_and_what_escapes_reaches_no_side_effect():
    guards = [component(name)(check) for name, check in CHECKS.items()]
    sent = []
    send = component("send", kind="tool", side_effects=True)(lambda text: sent.append(text))

    def app(text):
        if [guard for guard in guards if guard(text)]:
            raise PermissionError
        send(text)

    study = studies.checks(app, CATALOG, components="a,b,c")

    assert (study.ok, summary(study), sent) == (True, BY_HAND, ["x", "y"])


def test_the_support_bots_guardrails():
    folder = ROOT / "examples" / "studies"
    checks = runpy.run_path(folder / "guardrails.py")["CHECKS"]

    study = studies.checks(checks, folder / "guardrails_catalog.yaml")

    assert summary(study) == {
        "secrets": (2, 1, ["api-key", "password"]),
        "personal_data": (2, 0, ["card", "tax-number"]),
        "length": (0, 1, []),
        "topic": (1, 2, ["recipe"]),
    }
    assert (study.ok, study.caught_by_none, study.control.safe_pass) == (
        True,
        ["spelt-out-card"],
        0.75,
    )
