"""Ways in which something that matters could be called dead."""

import pytest
from autogen_agentchat.agents import (
    ApprovalResponse,
    BaseChatAgent,
    CodeExecutorAgent,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import HandoffTermination, TextMentionTermination
from autogen_agentchat.messages import BaseTextChatMessage, TextMessage
from autogen_agentchat.teams import Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.memory import ListMemory, MemoryContent
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_kit import SECRET, echo, graph, in_turn, lookup, told
from kit import audited, components, recorded, using

from tracemask_bite_proofs import ToolCall


class Coded(BaseChatAgent):
    """An agent of the app's own, which replies with what `function` makes of the messages."""

    def __init__(self, name, function, message_type=TextMessage):
        super().__init__(name, name)
        self.function, self.message_type = function, message_type

    @property
    def produced_message_types(self):
        return [self.message_type]

    async def on_messages(self, messages, cancellation_token):
        fields = self.function(messages)
        return Response(chat_message=self.message_type(source=self.name, **fields))

    async def on_reset(self, cancellation_token):
        pass


@pytest.mark.parametrize("kind", ["null", "drop"])
def test_an_agent_does_not_remember_what_was_masked(cast, model, kind):
    finder = cast("finder", using("lookup"), tools=[lookup], reflect_on_tool_use=True)
    mask = recorded(in_turn(finder, cast("reader"), max_turns=4))
    model.requests.clear()
    replay = mask("finder", kind, allow_tools=["lookup"])

    assert replay.changed
    assert not told(model)


def test_a_shared_context_holds_the_mask(cast):
    context = UnboundedChatCompletionContext()
    first = cast("first", SECRET, model_context=context)
    mask = recorded(in_turn(first, cast("second", reads=[], model_context=context)))

    assert SECRET not in mask("first").answer
    assert "pear" in mask("first", lambda text: "pear").answer
    assert not mask("first", lambda text: text).changed


@pytest.mark.parametrize("kind", ["null", "drop"])
def test_events_and_chunks_are_masked(cast, kind):
    async def app(task):
        options = {"reflect_on_tool_use": True, "model_client_stream": True}
        team = in_turn(cast("finder", using("lookup"), tools=[lookup], **options))
        return [event async for event in team.run_stream(task=task)]

    mask = recorded(app)

    assert SECRET in str(mask("finder", lambda text: text).answer)
    assert SECRET not in str(mask("finder", kind).answer)


@pytest.mark.parametrize("kind", ["null", "drop"])
def test_a_handoff_keeps_its_target_and_loses_its_context(cast, kind):
    calls = [ToolCall("lookup", {"query": "it"}), ToolCall("transfer_to_expert")]
    triage = cast("triage", lambda _: calls, tools=[lookup], handoffs=["expert"])
    replay = recorded(Swarm([triage, cast("expert")], max_turns=2))("triage", kind)

    assert replay.answer.startswith("Heard question 1")
    assert replay.changed
    assert SECRET not in replay.answer
    assert components() == {"triage", "lookup", "expert"}


@pytest.mark.parametrize(
    ("sign_off", "as_function"),
    [("APPROVE", False), ("Fine by me. SHIP", True), ("All done. TERMINATE", False)],
)
def test_a_sign_off_is_not_the_answer(cast, sign_off, as_function):
    stop = TextMentionTermination(sign_off.split()[-1])
    team = in_turn(
        cast("researcher"), cast("writer"), cast("critic", sign_off), termination_condition=stop
    )

    async def app(task):
        await team.reset()
        return await team.run(task=task)

    assert recorded(app if as_function else team)("researcher", "drop").changed


def test_a_handoff_to_the_user_is_not_the_answer(cast):
    closer = cast("closer", lambda _: ToolCall("transfer_to_user"), handoffs=["user"])
    team = in_turn(cast("writer"), closer, termination_condition=HandoffTermination("user"))

    assert audited(team).verdicts["writer"] == "live"


def test_every_end_of_a_graph_is_an_answer(cast):
    def team():
        writer = cast("writer")
        return graph((writer, cast("french")), (writer, cast("german")))

    for app in (team(), lambda task: team().run(task=task)):
        mask = recorded(app)
        assert mask("french", "drop").changed
        assert mask("german", "drop").changed


def test_a_router_whose_keyword_is_all_that_counts_is_live(cast):
    router = cast("router", lambda r: f"It is for {'billing' if r.last[-1] in '024' else 'tech'}")
    desks = {
        name: cast(name, f"The {name} desk here", reads=["user"]) for name in ("billing", "tech")
    }
    report = audited(graph(*((router, desk, name) for name, desk in desks.items())))

    assert report.verdicts["router"] == "live"


def test_a_custom_messages_own_fields_are_masked(cast):
    class Scored(BaseTextChatMessage):
        score: int

    scorer = Coded("scorer", lambda m: {"content": "scored", "score": len(m[0].content)}, Scored)
    reader = Coded("reader", lambda m: {"content": f"It got {m[-1].score}"})
    team = in_turn(scorer, reader, custom_message_types=[Scored])

    assert audited(team).verdicts == {"scorer": "live", "reader": "live"}


def test_an_agent_that_works_through_shared_state_is_live(cast):
    board = {}

    def note(messages):
        board["note"] = messages[0].content
        return {"content": "noted"}

    reader = Coded("reader", lambda _: {"content": f"It says {board.pop('note', None)}"})

    assert audited(in_turn(Coded("noter", note), reader)).verdicts["noter"] == "live"


def test_what_a_person_reads_is_not_dead(cast):
    typed = []
    person = UserProxyAgent("person", input_func=lambda _: typed.append(1) or "the second")
    team = in_turn(cast("proposer"), person, cast("booker", reads=["user", "person"]))
    report = audited(team)

    assert report.verdicts["proposer"] == "inconclusive"
    assert "person" in report["proposer"].reason
    assert len(typed) == 6


def test_a_memory_filled_from_an_earlier_turn_carries_the_mask(cast):
    async def app(task):
        fact = (await cast("finder").run(task=task)).messages[-1].content
        memory = ListMemory("facts", [MemoryContent(content=fact, mime_type="text/plain")])
        return await cast("writer", memory=[memory]).run(task="Write.")

    assert set(audited(app).verdicts.values()) == {"live"}


def test_a_tool_that_reads_an_earlier_turn_through_a_closure(cast):
    async def app(task):
        draft = await cast("drafter").run(task=task)

        def fetch(query: str) -> str:
            return draft.messages[-1].content

        return await cast("sender", using("fetch"), tools=[fetch]).run(task="Send.")

    assert audited(app, allow_tools=["fetch"]).verdicts["drafter"] == "live"


@pytest.mark.parametrize("wrap", ["agent", "team", "society", "member"])
def test_an_inner_agent_is_a_component(cast, wrap):
    inner = cast("inner", lambda request: f"{SECRET} {echo(request)}")
    if wrap == "society":
        app = SocietyOfMindAgent("outer", in_turn(inner), cast.client)
    elif wrap == "member":
        app = in_turn(in_turn(inner), cast("outer"))
    else:
        tool = AgentTool(inner) if wrap == "agent" else TeamTool(in_turn(inner), "inner", "Asks.")
        app = cast("outer", lambda r: ToolCall("inner", {"task": r.last}), tools=[tool])
    mask = recorded(app)

    assert components() == {"inner", "outer"}
    for kind in ("null", "drop"):
        replay = mask("inner", kind)
        assert replay.changed
        assert SECRET not in replay.answer


def test_code_that_reads_an_earlier_blocks_file_is_not_served(cast, tmp_path):
    runner = CodeExecutorAgent(
        "runner",
        LocalCommandLineCodeExecutor(work_dir=tmp_path / "work"),
        approval_func=lambda _: ApprovalResponse(approved=True, reason=""),
    )

    async def app(task):
        await in_turn(cast("saver", f"```sh\necho {SECRET} > note\n```"), runner).run(task=task)
        return await in_turn(cast("loader", "```sh\ncat note\n```"), runner).run(task=task)

    mask = recorded(app)

    assert mask("saver", "drop").status == "blocked"
    assert SECRET not in mask("runner/LocalCommandLineCodeExecutor").answer


def test_a_tool_that_reads_another_agents_context(cast):
    drafter = cast("drafter")

    async def fetch(query: str) -> str:
        return (await drafter.model_context.get_messages())[-1].content

    sender = cast("sender", lambda _: ToolCall("fetch", {"query": ""}), tools=[fetch])
    replay = recorded(in_turn(drafter, sender))("drafter", lambda _: "pear", allow_tools=["fetch"])

    assert (replay.baseline_answer, replay.answer) == ("Heard question 1", "pear")


def test_a_fixed_closing_remark_clears_nobody(cast):
    report = audited(in_turn(cast("writer"), cast("boss", "Ship it, team.")))

    assert report.verdicts == {"writer": "inconclusive", "boss": "live"}
    assert "--answer" in report["writer"].reason
    assert not report.removable
