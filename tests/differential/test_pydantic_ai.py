import pytest
from agents_kit import Pydantic, check_recording, script


@pytest.mark.parametrize("streams", [False, True])
def test_an_agent_with_a_tool(model, streams):
    model.script = script
    check_recording(Pydantic(), model, streams)
