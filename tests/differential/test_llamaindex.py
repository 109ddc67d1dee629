"""A LlamaIndex app gets the same results, provider calls and chunk order with and without us."""

import asyncio

import pytest
from kit import using
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import ContextChatEngine, SimpleChatEngine
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.workflow import Context, StartEvent, StopEvent, Workflow, step
from llama_index.llms.openai import OpenAI
from llamaindex_kit import Facts, Text, engine_over
from pydantic import BaseModel


@pytest.fixture
def llm(model):
    return OpenAI(model="gpt-4o-mini", max_retries=0, reuse_client=False)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_query_engine(streaming, llm, unchanged):
    def app(seen):
        response = engine_over(Facts(), llm, streaming=streaming).query("tides")
        seen += response.response_gen if streaming else [response]
        return [found.text for found in response.source_nodes]

    assert any(span.kind == "retriever" for span in unchanged(app))


@pytest.mark.parametrize("method", ["chat", "stream_chat", "astream_chat"])
@pytest.mark.parametrize("kind", [SimpleChatEngine, ContextChatEngine])
def test_a_chat_engine(kind, method, llm, unchanged):
    async def talk(seen):
        parts = [Facts()] if kind is ContextChatEngine else []
        engine = kind.from_defaults(*parts, llm=llm, memory=ChatMemoryBuffer(token_limit=9999))
        for question in ("tides", "moons"):
            reply = getattr(engine, method)(question)
            if method == "astream_chat":
                seen += [chunk async for chunk in (await reply).async_response_gen()]
            else:
                seen += [reply] if method == "chat" else reply.response_gen
        return [message.content for message in engine.chat_history]

    recorded = unchanged(lambda seen: asyncio.run(talk(seen)))
    assert [span.role for span in recorded].count("root") == 2


def test_an_agent(llm, model, unchanged):
    def lookup(query: str) -> str:
        """Look something up."""
        return f"facts on {query}"

    async def run(seen):
        handler = FunctionAgent(name="helper", llm=llm, tools=[lookup]).run("tides")
        async for event in handler.stream_events():
            seen.append((type(event).__name__, getattr(event, "delta", None)))
        return await handler

    model.script = using("lookup")
    recorded = unchanged(lambda seen: asyncio.run(run(seen)))
    assert {"helper", "lookup"} <= {span.name for span in recorded}


class Notes(BaseModel):
    topic: str = ""


class Drafting(Workflow):
    @step
    async def note(self, ctx: Context[Notes], event: StartEvent) -> Text:
        async with ctx.store.edit_state() as notes:
            notes.topic = event.topic
        ctx.write_event_to_stream(Text(text="noted"))
        return Text(text="draft")

    @step
    def shout(self, event: Text) -> StopEvent:
        return StopEvent(letter for letter in event.text.upper())


def test_a_workflow_with_a_typed_state_and_a_streamed_result(unchanged):
    async def run(seen):
        handler = Drafting().run(topic="tides")
        seen += [type(event).__name__ async for event in handler.stream_events()]
        seen += await handler
        return await handler.ctx.store.get_state()

    recorded = unchanged(lambda seen: asyncio.run(run(seen)))
    assert [span.name for span in recorded] == ["Drafting", "note", "shout"]
