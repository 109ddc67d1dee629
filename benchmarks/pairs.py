"""Timing a patched call against the plain one, in one process. They take turns."""

import asyncio
import inspect
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from statistics import median

import tracemask

RARELY = 1e-12  # 0 would take a shorter way than real sampling does


@contextmanager
def sampling_rarely():
    with tempfile.TemporaryDirectory() as store:
        counts = tracemask.instrument(store=store, sample=RARELY)
        yield
        tracemask.uninstrument()
    assert not counts.exported


def microseconds(function, arguments, runs):
    async def awaiting():
        start = time.perf_counter()
        for _ in range(runs):
            await function(*arguments)
        return time.perf_counter() - start

    def calling():
        start = time.perf_counter()
        for _ in range(runs):
            function(*arguments)
        return time.perf_counter() - start

    seconds = asyncio.run(awaiting()) if inspect.iscoroutinefunction(function) else calling()
    return seconds / runs * 1e6


def added(patched, plain, arguments, rounds=20, runs=200):
    """The median difference, in microseconds a call."""
    microseconds(patched, arguments, 1)  # an entry point's first call is recorded
    differences = []
    for order in islice(cycle([(patched, plain), (plain, patched)]), rounds):
        first, second = (microseconds(function, arguments, runs) for function in order)
        differences.append(first - second if order[0] is patched else second - first)
    return median(differences)
