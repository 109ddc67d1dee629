import json
import re
import runpy
from pathlib import Path

import tracemask
from tracemask_bite_proofs.scripted import ToolCall

EXAMPLES = Path(__file__).parents[2] / "examples" / "langchain"


def load(name):
    lines = (EXAMPLES / f"{name}_cases.jsonl").read_text().splitlines()
    return runpy.run_path(EXAMPLES / f"{name}.py"), [json.loads(line)["input"] for line in lines]


def test_the_pipelines_critic_is_dead_at_no_cost(model, monkeypatch):
    monkeypatch.setenv("TEMPERATURE", "0.8")
    example, inputs = load("pipeline")
    report = tracemask.audit(example["answer"], inputs)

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
    example, inputs = load("tool_agent")
    report = tracemask.audit(example["agent"], inputs)

    assert report.verdicts == {"model": "live", "tools": "live", "order_status": "live"}
