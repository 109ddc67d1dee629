"""Workflow steps, and the ways that one can hand something on."""

import asyncio
from typing import Annotated, Literal

import pytest
from kit import ENOUGH, FEW, audited, check_concurrent_runs, recorded, spans
from llama_index.core import get_response_synthesizer
from llama_index.core.llms import MockLLM
from llama_index.core.workflow import Context, Event, StartEvent, StopEvent, Workflow, step
from llamaindex_kit import SECRET, Facts, Text, engine_over, keywords
from pydantic import BaseModel
from workflows.resource import Resource

import tracemask

QUERY = {"query": "question 1"}


class Next(Event):
    pass


async def by_set(ctx, note):
    await ctx.store.set("notes", [note])


async def by_edit(ctx, note):
    async with ctx.store.edit_state() as state:
        state["notes"].append(note)


async def in_place(ctx, note):
    (await ctx.store.get("notes")).append(note)


@pytest.mark.parametrize("write", [by_set, by_edit, in_place])
def test_a_write_to_the_store_is_masked_and_no_other(write):
    class Flow(Workflow):
        @step
        async def begin(self, ctx: Context, ev: StartEvent) -> Text:
            await ctx.store.set("notes", [])
            await ctx.store.set("first", ev.query)
            return Text(text=ev.query)

        @step
        async def note(self, ctx: Context, ev: Text) -> Next:
            await write(ctx, f"{SECRET} {ev.text}")
            await ctx.store.set("unread", ev.text)
            return Next()

        @step
        async def end(self, ctx: Context, ev: Next) -> StopEvent:
            return StopEvent([await ctx.store.get("first"), *await ctx.store.get("notes")])

    replay = recorded(Flow(), QUERY)

    first, note = replay("note").answer
    assert (first, "masked" in note) == ("question 1", True)
    assert replay("note", "drop").answer == ["question 1"]


def test_typed_state_and_a_literal_survive_a_mask():
    class State(BaseModel):
        mood: Literal["glad", "sad"] = "sad"

    class Label(Event):
        label: Literal["yes", "no"]

    class Flow(Workflow):
        @step
        async def judge(self, ctx: Context[State], ev: StartEvent) -> Label:
            async with ctx.store.edit_state() as state:
                state.mood = "glad"
            return Label(label="yes")

        @step
        async def end(self, ctx: Context[State], ev: Label) -> StopEvent:
            return StopEvent([ev.label, (await ctx.store.get_state()).mood])

    replay = recorded(Flow(), QUERY)
    assert not {"yes", "glad"} & set(replay("judge").answer)
    assert replay("judge", "drop").answer == ["", "sad"]


class Pro(Text):
    pass


class Aside(Text):
    pass


class Committee(Workflow):
    @step
    async def split(self, ctx: Context, ev: StartEvent) -> Text | None:
        ctx.send_event(Text(text=ev.query))

    @step
    def pro(self, ev: Text) -> Pro:
        return Pro(text=f"for {ev.text}")

    @step
    async def aside(self, ev: Text) -> Aside:
        return Aside(text=f"beside {ev.text}")

    @step
    async def join(self, ctx: Context, ev: Pro | Aside) -> StopEvent | None:
        if both := ctx.collect_events(ev, [Pro, Aside]):
            return StopEvent(f"decided {both[0].text}")
        return None


def test_sent_and_collected_events_neither_leak_nor_hang():
    report = audited(Committee(), keywords())
    assert report.verdicts == {"split": "live", "pro": "live", "aside": "dead", "join": "live"}
    assert "failing" not in report["join"].reason


def test_a_step_that_returns_a_list_fans_out():
    class Flow(Workflow):
        @step
        async def split(self, ev: StartEvent) -> list[Text]:
            return [Text(text=word) for word in ev.query.split()]

        @step
        async def shout(self, ev: Text) -> Pro:
            return Pro(text=ev.text.upper() + "!")

        @step
        async def join(self, events: list[Pro]) -> StopEvent:
            return StopEvent(sorted(event.text for event in events))

    assert set(audited(Flow(), keywords()).verdicts.values()) == {"live"}


class Refused(Text):
    pass


def test_a_step_that_only_routes_is_neither_dead_nor_skippable():
    class Flow(Workflow):
        @step
        async def gate(self, ev: StartEvent) -> Pro | Refused:
            return (Refused if ev.query.endswith("3") else Pro)(text=ev.query)

        @step
        async def label(self, ev: Pro | Refused) -> StopEvent:
            return StopEvent(type(ev).__name__)

    gate = audited(Flow(), keywords())["gate"]
    assert (gate.verdict, gate.skippable) == ("live", False)


def test_a_judge_that_picks_one_of_two_drafts_is_neither_dead_nor_skippable():
    class Flow(Workflow):
        @step
        async def write(self, ev: StartEvent) -> Next:
            return Next(short=ev.query[-1], long=f"all of {ev.query}")

        @step
        async def judge(self, ev: Next) -> Text:
            return Text(text=ev.short if ev.short in "024" else ev.long, why=f"as {ev.short}")

        @step
        async def end(self, ev: Text) -> StopEvent:
            return StopEvent(ev.text)

    judge = audited(Flow(), keywords())["judge"]
    assert (judge.verdict, judge.skippable) == ("live", False)


def test_a_step_that_edits_what_it_was_given_in_place_is_live():
    class Flow(Workflow):
        @step
        async def find(self, ev: StartEvent) -> Next:
            return Next(facts=[ev.query])

        @step
        async def enrich(self, ev: Next) -> Text:
            ev.facts.append(SECRET)
            return Text(text=f"enriched {ev.facts[0]}", facts=ev.facts)

        @step
        async def end(self, ev: Text) -> StopEvent:
            return StopEvent(" ".join(ev.facts))

    assert audited(Flow(), keywords()).verdicts["enrich"] == "live"


class OnSelf(Workflow):
    tone = "plain"

    @step
    async def choose(self, ev: StartEvent) -> Text:
        self.tone = "formal"
        return Text(text=ev.query, log="chose a tone")

    @step
    async def end(self, ev: Text) -> StopEvent:
        return StopEvent(f"{self.tone} {ev.text}")


@pytest.mark.parametrize("wrapped", [False, True])
def test_what_a_step_leaves_on_self_is_not_there_for_the_next_run(wrapped):
    flow = OnSelf()

    async def app(input):
        return await flow.run(**input)

    choose = audited(app if wrapped else flow, keywords())["choose"]
    assert choose.verdict == ("inconclusive" if wrapped else "live")
    assert ("writes to `self.tone`" in choose.reason) == wrapped


def test_a_step_that_writes_to_a_shared_resource_is_not_dead():
    def make():
        return {}

    class Flow(Workflow):
        @step
        async def choose(self, ev: StartEvent, style: Annotated[dict, Resource(make)]) -> Text:
            style["tone"] = "formal"
            return Text(text=ev.query, log="chose a tone")

        @step
        async def end(self, ev: Text, style: Annotated[dict, Resource(make)]) -> StopEvent:
            return StopEvent(f"{style.get('tone')} {ev.text}")

    assert "writes to `style['tone']`" in audited(Flow(), keywords())["choose"].reason


def test_undeclared_fields_of_a_custom_stop_event_are_part_of_the_answer():
    class Done(StopEvent):
        pass

    class Flow(Workflow):
        @step
        async def write(self, ev: StartEvent) -> Text:
            return Text(text=ev.query.upper())

        @step
        async def end(self, ev: Text) -> Done:
            return Done(text=ev.text)

    assert audited(Flow(), keywords()).verdicts["write"] == "live"


def test_a_workflow_without_a_result_answers_with_what_it_streams():
    class Flow(Workflow):
        @step
        async def speak(self, ctx: Context, ev: StartEvent) -> Next:
            ctx.write_event_to_stream(Text(text=ev.query))
            return Next()

        @step
        async def end(self, ev: Next) -> StopEvent:
            return StopEvent()

    assert audited(Flow(), keywords()).verdicts["speak"] == "live"


class Rag(Workflow):
    def __init__(self, llm):
        super().__init__()
        self.facts = Facts()
        self.writer = get_response_synthesizer(llm=llm, streaming=True)

    @step
    async def search(self, ev: StartEvent) -> Next:
        return Next(query=ev.query, nodes=await self.facts.aretrieve(ev.query))

    @step
    async def write(self, ev: Next) -> StopEvent:
        return StopEvent(await self.writer.asynthesize(ev.query, ev.nodes))


def test_a_workflow_may_end_in_a_stream(llm):
    assert audited(Rag(llm), keywords()).verdicts == {
        "search": "live",
        "search/facts/Facts": "live",
        "write": "unauditable",
        "write/writer/CompactAndRefine": "live",
    }


def test_fifty_runs_at_once(llm, model):
    inputs = keywords(ENOUGH[:50])
    check_concurrent_runs(Rag(llm), model, "search", inputs)


def test_an_instrumented_run_is_one_trace_that_ends_with_its_stream(llm):
    flow = Rag(llm)

    async def main():
        return [token async for token in (await flow.run(**QUERY)).async_response_gen()]

    tracemask.instrument()
    tokens = asyncio.run(main())
    tracemask.uninstrument()

    [trace] = {span.trace_id for span in spans()}
    replay = tracemask.replay(flow, trace)
    assert (replay.changed, replay.answer) == (False, "".join(tokens))


class Diary(Workflow):
    @step
    async def recall(self, ctx: Context, ev: StartEvent) -> Text:
        return Text(text=f"{await ctx.store.get('summary', 'nothing')}, then {ev.query}")

    @step
    async def summarise(self, ctx: Context, ev: Text) -> Pro:
        await ctx.store.set("summary", ev.text[-10:])
        return Pro(text=ev.text)

    @step
    async def end(self, ev: Pro) -> StopEvent:
        return StopEvent(ev.text)


def test_a_summary_that_only_the_next_turn_reads_is_live():
    flow = Diary()

    async def main():
        for question in FEW:
            context = Context(flow)
            for turn in (question, "and then"):
                await flow.run(query=turn, ctx=context)

    tracemask.instrument()
    asyncio.run(main())
    tracemask.uninstrument()

    assert audited(flow, None).verdicts["summarise"] == "live"


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_step_is_not_dead_if_its_context_is_rebuilt_for_each_request(is_wrapped):
    flow, saved = Diary(), Context(Diary()).to_dict()

    async def request(question):
        return await flow.run(query=question, ctx=Context.from_dict(flow, saved))

    if is_wrapped:
        tracemask.record(request, FEW)
    else:
        tracemask.instrument()
        for question in FEW:
            asyncio.run(request(question))
        tracemask.uninstrument()

    assert audited(request if is_wrapped else flow, None).verdicts["summarise"] == "inconclusive"


def test_a_replay_does_not_run_on_a_context_that_outlives_it():
    flow = Diary()
    context = Context(flow)

    async def app(question):
        return await flow.run(query=question, ctx=context)

    [trace] = tracemask.record(app, ["why"])
    before = context.to_dict()

    assert "Context outlives a run" in tracemask.replay(app, trace).reason
    assert context.to_dict() == before


def test_a_step_that_waits_for_a_person_is_not_skipped():
    class Flow(Workflow):
        @step
        async def ask(self, ctx: Context, ev: StartEvent) -> StopEvent:
            return StopEvent((await ctx.wait_for_event(Pro, Text(text="sure?"))).text)

    async def app(question):
        handler = Flow(disable_validation=True).run()
        async for event in handler.stream_events():
            if type(event) is Text:
                handler.ctx.send_event(Pro(text=question))
        return await handler

    assert "wait_for_event" in recorded(app)("ask", "drop").reason


def test_a_stream_that_an_unsampled_workflow_returns_starts_no_trace_of_its_own():
    class Streaming(Workflow):
        @step
        async def write(self, event: StartEvent) -> StopEvent:
            return StopEvent(await engine.aquery("why"))

    async def ask():
        return str(await (await Streaming().run()).get_response())

    engine = engine_over(Facts(), MockLLM(), streaming=True)
    tracemask.instrument(sample=0.5)
    assert len({asyncio.run(ask()) for _ in range(24)}) == 1
    assert {root.name for root in spans("role = 'root'")} == {"Streaming"}
