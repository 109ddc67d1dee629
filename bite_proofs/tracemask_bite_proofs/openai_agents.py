"""Probes of the OpenAI Agents SDK's adapter."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, Literal
from unittest.mock import Mock

import agents
from agents import Agent, Runner
from openai import AsyncOpenAI
from pydantic import BaseModel

from tracemask._apps.calling import wait_for
from tracemask._interventions.edits import NULL
from tracemask._replay.settings import ReplaySettings
from tracemask.adapter import call_unwatched
from tracemask_bite_proofs.bench import (
    CANARY,
    Bench,
    Probe,
    bites,
    enters,
    holds,
    isolates,
    require,
)
from tracemask_bite_proofs.scripted import Request, ScriptedModel, ToolCall

_REPLY = "agents.models.interface:Model.get_response"
_STREAM = "agents.models.interface:Model.stream_response"
_TOOLS = "agents.lifecycle:AgentBase.get_all_tools"
_RUN = "agents.run:Runner.run"
_SESSION = "agents.memory.session:SessionABC"


class Review(BaseModel):
    note: str
    grade: Literal["pass", "fail"]


def _script(request: Request) -> str | ToolCall:
    if request.body.get("tools") and not request.tool_results:
        return ToolCall(request.body["tools"][0]["name"])
    if "Review" in request.text:
        return Review(note=CANARY, grade="pass").model_dump_json()
    return CANARY if "Tell" in request.text else f"Heard {request.text}"


@cache
def _client(url: str) -> AsyncOpenAI:
    return AsyncOpenAI(base_url=url, api_key="scripted")


def _agent(model: ScriptedModel, name: str, instructions: str = "Tell", **options: Any) -> Any:
    scripted = agents.OpenAIResponsesModel("scripted", _client(model.url))
    return Agent(name, instructions=instructions, model=scripted, **options)


def _in_history(model: ScriptedModel) -> Any:
    source, reader = _agent(model, "source"), _agent(model, "reader", "Read")

    async def app(question: str) -> Any:
        history = (await Runner.run(source, question)).to_input_list()
        return (await Runner.run(reader, history)).final_output

    return app


def _blocking(model: ScriptedModel) -> Any:
    source = _agent(model, "source")
    # A client's connections belong to one loop, and this run has a loop of its own.
    source.model._client = AsyncOpenAI(base_url=model.url, api_key="scripted")
    return lambda question: Runner.run_sync(source, question).final_output


def _streamed(model: ScriptedModel) -> Any:
    async def app(question: str) -> str:
        events = Runner.run_streamed(_agent(model, "source"), question).stream_events()
        return "".join([getattr(getattr(e, "data", e), "delta", "") async for e in events])

    return app


def _handing_off(model: ScriptedModel) -> Any:
    # A nested history spells the call's id, which differs between recordings.
    handoff = agents.handoff(_agent(model, "source"), nest_handoff_history=False)
    return _agent(model, "triage", "Route", handoffs=[handoff])


def _with_tool(model: ScriptedModel, **options: Any) -> Any:
    def source() -> str:
        return CANARY

    tool = agents.function_tool(source)
    vars(tool).update(options)
    return _agent(model, "reader", "Read", tools=[tool])


def _guarded(cls: str, model: ScriptedModel) -> Any:
    def guard(*_: Any) -> Any:
        if cls.startswith("Tool"):
            return agents.ToolGuardrailFunctionOutput.raise_exception()
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    guardrail = getattr(agents, cls)(guard)
    guardrail.run_in_parallel = False
    place = "input_guardrails" if "Input" in cls else "output_guardrails"
    if cls.startswith("Tool"):
        agent = _with_tool(model, **{f"tool_{place}": [guardrail]})
        agent.tool_use_behavior = lambda *_: agents.ToolsToFinalOutputResult(True, "Done")
    else:
        agent = _agent(model, "reader", "Read", **{place: [guardrail]})

    async def app(question: str) -> Any:
        try:
            return (await Runner.run(agent, question)).final_output
        except agents.AgentsException:
            return CANARY

    return app


def _session(method: str, model: ScriptedModel) -> Any:
    session = agents.SQLiteSession("probe")
    note: Any = {"role": "user", "content": "a note"}

    async def app(question: str) -> None:
        await getattr(session, method)(*([[note]] if method == "add_items" else []))

    def count() -> int:
        """Of the rows, once there is one to lose."""
        if not wait_for(session.get_items()):
            wait_for(session.add_items([note]))
        return int(session._get_connection().execute("SELECT total_changes()").fetchone()[0])

    return app, count


def _reads_the_recorded_history(bench: Bench) -> None:
    session, settings = agents.SQLiteSession("probe"), ReplaySettings()

    async def app(question: str) -> int:
        return len(await session.get_items())

    recording = bench.record(app, "a question", settings)
    wait_for(session.add_items([{"role": "user", "content": "later"}]))
    require(bench.replay(app, recording, settings, {}).changed is False, "it read a later turn")


def _traces(is_span: bool, _model: ScriptedModel) -> Any:
    agents.set_trace_processors([processor := Mock()])
    outer = agents.trace("outer")

    def app(question: str) -> None:
        with agents.custom_span("step", parent=outer) if is_span else agents.trace("run"):
            pass

    return app, lambda: len(processor.mock_calls)


def _needs_no_schema(bench: Bench) -> None:
    bench.model.script, settings = _script, ReplaySettings()
    app = _agent(bench.model, "source", "Review", output_type=Review)
    turn = bench.replay(app, bench.record(app, "a draft", settings), settings, {"source": NULL})
    require(turn.outcome and CANARY not in turn.outcome.shown(), f"{turn.status}: {turn.reason}")


def _entered(model: ScriptedModel) -> Any:
    agent = _with_tool(model)
    return agent, lambda: wait_for(_later(agent))


async def _later(agent: Any) -> None:
    await asyncio.create_task(Runner.run(agent, "a question"))


def probes() -> Iterator[Probe]:
    agents.set_trace_processors([])  # the default one uploads to OpenAI
    agents.set_tracing_disabled(False)
    masks = partial(bites, script=_script)
    yield masks("an agent, through its history", [_REPLY], _in_history, "source")
    yield masks("an agent that blocks", [f"{_RUN}_sync"], _blocking, "source")
    yield masks("an agent's stream", [f"{_RUN}_streamed", _STREAM], _streamed, "source")
    yield masks("an agent after a handoff", [_TOOLS], _handing_off, "source")
    yield masks("a tool", [_TOOLS], _with_tool, "source")
    schema = "agents.agent_output:AgentOutputSchemaBase.validate_json"
    yield holds("a structured output", [schema], _needs_no_schema)
    yield enters("a run", [_RUN], _entered, script=_script)
    for cls in ("InputGuardrail", "OutputGuardrail", "ToolInputGuardrail", "ToolOutputGuardrail"):
        seams = [f"{getattr(agents, cls).__module__}:{cls}.run"]
        yield masks(cls, seams, partial(_guarded, cls), "guard", allow_tools=["source"])
    # Without the boundary, which would serve the read itself.
    reads = partial(call_unwatched, _reads_the_recorded_history)
    yield holds("a session's history", [f"{_SESSION}.get_items"], reads)
    for method in ("add_items", "pop_item", "clear_session"):
        yield isolates(method, [f"{_SESSION}.{method}"], partial(_session, method))
    for kind in ("trace", "span"):
        seam = f"agents.tracing.provider:TraceProvider.create_{kind}"
        yield isolates(f"the SDK's own {kind}", [seam], partial(_traces, kind == "span"))
