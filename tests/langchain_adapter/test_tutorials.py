"""Apps in the shapes that LangChain's tutorials teach get the right verdicts."""

import operator
import re
from typing import Annotated, TypedDict

import pytest
from kit import FEW, QUICK, audited
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    before_agent,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_kit import Parrot, asking, line
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from pydantic import BaseModel

import tracemask
from tracemask_bite_proofs import ToolCall


@tool
def lookup(query: str) -> str:
    """Look something up."""
    return f"A fact about {query}"


def test_a_builtin_guardrail_that_never_fired_is_not_dead():
    class Tallied(AgentState):
        visits: int

    @before_agent(state_schema=Tallied)
    def tally(state, runtime):
        return {"visits": 1}

    middleware = [tally, PIIMiddleware("email"), ModelCallLimitMiddleware(run_limit=5)]
    report = audited(create_agent(Parrot(), middleware=middleware))

    hooks = [component for component in report.components if "Middleware" in component.name]
    assert [hook.verdict for hook in hooks] == ["inconclusive"] * 4
    assert all("add inputs on which it fires" in hook.reason for hook in hooks)
    tallied = report["tally.before_agent"]
    assert (tallied.verdict, "it fills visits" in tallied.kept_because) == ("dead", True)


def test_a_builtin_guardrail_that_fired_once_is_live():
    agent = create_agent(Parrot(), middleware=[PIIMiddleware("email")])
    report = tracemask.audit(agent, [*FEW, "I am ann@example.com"], **QUICK)
    assert report.verdicts["PIIMiddleware[email].before_model"] == "live"


def test_summarising_middleware_is_live_though_a_first_turn_never_needs_it():
    summary = SummarizationMiddleware(Parrot(), trigger=("messages", 3), keep=("messages", 1))

    class Forgetful(Parrot):
        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            return super()._generate(messages[:1])

    agent = create_agent(Forgetful(), middleware=[summary], checkpointer=InMemorySaver())

    def app(turn):
        return agent.invoke({"messages": turn["text"]}, {"configurable": {"thread_id": turn["id"]}})

    turns = [{"id": user, "text": f"{user} {n}"} for user in FEW for n in (1, 2)]
    report = tracemask.audit(app, turns, **QUICK)
    assert report.verdicts == {"SummarizationMiddleware.before_model": "live", "model": "live"}


def test_a_tool_that_the_structured_response_ignores_is_dead(llm, model):
    class Finding(BaseModel):
        text: str

    def script(request):
        if request.tool_results:
            return ToolCall("Finding", {"text": request.tool_results[0]})
        return [ToolCall(name, {"query": request.last}) for name in ("lookup", "horoscope")]

    model.script = script
    horoscope = tool("horoscope", description="Read the stars.")(lambda query: "Good news")
    agent = create_agent(llm, [lookup, horoscope], response_format=ToolStrategy(Finding))
    report = audited(agent, allow_tools="*")
    assert (report.verdicts["lookup"], report.removable) == ("live", ["horoscope"])


def test_of_two_fan_outs_the_unread_one_is_dead():
    class Jokes(TypedDict):
        question: str
        subjects: list
        jokes: Annotated[list, operator.add]
        reviews: Annotated[list, operator.add]
        answer: str

    parrot = Parrot()
    builder = StateGraph(Jokes).add_edge(START, "plan").add_edge("joker", "best")
    builder.add_node("plan", lambda state: {"subjects": state["question"].split()})
    builder.add_node("joker", lambda subject: {"jokes": [parrot.invoke(subject).text]})
    builder.add_node("reviewer", lambda subject: {"reviews": [parrot.invoke(subject).text]})
    builder.add_node("best", lambda state: {"answer": str(state["jokes"])})
    builder.add_conditional_edges(
        "plan", lambda state: [Send(n, s) for s in state["subjects"] for n in ("joker", "reviewer")]
    )
    report = audited(asking(builder.compile()))
    assert report.verdicts == {"plan": "live", "joker": "live", "reviewer": "dead", "best": "live"}


class Search(BaseModel):
    question: str
    query: str = ""
    found: list = []
    answer: str = ""


@pytest.mark.parametrize("state", [Search, TypedDict("Search", Search.__annotations__)])
def test_nodes_that_only_rework_a_value_can_be_skipped(state):
    def expander(given):
        return {"query": Parrot().invoke(dict(given)["question"]).text}

    def search(given):
        return {"found": ["b", "a", *re.findall(r"\d", dict(given)["query"])]}

    def reranker(given):
        return {"found": sorted(dict(given)["found"])}

    def writer(given):
        return {"answer": str(sorted(dict(given)["found"]))}

    graph = line(expander, search, reranker, writer, state=state)
    report = audited(asking(graph))
    assert set(report.verdicts.values()) == {"live"}
    assert [c.name for c in report.components if c.skippable] == ["expander", "reranker"]
