"""A replay starts from the recorded state, and leaves the real state alone."""

import asyncio
import copy
import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from kit import FEW, audited, recorded, roots, spans
from langchain_core.caches import InMemoryCache
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_kit import Parrot, State, asking, line
from langgraph.cache.memory import InMemoryCache as NodeCache
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, interrupt

import tracemask


def thread(name):
    return {"configurable": {"thread_id": name}}


def stored(saver):
    return copy.deepcopy({key: dict(value) for key, value in saver.storage.items()})


def fold(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


@pytest.mark.parametrize("channel", [add_messages, DeltaChannel(fold), TranscriptChannel])
@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_a_turn_replays_from_the_history_that_it_had(channel, method):
    parrot, saver = Parrot(), InMemorySaver()

    def speaker(state):
        return {"messages": [parrot.invoke(" ".join(m.text for m in state["messages"]))]}

    class Chat(TypedDict):
        messages: Annotated[list, channel]

    graph = line(speaker, state=Chat, checkpointer=saver)

    def app(question):
        return getattr(graph, method)({"messages": [("user", question)]}, thread("1"))

    _, second, _ = tracemask.record(app, ["one", "two", "three"])
    before = stored(saver)
    replay = tracemask.replay(app, second)
    assert (replay.answer, replay.changed) == ("Heard one Heard one two", False), replay.reason
    assert tracemask.replay(app, second, {"speaker": "null"}).changed
    assert stored(saver) == before


def test_a_summary_that_only_the_next_turn_reads_is_live():
    def writer(state):
        return {"answer": f"{state['question']} after {state.get('note')}"}

    def summariser(state):
        return {"note": state["question"]}

    graph = line(writer, summariser, checkpointer=InMemorySaver())

    def app(turn):
        return graph.invoke({"question": turn["text"]}, thread(turn["user"]))["answer"]

    turns = [{"user": user, "text": f"{user} {n}"} for user in FEW for n in (1, 2)]
    assert tracemask.audit(app, turns).verdicts == {"writer": "live", "summariser": "live"}


def test_state_methods_and_direct_reads_see_the_replays_own_state():
    saver, ids = InMemorySaver(), itertools.count()
    graph = line(("writer", lambda _: {"answer": "secret"}), checkpointer=saver)

    def app(question):
        config = thread(str(next(ids)))
        graph.invoke({"question": question}, config)
        graph.update_state(config, {"note": "edited"})
        values = graph.get_state(config).values
        return [values["note"], values["answer"], saver.get(config)["channel_values"]["answer"]]

    assert recorded(app)("writer").answer == ["edited", "[a mas", "[a mas"]
    assert list(saver.storage) == ["0"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_resumed_interrupt_replays(nested):
    def approver(state):
        return {"answer": f"{state['question']}: {interrupt('ok?')}"}

    graph = line(("team", line(approver)) if nested else approver, checkpointer=InMemorySaver())
    tracemask.instrument()
    graph.invoke({"question": "refund"}, thread("1"))
    graph.invoke(Command(resume="yes"), thread("1"))

    replays = [tracemask.replay(graph, root.trace_id) for root in roots()]
    assert [(replay.changed, replay.reason) for replay in replays] == [(False, "")] * 2
    assert replays[1].answer["answer"] == "refund: yes"
    assert not [span.error for span in spans() if span.error]


@pytest.mark.parametrize("in_a_tool", [False, True])
def test_an_interrupt_is_no_error_and_its_question_is_part_of_the_outcome(in_a_tool):
    @tool
    def confirm(text: str) -> str:
        """Ask a person."""
        return interrupt(text)

    def drafter(state):
        return {"note": f"Refund {state['question']}?"}

    def approver(state):
        (confirm.invoke if in_a_tool else interrupt)(state["note"])

    graph = line(drafter, approver, checkpointer=InMemorySaver())
    ids = itertools.count()

    def app(question):
        config = thread(str(next(ids)))
        graph.invoke({"question": question}, config)
        return graph.invoke(Command(resume="yes"), config)["question"]

    masked = recorded(app)
    assert not [span.error for span in spans() if span.error]
    assert masked("drafter", allow_tools=["confirm"]).changed
    assert masked("approver", "drop").changed


def test_a_graph_that_needs_a_thread_gets_a_new_one_for_each_input():
    class Log(TypedDict):
        log: Annotated[list, operator.add]

    graph = line(("writer", lambda _: {"log": ["w"]}), state=Log, checkpointer=InMemorySaver())
    traces = tracemask.record(graph, [{"log": ["a"]}, {"log": ["b"]}])
    assert tracemask.replay(graph, traces[1]).answer == {"log": ["b", "w"]}


def noter(state):
    return {"note": "secret"}


def test_a_replay_reads_its_own_write_and_the_store_does_not_get_it():
    store = InMemoryStore()

    def keeper(state, runtime):
        runtime.store.put(("notes",), "key", {"text": state["note"]})

    def reader(state, runtime):
        items = [runtime.store.get(("notes",), "key"), *runtime.store.search(("notes",))]
        return {"answer": [item.value["text"] for item in items]}

    masked = recorded(asking(line(noter, keeper, reader, store=store)))
    assert masked("noter").answer == ["[a mas", "[a mas"]
    assert masked("keeper", "drop").changed
    assert store.get(("notes",), "key").value == {"text": "secret"}


def test_a_node_whose_work_is_a_store_write_is_live():
    def keeper(state, runtime):
        runtime.store.put(("notes",), state["question"], {"text": "kept"})
        return {"note": "unread"}

    graph = line(keeper, ("writer", lambda _: {"answer": "done"}), store=InMemoryStore())
    assert audited(asking(graph)).verdicts["keeper"] == "live"


def test_a_node_that_fills_a_shared_index_is_live_and_replays_leave_the_index_alone():
    index = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))

    def indexer(state):
        index.add_texts([state["question"]])
        return {"note": "indexed"}

    def writer(state):
        return {"answer": index.similarity_search(state["question"], k=1)[0].page_content}

    report = audited(asking(line(indexer, writer)))
    assert report.verdicts == {"indexer": "live", "writer": "live"}
    assert len(index.store) == len(FEW)


def test_a_store_that_writes_from_its_own_task_is_left_alone():
    written = []

    class Batching(AsyncBatchedBaseStore):
        async def abatch(self, ops):
            written.extend(ops)
            return [None] * len(ops)

    async def app(question):
        await asyncio.wait_for(Batching().aput(("notes",), "key", {"text": question}), 30)
        return "kept"

    recorded(app)
    assert len(written) == 1


def test_a_cached_node_is_masked_and_the_mask_is_not_cached():
    builder = StateGraph(State).add_edge(START, "writer")
    builder.add_node("writer", lambda _: {"answer": "secret"}, cache_policy=CachePolicy())
    app = asking(builder.compile(cache=NodeCache()))
    assert recorded(app)("writer").answer == "[a mas"
    assert app("question 1") == "secret"


def test_traces_answered_from_a_model_cache_give_no_dead():
    cache = InMemoryCache()
    parrot = Parrot(cache=cache)

    def rewriter(state):
        return {"note": f"{state['question']}?"}

    def writer(state):
        return {"answer": parrot.invoke(state["note"]).text}

    app = asking(line(rewriter, writer))
    assert recorded(app)("rewriter").changed
    assert len(cache._cache) == 1
    for question in FEW:
        app(question)
    report = audited(app, store="warm")
    assert not report.valid
    assert "dead" not in report.verdicts.values()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_a_message_history_is_served_and_not_written(method):
    history = InMemoryChatMessageHistory()
    chain = RunnableWithMessageHistory(
        ChatPromptTemplate([("placeholder", "{past}"), ("user", "{q}")]) | Parrot(),
        lambda _: history,
        input_messages_key="q",
        history_messages_key="past",
    )

    def app(question):
        return getattr(chain, method)({"q": question}, {"configurable": {"session_id": "1"}})

    assert recorded(app)("Parrot").changed
    assert [message.text for message in history.messages] == ["question 1", "Heard question 1"]
