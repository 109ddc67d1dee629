"""Processes that end without running `atexit`."""

import os
import pickle
import signal

from kit import spans
from tracing_kit import APP, python

import tracemask
from tracemask._tracing.export import outbox

WORKERS = """
import asyncio, multiprocessing, os, signal, sys, time
from concurrent.futures import ProcessPoolExecutor
from tracemask._tracing.export import outbox

outbox._INTERVAL_SECONDS = 3600  # nothing is saved by luck
tracemask.instrument()

def forked(name, end):
    if not os.fork():
        outer(name)
        end()
    return os.waitstatus_to_exitcode(os.wait()[1])

def on_a_loop(name):
    async def task(): return outer(name)
    return asyncio.run(task())

def serve_forever(done):
    outer("daemon")
    done.set()
    time.sleep(60)

if __name__ == "__main__":
    outer("parent")
    assert forked("_exit", lambda: os._exit(7)) == 7
    assert forked("gunicorn", sys.exit) == 0
    assert forked("uvicorn", lambda: signal.raise_signal(signal.SIGTERM)) == -signal.SIGTERM
    fork = multiprocessing.get_context("fork")
    with fork.Pool(1, maxtasksperchild=2) as pool:
        pool.map(on_a_loop, ["recycled", "recycled too", "terminated"], 1)
    with ProcessPoolExecutor(1, fork) as pool:
        pool.submit(on_a_loop, "executor").result()
    fork.Process(target=serve_forever, args=[done := fork.Event()], daemon=True).start()
    done.wait()
"""


def test_each_way_that_a_worker_ends_keeps_its_traces():
    python(APP, WORKERS, PYTHONWARNINGS="ignore::DeprecationWarning")
    assert [span.input.strip('"') for span in spans("role = 'root'")] == [
        *("parent", "_exit", "gunicorn", "uvicorn"),
        *("recycled", "recycled too", "terminated", "executor", "daemon"),
    ]


def test_a_pools_worker_waits_only_once_for_a_collector_in_trouble(receiver, monkeypatch):
    monkeypatch.setattr(outbox, "is_killed_unwarned", lambda: True)
    monkeypatch.setattr(outbox, "_INTERVAL_SECONDS", 3600)
    task = tracemask.component("task")(lambda number: number)
    counts = tracemask.instrument(endpoint=receiver.url)
    task(0)
    assert counts.exported == 1
    receiver.status = 503
    for number in range(5):
        task(number)
    assert len(receiver.paths) == 2
    receiver.status = 200
    tracemask.uninstrument()
    assert (counts.exported, counts.dropped) == (6, 0)


def test_no_handler_is_set_and_the_exits_are_put_back():
    before = os._exit, signal.raise_signal, signal.getsignal(signal.SIGTERM)
    tracemask.instrument()
    tracemask.instrument()
    assert signal.getsignal(signal.SIGTERM) == before[2]
    assert pickle.loads(pickle.dumps(os._exit)) is os._exit is not before[0]
    tracemask.uninstrument()
    assert (os._exit, signal.raise_signal) == before[:2]
