"""Sampling keeps a chain's trace, and a thread's turns, whole."""

import asyncio
import operator
from collections import Counter
from typing import Annotated

import pytest
from kit import spans
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import tracemask
from tracemask._tracing import sampling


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
    sampling.chance.seed(0)
    tracemask.instrument(sample=0.4)
    assert [call(chain) for _ in range(20)] == [2] * 20
    sizes = Counter(span.trace_id for span in spans())
    assert 2 <= len(sizes) <= 15 and set(sizes.values()) == {4}


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_threads_turns_are_kept_together(is_wrapped):
    builder = StateGraph(Annotated[list, operator.add]).add_node("reply", lambda _: ["hello"])
    graph = builder.add_edge(START, "reply").compile(checkpointer=InMemorySaver())

    def chat(thread):
        return graph.invoke(["hi"], {"configurable": {"thread_id": thread}})

    entry = tracemask.component(chat) if is_wrapped else chat
    tracemask.instrument(sample=0.4)
    for thread in [*range(12)] * 3:
        entry(thread)
    turns = Counter(root.attributes["gen_ai.conversation.id"] for root in spans("role = 'root'"))
    assert 2 <= len(turns) <= 9 and set(turns.values()) == {3}
