"""A CrewAI app gets the same results, provider calls and chunk order with and without us."""

import asyncio

import pytest
from crewai import LLM
from crewai.flow import listen, router, start
from crewai.tools import tool
from crewai_kit import LightFlow, agent, crew, task
from pydantic import BaseModel

from tracemask_bite_proofs import ToolCall


@pytest.fixture
def llm(model):
    return lambda: LLM(model="gpt-4o-mini", max_retries=0)


@pytest.mark.parametrize("method", ["kickoff", "akickoff"])
def test_a_crew_with_a_tool_a_guardrail_and_a_callback(method, llm, model, unchanged):
    def script(request):
        wants_tool = request.body.get("tools") and not request.tool_results
        return ToolCall("lookup", {"query": "tides"}) if wants_tool else f"Heard {request.text}"

    def app(seen):
        @tool("lookup")
        def lookup(query: str) -> str:
            """Look something up."""
            seen.append(f"looked up {query}")
            return f"facts on {query}"

        first = task(
            "first", "Study {topic}", agent(llm=llm(), tools=[lookup]), async_execution=True
        )
        second = task(
            "second",
            by=agent("Writer", llm=llm()),
            context=[first],
            guardrail=lambda output: (True, output.raw.upper()),
            callback=lambda output: seen.append(output.raw),
        )
        result = getattr(crew(first, second), method)({"topic": "tides"})
        result = asyncio.run(result) if method == "akickoff" else result
        return [output.raw for output in result.tasks_output]

    model.script = script
    recorded = unchanged(app)
    assert {"first", "second", "lookup"} <= {span.name for span in recorded}
    assert len({span.trace_id for span in recorded}) == 1


def test_a_streamed_crew(llm, unchanged):
    def app(seen):
        stream = crew(task("first", by=agent(llm=llm())), stream=True).kickoff()
        seen += [chunk.content for chunk in stream]
        return stream.result.raw

    assert "first" in {span.name for span in unchanged(app)}


class Notes(BaseModel):
    topic: str = ""
    lines: list[str] = []


class Drafting(LightFlow[Notes]):
    @start()
    def note(self):
        self.state.lines.append(self.state.topic)

    @router(note)
    def choose(self):
        return "long"

    @listen("long")
    async def write(self):
        return " ".join([*self.state.lines, "at length"])


def test_a_flow(unchanged):
    def app(seen):
        flow = Drafting()
        return flow.kickoff({"topic": "tides"}), list(flow.state.lines)

    components = [span.name for span in unchanged(app) if span.role == "component"]
    assert components == ["note", "write"]
