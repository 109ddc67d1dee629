from kit import components, moved_seams
from llama_index.core.workflow import Context
from llamaindex_kit import SECRET, Facts, engine_over

import tracemask


def test_a_moved_seam_fails_the_proof_by_name_and_the_app_goes_on(llm, monkeypatch, caplog):
    monkeypatch.delattr(Context, "collect_events")
    tracemask.instrument()

    assert SECRET in str(engine_over(Facts(), llm).query("why"))
    tracemask.uninstrument()

    assert "Context.collect_events" in caplog.text
    assert "Facts" in components()
    assert "Context.collect_events has moved" in moved_seams("llamaindex")
