"""Probes of workflows, agents and chat engines."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.memory import ChatMemoryBuffer
from workflows import Context, Workflow, step
from workflows.events import Event, StartEvent, StopEvent

from tracemask._interventions.edits import DROP
from tracemask._replay.settings import ReplaySettings
from tracemask_bite_proofs import CANARY, Bench, Probe, bites, enters, holds
from tracemask_bite_proofs.bench import require
from tracemask_bite_proofs.llamaindex.kit import Library, Singer, seams, to_the_end


class Said(Event):
    text: str


class Returns(Workflow):
    @step
    def sing(self, event: StartEvent) -> Said:
        return Said(text=CANARY, undeclared=CANARY)

    @step
    async def end(self, ctx: Context, event: Said) -> StopEvent:
        return StopEvent([event.text, event.get("undeclared"), await ctx.store.get("kept", "")])


class Sends(Returns):
    @step
    async def sing(self, ctx: Context, event: StartEvent) -> Said | None:
        ctx.send_event(Said(text=CANARY))
        return None


class Streams(Returns):
    @step
    async def sing(self, ctx: Context, event: StartEvent) -> Said:
        ctx.write_event_to_stream(Said(text=CANARY))
        return Said(text="")


class Stores(Workflow):
    """`idle` ends between the write and the end of `sing`, and must not be taken for its author."""

    @step
    async def idle(self, ctx: Context, event: StartEvent) -> None:
        await asyncio.sleep(0)

    @step
    async def sing(self, ctx: Context, event: StartEvent) -> Said:
        await ctx.store.set("kept", CANARY)
        for _ in range(20):
            await asyncio.sleep(0)
        return Said(text="said")

    @step
    async def end(self, ctx: Context, event: Said) -> StopEvent:
        return StopEvent([event.text, await ctx.store.get("kept", "")])


class Remembers(Workflow):
    @step
    async def sing(self, event: StartEvent) -> StopEvent:
        self.said = CANARY
        return StopEvent(self.said)


class Joins(Workflow):
    @step
    async def split(self, ctx: Context, event: StartEvent) -> Said | None:
        for _ in range(2):
            ctx.send_event(Said(text="part"))
        return None

    @step(num_workers=1)
    async def join(self, ctx: Context, event: Said) -> StopEvent | None:
        return StopEvent(CANARY) if ctx.collect_events(event, [Said, Said]) else None


def _watching(workflow: Any) -> Callable[[object], Any]:
    """An app that also returns what the workflow streams."""

    async def app(question: str) -> Any:
        handler = workflow.run(user_msg=question, ctx=Context(workflow))
        events = [event async for event in handler.stream_events()]
        said = [getattr(event, "text", None) or getattr(event, "delta", "") for event in events]
        return {"result": str(await handler), "streamed": said}

    return lambda _: app


def _joins_once(bench: Bench) -> None:
    recording = bench.record(Joins(), {}, ReplaySettings())
    require(len(recording.by_name["join"]) == 1, "a step that collects events is not one call")


def _skips_in_a_new_workflow(bench: Bench) -> None:
    async def app(_: object) -> Any:
        return await Remembers().run()

    recording = bench.record(app, "why", ReplaySettings())
    turn = bench.replay(app, recording, ReplaySettings(), {"sing": DROP})
    require(turn.changed, f"a step that writes to `self` was not skipped: {turn.reason}")


def _chat(method: str) -> Probe:
    def build(_: object) -> tuple[Any, Callable[[], object]]:
        memory = ChatMemoryBuffer(token_limit=1000)
        engine = ContextChatEngine.from_defaults(Library(), memory=memory, llm=Singer())

        async def call() -> None:
            reply = getattr(engine, method)("why")
            reply = await reply if method.startswith("a") else reply
            if method == "stream_chat":
                list(reply.response_gen)
            elif method == "astream_chat":
                await reply.awrite_response_to_history_task

        return engine, to_the_end(call)

    return enters(f"a chat engine's {method}", seams(f"BaseChatEngine.{method}"), build)


def probes() -> Iterator[Probe]:
    yield bites("a step", seams("partial"), _watching(Returns()), "sing")
    yield bites("a Context of the run's", seams("Context.__init__"), _watching(Returns()), "sing")
    yield holds("a workflow of the run's", seams("Workflow.__init__"), _skips_in_a_new_workflow)
    yield bites("a sent event", seams("Context.send_event"), _watching(Sends()), "sing")
    streaming = seams("Context.write_event_to_stream")
    yield bites("a streamed event", streaming, _watching(Streams()), "sing")
    saving = seams("InMemoryStateStore._write_state")
    yield bites("a write to the state", saving, _watching(Stores()), "sing")
    yield bites("a join", seams("partial"), _watching(Joins()), "join")
    yield holds("a join is one call", seams("Context.collect_events"), _joins_once)
    for streams in (True, False):
        agent = ReActAgent(name="singer", llm=Singer(), streaming=streams)
        yield bites("an agent", seams("BaseWorkflowAgent.take_step"), _watching(agent), "singer")
    workflow = Returns()
    run = (workflow, to_the_end(lambda: workflow.run(question="why")))
    yield enters("a workflow", seams("Workflow.run"), lambda _: run)
    yield from map(_chat, ("chat", "achat", "stream_chat", "astream_chat"))
