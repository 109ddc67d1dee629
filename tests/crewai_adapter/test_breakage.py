"""Ways for a mask or a served reply to break CrewAI, and make a dead component look live."""

import json
import threading
from typing import Literal

import pytest
from crewai.flow import and_, listen, router, start
from crewai.tools import tool
from crewai_kit import LightFlow, agent, crew, saying, task
from kit import components, recorded, spans
from pydantic import BaseModel

import tracemask
from tracemask._replay import run
from tracemask_bite_proofs import ToolCall


def test_a_router_is_never_masked_but_the_agent_that_it_asks_is():
    class Routed(LightFlow):
        @start()
        def begin(self):
            return "a refund, please"

        @router(begin)
        def choose(self, text):
            return "refund" if "refund" in agent("Classifier").kickoff(text).raw else "other"

        @listen("refund")
        def pay(self):
            return "paid"

        @listen("other")
        def decline(self):
            return "declined"

    masked = recorded(Routed, {})
    assert components() == {"begin", "Classifier", "pay"}
    assert masked("Classifier", "drop").answer == "declined"


class Review(BaseModel):
    verdict: Literal["good", "bad"]
    reasons: list[str]


@pytest.mark.parametrize("mask", ["null", "drop"])
@pytest.mark.parametrize("field", ["output_pydantic", "output_json"])
def test_a_structured_output_is_masked_in_its_fields_with_no_call(field, mask, llm, model):
    model.script = lambda _: json.dumps({"verdict": "good", "reasons": ["the secret"]})
    review = task("review", by=agent(llm=llm), **{field: Review})

    def app(_):
        output = crew(review).kickoff()
        return [type(output.pydantic).__name__, output.raw, output.to_dict()]

    replay = recorded(app)("review", mask)
    assert (replay.status, replay.new_model_calls) == ("ok", 0)
    assert replay.answer[0] == replay.baseline_answer[0]
    assert "secret" not in str(replay.answer)


def test_an_unread_task_with_a_guardrail_in_words_changes_nothing(llm, model):
    valid = json.dumps({"valid": True, "feedback": None})
    model.script = lambda request: valid if "Guardrail Agent" in request.text else "A remark."
    critic = task("critic", "Judge {topic}", agent(llm=llm), guardrail="Be polite.")
    masked = recorded(crew(critic, task("writer", "Write of {topic}", context=[])))

    assert components() == {"critic", "writer"}
    assert sum(span.model_calls for span in spans() if span.path == ("critic",)) == 2
    for mask in ("null", "drop"):
        replay = masked("critic", mask)
        assert (replay.changed, replay.new_model_calls) == (False, 0)


def test_a_served_tool_still_reaches_its_usage_limit(llm, model):
    @tool(max_usage_count=1)
    def lookup(query: str) -> str:
        """Look it up."""
        return "found"

    def twice(request):
        results = request.tool_results
        return str(results) if len(results) == 2 else ToolCall("lookup", {"query": str(results)})

    model.script = twice
    app = crew(task("first", by=agent(llm=llm, tools=[lookup])))
    assert "usage limit" in recorded(app, {})("lookup").answer
    assert "found" in recorded(app, {})("lookup").baseline_answer


def test_parallel_steps_are_not_charged_with_each_others_writes():
    class Parallel(LightFlow):
        def __init__(self):
            super().__init__()
            self.meeting = threading.Barrier(2, timeout=20)

        @start()
        def left(self):
            self.meeting.wait()
            self.state["left"] = "left"
            self.meeting.wait()

        @start()
        def right(self):
            self.meeting.wait()
            self.state["right"] = "right"
            self.meeting.wait()

        @listen(and_(left, right))
        def join(self):
            return self.state["right"]

    masked = recorded(Parallel, {})
    assert (masked("left").changed, masked("right").changed) == (False, True)


def test_a_stopped_replay_does_not_hang_on_an_async_task(monkeypatch):
    monkeypatch.setattr(run, "_PATIENCE", 0)
    first = task("first")
    app = crew(first, task("second", async_execution=True, context=[first]), task("third"))
    assert recorded(app, {})("first", budget=0).status == "budget"


def test_a_person_is_not_asked_again(monkeypatch):
    answers = ["", "make it shorter"]
    monkeypatch.setattr("builtins.input", answers.pop)
    app = crew(task("draft", by=saying(lambda told: told[-80:]), human_input=True))
    assert recorded(app, {})("draft").status == "ok"
    assert [span.name for span in spans() if span.kind == "tool"] == ["draft/human"] * 2


def test_two_replays_do_not_run_one_crew_at_once():
    second = []

    def meanwhile(_):
        if traces and not second:
            second.append(None)
            other = threading.Thread(target=lambda: second.append(tracemask.replay(app, traces[1])))
            other.start()
            other.join()

    traces = []
    shared = crew(task("first", "About {topic}"), task_callback=meanwhile)

    def app(topic):
        return shared.kickoff({"topic": topic})

    traces = tracemask.record(app, ["one", "two"])
    assert tracemask.replay(app, traces[0]).changed is False
    assert "--workers 1" in second[1].reason
