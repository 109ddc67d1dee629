"""The OpenAI Agents SDK and Pydantic AI behind one face, so that a test can run on both."""

import zlib

import agents
import pydantic_ai
import pytest
from kit import components, roots
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import tracemask
from tracemask._apps.calling import wait_for
from tracemask._tracing.patching import adapters
from tracemask_bite_proofs import ToolCall

SECRET = "the vault's number is KESTREL"


def script(request):
    """An agent uses its first tool once. One that is told to `Tell` gives the secret away."""
    tools = [tool.get("function", tool)["name"] for tool in request.body.get("tools") or ()]
    if tools and not request.tool_results:
        return ToolCall(tools[0], {"query": request.last})
    if "Tell" in request.text:
        return SECRET
    return f"Reply {zlib.crc32(request.text.encode())} to {request.last}"


def client():
    """It keeps no connection, since the tests' runs do not share an event loop."""
    return AsyncOpenAI(default_headers={"connection": "close"})


class Sdk:
    def __init__(self):
        agents.set_trace_processors([])  # the default one uploads to OpenAI
        self.client = client()

    def agent(self, name, instructions=None, tools=(), model="gpt-4o", **options):
        tools = [agents.function_tool(each) if callable(each) else each for each in tools]
        model = agents.OpenAIResponsesModel(model, self.client)
        instructions = instructions or f"You are the {name}"
        return agents.Agent(name, instructions=instructions, tools=tools, model=model, **options)

    async def run(self, agent, input, **options):
        return (await agents.Runner.run(agent, input, **options)).final_output

    def run_sync(self, agent, input):
        return agents.Runner.run_sync(agent, input).final_output

    async def history(self, agent, input):
        return (await agents.Runner.run(agent, input)).to_input_list()

    async def run_after(self, agent, history):
        return await self.run(agent, history)

    async def stream(self, agent, input):
        async for event in agents.Runner.run_streamed(agent, input).stream_events():
            data = getattr(event, "data", event)
            yield f"{data.type} {getattr(data, 'delta', '')}"


class Pydantic:
    def __init__(self):
        self.provider = OpenAIProvider(openai_client=client())

    def agent(self, name, instructions=None, tools=(), model="gpt-4o", **options):
        model = OpenAIChatModel(model, provider=self.provider)
        instructions = instructions or f"You are the {name}"
        return pydantic_ai.Agent(
            model, name=name, instructions=instructions, tools=tools, **options
        )

    async def run(self, agent, input, context=None):
        return (await agent.run(input, deps=context)).output

    def run_sync(self, agent, input):
        return agent.run_sync(input).output

    async def history(self, agent, input):
        return (await agent.run(input)).all_messages()

    async def run_after(self, agent, history):
        return (await agent.run("Go on", message_history=history)).output

    async def stream(self, agent, input):
        async with agent.run_stream(input) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text


@pytest.fixture
def sdk(model):
    model.script = script
    return Sdk()


@pytest.fixture
def pyd(model):
    model.script = script
    return Pydantic()


@pytest.fixture(params=["sdk", "pyd"])
def either(request):
    return request.getfixturevalue(request.param)


def check_recording(either, model, streams):
    """It changes no result, request or chunk, and the agent alone replays what it stored."""

    def look_up(query: str) -> str:
        return f"found {query}"

    agent = either.agent("helper", tools=[look_up])

    async def call():
        if streams:
            return [chunk async for chunk in either.stream(agent, "a question")]
        return await either.run(agent, "a question")

    def seen():
        model.requests.clear()
        model.restart_ids()
        return wait_for(call()), [request.body for request in model.requests]

    adapters.uninstall()
    without = seen()
    tracemask.instrument()
    assert seen() == without
    tracemask.uninstrument()
    [root] = roots()
    assert components() == {"helper", "look_up"}
    assert tracemask.replay(agent, root.trace_id).changed is False
    assert tracemask.replay(agent, root.trace_id, {"look_up": "null"}).changed
