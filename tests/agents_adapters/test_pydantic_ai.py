import asyncio
from importlib.util import find_spec

import pytest
from agents_kit import SECRET
from boundary_kit import only_observing
from kit import audited, components, located, recorded, roots
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelRetry, RunContext, TextOutput
from pydantic_ai.models.instrumented import InstrumentationSettings

import tracemask
from tracemask._apps.calling import wait_for


def test_an_agent_without_a_name_has_its_variables(pyd):
    model = pyd.agent("any").model
    planner, writer = Agent(model), Agent(model)

    async def app(question):
        plans = await asyncio.gather(planner.run(question))
        return await writer.run(plans[0].output)

    assert recorded(app)("planner").changed
    assert components() == {"planner", "writer"}
    assert (planner.name, writer.name) == (None, "writer")  # as the framework leaves them


def test_a_validator_that_never_fired_stays(pyd):
    writer = Agent(pyd.agent("any").model, name="author")

    @writer.output_validator
    def polite(text: str) -> str:
        if text.endswith("idiot"):
            raise ModelRetry("Be polite")
        return text

    report = audited(writer)
    assert report.verdicts == {"author": "live", "polite": "inconclusive"}
    assert not report.removable
    assert located()["polite"].startswith("def polite")
    assert located()["author"].startswith("writer = Agent(")
    assert recorded(writer, "you idiot")("polite", "drop").answer.endswith("idiot")


def test_an_agent_that_a_tool_delegates_to_is_masked_once_the_tool_may_run(pyd):
    expert = pyd.agent("expert", "Tell")

    async def ask(context: RunContext, query: str) -> str:
        return (await expert.run(query, usage=context.usage)).output

    replay = recorded(pyd.agent("boss", tools=[ask]))
    assert components() == {"boss", "ask", "expert"}
    with only_observing():
        assert replay("expert").status == "blocked"
    assert "masked" in replay("expert", allow_tools=["ask"]).answer


def test_an_output_function_hands_off(pyd):
    expert = pyd.agent("expert", "Tell")

    async def hand_off(text: str) -> str:
        return (await expert.run(text)).output

    replay = recorded(pyd.agent("router", output_type=TextOutput(hand_off)))
    assert components() == {"router", "hand_off", "expert"}
    assert "masked" in replay("expert").answer


@pytest.mark.parametrize("mask", ["null", "drop"])
@pytest.mark.parametrize("way", ["events", "nodes", "blocking_stream"])
def test_a_masked_output_is_in_no_stream(pyd, way, mask):
    if way == "blocking_stream" and not find_spec("pydantic_ai._sync_stream"):
        pytest.skip("this version never ends such a run")
    source = pyd.agent("source", "Tell")

    async def events(question):
        stream = source.run_stream_events(question)
        if not hasattr(stream, "__aenter__"):
            return [getattr(event, "part", None) async for event in stream]
        async with stream as opened:
            return [getattr(event, "part", None) async for event in opened]

    async def nodes(question):
        async with source.iter(question) as run:
            return [
                node.model_response.text async for node in run if source.is_call_tools_node(node)
            ]

    def blocking_stream(question):
        return source.run_stream_sync(question).get_output()

    masked = recorded(locals()[way])("source", mask)
    assert (masked.status, masked.changed, masked.new_model_calls) == ("ok", True, 0)
    assert SECRET in str(masked.baseline_answer) and SECRET not in str(masked.answer)


def test_an_agent_replays_a_turn_with_its_history(pyd):
    agent = pyd.agent("helper")
    history = wait_for(pyd.history(agent, "a question"))
    tracemask.instrument()
    wait_for(pyd.run_after(agent, history))
    tracemask.uninstrument()
    assert tracemask.replay(agent, roots()[0].trace_id).changed is False


def test_the_frameworks_own_spans_of_a_replay_go_nowhere(pyd, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(
        Agent, "_instrument_default", InstrumentationSettings(tracer_provider=provider)
    )
    recorded(pyd.agent("helper"))("helper")
    assert len(exporter.get_finished_spans()) == 2  # the recording's run, and its request
