"""The bite-proof of the Redis adapter, against a server that says OK to every command."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import redis.asyncio

from tracemask_bite_proofs.bench import Probe
from tracemask_bite_proofs.clients.kit import Client, Server, withholds


def _converse(incoming: Any, outgoing: Any, heard: list[bytes]) -> None:
    while line := incoming.readline():
        command = [(incoming.readline(), incoming.readline())[1] for _ in range(int(line[1:]))]
        if command[0].startswith(b"SET\r"):
            heard.append(command[2])
        outgoing.write(b"+OK\r\n")


def _client(cls: Any, use: Callable[[Any, str], Any], _: Path) -> Client:
    server = Server(_converse)
    client = cls(host="127.0.0.1", port=server.port, protocol=2, retry=None)
    return partial(use, client), server.count


def _watching(client: Any, text: str) -> None:
    with client.pipeline() as pipeline:
        pipeline.watch("note")
        pipeline.set("note", text)


async def _watching_async(client: Any, text: str) -> None:
    async with client.pipeline() as pipeline:
        await pipeline.watch("note")
        await pipeline.set("note", text)


def probes() -> Iterator[Probe]:
    for module, cls, watching in (
        ("redis.client", redis.Redis, _watching),
        ("redis.asyncio.client", redis.asyncio.Redis, _watching_async),
    ):
        uses: dict[str, Callable[[Any, str], Any]] = {
            "Redis.execute_command": lambda client, text: client.set("note", text),
            "Pipeline.execute": lambda client, text: (
                client.pipeline(False).set("n", text).execute()
            ),
            "Pipeline.immediate_execute_command": watching,
            "Pipeline.reset": watching,
        }
        for target, use in uses.items():
            yield withholds(target, [f"{module}:{target}"], partial(_client, cls, use))
