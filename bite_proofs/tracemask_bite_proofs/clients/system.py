"""The bite-proof of the adapter for files, other programs, mail, logs, metrics and sockets."""

from __future__ import annotations

import asyncio
import logging.handlers
import os
import shutil
import smtplib
import socket
import ssl
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.patching import adapters
from tracemask_bite_proofs.bench import CANARY, Bench, Probe, holds, require
from tracemask_bite_proofs.clients import metrics
from tracemask_bite_proofs.clients.kit import Client, Server, withholds

_NO_END: dict[str, Any] = {"__del__": lambda _: None}
"""For a class whose instance is never set up."""


def _folder(use: Callable[[Path, str], object], folder: Path) -> Client:
    (folder / "old").write_text("old")
    (folder / "empty").mkdir()

    def read() -> object:
        return sorted((p.name, p.stat().st_mode, p.stat().st_mtime_ns) for p in folder.iterdir())

    def send(text: str) -> None:
        use(folder, text)

    return send, read


def _append(folder: Path, text: str) -> None:
    with open(folder / "new", "a") as file:  # noqa: PTH123
        file.write(text)


def _by_descriptor(folder: Path, text: str) -> None:
    descriptor = os.open(folder / "new", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, text.encode())
    os.close(descriptor)


def _if_new(stat: str, folder: Path, text: str) -> None:
    try:
        getattr(os, stat)(folder / "new")
    except FileNotFoundError:
        _append(folder, text)


def _file_probes() -> Iterator[Probe]:
    def calling(module: Any, name: str, path: str, *more: Any) -> Callable[[Path, str], object]:
        def use(folder: Path, _: str) -> None:
            rest = [folder / each if isinstance(each, str) else each for each in more]
            getattr(module, name)(folder / path, *rest)

        return use

    uses: list[tuple[str, Callable[[Path, str], object], str]] = [
        ("builtins:open", _append, CANARY),
        ("io:open", lambda folder, text: (folder / "new").write_text(text), CANARY),
        ("os:open", _by_descriptor, CANARY),
        *((f"os:{name}", partial(_if_new, name), CANARY) for name in ("stat", "lstat")),
        *((f"os:{name}", calling(os, name, "old", "new"), "old") for name in ("rename", "replace")),
        *((f"os:{name}", calling(os, name, "old"), "remove") for name in ("remove", "unlink")),
        ("os:mkdir", calling(os, "mkdir", "new"), "mkdir"),
        ("os:chmod", calling(os, "chmod", "old", 0o700), "chmod"),
        ("os:utime", calling(os, "utime", "old", (1, 1)), "utime"),
        ("os:truncate", calling(os, "truncate", "old", 1), "truncate"),
        *(
            (f"{module.__name__}:{name}", calling(module, name, "empty"), "remove")
            for module, name in ((os, "rmdir"), (shutil, "rmtree"))
        ),
    ]
    for seam, use, shows in uses:
        yield withholds(seam, [seam], partial(_folder, use), shows)


def _program_probes() -> Iterator[Probe]:
    for module, name, options in (
        (subprocess, "run", {"shell": True}),
        (subprocess, "call", {"shell": True}),
        (os, "system", {}),
    ):

        def use(folder: Path, text: str, how: Any = (module, name, options)) -> None:
            getattr(how[0], how[1])(f'echo "{text}" >> "{folder / "new"}"', **how[2])

        seam = f"{module.__name__}:{name}"
        yield withholds(seam, [seam], partial(_folder, use))


def _converse(incoming: Any, outgoing: Any, heard: list[bytes]) -> None:
    replies = {
        b"data": b"354 ",
        b"auth": b"235 ",
        b"star": b"454 ",
        b"ehlo": b"250-a\r\n250-STARTTLS\r\n250 AUTH PLAIN",
    }
    outgoing.write(b"220 ready\r\n")
    for line in incoming:
        heard.append(line)
        if not line.startswith(b"a q"):
            outgoing.write(replies.get(line[:4].lower(), b"250 ") + b"\r\n")


def _mail(_: Path) -> Client:
    server = Server(_converse)

    def send(text: str) -> None:
        client = smtplib.SMTP("127.0.0.1", server.port, local_hostname="localhost")
        client.helo()
        client.ehlo()
        with suppress(smtplib.SMTPResponseException):
            client.starttls()
        client.login("nobody", "nothing")
        client.sendmail("a@localhost", "b@localhost", text)
        client.quit()

    return send, server.count


def _log(name: str, _: Path) -> Client:
    """A handler of this class whose sending is counted, and reaches no network."""
    sent: list[object] = []
    cls = getattr(logging.handlers, name)
    # With nothing set up, each `emit` fails at its first step, and reports that here.
    handler: Any = object.__new__(
        type(name, (cls,), {"handleError": lambda _, said: sent.append(said)})
    )
    logging.Handler.__init__(handler)

    def send(text: str) -> None:
        handler.handle(logging.makeLogRecord({"name": "app", "msg": text}))

    return send, lambda: len(sent)


def _deferred_log(name: str, _: Path) -> Client:
    kept: list[object] = []
    line = SimpleNamespace(put_nowait=kept.append)
    handler = getattr(logging.handlers, name)(line if name == "QueueHandler" else 100)

    def send(text: str) -> None:
        handler.handle(logging.makeLogRecord({"name": "app", "msg": text}))

    return send, lambda: len(kept) + len(getattr(handler, "buffer", ()))


def _log_probes() -> Iterator[Probe]:
    for name in ("HTTPHandler", "SMTPHandler", "SocketHandler", "SysLogHandler"):
        yield withholds(name, [f"logging.handlers:{name}.emit"], partial(_log, name))
    for name in ("QueueHandler", "BufferingHandler"):
        seams = [f"logging.handlers:{name}.emit"]
        yield withholds(name, seams, partial(_deferred_log, name), shows="")


def _sees(seam: str, call: Callable[[], object]) -> Probe:
    """Return a probe that `call` blocks a replay.

    The seam reports the call before its target does anything, so the call need not succeed.
    """

    def app(_: str) -> None:
        with suppress(Exception):
            call()

    def check(bench: Bench) -> None:
        turn = bench.replay(app, bench.record(app, "", ReplaySettings()), ReplaySettings(), {})
        require(turn.status == "blocked", "a replay goes on past it")

    return holds(seam, [seam], check)


def _socket_probes() -> Iterator[Probe]:
    address = ("127.0.0.1", Server(lambda incoming, *_: incoming.read()).port)
    connected = socket.create_connection(address)
    secure = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
        socket.create_connection(address), do_handshake_on_connect=False, server_hostname="a"
    )

    def use(on: socket.socket | None, method: str, *arguments: object) -> None:
        with socket.socket() as new:
            getattr(on or new, method)(*arguments)

    for method in ("connect", "connect_ex"):
        yield _sees(f"socket:socket.{method}", partial(use, None, method, address))
    for method, more in (("send", ()), ("sendall", ()), ("sendto", (address,))):
        yield _sees(f"socket:socket.{method}", partial(use, connected, method, b"a", *more))
    if hasattr(connected, "sendmsg"):  # not on Windows
        yield _sees("socket:socket.sendmsg", partial(use, connected, "sendmsg", [b"a"]))
    for method in ("send", "write"):
        yield _sees(f"ssl:SSLSocket.{method}", partial(use, secure, method, None))


def _other_probes() -> Iterator[Probe]:
    """Yield the probes of the gRPC, psycopg2 and process seams.

    Each method is called on an object that was never set up, so that nothing is sent or started.
    """
    for seam in adapters.adapters()["system"].seams:
        package = seam.module.partition(".")[0]
        is_listed = package in ("grpc", "concurrent", "multiprocessing", "psycopg2")
        if is_listed and not seam.only_permits and find_spec(package):
            name, method = seam.target.split(".")
            cls = getattr(import_module(seam.module), name)
            bare = type(name, (cls,), {"_method": b"/a/b"} | _NO_END)
            yield _sees(seam.name, partial(_call, bare.__new__(bare), method))  # type: ignore[call-overload]


def _call(bare: object, method: str) -> None:
    getattr(bare, method)()


def _stream_probes() -> Iterator[Probe]:
    """Yield the probes of asyncio's writers, over transports that send nothing."""
    peer = SimpleNamespace(get_extra_info=lambda *_: ("127.0.0.1", 1))
    for method in ("write", "writelines"):
        writer: Any = asyncio.StreamWriter.__new__(type("Bare", (asyncio.StreamWriter,), _NO_END))
        vars(writer)["_transport"] = peer
        yield _sees(f"asyncio:StreamWriter.{method}", partial(_call, writer, method))
    if sys.platform != "win32":
        cls = import_module("asyncio.unix_events")._UnixWritePipeTransport
        program = SimpleNamespace(get_extra_info=lambda _: SimpleNamespace(args=["cat"]))
        pipe = cls.__new__(type("Bare", (cls,), _NO_END))
        pipe.set_protocol(SimpleNamespace(proc=program))
        seam = "asyncio.unix_events:_UnixWritePipeTransport.write"
        yield _sees(seam, partial(_call, pipe, "write"))


def probes() -> Iterator[Probe]:
    yield from _file_probes()
    yield from _program_probes()
    methods = ("sendmail", "connect", "starttls", "ehlo", "helo", "login", "docmd")
    for seam in (f"smtplib:SMTP.{method}" for method in methods):
        yield withholds(seam, [seam], _mail)
    yield from _log_probes()
    yield from metrics.probes()
    yield from _socket_probes()
    yield from _stream_probes()
    yield from _other_probes()
