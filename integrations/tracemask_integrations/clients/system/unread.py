"""Seams and an audit hook for traffic that we see but cannot read.

That is sockets, gRPC, other processes, and the file operations that no other seam covers.
"""

from __future__ import annotations

import mmap
import os
import socket
import sys
import threading
from contextlib import nullcontext
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from tracemask.adapter import (
    Seam,
    current_frame,
    note_file,
    oversight,
    sending_frame,
    unreadable,
    wake,
    watched_frame,
)
from tracemask_integrations.clients.drivers import upkeep
from tracemask_integrations.clients.system import handles
from tracemask_integrations.clients.system.places import WRITING, absolute, is_scratch
from tracemask_integrations.clients.system.programs import name_of

# Other seams judge what these send. An event loop only passes on what was sent before.
_JUDGED_ELSEWHERE = """
    http.client urllib3 httpcore httpcore2 sqlalchemy psycopg aiohappyeyeballs
    aiohttp.client aiohttp.client_reqrep aiohttp.connector aiohttp.http_writer
"""
_LOOP = ("_read_ready", "_write_ready", "_write_send", "_write_sendmsg", "_sock_sendall")
_FILE_EVENTS = {  # where each has the paths that it changes, and the folder that they are in
    "os.remove": ([0], 1),
    "os.rmdir": ([0], 1),
    "os.mkdir": ([0], 2),
    "os.rename": ([0, 1], 2),
    "os.link": ([1], 3),
    "os.symlink": ([1], 2),
    "os.chmod": ([0], 2),
    "os.chown": ([0], 3),
    "os.truncate": ([0], None),
    "os.utime": ([0], 3),
    "shutil.rmtree": ([0], 1),
    "open": ([0], None),
}
_PROGRAM_EVENTS = {"subprocess.Popen": 1, "os.system": 0, "os.posix_spawn": 1, "os.exec": 1}
_EVENTS = {*_FILE_EVENTS, *_PROGRAM_EVENTS, "mmap.__new__", "builtins.input", "os.fork"}

_served_at: set[object] = set()
"""The ports of this process's own servers, such as a scripted model. Their replies are no run's."""
_paired: WeakSet[socket.socket] = WeakSet()
"""The sockets whose peer has no address. Asking again would be a system call for each wake-up."""


@cache
def watch() -> None:
    """Install the audit hook, which sees the calls that get past the seams.

    It is installed once, since an audit hook cannot be removed.
    """
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:  # as most are: each call of `id` is one
        return
    if event in _FILE_EVENTS:
        _on_file(event, arguments)
    elif event in _PROGRAM_EVENTS:
        unreadable(name_of(arguments[_PROGRAM_EVENTS[event]]))
        oversight.vouch_for_program()
    elif event == "mmap.__new__" and arguments[0] != -1:
        _on_mapping(arguments[2])
    elif event == "builtins.input" and (frame := watched_frame()) and frame.is_outside:
        unreadable("a person")  # so that such a tool is not run again unasked
    elif event == "os.fork":
        unreadable("another process")
        oversight.vouch_for_program()


def _on_mapping(access: int) -> None:
    """Have a writable mapping that a recording makes looked for, in case the app keeps it."""
    frame = watched_frame() if access in (mmap.ACCESS_DEFAULT, mmap.ACCESS_WRITE) else None
    if frame and frame.run.oversight and not frame.run.replaying:
        frame.run.oversight.afterwards.add(handles.watch_open_files)


def _on_file(event: str, arguments: tuple[Any, ...]) -> None:
    """Judge a change to files. One that is named by a descriptor is left to the witness."""
    places, folder = _FILE_EVENTS[event]
    is_write = event != "open" or bool(arguments[2] & WRITING)
    given = [arguments[n] for n in places if isinstance(arguments[n], str | bytes | os.PathLike)]
    for path in given:
        note_file(os.fsdecode(path), is_write=is_write)
    if not is_write:
        return
    paths = [*filter(None, map(absolute, given))]
    if frame := sending_frame():
        if not paths or (folder is not None and arguments[folder] not in (None, -1)):
            return
        if not all(is_scratch(path, frame) for path in paths):
            unreadable("file")
    oversight.vouch_for_files(paths, makes_object=event == "open" and arguments[1] is not None)


def _peer(address: Any) -> str:
    if isinstance(address, tuple):
        return f"socket {address[0]}:{address[1]}"
    return f"socket {os.fsdecode(address)}"


def _is_the_loops() -> bool:
    caller: Any = sys._getframe(2)
    while caller and caller.f_globals.get("__name__", "").startswith(
        ("asyncio", "tracemask", "ssl")
    ):
        if caller.f_code.co_name in _LOOP:
            # From Python 3.12, `writelines` sends at once, through the loop's own function.
            return bool(caller.f_back.f_code.co_name != "writelines")
        caller = caller.f_back
    return False


def _connect(wrapped: Any, own: Any, args: Any, kwargs: Any) -> Any:
    if args and own.type == socket.SOCK_STREAM:
        unreadable(_peer(args[0]), _JUDGED_ELSEWHERE)
    return wrapped(*args, **kwargs)


def _port(own: Any) -> object:
    """A socket's own port or path, which it shares with the connections that it accepts."""
    address = own.getsockname()
    return address[1] if isinstance(address, tuple) else address


def _accept(wrapped: Any, own: Any, args: Any, kwargs: Any) -> Any:
    _served_at.add(_port(own))
    return wrapped(*args, **kwargs)


def _send(wrapped: Any, own: Any, args: Any, kwargs: Any) -> Any:
    if (frame := sending_frame(_JUDGED_ELSEWHERE)) and not _is_the_loops():
        try:
            if not (address := "" if own in _paired else own.getpeername()):
                _paired.add(own)
        except OSError:
            address = args[-1] if isinstance(args[-1], tuple | str) else None
        if not address:  # one of a pair has none, and wakes some thread of this process
            if watched_frame("asyncio") is frame:
                wake(frame, threading.enumerate())
        elif frame is current_frame() or _port(own) not in _served_at:
            unreadable(_peer(address))
    return _unjudged(wrapped, own, args, kwargs)


def _unjudged(wrapped: Any, own: Any, args: Any, kwargs: Any) -> Any:
    """Let through what a socket sends that needs no more judging, such as a handshake."""
    with oversight.vouch_for_send(own):
        return wrapped(*args, **kwargs)


def _grpc(wrapped: Any, method: Any, args: Any, kwargs: Any) -> Any:
    """Judge a gRPC call, whose own threads may then send until it is done."""
    unreadable(f"gRPC {os.fsdecode(method._method)}")
    if not oversight.is_active():
        return wrapped(*args, **kwargs)
    with oversight.permitted(oversight.CHANNEL):
        call = wrapped(*args, **kwargs)
        if hasattr(call, "add_done_callback"):
            call.add_done_callback(oversight.grant(oversight.CHANNEL))
    return call


def _named(peer: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    unreadable(peer, "sqlalchemy")
    with oversight.permitted(oversight.CHANNEL):
        return wrapped(*args, **kwargs)


def _to_pool(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    """Judge a job for a `multiprocessing` pool, which a thread of the pool's passes on unseen."""
    if not isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool):
        unreadable("another process")
    return wrapped(*args, **kwargs)


def _to_simple_queue(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Judge an item for a `SimpleQueue`, but not that by which a pool wakes its own thread."""
    unreadable("another process", "multiprocessing.pool")
    with oversight.permitted(oversight.CHANNEL):
        return wrapped(*args, **kwargs)


def _to_child(wrapped: Any, transport: Any, args: Any, kwargs: Any) -> Any:
    """Judge what asyncio writes to the input of a program that is running."""
    if program := getattr(transport.get_protocol(), "proc", None):
        unreadable(name_of(program.get_extra_info("subprocess").args))
    with oversight.permitted(oversight.CHANNEL):
        return wrapped(*args, **kwargs)


def _to_stream(wrapped: Any, writer: Any, args: Any, kwargs: Any) -> Any:
    """Judge what is written to a stream whose loop is in C, and so uses no Python socket."""
    is_native = not type(writer.transport).__module__.startswith("asyncio")
    if is_native and (address := writer.get_extra_info("peername")):
        unreadable(_peer(address), _JUDGED_ELSEWHERE)
    with oversight.permitted(oversight.HTTP) if is_native else nullcontext():
        return wrapped(*args, **kwargs)


_SENDS = [name for name in ("send", "sendall", "sendto", "sendmsg") if hasattr(socket.socket, name)]
_KINDS = ("Unary", "Stream")
_GRPC = {
    "grpc._channel": [
        *(
            f"_{kind}UnaryMultiCallable.{way}"
            for kind in _KINDS
            for way in ("__call__", "with_call", "future")
        ),
        *(f"_{kind}StreamMultiCallable.__call__" for kind in (*_KINDS, "SingleThreadedUnary")),
    ],
    "grpc.aio._channel": [f"{a}{b}MultiCallable.__call__" for a in _KINDS for b in _KINDS],
}
_WRAPPERS: list[tuple[str, str, Any]] = [
    *(("socket", f"socket.{name}", _connect) for name in ("connect", "connect_ex")),
    *(("socket", f"socket.{name}", _send) for name in _SENDS),
    *(("ssl", f"SSLSocket.{name}", _send) for name in ("send", "write")),
    *(("asyncio", f"StreamWriter.{name}", _to_stream) for name in ("write", "writelines")),
    ("asyncio.unix_events", "_UnixWritePipeTransport.write", _to_child),
    *((module, target, _grpc) for module, targets in _GRPC.items() for target in targets),
    *(
        (module, target, partial(_named, "another process"))
        for module, target in (
            ("concurrent.futures.process", "ProcessPoolExecutor.submit"),
            ("multiprocessing.process", "BaseProcess.start"),
            ("multiprocessing.queues", "Queue.put"),
            ("multiprocessing.queues", "JoinableQueue.put"),
            ("multiprocessing.connection", "_ConnectionBase.send"),
        )
    ),
    ("multiprocessing.pool", "Pool._check_running", _to_pool),  # with which every job begins
    ("multiprocessing.queues", "SimpleQueue.put", _to_simple_queue),
    *(
        ("psycopg2.extensions", f"cursor.{name}", partial(_named, "psycopg2"))
        for name in ("execute", "executemany", "callproc", "copy_from", "copy_expert")
    ),
]
_PERMITTING: list[tuple[str, str, Any]] = [
    *(("ssl", f"SSLSocket.{name}", _unjudged) for name in ("do_handshake", "unwrap")),
    ("socket", "getaddrinfo", _unjudged),
    ("socket", "socket.accept", _accept),
]
SEAMS = [
    *(Seam(module, target, wrapper=act, always=True) for module, target, act in _WRAPPERS),
    *(
        Seam(m, target, wrapper=act, always=True, only_permits=True)
        for m, target, act in _PERMITTING
    ),
    upkeep("psycopg2", "_connect"),
    # Python's own helper process, which from 3.14 hears of every lock that a pool makes.
    upkeep("multiprocessing.resource_tracker", "ResourceTracker._send"),
]
