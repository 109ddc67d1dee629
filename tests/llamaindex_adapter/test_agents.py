"""Agents, their tools, and chat memory."""

import asyncio
import threading

import pytest
from kit import FEW, audited, check_concurrent_runs, components, recorded, roots, spans, using
from llama_index.core import Settings, SummaryIndex
from llama_index.core.agent.workflow import (
    AgentStream,
    AgentWorkflow,
    FunctionAgent,
    ReActAgent,
    ToolCallResult,
)
from llama_index.core.chat_engine import CondensePlusContextChatEngine, SimpleChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer, Memory, StaticMemoryBlock
from llama_index.core.tools import FunctionTool, QueryEngineTool
from llama_index.core.tools.tool_spec.load_and_search import LoadAndSearchToolSpec
from llama_index.core.workflow import Context
from llamaindex_kit import SECRET, Facts, engine_over
from pydantic import BaseModel

import tracemask
from tracemask_bite_proofs import ToolCall

# The workflow runtime reads every attribute of an agent at every step.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def vault(query: str) -> str:
    """Look in the vault."""
    return f"{SECRET} for {query}"


def running(agent, **options):
    async def app(question):
        return await agent.run(question, **options)

    return app


@pytest.mark.parametrize("streaming", [False, True])
def test_an_agent_and_its_tool_are_live(llm, model, streaming):
    model.script = using("vault")
    agent = FunctionAgent(name="clerk", tools=[vault], llm=llm, streaming=streaming)

    report = audited(agent, allow_tools=["vault"])

    assert report.verdicts == {"clerk": "live", "vault": "live"}
    assert {span.path for span in spans() if span.model_calls} == {("clerk",)}


def test_fifty_runs_at_once(llm, model):
    model.script = using("vault")
    check_concurrent_runs(FunctionAgent(tools=[vault], llm=llm), model, "vault")


def test_a_masked_turn_reaches_neither_memory_nor_the_stream(llm, model):
    model.script = lambda _: SECRET
    agent = FunctionAgent(name="clerk", llm=llm)

    async def app(question):
        memory = ChatMemoryBuffer(token_limit=1000)
        handler = agent.run(question, memory=memory)
        said = [ev.delta async for ev in handler.stream_events() if isinstance(ev, AgentStream)]
        return ["".join(said), str(await handler), memory.get_all()[-1].content]

    assert recorded(app)("clerk", str.upper).answer == [SECRET.upper()] * 3


def test_a_mask_covers_a_tools_raw_output_and_its_sources(llm, model):
    model.script = lambda request: (
        ToolCall("faq", {"input": "why"}) if request.body.get("tools") else request.text
    )
    engine = engine_over(Facts(), llm, streaming=True)
    agent = FunctionAgent(
        tools=[QueryEngineTool.from_defaults(engine, "faq", return_direct=True)], llm=llm
    )

    async def app(question):
        output = await agent.run(question)
        return [str(output), str(output.raw), [found.text for found in output.raw.source_nodes]]

    replay = recorded(app)
    for name in ("faq", "faq/RetrieverQueryEngine", "faq/Facts"):
        masked = replay(name)
        assert (masked.status, SECRET in str(masked.answer)) == ("ok", False)


def test_a_tool_that_would_run_again_blocks_though_the_agent_swallows_errors(llm, model):
    calls = []

    def refund(query: str) -> str:
        calls.append(query)
        return "refunded"

    @tracemask.component
    def rewrite(question):
        return question

    model.script = using("refund")
    run = running(FunctionAgent(tools=[refund], llm=llm))

    assert recorded(lambda question: run(rewrite(question)))("rewrite").status == "blocked"
    assert calls == ["question 1"]


def test_tools_that_finish_out_of_order_replay(llm, model):
    overtaken = threading.Event()

    def slow(query: str) -> str:
        assert overtaken.wait(60)
        return "slow"

    def script(request):
        calls = [ToolCall(name, {"query": "why"}) for name in ("slow", "vault")]
        return str(sorted(request.tool_results)) if request.tool_results else calls

    async def app(question):
        handler = agent.run(question)
        async for event in handler.stream_events():
            if isinstance(event, ToolCallResult):
                finished.append(event.tool_name)
                overtaken.set()
        return await handler

    model.script = script
    agent, finished = FunctionAgent(tools=[slow, vault], llm=llm), []

    assert recorded(app)("vault").changed
    assert finished[:2] == ["vault", "slow"]


def test_a_tools_result_that_cannot_be_stored_replays_as_its_text(llm, model):
    model.script = using("lock")
    tool = FunctionTool.from_defaults(lambda query: threading.Lock(), "lock")
    assert recorded(FunctionAgent(tools=[tool], llm=llm))("lock").changed


async def take_note(ctx: Context, query: str) -> str:
    state = await ctx.store.get("state")
    state["notes"].append(f"{SECRET} {query}")
    await ctx.store.set("state", state)
    return "noted"


async def read_notes(ctx: Context) -> str:
    return str((await ctx.store.get("state"))["notes"])


@pytest.fixture
def team(llm, model):
    def script(request):
        done = len(request.tool_results)
        steps = [
            ToolCall("take_note", {"query": request.last[-11:]}),
            ToolCall("handoff", {"to_agent": "writer", "reason": "done"}),
            ToolCall("read_notes"),
        ]
        return steps[done] if done < len(steps) else request.tool_results[-1]

    model.script = script
    agents = [
        FunctionAgent(name=name, description=name, tools=[tool], llm=llm)
        for name, tool in (("researcher", take_note), ("writer", read_notes))
    ]
    return AgentWorkflow(agents, root_agent="researcher", initial_state={"notes": []})


def test_a_served_tool_still_writes_the_state_and_a_handoff_still_happens(team):
    replay = recorded(team)

    assert components() == {"researcher", "take_note", "writer", "read_notes"}
    assert replay("researcher").status == "ok"
    assert replay("take_note", "drop").changed is not False
    assert replay("take_note", "drop", allow_tools=["read_notes"]).answer == "[]"
    assert SECRET not in replay("take_note", allow_tools=["read_notes"]).answer


def test_work_that_an_agent_leaves_in_its_state_is_part_of_the_outcome(llm, model):
    note = ToolCall("take_note", {"query": "why"})
    model.script = lambda request: "Done." if request.tool_results else note
    agent = FunctionAgent(tools=[take_note], llm=llm, initial_state={"notes": []})

    async def main():
        await agent.run("why")

    tracemask.instrument()
    asyncio.run(main())
    tracemask.uninstrument()

    trace = spans()[0].trace_id
    assert tracemask.replay(agent, trace).changed is False
    assert tracemask.replay(agent, trace, {"take_note": "drop"}).changed


def test_a_tool_that_loads_what_another_searches_is_live(llm, model, monkeypatch):
    def script(request):
        calls = [ToolCall(name, {"query": "why"}) for name in ("vault", "read_vault")]
        done = len(request.tool_results)
        if not request.body.get("tools"):
            return request.text
        return calls[done] if done < 2 else request.tool_results[-1]

    model.script = script
    tools = LoadAndSearchToolSpec.from_defaults(FunctionTool.from_defaults(vault), SummaryIndex)
    monkeypatch.setattr(Settings, "_llm", llm)

    assert recorded(FunctionAgent(tools=tools.to_tool_list(), llm=llm))("vault", "drop").changed


def test_a_react_agent_whose_format_is_masked_ends(llm, model):
    def script(request):
        if request.last.startswith("Observation"):
            return f"Thought: I know.\nAnswer: {request.last}"
        return 'Thought: I look.\nAction: vault\nAction Input: {"query": "why"}'

    model.script = script
    report = audited(ReActAgent(name="clerk", tools=[vault], llm=llm))
    assert report.verdicts == {"clerk": "live", "vault": "live"}


def test_an_agents_structured_response_is_its_answer(llm, model):
    class Code(BaseModel):
        known: bool

    def script(request):
        if request.body.get("response_format"):
            return f'{{"known": {str(SECRET in request.text).lower()}}}'
        return "Done." if request.tool_results else ToolCall("vault", {"query": "why"})

    model.script = script
    agent = FunctionAgent(tools=[vault], llm=llm, output_cls=Code)
    assert recorded(agent)("vault").answer == {"known": False}


MEMORIES = {
    "buffer": lambda: ChatMemoryBuffer(token_limit=1000),
    "memory": lambda: Memory.from_defaults(token_limit=1000),
}


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_chat_engine_as_the_app_carries_nothing_between_runs(llm, model, memory):
    memory = MEMORIES[memory]()
    memory.put(ChatMessage("Call me Ada."))
    engine = CondensePlusContextChatEngine.from_defaults(Facts(), llm, memory=memory)
    model.script = lambda request: request.text[-200:] if SECRET not in request.text else SECRET

    assert audited(engine).verdicts["Facts"] == "live"
    assert memory.get_all() == [ChatMessage("Call me Ada.")]


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_later_turn_replays_from_the_history_that_it_had(llm, memory):
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=MEMORIES[memory]())
    tracemask.instrument()
    for turn in ("one", "two", "three"):
        list(engine.stream_chat(turn).response_gen)
    tracemask.uninstrument()
    history = list(engine.chat_history)

    second = roots()[1]
    replay = tracemask.replay(engine, second.trace_id)

    assert (replay.changed, "one" in replay.answer) == (False, True)
    assert engine.chat_history == history


@pytest.mark.parametrize("keyword", ["ctx", "memory"])
def test_an_agents_conversation_replays_under_instrument(llm, keyword):
    agent = FunctionAgent(llm=llm)
    options = {keyword: Context(agent) if keyword == "ctx" else Memory.from_defaults()}

    async def main():
        for turn in ("one", "two"):
            await agent.run(turn, **options)

    tracemask.instrument()
    asyncio.run(main())
    tracemask.uninstrument()

    replay = tracemask.replay(agent, roots()[1].trace_id)
    assert (replay.changed, "one" in replay.answer) == (False, True)


def test_what_is_only_put_in_memory_for_the_next_turn_is_live(llm):
    memories = {}

    @tracemask.component
    def summarise(question):
        return f"the user asked {question}"

    def app(turn):
        user, question = turn
        memory = memories.setdefault(user, ChatMemoryBuffer(token_limit=1000))
        answer = llm.chat([*memory.get(), ChatMessage(question)])
        memory.put(ChatMessage(summarise(question)))
        return answer

    turns = [[user, question] for user in FEW for question in (user, "and then")]
    tracemask.record(app, turns, workers=1)

    assert audited(app, None).verdicts["summarise"] == "live"
    assert {len(memory.get_all()) for memory in memories.values()} == {2}


def test_an_unread_memory_block_is_a_component(llm, model):
    model.script = lambda request: request.last
    block = StaticMemoryBlock(name="profile", static_content="The user likes plums.")

    async def app(question):
        memory = Memory.from_defaults(memory_blocks=[block])
        return await FunctionAgent(llm=llm).run(question, memory=memory)

    assert audited(app).verdicts == {"profile": "dead", "Agent": "live"}


@pytest.mark.parametrize("kind", [ChatMemoryBuffer, Memory])
@pytest.mark.parametrize("resets", [True, False])
def test_a_reset_ends_a_conversation(kind, resets, llm):
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=kind.from_defaults())

    def app(question):
        if resets:
            engine.reset()
        return str(engine.chat(question))

    report = audited(app, FEW[:3], workers=1)
    assert (report.valid, report.inputs) == (True, 3 if resets else 1)
