"""Sampling keeps a chain's trace, and a thread's turns, whole."""

import asyncio
import operator
from collections import Counter
from typing import Annotated

import pytest
from kit import check_sampling, spans
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import tracemask
from tracemask_integrations.langchain import configs


@pytest.mark.parametrize(
    "call",
    [
        lambda chain: chain.invoke(1),
        lambda chain: asyncio.run(chain.ainvoke(1)),
        lambda chain: list(chain.stream(1))[-1],
    ],
)
def test_no_step_of_an_unsampled_chain_starts_a_trace(call):
    def double(number):
        return 2 * number

    chain = RunnableParallel(left=double, right=double) | RunnableLambda(lambda both: both["left"])
    check_sampling(lambda: call(chain))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.invoke("why").content,
        lambda model: asyncio.run(model.ainvoke("why")).content,
        lambda model: [chunk.content for chunk in model.stream("why")],
    ],
)
def test_a_lone_model_call_is_drawn_for_once(call):
    model = FakeListChatModel(responses=["so"])
    check_sampling(lambda: call(model))


def test_a_call_that_is_left_out_is_never_described(monkeypatch):
    chain = RunnableLambda(abs) | RunnableLambda(str)
    tracemask.instrument(sample=1e-12)
    described = []
    monkeypatch.setattr(configs, "configurable", described.append)
    assert [chain.invoke(-1) for _ in range(5)] == ["1"] * 5
    assert len(described) == 1  # the first, to learn whether it names a conversation


def test_a_config_that_cannot_be_read_fails_as_it_would_without_us():
    step = RunnableLambda(abs)
    with pytest.raises(AttributeError) as alone:
        step.invoke(1, "thread 7")
    tracemask.instrument(sample=0.5)
    with pytest.raises(AttributeError, match=str(alone.value)):
        step.invoke(1, "thread 7")


@pytest.mark.parametrize("way", ["given", "bound", "wrapped"])
def test_a_threads_turns_are_kept_together(way):
    builder = StateGraph(Annotated[list, operator.add]).add_node("reply", lambda _: ["hello"])
    graph = builder.add_edge(START, "reply").compile(checkpointer=InMemorySaver())

    def chat(thread):
        config = {"configurable": {"thread_id": thread}}
        if way == "bound" and thread:
            return graph.with_config(config).invoke(["hi"])
        return graph.invoke(["hi"], config)

    entry = tracemask.component(chat) if way == "wrapped" else chat
    tracemask.instrument(sample=0.4)
    for thread in [*range(12)] * 3:
        entry(thread)
    turns = Counter(root.attributes["gen_ai.conversation.id"] for root in spans("role = 'root'"))
    assert 2 <= len(turns) <= 9 and set(turns.values()) == {3}
