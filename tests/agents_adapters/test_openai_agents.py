from pathlib import Path
from unittest.mock import Mock

import agents
import pytest
from agents import Agent, GuardrailFunctionOutput, Runner
from agents_kit import SECRET, script
from kit import FEW, audited, command, components, located, recorded, roots, spans

import tracemask
from tracemask._apps.calling import wait_for
from tracemask_bite_proofs import ToolCall


def test_a_guardrail_that_never_fired_stays_with_the_agent_inside_it(sdk):
    checker = sdk.agent("checker")

    @agents.input_guardrail(run_in_parallel=False)
    async def polite(context, agent, text):
        return GuardrailFunctionOutput(None, "idiot" in await sdk.run(checker, text))

    writer = Agent("writer", model=checker.model, input_guardrails=[polite])
    report = audited(writer)
    assert report.verdicts == {"writer": "live", "polite": "inconclusive"}
    assert not report.removable
    assert located()["polite"].startswith("async def polite")
    assert located()["writer"].startswith('writer = Agent("writer"')
    [tripped] = tracemask.record(writer, ["you idiot"])
    assert tracemask.replay(writer, tripped).changed is False
    assert tracemask.replay(writer, tripped, {"polite": "drop"}).answer.startswith("Reply")


@pytest.mark.parametrize("streams", [False, True])
def test_each_agent_of_a_handoff_has_its_own_calls(sdk, model, streams):
    model.script = lambda r: ToolCall("transfer_to_billing") if "triage" in r.text else SECRET
    triage = sdk.agent("triage", handoffs=[sdk.agent("billing")])

    async def app(question):
        if streams:
            return "".join([chunk async for chunk in sdk.stream(triage, question)])
        return await sdk.run(triage, question)

    replay = recorded(app)
    assert [span.path for span in spans() if span.model_calls] == [("triage",), ("billing",)]
    for name, mask in (("billing", "null"), ("billing", "drop"), ("triage", "drop")):
        masked = replay(name, mask)
        assert masked.status == "ok" and SECRET not in masked.answer
    assert SECRET in replay("triage").answer


def test_the_agents_of_a_handoff_are_not_removable(sdk, model):
    model.script = lambda r: ToolCall("transfer_to_checker") if "triage" in r.text else script(r)
    triage, writer = sdk.agent("triage", handoffs=[sdk.agent("checker")]), sdk.agent("writer")

    async def app(question):
        if "abuse" in await sdk.run(triage, question):
            return "No."
        return await sdk.run(writer, question)

    report = audited(app)
    assert report.verdicts.keys() == {"triage", "checker", "writer"}
    assert not report.removable


def test_an_agent_used_as_a_tool_is_an_agent(sdk, model):
    def delegating(request):
        if request.body.get("tools") and not request.tool_results:
            return ToolCall("ask", {"input": "the number?"})
        return script(request)

    model.script = delegating
    boss = sdk.agent("boss", tools=[sdk.agent("expert", "Tell").as_tool("ask", "Asks")])
    masked = recorded(boss)("expert")
    assert components() == {"boss", "expert"}
    assert masked.status == "ok" and "masked" in masked.answer


class Notebook:
    """A session by its methods alone."""

    session_id = "chat"

    def __init__(self):
        self.items = []

    async def get_items(self, limit=None):
        return list(self.items)

    async def add_items(self, items):
        self.items += items


@pytest.mark.parametrize("make", [lambda: agents.SQLiteSession("chat", "chat.db"), Notebook])
def test_a_replay_reads_the_recorded_history_and_adds_to_no_session(sdk, make):
    session, source, reader = make(), sdk.agent("source", "Tell"), sdk.agent("reader")

    async def app(question):
        await sdk.run(source, question, session=session)
        return await sdk.run(reader, "Go on", session=session)

    traces = tracemask.record(app, FEW[:2])
    before = wait_for(session.get_items())
    assert len(before) == 8
    assert [root.attributes["gen_ai.conversation.id"] for root in roots()] == ["chat"] * 2
    for trace in traces:
        assert tracemask.replay(app, trace).changed is False
        assert tracemask.replay(app, trace, {"source": "drop"}).changed
    assert wait_for(session.get_items()) == before


def test_an_agent_replays_a_later_turn_that_instrument_recorded(sdk):
    agent, session = sdk.agent("helper"), agents.SQLiteSession("chat")
    tracemask.instrument()
    for question in FEW[:2]:
        wait_for(sdk.run(agent, question, session=session))
    tracemask.uninstrument()
    assert [tracemask.replay(agent, root.trace_id).changed for root in roots()] == [False] * 2


def test_hooks_hear_the_mask_and_the_sdks_tracing_hears_no_replay(sdk):
    class Listener(agents.RunHooks):
        async def on_agent_end(self, context, agent, output):
            self.heard = output

    source = sdk.agent("source", "Tell")
    agents.set_trace_processors([processor := Mock()])
    agents.set_tracing_disabled(False)

    async def app(question):
        await Runner.run(source, question, hooks=(listener := Listener()))
        return listener.heard

    assert "masked" in recorded(app)("source").answer
    assert processor.on_trace_start.call_count == 1
    assert len({call.args[0].trace_id for call in processor.on_span_end.call_args_list}) == 1


def test_the_cache_key_that_the_sdk_makes_up_for_openai_does_not_spoil_replays(sdk, model):
    agent = sdk.agent("helper")
    if not hasattr(agent.model, "_supports_default_prompt_cache_key"):
        pytest.skip("this version sends no key")
    agent.model._supports_default_prompt_cache_key = lambda: True
    recorded(agent)
    assert model.requests[0].body["prompt_cache_key"].startswith("agents-sdk:run:")


class Scripted(agents.Model):
    """Asks for one call that the wire format of the scripted endpoint cannot."""

    def __init__(self, call):
        self.call = call

    async def get_response(self, system_instructions, input, *_, **__):
        part = {"type": "output_text", "text": "Done", "annotations": []}
        done = {"type": "message", "role": "assistant", "content": [part]}
        item = (self.call if len(input) == 1 else done) | {"id": "1", "status": "completed"}
        return agents.ModelResponse([item], agents.Usage(), None)

    stream_response = None


def test_a_shell_and_an_editor_do_not_run_again(sdk):
    done = []

    class Editor:
        def delete_file(self, operation):
            done.append(operation.path)

    def shell(request):
        done.extend(request.data.action.commands)
        return "removed"

    delete = {"type": "delete_file", "path": "a.txt"}
    for tool, call in (
        (agents.ShellTool(shell), {"type": "shell_call", "action": {"commands": ["rm a.txt"]}}),
        (agents.ApplyPatchTool(Editor()), {"type": "apply_patch_call", "operation": delete}),
    ):
        recorded(Agent("coder", model=Scripted(call | {"call_id": "c"}), tools=[tool]))
    assert done == ["rm a.txt", "a.txt"]


def test_an_apps_own_package_called_agents_is_left_alone():
    Path("agents").mkdir()
    Path("agents/__init__.py").write_text("from agents.agent import Agent\nbot = Agent()")
    Path("agents/agent.py").write_text("class Agent:\n    def __call__(self, text): return text")
    Path("app.py").write_text("from agents import bot")
    Path("cases.jsonl").write_text('"hello"')
    done = command("record", "app.py:bot", "--inputs", "cases.jsonl")
    assert done.returncode == 0 and "agents" not in done.stderr, done.stderr
    assert [root.error for root in roots()] == [None]
