"""The bite-proof of the psycopg adapter, against a server that accepts every statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from tracemask_bite_proofs.bench import Probe
from tracemask_bite_proofs.clients.kit import Client, Server, refuses, withholds

_INSERT = "INSERT INTO notes VALUES (%s)"


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


def _converse(incoming: Any, outgoing: Any, heard: list[bytes]) -> None:
    ready, done = _message(b"Z", b"I"), _message(b"C", b"INSERT 0 1\0")
    replies = {b"P": _message(b"1"), b"B": _message(b"2"), b"D": _message(b"n"), b"E": done}
    replies |= {b"S": ready, b"Q": done + ready}
    incoming.read(int.from_bytes(incoming.read(4)) - 4)
    outgoing.write(_message(b"R", bytes(4)) + _message(b"S", b"client_encoding\0UTF8\0") + ready)
    while kind := incoming.read(1):
        if b"notes" in (body := incoming.read(int.from_bytes(incoming.read(4)) - 4)):
            heard.append(body)
        outgoing.write(replies.get(kind, b""))


def _client(use: Callable[[str, str], object], _: Path | None = None) -> Client:
    server = Server(_converse)
    address = (
        f"host=127.0.0.1 port={server.port} dbname=d user=u sslmode=disable gssencmode=disable"
    )
    return partial(use, address), server.count


def _sync(method: str, address: str, text: str) -> None:
    with psycopg.connect(address) as connection, suppress(psycopg.ProgrammingError):
        cursor = connection.cursor()
        match method:
            case "execute":
                cursor.execute(_INSERT, [text])
            case "executemany":
                cursor.executemany(_INSERT, iter([[text]]))
            case "stream":
                list(cursor.stream(_INSERT, [text]))
            case "copy":
                with cursor.copy("COPY notes FROM STDIN"):
                    pass


async def _async(method: str, address: str, text: str) -> None:
    async with await psycopg.AsyncConnection.connect(address) as connection:
        cursor = connection.cursor()
        with suppress(psycopg.ProgrammingError):
            match method:
                case "execute":
                    await cursor.execute(_INSERT, [text])
                case "executemany":
                    await cursor.executemany(_INSERT, iter([[text]]))
                case "stream":
                    await anext(cursor.stream(_INSERT, [text]), None)
                case "copy":
                    async with cursor.copy("COPY notes FROM STDIN"):
                        pass


def _in_a_transaction(address: str, text: str) -> None:
    connection = psycopg.connect(address)
    with connection.transaction():
        connection.execute(_INSERT, [text])
    connection.close()


def probes() -> Iterator[Probe]:
    uses: dict[str, Any] = {"Cursor": _sync, "AsyncCursor": _async}
    for cursor, use in uses.items():
        for method in ("execute", "executemany", "stream", "copy"):
            name, build = f"{cursor}.{method}", partial(_client, partial(use, method))
            if method.startswith("execute"):
                yield withholds(name, [f"psycopg:{name}"], build)
            else:
                yield refuses(name, [f"psycopg:{name}"], build, "postgresql")
    for seam, use in (
        ("BaseConnection._commit_gen", partial(_sync, "execute")),
        ("transaction.BaseTransaction._commit_gen", _in_a_transaction),
    ):
        yield withholds(seam, [f"psycopg:{seam}"], partial(_client, use), "COMMIT")
