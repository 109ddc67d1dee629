"""The MCP adapter, against a FastMCP server."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context
from types import SimpleNamespace

import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from kit import FEW, QUICK, until
from mcp import ClientSession, McpError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.fastmcp import FastMCP
from mcp.types import ResourceLink, ToolAnnotations

import tracemask
from tracemask._replay.api import open_store
from tracemask_bite_proofs import ToolCall


def desk(note):
    server = FastMCP("desk", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(readOnlyHint=True))
    def look(room: str) -> str:
        note("look")
        return f"{room} is free"

    @server.tool()
    def book(room: str) -> str:
        note("book")
        return f"{room} is booked"

    @server.resource("desk://rules")
    def rules() -> str:
        note("rules")
        return "No pets."

    return server


@contextmanager
def serving(way):
    """Yields its `url`, how to `connect`, the `calls` that it ran and the `requests` it heard."""
    calls, requests = [], []
    mcp = desk(calls.append)
    inner = mcp.sse_app() if way == "sse" else mcp.streamable_http_app()

    async def counting(scope, receive, send):
        requests.append(scope["type"])
        await inner(scope, receive, send)

    config = uvicorn.Config(counting, log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{way}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started, pause=0.01)

        @asynccontextmanager
        async def connect():
            transport = sse_client(url) if way == "sse" else streamable_http_client(url)
            async with transport as streams, ClientSession(*streams[:2]) as session:
                await session.initialize()
                yield session

        yield SimpleNamespace(url=url, connect=connect, calls=calls, requests=requests, mcp=mcp)
        server.should_exit = True
        thread.join(5)


@pytest.fixture
def server(request, model):  # `model` spares each client the root certificates
    with serving(getattr(request, "param", "mcp")) as served:
        yield served


@tracemask.component
def pick(question):
    return f"room for {question}"


def per_run(server, tool):
    async def app(question):
        async with server.connect() as session:
            rules = await session.read_resource("desk://rules")
            result = await session.call_tool(tool, {"room": pick(question)})
        return f"{result.content[0].text}. {rules.contents[0].text}"

    return app


def replayed(app, trace, **options):
    return tracemask.replay(app, trace, mask={"pick": lambda _: "attic"}, **options)


def components(trace):
    spans = open_store(None).spans("trace_id = ? AND role = 'component'", [trace])
    return sorted((span.name, span.kind) for span in spans)


@pytest.mark.parametrize("server", ["mcp", "sse"], indirect=True)
def test_a_session_of_one_run_connects_only_for_a_new_read(server):
    app = per_run(server, "look")
    [trace] = tracemask.record(app, ["two"])
    assert components(trace) == [("look", "tool"), ("pick", "step")]
    server.requests.clear()
    assert tracemask.replay(app, trace).changed is False
    assert "free" not in tracemask.replay(app, trace, mask={"look": "null"}).answer
    assert not server.requests
    assert replayed(app, trace).answer == "attic is free. No pets."
    assert server.calls == ["rules", "look", "look"]


def test_a_new_call_of_any_other_tool_is_sent_only_if_allowed(server):
    app = per_run(server, "book")
    [trace] = tracemask.record(app, ["two"])
    server.requests.clear()
    blocked = replayed(app, trace)
    assert blocked.status == "blocked" and "--allow-tools 'book'" in blocked.reason
    assert replayed(app, trace, side_effects=["book"]).changed
    assert not server.requests
    assert replayed(app, trace, allow_tools=["book"]).answer == "attic is booked. No pets."


def test_a_recorded_hint_is_checked_with_the_server(server):
    app = per_run(server, "look")
    [trace] = tracemask.record(app, ["two"])
    server.mcp._tool_manager.get_tool("look").annotations = None
    assert replayed(app, trace).status == "blocked"
    assert server.calls.count("look") == 1


def test_a_session_from_before_tracing_keeps_its_hints_and_its_feeders(server):
    @tracemask.component
    def glance(question):
        return question

    def app(question):
        portal.call(session.call_tool, "look", {"room": glance(question)})
        portal.call(session.call_tool, "book", {"room": pick(question)})
        return f"Done: {question}"

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(server.connect()) as session,
    ):
        portal.call(session.list_tools)
        report = tracemask.audit(app, FEW, **QUICK)
    assert server.calls.count("book") == len(FEW) < server.calls.count("look")
    assert report.verdicts["glance"] == "dead"
    assert not {"pick", "book"} & set(report.removable)


def test_a_session_that_a_replay_opened_works_afterwards(server):
    kept = []

    def app(question):
        if not kept:
            kept.append(manager := portal.wrap_async_context_manager(server.connect()))
            kept.append(manager.__enter__())
        return portal.call(kept[1].call_tool, "book", {"room": question}).content[0].text

    with start_blocking_portal() as portal:
        [trace] = tracemask.record(app, ["two"])
        kept[0].__exit__(None, None, None)
        kept.clear()
        assert tracemask.replay(app, trace).changed is False
        assert server.calls == ["book"]
        assert app("attic") == "attic is booked"
        kept[0].__exit__(None, None, None)


def test_the_same_call_to_another_server_is_new(server):
    async def app(question):
        async with (server if "two" in pick(question) else other).connect() as session:
            return (await session.call_tool("book", {"room": "hall"})).content[0].text

    with serving("mcp") as other:
        [trace] = tracemask.record(app, ["two"])
        assert replayed(app, trace).status == "blocked"
        assert not other.calls


def test_a_servers_error_is_served(server):
    async def app(question):
        async with server.connect() as session:
            try:
                return await session.get_prompt(question)
            except McpError as error:
                return error.error.message

    [trace] = tracemask.record(app, ["missing"])
    server.requests.clear()
    assert tracemask.replay(app, trace).changed is False
    assert not server.requests


@pytest.mark.parametrize(("tool", "status"), [("look", "ok"), ("book", "blocked")])
def test_a_frameworks_tool_is_the_one_component(server, model, tool, status):
    from agents import Agent, OpenAIChatCompletionsModel, Runner
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI

    model.script = lambda asked: ToolCall(tool, {"room": asked.body["messages"][-1]["content"]})
    chat = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI())

    async def app(question):
        async with MCPServerStreamableHttp({"url": server.url}) as tools:
            agent = Agent(
                "clerk", model=chat, mcp_servers=[tools], tool_use_behavior="stop_on_first_tool"
            )
            return str((await Runner.run(agent, pick(question))).final_output)

    [trace] = tracemask.record(app, ["two"])
    assert [name for name, kind in components(trace) if kind == "tool"] == [tool]
    assert replayed(app, trace).status == status
    assert len(server.calls) == (2 if status == "ok" else 1)
    assert "attic is" in replayed(app, trace, allow_tools=[tool]).answer


def test_a_call_from_a_task_of_no_run_is_refused(server):
    async def app(question):
        async with server.connect() as session:

            async def book():
                return (await session.call_tool("book", {"room": question})).content[0].text

            return await asyncio.create_task(book(), context=Context())

    [trace] = tracemask.record(app, ["two"])
    assert tracemask.replay(app, trace).status == "blocked"
    assert server.calls == ["book"]


def test_a_link_in_a_result_is_served_as_it_came(server):
    link = ResourceLink(type="resource_link", name="rules", uri="desk://rules")
    server.mcp.add_tool(lambda: link, name="point")

    async def app(question):
        async with server.connect() as session:
            return (await session.call_tool("point")).content[0].uri.scheme

    [trace] = tracemask.record(app, ["two"])
    assert tracemask.replay(app, trace).answer == "desk"
