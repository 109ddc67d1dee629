"""What each kind of call costs when sampling leaves it out, in a tight loop.

    python benchmarks/unsampled.py [--passes 10]

Beneath our patch, a framework's method is replaced by one that repeats its first result, since its
own time would drown ours. overhead.py measures a real chain. A shared machine has slow spells, so
every figure is taken in several passes, and their range is shown.
"""

import argparse
import inspect
import os
from functools import partial
from statistics import median

os.environ["CREWAI_DISABLE_TELEMETRY"] = "true"

import httpx
import opentelemetry.baggage  # noqa: F401 - as in an app whose baggage must be looked at
from crewai import Agent, Crew, Task
from crewai.llms.base_llm import BaseLLM
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableSequence
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from llama_index.core.query_engine import CustomQueryEngine
from overhead import QUESTION, STEPS, chain_of_steps
from pairs import added, sampling_rarely

import tracemask


def on_function(function, *arguments, inside=False):
    measure = partial(added, tracemask.component(function), function, arguments)
    with sampling_rarely():
        outer = tracemask.component(lambda work: work())
        outer(int)
        return outer(measure) if inside else measure()


def on_method(cls, name, instance, *arguments):
    real, results = vars(cls)[name], []

    def repeating(self, *arguments):
        if not results:
            results.append(real.__get__(self)(*arguments))
        return results[0]

    async def repeating_async(self, *arguments):
        if not results:
            results.append(await real(self, *arguments))
        return results[0]

    setattr(cls, name, repeating_async if inspect.iscoroutinefunction(real) else repeating)
    try:
        plain = getattr(instance, name)
        with sampling_rarely():
            return added(getattr(instance, name), plain, arguments)
    finally:
        setattr(cls, name, real)


def answer(question, user=None, language=None):
    return question


async def answer_async(question):
    return question


class Engine(CustomQueryEngine):
    def custom_query(self, query_str):
        return query_str


class Model(BaseLLM):
    def call(self, *_, **__):
        return "Final Answer: blue"


def methods():
    chain = chain_of_steps(STEPS)
    graph = StateGraph(dict).add_node(answer).add_edge(START, "answer").compile(InMemorySaver())
    agent = Agent(role="Physicist", goal="Explain", backstory="Knows", llm=Model(model="m"))
    crew = Crew(agents=[agent], tasks=[Task(description="Why?", expected_output="So", agent=agent)])
    chat = FakeListChatModel(responses=["blue"])
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={"choices": []}))
    request = httpx.Request("POST", "http://localhost/chat/completions", json={"messages": []})
    thread = {"configurable": {"thread_id": "ada"}}
    return {
        "a LangChain chain": (RunnableSequence, "invoke", chain, QUESTION),
        "the same, awaited": (RunnableSequence, "ainvoke", chain, QUESTION),
        "a graph with a thread id": (Pregel, "invoke", graph, QUESTION, thread),
        "a LangChain model": (BaseChatModel, "generate", chat, [[HumanMessage("why")]]),
        "a LlamaIndex query engine": (CustomQueryEngine, "query", Engine(), "why"),
        "a crew": (Crew, "kickoff", crew),
        "a model request over httpx": (httpx.MockTransport, "handle_request", transport, request),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--passes", type=int, default=10)
    measures = {
        "an outermost component": partial(on_function, answer, "why", "ada", "en"),
        "the same, async": partial(on_function, answer_async, "why"),
        "a component inside one": partial(on_function, answer, "why", inside=True),
        **{label: partial(on_method, *how) for label, how in methods().items()},
    }
    passes = [[take() for take in measures.values()] for _ in range(parser.parse_args().passes)]
    print("An unsampled call adds, in microseconds:")
    for label, costs in zip(measures, zip(*passes, strict=True), strict=True):
        print(f"  {label}: {median(costs):.1f} ({min(costs):.1f} to {max(costs):.1f})")


if __name__ == "__main__":
    main()
