"""What is known of the server at the other end of each session."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

NAME = "mcp"


@dataclass
class Server:
    """One connection's server: how to tell it from others, and which of its tools only read."""

    label: str
    """Tells it from the app's other servers. It is stored, and so holds no secret."""
    settings: object = None
    """All that it was opened with, such as headers. They are compared, but never stored."""
    read_only: dict[str, bool] = field(default_factory=dict)
    """Each listed tool's `readOnlyHint`."""
    is_listed: bool = False
    """We have asked for all its tools."""
    is_hearsay: bool = False
    """A listing was served from a recording, so the server may now say otherwise."""
    is_deferred: bool = False
    """A replay opened the connection, which has yet to be really made."""
    handshake: dict[str, Any] | None = None
    """The parameters of an `initialize` that was served, to be sent once it is made."""

    def learn(self, listing: Any) -> None:
        for tool in as_sent(listing)["tools"]:
            self.read_only[tool["name"]] = tool.get("annotations", {}).get("readOnlyHint") is True


opened: dict[int, Server] = {}
"""The servers of the open transports, by the id of the stream that a session writes to."""
_by_session: WeakKeyDictionary[Any, Server] = WeakKeyDictionary()
_numbers = itertools.count(1)


def as_sent(message: Any) -> dict[str, Any]:
    """Return a message as the protocol spells it, which every release of the SDK shares."""
    return dict(message.model_dump(by_alias=True, mode="json", exclude_none=True))


def server_of(session: Any, *, is_new: bool = False) -> Server:
    """Return a session's server. `is_new`: the session is only now being initialised.

    One that was opened before tracing began has no known address, and so gets a number.
    """
    if session not in _by_session:
        stream = getattr(getattr(session, "_dispatcher", session), "_write_stream", None)
        known = opened.get(id(stream))
        _by_session[session] = known or Server("server" if is_new else f"server {next(_numbers)}")
    return _by_session[session]


async def list_tools(session: Any, server: Server) -> None:
    """Ask for every page of the server's tools, and note their hints."""
    from mcp.types import PaginatedRequestParams

    server.learn(page := await session.list_tools())
    cursors = set()
    while (cursor := as_sent(page).get("nextCursor")) and cursor not in cursors:
        cursors.add(cursor)
        server.learn(page := await session.list_tools(params=PaginatedRequestParams(cursor=cursor)))
