import re

import pytest
from autogen_kit import echo
from kit import QUICK, ROOT, check_concurrent_runs, command, example

import tracemask
from tracemask_bite_proofs import ToolCall

TUTORIALS = [("autogen/planner_executor", "team"), ("autogen/classic_chat", "manager")]


@pytest.mark.parametrize(("name", "target"), TUTORIALS)
def test_the_planner_and_the_executor_are_live(model, monkeypatch, name, target):
    monkeypatch.setenv("MODEL", "smollm2")
    model.script = echo
    app, cases = example(name)
    report = tracemask.audit(app[target], cases)

    assert report.verdicts == {"planner": "live", "executor": "live"}


def test_the_help_desks_waste_is_found(model):
    def script(request):
        if request.text.startswith("Tidy"):
            return request.last.capitalize()
        if request.text.startswith("Look"):
            number = re.search(r"\d+", request.last)
            return (
                ToolCall("order_status", {"order_number": int(number[0])}) if number else "Which?"
            )
        return f"{request.text.split()[0]}: {request.messages[1]['content']}"

    model.script = script
    app, cases = example("autogen/helpdesk")
    report = tracemask.audit(app["team"], cases[:10], **QUICK)

    dead = {"critic": "dead", "office_notes": "dead"}
    assert (
        report.verdicts
        == dict.fromkeys(["tidier", "clerk", "order_status", "writer"], "live") | dead
    )
    assert set(report.removable) == dead.keys()
    assert report["critic"].new_model_calls == 0
    assert "skipping it changes nothing" in report["tidier"].reason


@pytest.mark.parametrize(("name", "target"), TUTORIALS)
def test_fifty_runs_at_once(model, name, target):
    app, _ = example(name)
    check_concurrent_runs(app[target], model, "planner")


@pytest.mark.parametrize(("name", "target"), TUTORIALS)
def test_another_process_replays(model, name, target):
    app, _ = example(name)
    [trace] = tracemask.record(app[target], ["a task"])
    model.requests.clear()
    file = ROOT / "examples" / f"{name}.py"
    done = command("replay", f"{file}:{target}", trace, "--mask", "executor")

    assert done.returncode == 0, done.stderr
    assert "masked]" in done.stdout
    assert not model.requests
