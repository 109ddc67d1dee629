"""A replay's stand-in for a transport, which connects only if a request has to be sent."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from tracemask.adapter import is_release, untraced
from tracemask_integrations.mcp.servers import Server

_HANDSHAKE_ID = "tracemask-initialize"


@asynccontextmanager
async def deferred(
    connect: Callable[[], Any], server: Server, *, has_id: bool
) -> AsyncIterator[tuple[Any, ...]]:
    """Yield a transport's streams and, if it `has_id`, the function that gives its session id.

    They work without any seam, since the app may keep its session after the replay.
    """
    import anyio

    incoming, read = anyio.create_memory_object_stream[Any](0)
    write, outgoing = anyio.create_memory_object_stream[Any](0)
    real: list[Any] = []
    server.is_deferred = True

    async def relay() -> None:
        with incoming, outgoing:
            if not (held := await _up_to_a_request(outgoing)):
                return
            server.is_deferred = False
            async with connect() as streams, anyio.create_task_group() as tasks:
                real.extend(streams)
                if server.handshake is not None:
                    await _shake_hands(server.handshake, *streams[:2])
                tasks.start_soon(_pass_on, streams[0], incoming)
                for message in held:
                    await streams[1].send(message)
                await _pass_on(outgoing, streams[1])
                tasks.cancel_scope.cancel()

    def session_id() -> Any:
        return real[2]() if real else None

    async with anyio.create_task_group() as group:
        with untraced():
            group.start_soon(relay)
        with read, write:
            yield (read, write, session_id) if has_id else (read, write)


def _content(sent: Any) -> Any:
    """The request, notification or reply in a session's message."""
    return getattr(sent.message, "root", sent.message)


async def _up_to_a_request(outgoing: Any) -> list[Any]:
    """Return the session's messages as far as its first request, or none if it makes none."""
    from mcp.types import JSONRPCRequest

    held = []
    async for each in outgoing:
        held.append(each)
        if isinstance(_content(each), JSONRPCRequest):
            return held
    return []


async def _shake_hands(parameters: dict[str, Any], read: Any, write: Any) -> None:
    """Send the `initialize` that the session was served, and drop the reply."""
    from mcp.shared.message import SessionMessage
    from mcp.types import JSONRPCMessage, JSONRPCRequest

    asked = JSONRPCRequest(jsonrpc="2.0", id=_HANDSHAKE_ID, method="initialize", params=parameters)
    message: Any = JSONRPCMessage(asked) if is_release("mcp<2") else asked
    await write.send(SessionMessage(message))
    async for each in read:
        if isinstance(each, Exception) or getattr(_content(each), "id", None) == _HANDSHAKE_ID:
            return


async def _pass_on(source: Any, sink: Any) -> None:
    """Copy messages from one stream to another until either closes, and then close the sink."""
    import anyio

    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async with sink:
            async for each in source:
                await sink.send(each)
