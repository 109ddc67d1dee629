"""Work that a run hands to another thread or task is the run's, and a replay always ends."""

import asyncio
import queue
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import pydantic
import pytest
from boundary_kit import check_audit, check_withheld, label, record_as_of_old
from kit import recorded

import tracemask
from tracemask import component
from tracemask._apps.workers import Workers


def save(text):
    time.sleep(0.01)
    with Path("notes").open("a") as file:
        file.write(text)


def saved():
    time.sleep(0.05)
    return Path("notes").exists() and Path("notes").read_text()


def working(line, handle):
    """A worker that is already waiting, as one started at import is."""

    def work():
        while True:
            handle(line.get())

    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.01)
    return line


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("line", [queue.Queue, queue.SimpleQueue])
def test_an_outbox_sends_nothing_in_a_replay(model, line, is_old, monkeypatch):
    client = httpx.Client()

    def send(job):
        return job() if callable(job) else client.post(f"{model.url}/sms", content=job)

    def sent():
        """Once the worker has got through all that stands before this in the queue."""
        drained = threading.Event()
        outbox.put(drained.set)
        assert drained.wait(60)
        return len(model.requests)

    outbox = working(line(), send)
    record = partial(record_as_of_old, monkeypatch=monkeypatch) if is_old else tracemask.record

    put = outbox.put if line is queue.Queue else lambda text: outbox.put(text)
    check_withheld(put, sent, record)
    outbox.put("a real one")

    assert sent() == 3


def test_an_audit_keeps_the_step_that_feeds_a_queue_of_functions():
    jobs = working(queue.Queue(), lambda job: job())
    check_audit(lambda text: jobs.put(lambda: save(text)), saved)


def test_a_queue_copied_for_one_run_is_no_write():
    class Context(pydantic.BaseModel):
        _events: asyncio.Queue = asyncio.Queue()

    label = tracemask.component("label")(str.upper)

    async def app(question):
        events = Context()._events
        events.put_nowait(label(question))
        await events.get()
        return question

    [trace] = tracemask.record(app, ["tea"])
    assert tracemask.replay(app, trace, {"label": "null"}).changed is False


def test_a_queue_that_nobody_serves_yet_gains_nothing():
    jobs = queue.Queue()
    check_withheld(jobs.put, lambda: (list(jobs.queue), jobs.unfinished_tasks))


async def on_a_task(text):
    async def later():
        await asyncio.sleep(0.01)
        save(text)

    on_a_task.task = asyncio.create_task(later())


POOL = ThreadPoolExecutor(1)


@pytest.mark.parametrize(
    "write",
    [
        lambda text: threading.Thread(target=save, args=[text]).start(),
        lambda text: bool(POOL.submit(save, text)),
        on_a_task,
    ],
)
def test_a_write_that_comes_after_the_answer_is_compared_too(write):
    check_withheld(write, saved)


def by_a_queue(has_come):
    tokens = queue.Queue()
    if has_come:
        tokens.put("token")
    with ThreadPoolExecutor(1) as pool:  # whose exit waits for the consumer
        pool.submit(tokens.get).result()


def by_a_lock(has_come):
    lock = threading.Lock()
    lock.acquire()
    has_come or lock.acquire()


def by_a_socket(has_come):
    one, other = socket.socketpair()
    with one, other:
        has_come or one.recv(1)


def despite_everything(has_come):
    try:
        has_come or time.sleep(600)
    finally:
        has_come or threading.Event().wait()


@pytest.mark.parametrize(
    ("wait", "where"),
    [
        *((wait, "here") for wait in (by_a_queue, by_a_lock, by_a_socket, despite_everything)),
        (by_a_queue, "on a thread of the caller's"),
        (by_a_lock, "on a worker"),
        (by_a_lock, "in a coroutine"),
    ],
)
def test_a_replay_that_waits_for_a_dropped_producer_ends(wait, where):
    async def async_app(question):
        wait(label(question))

    app = async_app if "coroutine" in where else lambda question: wait(label(question))
    replay = partial(recorded(app), "label", "drop", timeout=0.2)

    if "caller" in where:
        ended = POOL.submit(replay).result(20)
    elif "worker" in where:
        ended, _ = Workers(2).map(lambda job: job(), [replay, dict])
    else:
        ended = replay()

    assert (ended.status, ended.changed) == ("looped", True)
    assert recorded(app)("label", "null").status == "ok"


def test_a_step_on_a_worker_is_masked_like_any_other():
    shout = component("shout")(lambda text: text.upper())
    results = queue.Queue()
    jobs = working(queue.Queue(), lambda text: results.put(shout(text)))

    replay = recorded(lambda question: (jobs.put(question), results.get())[1])

    assert replay("shout", str.title).answer == "Question 1"


@pytest.mark.parametrize("wait", ["pass", "Thread(target=SimpleQueue().get, daemon=True).start()"])
def test_a_replay_that_ran_out_of_time_does_not_hang_the_next_audit(wait):
    """On Python 3.11 the two can leave the interpreter spinning, so this has a process to kill."""
    script = f"""if True:
        from queue import SimpleQueue
        from threading import Thread

        import tracemask

        go_on = tracemask.component("go_on")(lambda question: True)

        def app(question):
            is_done = go_on(question)
            if not is_done:
                {wait}
            while not is_done:
                pass
            return question

        [trace] = tracemask.record(app, ["why"])
        print(tracemask.replay(app, trace, dict(go_on="null"), timeout=0.2).status)
        print(tracemask.audit(app, timeout=1).valid)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"looped", b"True"]
