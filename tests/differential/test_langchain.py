"""A LangChain app gets the same results, provider calls and chunk order with and without us."""

import asyncio
import operator
from typing import Annotated, TypedDict

import httpx
import pytest
from kit import using
from langchain_core.language_models import BaseLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import Generation, LLMResult
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableGenerator, RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

ONE_AT_A_TIME = {"max_concurrency": 1}


@pytest.fixture
def llm(model):
    # Each `asyncio.run` has a new loop, on which a connection kept from the last one would fail.
    client = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))
    return ChatOpenAI(model="scripted", max_retries=0, http_async_client=client)


def read(runnable, method, input, seen, config=None, show=str, **options):
    """Calls it, and notes each chunk as it arrives."""

    async def read_async(chunks):
        async for chunk in chunks:
            seen.append(show(chunk))

    result = getattr(runnable, method)(input, config, **options)
    if method == "stream":
        return seen.extend(map(show, result))
    if method.startswith("a"):
        return asyncio.run(read_async(result) if "stream" in method else result)
    return result


@pytest.mark.parametrize("method", ["batch", "abatch"])
@pytest.mark.parametrize("place", ["root", "named", "in a lambda"])
def test_a_batch_reaches_its_provider_whole(method, place, unchanged):
    def app(seen):
        class Batching(BaseLLM):
            _llm_type = property(lambda _: "batching")

            def _generate(self, prompts, stop=None, run_manager=None, **_):
                seen.append(prompts)
                return LLMResult(generations=[[Generation(text=each)] for each in prompts])

        chain = PromptTemplate.from_template("About {topic}") | Batching() | StrOutputParser()
        topics = [{"topic": number} for number in range(4)]
        if place != "root":
            chain = RunnablePassthrough() | chain.with_config(run_name="writer")
        if place == "in a lambda":
            return RunnableLambda(lambda given: read(chain, method, given, seen)).invoke(topics)
        return read(chain, method, topics, seen)

    assert [span.role for span in unchanged(app)].count("root") == 1


@pytest.mark.parametrize("method", ["batch", "abatch"])
@pytest.mark.parametrize("returns_errors", [False, True])
def test_a_batch_goes_step_by_step_and_stops_where_it_would(method, returns_errors, llm, unchanged):
    def app(seen):
        def check(topic):
            seen.append(f"checked {topic}")
            return {"tides": "tides", "moons": "moons"}[topic]

        def send(text):
            seen.append(f"sent {text}")
            return text

        chain = RunnableLambda(check) | llm | StrOutputParser() | send
        topics = ["tides", "moons", "unknown"]
        try:
            return read(
                chain, method, topics, seen, ONE_AT_A_TIME, return_exceptions=returns_errors
            )
        except KeyError as error:
            return error

    failed = [span.error is not None for span in unchanged(app) if span.role == "root"]
    assert failed == [not returns_errors, not returns_errors, True]


@pytest.mark.parametrize("method", ["stream", "astream", "astream_events"])
def test_a_stream_flows_through_named_steps(method, unchanged):
    def app(seen):
        def source(_):
            for letter in "abc":
                seen.append(f"made {letter}")
                yield letter

        async def asource(_):
            for letter in source(None):
                yield letter

        tidy = (RunnablePassthrough() | StrOutputParser()).with_config(run_name="tidy")
        chain = RunnableGenerator(source, asource) | tidy
        if method != "astream_events":
            return read(chain, method, "go", seen)
        # Events come through a queue, so their order is compared apart from the source's.
        events = []
        chain |= RunnableLambda(lambda text: text.upper())
        read(chain, method, "go", events, show=lambda e: (e["event"], e["name"], e["data"]))
        return events

    [tidy] = [span for span in unchanged(app) if span.name == "tidy"]
    assert (tidy.input, tidy.output) == ('"abc"', '"abc"')


@pytest.mark.parametrize("method", ["stream", "astream"])
@pytest.mark.parametrize("stream_mode", ["updates", "messages"])
def test_an_agent_streams_the_same(method, stream_mode, llm, model, unchanged):
    def show(chunk):
        if stream_mode == "messages":
            return chunk[0].content, chunk[1]["langgraph_node"]
        return {node: update["messages"][-1].content for node, update in chunk.items()}

    def app(seen):
        @tool
        def lookup(query: str) -> str:
            """Look something up."""
            return f"facts on {query}"

        def think(state):
            return {"messages": [llm.bind_tools([lookup]).invoke(state["messages"])]}

        builder = StateGraph(MessagesState).add_node(think).add_node(ToolNode([lookup]))
        builder.add_edge(START, "think").add_edge("tools", "think")
        graph = builder.add_conditional_edges("think", tools_condition).compile()
        read(graph, method, {"messages": ["tides"]}, seen, show=show, stream_mode=stream_mode)

    model.script = using("lookup")
    assert {"think", "tools", "lookup"} <= {span.name for span in unchanged(app)}


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_a_thread_pauses_and_resumes(method, unchanged):
    class State(TypedDict):
        log: Annotated[list, operator.add]

    def plan(state):
        return Command(update={"log": ["planned"]}, goto=[Send("approve", state)])

    def approve(state):
        return {"log": [interrupt("May I?")]}

    def app(seen):
        builder = StateGraph(State).add_node(plan).add_node(approve).add_edge(START, "plan")
        graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
        paused = read(graph, method, {"log": []}, seen, config)
        seen += [paused["log"], paused["__interrupt__"][0].value, graph.get_state(config).next]
        return read(graph, method, Command(resume="yes"), seen, config)

    assert [span.role for span in unchanged(app)].count("root") == 2
