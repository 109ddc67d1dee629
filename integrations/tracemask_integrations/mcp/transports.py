"""The seam on opening a connection, by stdio, streamable HTTP or SSE.

A transport's traffic is not traced, since each request was judged as the session sent it.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tracemask.adapter import (
    Seam,
    contained,
    is_release,
    is_replaying,
    oversight,
    untraced,
    version_of,
)
from tracemask_integrations.mcp.deferred import deferred
from tracemask_integrations.mcp.servers import Server, opened

_STREAMABLE = "mcp.client.streamable_http"
_TRANSPORTS = {
    ("mcp.client.stdio", "stdio_client"),
    ("mcp.client.sse", "sse_client"),
    (_STREAMABLE, "streamable_http_client"),
    (_STREAMABLE, "streamablehttp_client"),
}


def _manager(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Put `_connection` in place of a transport's generator, as its context manager is made.

    An app imports a transport by name before any seam is in place, so that name cannot be patched.
    """
    function = args[0] if args else None
    name = getattr(function, "__module__", None), getattr(function, "__name__", None)
    if name in _TRANSPORTS:
        args = (partial(_connection, function), *args[1:])
    return wrapped(*args, **kwargs)


async def _connection(transport: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    """Open a transport out of sight or, in a replay, only once a request needs it."""
    server = Server("server")
    with contained("an MCP connection"):
        server = _described(*args, **kwargs)
    connect = partial(_unseen, partial(asynccontextmanager(transport), *args, **kwargs))
    has_id = transport.__module__ == _STREAMABLE and is_release("mcp<2")
    with untraced():
        manager = deferred(connect, server, has_id=has_id) if is_replaying() else connect()
    async with manager as streams:
        opened[id(streams[1])] = server
        try:
            yield streams
        finally:
            del opened[id(streams[1])]


def _described(*args: Any, **kwargs: Any) -> Server:
    """Describe a server by a transport's arguments, the first of which is a URL or a command."""
    where = args[0] if args else kwargs.get("url") or kwargs["server"]
    if hasattr(where, "command"):
        address = [Path(where.command).name, *where.args]
        settings = [address, where.env, str(where.cwd)]
    else:
        address = [str(where)]
        headers = args[1] if args[1:] else kwargs.get("headers")
        client = kwargs.get("http_client")
        settings = [address, dict(client.headers if client else headers or {})]
    return Server(f"server {hashlib.sha256(ascii(address).encode()).hexdigest()[:8]}", settings)


@asynccontextmanager
async def _unseen(make: Callable[[], Any]) -> AsyncIterator[Any]:
    """Enter and leave a transport untraced. The tasks that it starts stay so."""
    with _own_traffic():
        manager = make()
        streams = await manager.__aenter__()
    try:
        yield streams
    except BaseException:
        with _own_traffic():
            if not await manager.__aexit__(*sys.exc_info()):
                raise
    else:
        with _own_traffic():
            await manager.__aexit__(None, None, None)


@contextmanager
def _own_traffic() -> Iterator[None]:
    with untraced(), oversight.permitted(oversight.SEAM):
        yield


_SEAM = Seam("contextlib", "_AsyncGeneratorContextManager.__init__", wrapper=_manager)
SEAMS = [_SEAM] if version_of("mcp") else []  # or every async app would pass it for nothing
