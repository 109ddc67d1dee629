"""The bite-proof of the MCP adapter, against a small server in a process of its own."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mcp
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from pydantic import BaseModel

from tracemask._interventions.edits import NULL
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.component import component
from tracemask._tracing.patching.releases import is_release
from tracemask_bite_proofs.bench import CANARY, Bench, Probe, bites, built, holds, require

_SESSION = "mcp.client.session:ClientSession"
_CALL, _REQUEST = f"{_SESSION}.call_tool", f"{_SESSION}.send_request"
_TRANSPORT = "contextlib:_AsyncGeneratorContextManager.__init__"
_SERVER = f"""
import json, sys
def note(what):
    with open(sys.argv[1], "a") as log: print(what, file=log)
note("started")
tools = [
    dict(name=name, inputSchema=dict(type="object"), annotations=dict(readOnlyHint=name == "look"))
    for name in ("look", "book")
]
for line in sys.stdin:
    asked = json.loads(line)
    given = asked.get("params", {{}})
    if asked["method"] == "tools/call": note(given["name"])
    result = dict(
        protocolVersion=given.get("protocolVersion"), capabilities={{}},
        serverInfo=dict(name="desk", version="1"), tools=tools,
        supportedVersions=[], content=[dict(type="text", text="{CANARY}")],
    )
    if "id" in asked:
        print(json.dumps(dict(jsonrpc="2.0", id=asked["id"], result=result)), flush=True)
"""

Use = Callable[[ClientSession, str, str], Awaitable[Any]]


@asynccontextmanager
async def _session(log: Path) -> AsyncIterator[ClientSession]:
    server = StdioServerParameters(command=sys.executable, args=["-IS", "-c", _SERVER, str(log)])
    errors: Any = subprocess.DEVNULL  # a notebook's stderr has no descriptor
    async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
        if discover := getattr(session, "send_discover", None):
            await discover("2026-07-28")
        await session.initialize()
        yield session


async def _by_call(session: ClientSession, tool: str, text: str) -> Any:
    return await session.call_tool(tool, {"text": text})


async def _by_request(session: ClientSession, tool: str, text: str) -> Any:
    given = types.CallToolRequestParams(name=tool, arguments={"text": text})
    request: Any = types.CallToolRequest(method="tools/call", params=given)
    request = types.ClientRequest(request) if is_release("mcp<2") else request
    return await session.send_request(request, types.CallToolResult)


@component
def word(question: str) -> str:
    return question


def _app(log: Path, use: Use, tool: str) -> Any:
    async def app(question: str) -> str:
        async with _session(log) as session:
            result = await use(session, tool, word(question))
        return " ".join(part.text for part in result.content)

    return app


def _masks(use: Use, seams: list[str], bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bites("", seams, built(_app(Path(folder, "log"), use, "look")), "look").check(bench)


def _reaches(tool: str, masked: bool, status: str, expected: list[str], bench: Bench) -> None:
    """Check how a replay ends, and what the server hears of it."""
    settings = ReplaySettings()
    with tempfile.TemporaryDirectory() as folder:
        app = _app(log := Path(folder, "log"), _by_call, tool)
        recording = bench.record(app, "a question", settings)
        log.write_text("")
        turn = bench.replay(app, recording, settings, {"word": NULL} if masked else {})
        heard = log.read_text().split()
    require(heard == expected, f"the server heard {heard}")
    require(turn.status == status, f"{turn.status}: {turn.reason}")
    require(status == "ok" or f"'{tool}'" in str(turn.reason), f"no remedy in: {turn.reason}")


def _stops_a_custom(is_notification: bool, bench: Bench) -> None:
    """Check that a replay does not send a method that the protocol lacks."""

    class Empty(BaseModel):
        pass

    method = vars(mcp)["Method"]("book", Empty, None if is_notification else Empty)

    async def use(session: Any, *_: str) -> Any:
        await (session.notify if is_notification else session.request)(method, Empty())
        return types.CallToolResult(content=[])

    settings = ReplaySettings()
    with tempfile.TemporaryDirectory() as folder:
        app = _app(Path(folder, "log"), use, "book")
        turn = bench.replay(app, bench.record(app, "a question", settings), settings, {})
    require(turn.status == "blocked", f"{turn.status}: {turn.reason}")


def probes() -> Iterator[Probe]:
    for name, use, seams in (
        ("a tool's result", _by_call, [_CALL, _REQUEST]),
        ("the result of a bare request", _by_request, [_REQUEST]),
    ):
        yield Probe(name, seams, partial(_masks, use, seams))
    every = [_CALL, _REQUEST, _TRANSPORT]
    for name, seams, case in (
        ("a served call starts no server", [_TRANSPORT], ("book", False, "ok", [])),
        ("nor does discovery", [f"{_SESSION}.send_discover"], ("book", False, "ok", [])),
        ("a new call that may write is not sent", every, ("book", True, "blocked", [])),
        ("a new read-only call is sent", every, ("look", True, "ok", ["started", "look"])),
    ):
        yield holds(name, seams, partial(_reaches, *case))
    for method, is_notification in (("_request_raw", False), ("notify", True)):
        check = partial(_stops_a_custom, is_notification)
        yield holds("a method of the app's own is not sent", [f"{_SESSION}.{method}"], check)
