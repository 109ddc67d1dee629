"""Faults that users of other tracers have met."""

import threading

import pytest
from kit import (
    audited,
    check_concurrent_runs,
    command,
    recorded,
    spans,
    stored_bytes,
    tokens,
    using,
)
from langchain.agents import create_agent
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.tools import BaseTool, tool
from langchain_kit import Parrot, asking, graph_over, line
from langchain_openai import ChatOpenAI

import tracemask


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrent_runs_stay_whole_and_apart(is_async, llm, model):
    async def writer(state):
        return {"answer": (await llm.ainvoke(state["question"])).text}

    async def app(question):
        return (await line(writer).ainvoke({"question": question}))["answer"]

    check_concurrent_runs(app if is_async else asking(graph_over(llm)), model, "writer")


def test_a_moved_seam_fails_the_proof_by_name_and_the_app_runs_on(tmp_path, monkeypatch):
    # Stands for a LangGraph whose runner has the function under another name.
    (tmp_path / "sitecustomize.py").write_text(
        """
import importlib.machinery, os

Loader = importlib.machinery.SourceFileLoader
get_code = Loader.get_code

def renamed(self, name):
    if name != "langgraph.pregel._runner":
        return get_code(self, name)
    source = self.get_source(name).replace("arun_with_retry", "arun")
    return compile(source.replace("arun", "arun_with_retry as arun", 1), self.path, "exec")

Loader.get_code = renamed
"""
    )
    (tmp_path / "app.py").write_text(
        """
from langgraph.graph import START, StateGraph

async def writer(state):
    return {"answer": f"an answer to {state['question']}"}

graph = StateGraph(dict).add_node(writer).add_edge(START, "writer").compile()
"""
    )
    (tmp_path / "cases.jsonl").write_text('{"input": {"question": "why"}}')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TRACEMASK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "500")
    audit = command("audit", "app.py:graph", "--inputs", "cases.jsonl")

    assert audit.returncode == 1, audit.stderr
    assert "the seam langgraph.pregel._runner:arun_with_retry has moved" in audit.stdout
    [root] = spans()
    assert (root.error, root.output) == (None, '{"answer":"an answer to why"}')


class Subclassed(BaseTool):
    name: str = "lookup"
    description: str = "Look something up."

    def _run(self, query: str) -> str:
        return "secret"


@tool("lookup")
def decorated(query: str) -> str:
    """Look something up."""
    return "secret"


@pytest.mark.parametrize("lookup", [decorated, Subclassed()])
def test_a_tool_is_masked_however_it_is_defined(lookup, llm, model):
    model.script = using("lookup")
    masked = recorded(create_agent(llm, [lookup]))
    assert masked("lookup").answer == "Found ['[a mas']"
    assert masked("lookup", lambda _: "a bare string").answer == "Found ['a bare string']"


def test_a_call_is_counted_once_when_instrumented_twice_beside_another_tracer(llm, model):
    tracemask.instrument()
    tracemask.instrument()
    other = UsageMetadataCallbackHandler()
    graph_over(llm).invoke({"question": "why"}, {"callbacks": [other]})

    stored = spans()
    assert sum(span.model_calls for span in stored) == len(model.requests) == 2
    assert tokens(stored) == model.tokens == other.usage_metadata["scripted"]["total_tokens"]


def test_a_result_that_cannot_be_stored_reaches_the_app_and_gives_no_dead():
    lock = threading.Lock()
    locker = tool("locker", description="Get the lock.")(lambda query: lock)

    def app(question):
        return f"{locker.invoke(question) is lock} {Parrot().invoke(question).text}"

    report = audited(app)
    stored = spans()
    assert all(span.output.startswith('"True') for span in stored if span.role == "root")
    assert all(span.unreplayable for span in stored if span.name == "locker")
    assert (report.valid, report.removable) == (False, [])


def test_no_key_is_stored(model):
    secret = "sk-planted0123456789abcdefghij"
    llm = ChatOpenAI(model="scripted", api_key=secret, default_headers={"x-api-key": secret})
    tracemask.instrument()
    graph_over(llm).invoke({"question": "why"}, {"configurable": {"api_key": secret}})

    assert len(spans()) == 5
    assert secret not in repr(spans())
    assert secret.encode() not in stored_bytes()
