"""The bite-proof of `@component`, and of the thread seams that carry a span to it."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any

from tracemask import component
from tracemask._tracing.component import SEAM
from tracemask_bite_proofs import (
    CANARY,
    Probe,
    ScriptedModel,
    bites,
    conversations,
    handoffs,
    isolates,
    wakings,
)
from tracemask_bite_proofs.bench import built


@component
def step(question: str) -> str:
    return f"{question} {CANARY}"


@component(kind="tool")
async def async_tool(question: str) -> dict[str, str]:
    return {"found": f"{question} {CANARY}"}


@component(kind="model")
def stream(question: str) -> Iterator[str]:
    yield from (question, CANARY)


@component(kind="retriever")
async def async_stream(question: str) -> AsyncIterator[str]:
    yield question
    yield CANARY


async def _awaiting(question: str) -> str:
    return str(await async_tool(question))


async def _iterating(question: str) -> list[str]:
    return [chunk async for chunk in async_stream(question)]


def _in_executor(question: str) -> str:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(step, question).result()


def _in_thread(question: str) -> list[str]:
    results: list[str] = []
    thread = threading.Thread(target=lambda: results.append(step(question)))
    thread.start()
    thread.join()
    return results


def _in_pool(use: Callable[[ThreadPool, str], Any]) -> Callable[[str], Any]:
    def app(question: str) -> Any:
        with ThreadPool(1) as pool:
            return use(pool, question)

    return app


def _mailer(_: ScriptedModel) -> tuple[Any, Callable[[], object]]:
    sent: list[str] = []

    @component(kind="tool", side_effects=True)
    def send(text: str) -> None:
        sent.append(text)

    return (lambda question: send(step(question))), lambda: len(sent)


def probes() -> Iterator[Probe]:
    pool = "multiprocessing.pool:ThreadPool"
    apps: list[tuple[str, str, Any, str]] = [
        ("function", SEAM, lambda q: step(q), "step"),
        ("coroutine", SEAM, _awaiting, "async_tool"),
        ("generator", SEAM, lambda q: list(stream(q)), "stream"),
        ("async generator", SEAM, _iterating, "async_stream"),
        ("executor", "concurrent.futures.thread:ThreadPoolExecutor.submit", _in_executor, "step"),
        ("thread", "threading:Thread.start", _in_thread, "step"),
        ("pool apply", f"{pool}.apply_async", _in_pool(lambda p, q: p.apply(step, [q])), "step"),
        ("pool map", f"{pool}._map_async", _in_pool(lambda p, q: p.map(step, [q])), "step"),
        ("pool imap", f"{pool}.imap", _in_pool(lambda p, q: list(p.imap(step, [q]))), "step"),
        (
            "pool imap_unordered",
            f"{pool}.imap_unordered",
            _in_pool(lambda p, q: list(p.imap_unordered(step, [q]))),
            "step",
        ),
    ]
    for name, seam, app, masked in apps:
        yield bites(name, [seam], built(app), masked)
    yield isolates("side effect", [SEAM], _mailer, mask="step")
    yield from conversations.probes()
    yield from handoffs.probes()
    yield from wakings.probes()
