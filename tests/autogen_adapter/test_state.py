"""Traces of live teams, and what a replay leaves alone."""

import asyncio

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams._group_chat._selector_group_chat import SelectorGroupChatManager
from autogen_core import InMemoryStore
from autogen_core.memory import ListMemory, MemoryContent
from autogen_core.models import UserMessage
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.replay import ReplayChatCompletionClient
from autogen_kit import SECRET, echo, in_turn, lookup
from kit import FEW, QUICK, moved_seams, recorded, roots, spans, using

import tracemask
from tracemask._apps.calling import wait_for


def test_each_call_in_a_tool_loop_belongs_to_its_agent(cast, model):
    finder = cast("finder", using("lookup"), tools=[lookup], max_tool_iterations=3)
    tracemask.record(in_turn(finder, cast("reader")), ["a question"])

    assert [span.path for span in spans() if span.model_calls] == [("finder",)] * 2 + [("reader",)]
    assert [span.path for span in spans() if span.kind == "tool"] == [("finder",)]
    assert len(model.requests) == 3


def test_the_caller_gets_the_same_stream_when_it_is_traced(cast):
    async def stream():
        team = in_turn(cast("writer", model_client_stream=True))
        events = [event async for event in team.run_stream(task="a question")]
        return [(type(event), getattr(event, "content", None)) for event in events]

    plain = wait_for(stream())
    tracemask.instrument()

    assert wait_for(stream()) == plain
    tracemask.uninstrument()
    assert len(roots()) == 1


def test_the_turns_of_a_live_team_are_one_conversation(cast):
    """The note is read only in the next turn."""

    def team():
        return in_turn(
            cast("writer"), cast("noter", reads=["user"]), cast("closer", reads=["writer"])
        )

    async def converse(question):
        live = team()
        await live.run(task=question)
        await live.run(task="And then?")

    tracemask.instrument()
    for question in FEW:
        wait_for(converse(question))
    tracemask.uninstrument()

    assert len(roots()) == 12
    assert tracemask.replay(team(), roots()[1].trace_id).changed is False
    assert tracemask.audit(team(), **QUICK).verdicts["noter"] == "live"


class Own(AssistantAgent):
    pass


@pytest.mark.parametrize("cls", [AssistantAgent, Own])
def test_runs_neither_see_nor_change_the_teams_history(cast, cls):
    agent = cls("writer", cast.client)
    team = in_turn(agent, termination_condition=MaxMessageTermination(2))
    asyncio.run(agent.model_context.add_message(UserMessage(content="Earlier.", source="user")))
    before = asyncio.run(agent.save_state())
    traces = tracemask.record(team, FEW, workers=6)

    assert [tracemask.replay(team, trace).answer for trace in traces] == [f"Heard {q}" for q in FEW]
    assert tracemask.replay(team, traces[0], {"writer": "null"}).changed
    assert asyncio.run(agent.save_state()) == before


def test_a_stopped_replay_leaves_nothing_in_a_team_that_is_reset_afterwards(cast):
    paid = []

    def pay(query: str) -> str:
        paid.append(query)
        return "paid"

    team = in_turn(cast("judge"), cast("clerk", using("pay"), tools=[pay]), cast("reader"))

    async def app(task):
        result = await team.run(task=task)
        await team.reset()
        return result

    mask = recorded(app)

    assert mask("judge").status == "blocked"
    assert mask("judge", lambda text: text).changed is False


def test_a_write_to_memory_is_compared_and_not_made(cast):
    memory = ListMemory("notes")

    async def app(task):
        note = (await cast("noter").run(task=task)).messages[-1].content
        answer = await cast("writer", memory=[memory]).run(task=task)
        await memory.add(MemoryContent(content=note, mime_type="text/plain"))
        return answer

    mask = recorded(app)

    assert mask("noter").changed
    assert len(memory.content) == 1


def test_a_cached_reply_replays_and_the_cache_is_not_written(cast, model):
    store = InMemoryStore()
    cast.client = ChatCompletionCache(cast.client, store)
    team = in_turn(cast("first"), cast("second", echo))
    recorded(team)
    mask = recorded(team)

    assert len(model.requests) == 2
    assert mask("first").changed
    assert len(store.store) == 2


def test_a_local_model_is_served():
    mask = recorded(AssistantAgent("writer", ReplayChatCompletionClient([SECRET])))

    assert mask("writer", str.upper).answer == SECRET.upper()


def test_a_moved_seam_is_named_and_the_app_goes_on(cast, monkeypatch):
    monkeypatch.delattr(SelectorGroupChatManager, "_select_speaker")
    assert "SelectorGroupChatManager._select_speaker has moved" in moved_seams("autogen")

    tracemask.instrument()

    assert wait_for(cast("singer", "La la.").run(task="Sing.")).messages[-1].content == "La la."
