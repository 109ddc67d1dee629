"""Every way to build and start a crew gives the same components, whole and apart."""

import asyncio
import json
import re

import pytest
from crewai import Agent, Crew, Process, Task
from crewai.flow import listen, start
from crewai.project import CrewBase
from crewai.project import agent as an_agent
from crewai.project import crew as a_crew
from crewai.project import task as a_task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import BaseTool, tool
from crewai_kit import LightFlow, agent, crew, knowledge, saying, task
from kit import (
    check_concurrent_runs,
    check_sampling,
    components,
    moved_seams,
    recorded,
    spans,
    using,
)

import tracemask
from tracemask_bite_proofs import ToolCall


@tool
def lookup(query: str) -> str:
    """Look it up."""
    return "the secret"


class Lookup(BaseTool):
    name: str = "lookup"
    description: str = "Look it up."

    def _run(self, query: str) -> str:
        return "the secret"


def use_any_tool(request):
    return using("lookup")(request) if request.body.get("tools") else f"Heard {request.text}"


def researching(llm, tool=lookup, **options):
    research = task("research", "Study {topic}", agent(llm=llm, tools=[tool]))
    return crew(research, task("write", "Write of {topic}"), **options)


@pytest.mark.slow
def test_fifty_runs_of_one_crew_stay_apart(llm, model):
    research = task(
        "research", "Study {topic}", agent(llm=llm, tools=[lookup]), async_execution=True
    )
    app = crew(research, task("write", "Write of {topic}", agent(llm=llm)))
    model.script = use_any_tool
    check_concurrent_runs(app, model, "lookup")


@pytest.mark.parametrize("made", [lookup, Lookup()], ids=["decorated", "subclassed"])
def test_a_tools_mask_bites_and_each_request_is_one_span(made, llm, model):
    model.script = using("lookup")
    masked = recorded(researching(llm, made))
    assert [s.name for s in spans() if s.model == "gpt-4o-mini"] == ["research/gpt-4o-mini"] * 2
    assert len(model.requests) == 2
    assert "the secret" not in masked("lookup").answer


def read(stream):
    list(stream)
    return stream.result


STARTS = {
    "kickoff": lambda app, inputs: app.kickoff(inputs=inputs),
    "kickoff_async": lambda app, inputs: asyncio.run(app.kickoff_async(inputs)),
    "akickoff": lambda app, inputs: asyncio.run(app.akickoff(inputs)),
    "kickoff_for_each": lambda app, inputs: app.kickoff_for_each([inputs])[0],
    "stream": lambda app, inputs: read(app.kickoff(inputs)),
}


@pytest.mark.parametrize("how", STARTS)
def test_one_kickoff_is_one_trace_that_the_crew_replays(how, llm, model):
    model.script = use_any_tool
    research = task("research", "Study {topic}", agent("Researcher", llm=llm, tools=[lookup]))
    app = crew(research, task("write", by=agent(llm=llm)), stream=how == "stream")
    tracemask.instrument()
    result = STARTS[how](app, {"topic": "bees"})

    [trace] = {span.trace_id for span in spans()}
    assert components() == {"research", "lookup", "write"}
    assert tracemask.replay(app, trace).answer == result.raw
    assert tracemask.replay(app, trace, {"lookup": "null"}).changed


class Steps(LightFlow):
    @start()
    async def first(self):
        return (await agent("Thinker").kickoff(self.state["topic"])).raw

    @listen(first)
    def second(self, thought):
        return crew(task("write", "Write {thought}")).kickoff({"thought": thought})


@pytest.mark.parametrize("how", ["kickoff", "kickoff_async", "stream"])
def test_one_kickoff_is_one_trace_that_the_flow_replays(how):
    flow = Steps(stream=how == "stream")
    tracemask.instrument()
    result = STARTS[how](flow, {"topic": "bees"})

    [trace] = {span.trace_id for span in spans()}
    assert components() == {"first", "Thinker", "second", "write"}
    assert tracemask.replay(flow, trace).answer == result.raw
    assert "bees" not in tracemask.replay(flow, trace, {"Thinker": "null"}).answer


@pytest.mark.parametrize("how", ["kickoff", "kickoff_async"])
def test_one_kickoff_is_one_trace_that_the_agent_replays(how, llm, model):
    model.script = using("lookup")
    helper = agent("Helper", llm=llm, tools=[lookup])
    tracemask.instrument()
    result = STARTS["kickoff_async"](helper, "bees") if "async" in how else helper.kickoff("bees")

    [trace] = {span.trace_id for span in spans()}
    assert components() == {"Helper", "lookup"}
    assert tracemask.replay(helper, trace).answer == result.raw
    assert tracemask.replay(helper, trace, {"lookup": "null"}).changed


def test_a_managers_coworker_is_a_component(llm, model):
    def manager(request):
        if request.tool_results:
            return request.tool_results[0]
        work = {"task": "Find it", "context": "None", "coworker": "Expert"}
        return ToolCall("delegate_work_to_coworker", work)

    model.script = manager
    app = Crew(
        agents=[saying("the secret", "Expert")],
        tasks=[Task(description="Study {topic}", expected_output="Text")],
        process=Process.hierarchical,
        manager_llm=llm,
    )
    replay = recorded(app)("Expert")
    assert components() == {"task", "coworker/Expert"}
    assert replay.baseline_answer == "the secret" and replay.changed
    assert app.tasks[0].agent is None


def test_a_crews_planner_is_a_component_that_can_be_dropped(llm, model):
    plan = {"list_of_plans_per_task": [{"task_number": 1, "task": "Write", "plan": " Be brief."}]}
    model.script = lambda _: json.dumps(plan)
    app = crew(task("write", "Write of {topic}."), planning=True, planning_llm=llm)
    replay = recorded(app)("Task Execution Planner", "drop")
    assert "Be brief" in replay.baseline_answer and "Be brief" not in replay.answer


def test_a_dropped_task_can_skip_a_conditional_one():
    extra = ConditionalTask(
        description="More",
        expected_output="Text",
        agent=saying("more", "Extra"),
        condition=lambda output: "unsure" in output.raw,
    )
    app = crew(task("first", by=saying("unsure")), extra, task("last"))
    assert "more" not in recorded(app, {})("first", "drop").answer.split()


def test_names_depend_on_no_input():
    def app(topic):
        expert = agent("{topic} Expert\n", knowledge=knowledge("a fact"))
        tasks = [task(None, f"{verb} {topic}", expert) for verb in ("Study", "Check")]
        tasks.append(task(None, f"Write of {topic}", agent("Writer")))
        return crew(*tasks, knowledge=knowledge("another")).kickoff({"topic": topic})

    tracemask.record(app, ["bees", "ants"])
    assert components() == {
        "{topic} Expert 1",
        "{topic} Expert 2",
        "Writer",
        "{topic} Expert/knowledge",
        "crew/knowledge",
    }


@pytest.mark.parametrize("as_instance", [False, True])
def test_a_crewbase_project_is_an_app(as_instance):
    @CrewBase
    class Desk:
        agents_config = tasks_config = None

        @an_agent
        def clerk(self) -> Agent:
            return agent()

        @a_task
        def reply(self) -> Task:
            return task(None, "Answer {question}", self.clerk())

        @a_crew
        def crew(self) -> Crew:
            return Crew(agents=self.agents, tasks=self.tasks)

    assert recorded(Desk() if as_instance else Desk)("reply").changed
    assert components() == {"Desk/reply"}


def test_bypass_hands_on_a_tasks_context_and_an_agents_prompt():
    app = crew(task("draft", by=saying("a draft")), task("edit", by=saying("an edit")))
    assert recorded(app, {})("edit", "bypass").answer == "a draft"
    assert recorded(saying("an edit"), "a draft")("Worker", "bypass").answer == "a draft"


def test_a_plain_input_needs_a_single_placeholder():
    tracemask.record(crew(task("first", "{one} and {two}")), ["text"])
    assert "with the keys one, two" in spans()[0].error


def test_a_moved_seam_fails_the_proof_by_name_and_the_app_goes_on(monkeypatch):
    moved = "crewai.tools.structured_tool:CrewStructuredTool.ainvoke"
    monkeypatch.delattr(moved.replace(":", "."))

    assert f"the seam {moved} has moved" in moved_seams("crewai")
    [trace] = tracemask.record(app := crew(task("first")), [{}])
    assert [(span.name, span.error) for span in spans() if span.kind == "agent"] == [
        ("first", None)
    ]
    assert f"{moved} has moved" in tracemask.replay(app, trace).reason


def test_a_kickoff_is_sampled_whole():
    app = crew(task("think", "Think of {topic}"), task("write", "Write of {topic}"))
    check_sampling(lambda: app.kickoff({"topic": "tides"}).raw)


@pytest.mark.parametrize(("repeats", "is_skippable"), [("edited", True), ("drafted", False)])
@pytest.mark.slow
def test_a_last_task_can_be_skipped_only_if_it_repeats_the_one_before(repeats, is_skippable):
    def saying_of(word):
        return saying(lambda told: f"{word} {re.search(r'question (.+)', told)[1]}", role=word)

    steps = [("draft", "drafted"), ("edit", "edited"), ("approve", repeats)]
    tasks = [
        Task(name=name, description="question {q}", expected_output="it", agent=saying_of(word))
        for name, word in steps
    ]
    team = Crew(agents=[each.agent for each in tasks], tasks=tasks)
    report = tracemask.audit(
        team, [{"q": f"number {n}"} for n in range(5)], threshold=0.3, confidence=0.8
    )
    assert report["approve"].skippable == is_skippable
