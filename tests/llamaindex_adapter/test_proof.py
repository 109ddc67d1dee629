import os

from kit import command, components
from llama_index.core.workflow import Context
from llamaindex_kit import SECRET, Facts, engine_over

import tracemask


def test_a_moved_seam_fails_the_proof_by_name(tmp_path):
    moving = "from workflows import Context\ndel Context.collect_events\n"
    (tmp_path / "sitecustomize.py").write_text(moving)
    moved = os.environ | {"PYTHONPATH": str(tmp_path), "TRACEMASK_CACHE": str(tmp_path)}

    done = command("prove", "llamaindex", env=moved)

    assert done.returncode == 1
    assert "Context.collect_events has moved" in " ".join(done.stdout.split())


def test_the_app_runs_without_a_seam_that_has_moved(llm, monkeypatch, caplog):
    monkeypatch.delattr(Context, "collect_events")
    tracemask.instrument()

    assert SECRET in str(engine_over(Facts(), llm).query("why"))
    tracemask.uninstrument()

    assert "Context.collect_events" in caplog.text
    assert "Facts" in components()
