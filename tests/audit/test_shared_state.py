"""A step whose job is to take something out of a shared state, and whose count is only logged.

Dropped, it leaves the logger without its key. The stand-in for that key must not do the job too.
"""

from dataclasses import dataclass
from typing import TypedDict

import pytest
from crewai.flow import listen, start
from kit import audited
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, StateGraph
from pydantic import BaseModel
from workflows import Context, Workflow, step
from workflows.events import Event, StartEvent, StopEvent

import tracemask
from tracemask_bite_proofs.crewai.kit import LightFlow

JOBS = {
    "removes a key": lambda docs: {"good": docs["good"]},
    "empties it": lambda docs: {},
    "does nothing": lambda docs: docs,
}


def fetch(question):
    return {"question": question, "docs": {"good": "tides", "spam": "pills"}}


def answer(state):
    state["removed"]
    return f"{state['question']} {'spam' in state['docs']}"


def as_functions(job):
    clean = tracemask.component("clean")(lambda state: {"docs": job(state["docs"]), "removed": 1})

    def app(question):
        state = fetch(question)
        return answer(state | clean(state))

    return app


def as_graph(job):
    State = TypedDict("State", {"question": str, "docs": dict, "removed": int})  # noqa: UP013
    builder = StateGraph(State)
    builder.add_node("clean", lambda state: {"docs": job(state["docs"]), "removed": 1})
    graph = builder.add_edge(START, "clean").compile()
    return lambda question: answer(graph.invoke(fetch(question)))


def as_chain(job):
    clean = RunnableLambda(lambda s: s | {"docs": job(s["docs"]), "removed": 1}, name="clean")
    return lambda question: answer(clean.invoke(fetch(question)))


def as_flow(job):
    class Cleaning(LightFlow):
        @start()
        def clean(self):
            self.state.update(docs=job(self.state["docs"]), removed=1)

        @listen(clean)
        def reply(self):
            return answer(self.state)

    return lambda question: Cleaning().kickoff(fetch(question))


class Cleaned(Event):
    pass


def as_workflow(job):
    class Cleaning(Workflow):
        @step
        async def clean(self, ctx: Context, event: StartEvent) -> Cleaned:
            await ctx.store.set("docs", job(await ctx.store.get("docs")))
            await ctx.store.set("removed", 1)
            return Cleaned()

        @step
        async def reply(self, ctx: Context, event: Cleaned) -> StopEvent:
            return StopEvent(answer(await ctx.store.get_state()))

    async def app(question):
        context = Context(workflow := Cleaning())
        for key, value in fetch(question).items():
            await context.store.set(key, value)
        return await workflow.run(ctx=context)

    return app


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("build", [as_functions, as_graph, as_chain, as_flow, as_workflow])
def test_it_is_dead_only_if_it_takes_nothing_out(build, job):
    report = audited(build(JOBS[job]))

    assert report.verdicts["clean"] == ("dead" if job == "does nothing" else "live")


@dataclass
class Record:
    question: str
    secret: str


class Model(BaseModel):
    question: str
    secret: str


def field(state, name):
    return state.get(name, "") if isinstance(state, dict) else getattr(state, name)


@pytest.mark.parametrize("is_read", [True, False])
@pytest.mark.parametrize("arguments", [(), ("strictly",)])
@pytest.mark.parametrize("kind", [dict, Record, Model])
def test_a_function_that_clears_a_field_is_live_if_the_field_is_read(kind, arguments, is_read):
    """Dropped, it gives an empty state, in which that field is just as clear."""

    @tracemask.component("scrub")
    def scrub(state, how=None):
        return kind(question=field(state, "question"), secret="")

    def app(question):
        clean = scrub(kind(question=question, secret=f"pin of {question}"), *arguments)
        return f"{question} {field(clean, 'secret') if is_read else ''}"

    assert audited(app).verdicts == {"scrub": "live" if is_read else "dead"}


@pytest.mark.parametrize("is_read", [True, False])
@pytest.mark.parametrize("handing", ["in a tuple", "in a dict", "as a chain's step"])
def test_so_is_one_that_hands_the_state_on_another_way(handing, is_read):
    def cleared(state):
        return Record(state.question, secret="")

    paired = tracemask.component("scrub")(lambda state: (cleared(state), 1))
    keyed = tracemask.component("scrub")(lambda state: {"clean": cleared(state)})
    scrub = {
        "in a tuple": lambda state: paired(state)[0],
        "in a dict": lambda state: keyed(state)["clean"],
        "as a chain's step": lambda state: RunnableLambda(cleared, name="scrub").invoke(state),
    }[handing]

    def app(question):
        clean = scrub(Record(question, f"pin of {question}"))
        return f"{question} {clean.secret if is_read else ''}"

    assert audited(app).verdicts == {"scrub": "live" if is_read else "dead"}
