"""What holds in the OpenAI Agents SDK and in Pydantic AI alike."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

import agents
import pydantic_ai
import pytest
from agents_kit import SECRET, Sdk
from kit import FEW, audited, check_sampling, recorded
from pydantic import BaseModel
from trim_kit import HISTORY, QUESTIONS, RULE, clerk, documents, made, trimmed

import tracemask
from tracemask._apps.calling import wait_for
from tracemask._experiments.proofs import prove
from tracemask._tracing.patching import adapters
from tracemask_bite_proofs import ToolCall
from tracemask_bite_proofs.bench import sabotaged


def test_the_bite_proofs_pass():
    assert [proof.failures for proof in prove(["openai_agents", "pydantic_ai"])] == [[], []]


@pytest.mark.slow
def test_an_unread_agent_can_go_and_one_that_refunds_cannot(either):
    refunds = []

    def refund(query: str) -> str:
        refunds.append(query)
        return "refunded"

    clerk = either.agent("clerk", tools=[refund])
    writer, critic = either.agent("writer"), either.agent("critic")

    async def app(question):
        await either.run(clerk, question)
        draft = await either.run(writer, question)
        await either.run(critic, draft)
        return draft

    report = audited(app)
    assert (report.verdicts["writer"], report.verdicts["critic"]) == ("live", "dead")
    assert report.removable == ["critic"]
    assert sorted(refunds) == FEW
    places = {each.name: each.location for each in report.components}
    assert places["refund"].endswith(f"test_both.py:{refund.__code__.co_firstlineno}")


@pytest.mark.parametrize(
    "way", ["awaited", "gathered", "blocking", "streamed", "own_loop", "nested_loop"]
)
def test_an_agent_whose_reply_decides_an_untried_branch_stays(either, way):
    def look_up(query: str) -> str:
        return "nothing on file"

    is_sdk = isinstance(either, Sdk)
    checker = either.agent("checker", tools=[look_up] * (way != "gathered"))
    start = (lambda *given: agents.Runner.run(*given)) if is_sdk else lambda a, text: a.run(text)

    async def awaited(question):
        if "abuse" in await either.run(checker, question):
            return "No."
        return question

    async def gathered(question):
        check, draft = await asyncio.gather(start(checker, question), asyncio.sleep(0, question))
        return "No." if "abuse" in (check.final_output if is_sdk else check.output) else draft

    def blocking(question):
        if "abuse" in either.run_sync(checker, question):
            return "No."
        return question

    def own_loop(question):
        check = asyncio.run(start(checker, question))
        return "No." if "abuse" in (check.final_output if is_sdk else check.output) else question

    def nested_loop(question):
        return "No." if "abuse" in asyncio.run(either.run(checker, question)) else question

    async def streamed(question):
        async for text in either.stream(checker, question):
            if "abuse" in text:
                return "No."
        return question

    few = {"threshold": 0.5, "confidence": 0.6}
    report = tracemask.audit(locals()[way], FEW[:3], allow_tools=["look_up"], **few)
    [finding] = (each for each in report.components if each.name == "checker")
    assert finding.kept_because or "test_both.py" in finding.reason, finding.reason
    assert "checker" not in report.removable


@pytest.mark.parametrize("mask", ["null", "drop"])
@pytest.mark.parametrize("way", ["output", "history", "stream", "blocking"])
def test_a_masked_output_reaches_nothing(either, model, way, mask):
    source, reader = either.agent("source", "Tell"), either.agent("reader")

    async def output(question):
        return await either.run(reader, f"Read {await either.run(source, question)}")

    async def history(question):
        earlier = await either.history(source, question)
        return [str(earlier).count("KESTREL"), await either.run_after(reader, earlier)]

    async def stream(question):
        return "".join([chunk async for chunk in either.stream(source, question)])

    def blocking(question):
        return either.run_sync(source, question)

    replay = recorded(locals()[way])
    model.requests.clear()
    masked = replay("source", mask)
    assert (masked.status, masked.changed) == ("ok", True), masked.reason
    assert SECRET not in f"{masked.answer} {[request.body for request in model.requests]}"
    assert masked.new_model_calls == (way in ("output", "history"))


class Review(BaseModel):
    note: str
    grade: Literal["pass", "fail"]


def test_a_structured_output_is_masked_in_its_own_type(either, model):
    review = {"note": SECRET, "grade": "pass"}
    model.script = lambda request: (
        ToolCall("final_result", review)
        if request.body.get("tools")
        else Review(**review).model_dump_json()
    )
    critic = either.agent("critic", output_type=Review)

    async def app(question):
        return (await either.run(critic, question)).note

    replay = recorded(app)
    assert replay("critic", "drop").answer == ""
    assert "masked" in replay("critic").answer


@dataclass
class Desk:
    hint: str
    notes: list[str] = field(default_factory=list)


def test_a_tool_reads_and_changes_the_runs_context(either):
    Context = agents.RunContextWrapper if isinstance(either, Sdk) else pydantic_ai.RunContext

    def note(context: Context[Desk], query: str) -> str:
        desk = context.context if isinstance(either, Sdk) else context.deps
        desk.notes.append(desk.hint)
        return "noted"

    hinter, taker = either.agent("hinter", "Tell"), either.agent("taker", tools=[note])

    async def app(question):
        desk = Desk(await either.run(hinter, question))
        await either.run(taker, question, context=desk)
        return desk.notes

    replay = recorded(app)
    assert replay("note", "drop").answer == []
    assert replay("hinter").status == "blocked"
    assert "masked" in replay("hinter", allow_tools=["note"]).answer[0]
    assert "masked" in replay("note").answer[0]


def test_sampling_keeps_whole_runs(either):
    agent = either.agent("helper")

    async def call():
        return await either.run(agent, "a question")

    check_sampling(lambda: wait_for(call()), runs=20)


def test_a_trace_from_before_the_adapters_replays_without_repeating_a_tool(either):
    def look_up(query: str) -> str:
        looked_up.append(query)
        return "found"

    looked_up, plain = [], either.agent("plain")
    with_tool = either.agent("helper", tools=[look_up])

    async def app(question):
        return await either.run(with_tool if "tool" in question else plain, question)

    known = adapters.adapters()
    with sabotaged(
        [s.name for each in ("openai_agents", "pydantic_ai") for s in known[each].seams]
    ):
        first, second = tracemask.record(app, ["a question", "use the tool"])
    assert tracemask.replay(app, first).changed is False
    # The model is a part of its agent, so it is no component in a replay.
    masked = tracemask.replay(app, first, {"gpt-4o": "null"})
    assert masked.reason == "the mask on gpt-4o never fired"
    assert (tracemask.replay(app, second).status, len(looked_up)) == ("failed", 1)
    allowed = tracemask.replay(app, second, allow_tools=["look_up"])
    assert (allowed.status, len(looked_up)) == ("failed", 1)


def test_trim_cuts_a_passage_and_a_model(either, model):
    model.script = clerk()
    agent = either.agent("clerk", f"{RULE}\n\n{HISTORY}")

    async def app(question):
        return await either.run(agent, "\n".join([question, *documents(question, 2)]))

    plan = trimmed(app, QUESTIONS[:20], models="gpt-4o-mini", prices={})
    assert plan.confirmed
    assert ("model", "gpt-4o-mini") in made(plan.cuts)
    offered = made([*plan.cuts, *plan.unconfirmed])  # a passage saves little on the small model
    assert ("section", HISTORY) in offered and ("section", RULE) not in offered
    assert {cut.component for cut in plan.cuts} == {"clerk"}
