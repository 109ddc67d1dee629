import importlib
import re

import pytest
from kit import QUICK, ROOT, command, example

import tracemask


def test_all_of_the_starter_is_live_and_replays_in_another_process(model, monkeypatch):
    monkeypatch.setenv("MODEL", "a-model-nobody-knows")
    starter = ROOT / "examples" / "llamaindex" / "starter"
    app = f"{starter}.py:engine"
    assert command("record", app, "--inputs", f"{starter}_cases.jsonl").returncode == 0
    assert {request.body["max_tokens"] for request in model.requests} == {40}

    # Here the index is built anew, with other node ids.
    monkeypatch.syspath_prepend(starter.parent)
    report = tracemask.audit(importlib.import_module("starter").engine)

    assert report.verdicts == {"index/VectorIndexRetriever": "live", "CompactAndRefine": "live"}


@pytest.mark.slow
def test_the_help_desks_planted_waste_is_found(model):
    def script(request):
        advice = re.search(r"hold button [^.]*", request.text)
        return f"Please {advice[0]}." if advice else "I do not know."

    model.script = script
    helpdesk, cases = example("llamaindex/helpdesk")
    report = tracemask.audit(helpdesk["helpdesk"], cases[:6], **QUICK)

    dead = ["search/recipes/Keywords", "critique"]
    assert [name for name, verdict in report.verdicts.items() if verdict != "live"] == dead
    assert report.removable == dead
    assert [c.name for c in report.components if c.skippable] == [
        "search/reranker/ShortestFirst",
        "reply",
    ]
    assert report["critique"].new_model_calls == 0
