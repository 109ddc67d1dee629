"""The seams on a session's requests. A tool's call is a component, and most others are reads."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from tracemask.adapter import (
    Call,
    Frame,
    ReplayStopped,
    Seam,
    Shape,
    crossing,
    current_frame,
    intercept,
    is_left_over,
    is_replaying,
    note_read_only_hint,
    unreadable,
    untraced,
)
from tracemask_integrations.mcp.results import ReadResult, ToolResult
from tracemask_integrations.mcp.servers import NAME, Server, as_sent, list_tools, server_of

Send = Callable[[], Awaitable[Any]]

# They change nothing at the server, or only what it tells this session.
_READS = re.compile(
    r"initialize|server/discover|ping|.+/list|resources/(read|subscribe|unsubscribe)|prompts/get"
    r"|completion/complete|logging/setLevel"
)


def _live_frame() -> Frame | None:
    """The current frame, unless it is only left over in a task that a past run started."""
    frame = current_frame()
    return frame if frame and not is_left_over(frame) else None


def _asked(request: Any, *_: Any, **__: Any) -> tuple[str, dict[str, Any]]:
    """Return the method and parameters of a request, which is the first argument."""
    sent = request if isinstance(request, dict) else as_sent(request)
    return sent["method"], sent.get("params", {})


async def _untraced(send: Send) -> Any:
    with untraced():
        return await send()


async def _send_request(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    send = partial(wrapped, *args, **kwargs)
    if _live_frame() is None:
        return await send()
    method, parameters = _asked(*args, **kwargs)
    if method == "tools/call":
        name, arguments = parameters.pop("name"), parameters.pop("arguments", None)
        return await _tool(session, name, arguments, parameters, send)
    server = server_of(session, is_new=method == "initialize")
    if not _READS.fullmatch(method):
        return await _intercepted(_component(server, method, parameters), partial(_untraced, send))
    shape = ReadResult(args[1] if args[1:] else kwargs["result_type"])
    return await _read(server, method, parameters, shape, send)


async def _discover(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    send = partial(wrapped, *args, **kwargs)
    if _live_frame() is None:
        return await send()
    version = {"version": args[0] if args else kwargs["version"]}
    return await _read(server_of(session, is_new=True), "server/discover", version, Shape(), send)


async def _notify(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Send one of the protocol's notifications, which tell only of this session."""
    return await _untraced(partial(wrapped, *args, **kwargs))


async def _read(
    server: Server, method: str, parameters: dict[str, Any], shape: Shape, send: Send
) -> Any:
    """Serve or send a request that only reads, and keep what the session will need of it."""
    is_served, is_handshake = True, method == "initialize"

    async def really() -> Any:
        nonlocal is_served
        is_served = False
        return await _untraced(send)

    # Only a deferred connection can make up for a served handshake. Any other needs a real one.
    is_needed = is_handshake and is_replaying() and not server.is_deferred
    action = f"{method}, again" if is_needed else method
    call = _crossing(server, action, None if is_handshake else parameters, shape)
    result = await _intercepted(call, really)
    if is_handshake and is_served:
        server.handshake = parameters
    if method == "tools/list":
        server.learn(result)
        server.is_hearsay |= is_served
    return result


async def _call_tool(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    """Intercept a call together with the SDK's check of its result, which a mask might fail."""
    send = partial(wrapped, *args, **kwargs)
    if _live_frame() is None:
        return await send()
    given = dict(zip(("name", "arguments"), args, strict=False)) | kwargs
    more = {key: given[key] for key in ("meta", "input_responses") if given.get(key)}
    return await _tool(session, given["name"], given.get("arguments"), more, send)


async def _tool(session: Any, name: str, arguments: object, more: object, send: Send) -> Any:
    """Intercept a tool's call, as a component or as the work of the framework's tool around it.

    `more` is what else is sent with it.
    """
    server = server_of(session)
    if name not in server.read_only and not server.is_listed:
        await _ask_for_hints(session, server)
    only_reads = server.read_only.get(name, False)

    async def really() -> Any:
        frame = current_frame()
        if only_reads and frame and frame.run.replaying:
            if server.is_hearsay:
                server.read_only.clear()
                await _untraced(partial(_ask_for_hints, session, server))
                server.is_hearsay = False
            if not server.read_only.get(name):
                frame.run.guard(name, frame)
        return await _untraced(send)

    if (wrapper := _wrapper_of(name)) is None:
        call = _component(server, name, arguments or {}, more)
        if only_reads:
            call.side_effects, call.is_remote = False, False
        return await _intercepted(call, really)
    if not only_reads:
        unreadable(name)
        return await really()
    note_read_only_hint(wrapper)
    return await _intercepted(_crossing(server, name, arguments, ToolResult()), really)


async def _ask_for_hints(session: Any, server: Server) -> None:
    """List the server's tools. If it cannot, none counts as read-only."""
    try:
        await list_tools(session, server)
    except ReplayStopped:
        raise
    except Exception:
        server.read_only.clear()
    server.is_listed = True


def _wrapper_of(name: str) -> Frame | None:
    """Return the frame of a framework's tool that stands for this MCP tool, if this is in one.

    It has no code of the app's, and has the tool's name, perhaps respelt or after the server's.
    """
    frame = current_frame()
    outer = frame.outside_call if frame else None
    if outer is None or outer.call.kind != "tool" or outer.call.function is not None:
        return None
    own, theirs = (re.sub(r"[\W_]", "", each).lower() for each in (name, outer.call.name))
    return outer if theirs.endswith(own) else None


def _component(server: Server, name: str, arguments: object, more: object = None) -> Call:
    def unstored() -> object:
        return [server.label, server.settings, more]

    return Call(name, "tool", arguments, ToolResult(), unstored=unstored, is_remote=True)


def _crossing(server: Server, action: str, content: object, shape: Shape) -> Call:
    call = crossing("MCP", "read", action, [server.label, content])
    call.shape = shape
    return call


def _intercepted(call: Call, send: Send) -> Any:
    call.adapter = NAME
    return intercept(call, send, "awaitable")


def _guard(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Announce a request that may write, and that has not been intercepted."""
    method, parameters = _asked(*args, **kwargs)
    if not _READS.fullmatch(method):
        unreadable(str(parameters.get("name", method)))
    return wrapped(*args, **kwargs)


def _guard_if_stray(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
    """Guard the request of a task that is in no run, though one may have woken it."""
    return wrapped(*args, **kwargs) if _live_frame() else _guard(wrapped, session, args, kwargs)


def _custom(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Announce a notification of the app's own making, which may write."""
    unreadable((args[0] if args else kwargs["method"]).name)
    return wrapped(*args, **kwargs)


_seam = partial(Seam, "mcp.client.session")
SEAMS = [
    _seam("ClientSession.call_tool", wrapper=_call_tool),
    _seam("ClientSession.send_request", wrapper=_send_request),
    _seam("ClientSession.send_request", wrapper=_guard_if_stray, always=True, releases="mcp<2"),
    _seam("ClientSession._request_raw", wrapper=_guard, always=True, releases="mcp>=2"),
    _seam("ClientSession.notify", wrapper=_custom, always=True, releases="mcp>=2"),
    _seam("ClientSession.send_discover", wrapper=_discover, releases="mcp>=2"),
    _seam("ClientSession.send_notification", wrapper=_notify, releases="mcp>=2", only_permits=True),
]
