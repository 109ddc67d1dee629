import re

import pytest
from kit import QUICK, example

import tracemask
from tracemask_bite_proofs import ToolCall


def test_the_pipelines_critic_is_dead_at_no_cost(model, monkeypatch):
    monkeypatch.setenv("TEMPERATURE", "0.8")
    app, cases = example("langchain/pipeline")
    report = tracemask.audit(app["answer"], cases[:6], **QUICK)

    assert report.verdicts == {"writer": "live", "critic": "dead", "editor": "live"}
    assert report.removable == ["critic"]
    assert report["critic"].new_model_calls == 0


def test_all_of_the_agent_is_live(model):
    def script(request):
        if request.tool_results:
            return request.tool_results[-1] or "I do not know."
        number = re.search(r"\d+", request.text)[0]
        return ToolCall("order_status", {"order_number": int(number)})

    model.script = script
    app, cases = example("langchain/tool_agent")
    report = tracemask.audit(app["agent"], cases)

    assert report.verdicts == {"model": "live", "tools": "live", "order_status": "live"}


def support_model(request):
    task, *notes = request.text.splitlines()
    if task.startswith("Rewrite"):
        return " ".join(word for word in re.findall(r"\w+", task)[5:] if word not in ("the", "is"))
    facts = [note for note in notes[:-1] if re.search(r"\d", note)]
    if task.startswith("Quote"):
        return facts[0] if facts else "I do not know."
    return "Yes" if facts else "No"


@pytest.mark.slow
def test_the_support_bots_waste_is_found(model):
    model.script = support_model
    app, cases = example("langchain/support")
    report = tracemask.audit(app["answer"], cases)

    assert report.inputs == 70
    assert report.verdicts == {
        **dict.fromkeys(["rewriter", "search", "help_centre", "writer", "send"], "live"),
        **dict.fromkeys(["blog", "grader"], "dead"),
        **dict.fromkeys(["footer", "signature"], "redundant"),
    }
    assert [component.name for component in report.components if component.skippable] == [
        "rewriter"
    ]
    assert (report.removable, report.deferrable) == (["blog", "grader"], ["signature"])
    assert report["grader"].new_model_calls == 0
