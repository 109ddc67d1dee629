"""Every way of calling a chain or graph records the same components, and masks bite in each."""

import asyncio
import logging
import re
import subprocess
import sys
from collections import Counter

import pytest
from kit import components, recorded, spans, tokens
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langchain_kit import MODES, Library, Parrot, State, called, graph_over, line
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph

import tracemask


def as_text(documents):
    return documents[0].page_content


def chain_over(llm):
    def ask(template):
        return ChatPromptTemplate.from_template(template) | llm | StrOutputParser()

    return (
        {"question": RunnablePassthrough(), "context": Library() | as_text}
        | RunnablePassthrough.assign(critique=ask("Criticise {question}"))
        | ask("{context} {question}").with_config(run_name="writer")
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("local", [True, False])
def test_a_chain_in_each_mode(mode, local, llm, model):
    chain = chain_over(parrot := Parrot() if local else llm)
    masked = recorded(lambda question: called(chain, mode, question))

    assert components() == {"context", "context/Library", "as_text", "critique", "writer"}
    stored = spans()
    assert sum(span.model_calls for span in stored) == 2
    assert tokens(stored) == (10 if local else model.tokens)
    [critique] = (span.output for span in stored if span.name == "critique")
    assert re.search("Heard:? Criticise question 1", critique)
    for kind in ("null", "drop"):
        assert masked("critique", kind).changed is False
        assert masked("writer", kind).changed
    assert len(parrot.calls if local else model.requests) == 2
    assert "About" not in masked("Library").answer


@pytest.mark.parametrize("mode", MODES)
def test_a_graph_in_each_mode(mode, llm, model):
    graph = graph_over(llm)

    def app(question):
        result = called(graph, mode, {"question": question})
        return (result.get("writer", result) or {}).get("answer")

    masked = recorded(app)
    assert components() == {"critic", "writer"}
    for kind in ("null", "drop"):
        assert masked("critic", kind).changed is False
        assert masked("writer", kind).changed
    assert len(model.requests) == 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["chain", "graph"])
def test_one_instrumented_call_is_one_trace_that_the_object_replays(mode, kind, llm, model):
    app, input = (
        (chain_over(llm), "why") if kind == "chain" else (graph_over(llm), {"question": "why"})
    )
    tracemask.instrument()
    called(app, mode, input)

    [trace] = {span.trace_id for span in spans()}
    replay = tracemask.replay(app, trace)
    assert (replay.status, replay.changed) == ("ok", False), replay.reason
    assert len(model.requests) == 2


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream", "batch"])
def test_an_llm_that_cannot_stream_is_served(mode):
    completer = FakeListLLM(responses=["first", "second"])
    masked = recorded(lambda question: called(completer, mode, question))
    assert masked("FakeListLLM", str.upper).answer == "FIRST"
    assert completer.i == 1


def test_fifty_concurrent_calls_give_fifty_whole_trees(own_log):
    graph = graph_over(Parrot())
    tracemask.instrument()

    async def main():
        await asyncio.gather(*(graph.ainvoke({"question": f"q{n}."}) for n in range(50)))

    with own_log.at_level(logging.WARNING):
        asyncio.run(main())
    stored = spans()
    assert list(Counter(span.trace_id for span in stored).values()) == [5] * 50
    asked = {s.trace_id: re.search(r"q\d+\.", s.input)[0] for s in stored if s.role == "root"}
    assert all(asked[span.trace_id] in span.input for span in stored)
    assert not own_log.records


def test_two_runs_in_one_task_stay_separate():
    graph = graph_over(Parrot())
    tracemask.instrument()

    async def main():
        async for _ in graph.astream({"question": "one"}):
            pass
        await graph.ainvoke({"question": "two"})

    asyncio.run(main())
    assert list(Counter(span.trace_id for span in spans()).values()) == [5, 5]


def test_recording_changes_no_chunk_and_no_event(llm):
    chain, graph = chain_over(llm), graph_over(Parrot())

    async def events(runnable, input):
        stream = runnable.astream_events(input, version="v2")
        return Counter([(event["event"], event["name"]) async for event in stream])

    def everything():
        chunks = graph.stream({"question": "why"}, stream_mode="messages")
        return [
            list(chain.stream("why")),
            [(type(chunk), chunk.text) for chunk, _ in chunks],
            list(graph.stream({"question": "why"})),
            asyncio.run(events(graph, {"question": "why"})),
            asyncio.run(events(chain_over(Parrot()), "why")),
        ]

    without = everything()
    tracemask.instrument()
    assert everything() == without
    assert len({span.trace_id for span in spans()}) == 5


def test_a_trace_replays_in_a_second_process(tmp_path):
    (tmp_path / "app.py").write_text(
        """
import sys, tracemask
from langchain_core.language_models import FakeListChatModel
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_core.runnables import RunnableLambda
faq = InMemoryVectorStore.from_texts(["a", "b"], DeterministicFakeEmbedding(size=4)).as_retriever()
chain = faq | RunnableLambda(lambda found: str(found)) | FakeListChatModel(responses=["yes"])
if len(sys.argv) == 1:
    print(*tracemask.record(chain, ["why"]))
else:
    names = ["faq/VectorStoreRetriever", "step2/lambda", "FakeListChatModel"]
    print(tracemask.replay(chain, sys.argv[1]).changed)
    print(repr(tracemask.replay(chain, sys.argv[1], dict.fromkeys(names, "null")).reason))
"""
    )

    def run(*arguments):
        return subprocess.check_output([sys.executable, "app.py", *arguments], text=True).split()

    assert run(*run()) == ["False", "''"]


def test_routers_and_a_nodes_own_lambda_are_no_components():
    def write(state):
        return {"answer": "yes"}

    builder = StateGraph(State).add_node("writer", RunnableLambda(write)).add_edge(START, "writer")
    graph = builder.add_conditional_edges(
        "writer", RunnableLambda(lambda _: END, name="route")
    ).compile()
    tracemask.record(RunnableBranch((lambda _: True, graph), graph), [{"question": "why"}])
    assert components() == {"writer"}


def test_subgraph_nodes_are_named_after_their_parent():
    inner = graph_over(Parrot())
    masked = recorded(line(("first", inner), ("second", inner)), {"question": "why"})
    nodes = {f"{outer}/{node}" for outer in ("first", "second") for node in ("critic", "writer")}
    assert components() == {"first", "second", *nodes}
    assert "Heard" not in masked("*/writer", answer="answer").answer
    assert masked("first/writer", answer="answer").changed is False


def test_async_tasks_make_the_workflow_an_async_app():
    @task
    async def draft(question):
        return f"draft of {question}"

    @entrypoint()
    async def workflow(question):
        return AIMessage(await draft(question))

    masked = recorded(workflow)
    assert components() == {"draft"}
    assert masked("draft", "drop").answer == ""


def test_models_in_an_async_function_are_told_apart(llm):
    async def app(question):
        critique = await llm.ainvoke(f"Criticise {question}")  # noqa: F841
        answer = await llm.ainvoke(question)
        return answer.text

    masked = recorded(app)
    assert components() == {"critique/scripted", "answer/scripted"}
    assert masked("critique/scripted").changed is False
