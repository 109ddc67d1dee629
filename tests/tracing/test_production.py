"""Sampling, versions, and an export that fails without the app noticing."""

import asyncio
import errno
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from kit import spans
from tracing_kit import APP, PROVIDER, python

import tracemask
from tracemask import component
from tracemask._tracing import ids
from tracemask._tracing.export import outbox
from tracemask._tracing.instrument import flush
from tracemask._tracing.sampling import sampler
from tracemask_collector.spool import Spool


@component
def inner(number):
    return number


def plain(number):
    return inner(number)


async def awaited(number):
    return await asyncio.to_thread(inner, number)


def streamed(number):
    yield inner(number)


async def streamed_async(number):
    yield inner(number)


def returns_a_generator(number):
    return (inner(each) for each in [number])


def in_a_pool(number):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(inner, number).result()


async def first(stream):
    [chunk] = [chunk async for chunk in stream]
    return chunk


@pytest.fixture(autouse=True)
def seeded():
    sampler.chance.seed(0)
    yield
    sampler.chance.seed()


@pytest.mark.parametrize(
    ("function", "read"),
    [
        (plain, int),
        (in_a_pool, int),
        (awaited, asyncio.run),
        (streamed, sum),
        (returns_a_generator, sum),
        (streamed_async, lambda stream: asyncio.run(first(stream))),
    ],
)
def test_a_trace_is_kept_whole_or_not_at_all(function, read):
    entry = component("entry")(function)
    tracemask.instrument(sample=0.3)
    assert [read(entry(number)) for number in range(100)] == list(range(100))
    kept = Counter((span.name, span.role) for span in spans())
    assert kept.keys() == {("entry", "root"), ("inner", "component")}
    assert 18 <= kept["entry", "root"] == kept["inner", "component"] <= 42


def test_an_unsampled_model_call_gets_its_reply(model):
    tracemask.instrument(sample=0)
    request = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
    with httpx.Client() as client:
        for stream in (False, True):
            url = f"{model.url}/chat/completions"
            assert "hello" in client.post(url, json=request | {"stream": stream}).text
    flush()
    assert not Path(".tracemask").exists()


def test_an_error_ends_the_unsampled_call_and_the_apps_random_numbers_stay_its_own():
    entry = component("entry")(lambda number: 1 / number)
    tracemask.instrument(sample=0.5)
    state = random.getstate()
    for _ in range(40):
        with pytest.raises(ZeroDivisionError):
            entry(0)
    assert 10 <= len(spans()) <= 30
    assert random.getstate() == state


def test_record_and_replay_are_never_sampled_even_inside_an_unsampled_call():
    @component
    def handler():
        [trace] = tracemask.record(plain, [7])
        return tracemask.replay(plain, trace, {"inner": "null"}).changed

    tracemask.instrument(sample=0)
    assert handler()


@pytest.mark.parametrize("sample", [-0.1, 10, float("nan"), "0.5", None, True])
def test_sample_must_be_a_share(sample):
    with pytest.raises(tracemask.UsageError, match="from 0 to 1"):
        tracemask.instrument(sample=sample)


def test_the_version_is_the_given_one_or_else_the_providers_or_the_environments():
    provider = PROVIDER.replace("TracerProvider()", "TracerProvider(resource=resource)")
    python(
        APP,
        """
        from opentelemetry.sdk.resources import Resource
        resource = Resource({"service.version": "provider"})
        tracemask.instrument(); outer("a")
        tracemask.instrument(version="given"); outer("a")
        tracemask.instrument()
        """,
        provider,
        "outer('a')",
        OTEL_RESOURCE_ATTRIBUTES="service.version=environment",
        OTEL_SDK_DISABLED="false",
    )
    versions = [root.attributes["service.version"] for root in spans("role = 'root'")]
    assert versions == ["environment", "given", "provider"]


def test_a_busy_collector_gets_the_batch_again_with_the_token(receiver, monkeypatch):
    monkeypatch.setenv("TRACEMASK_TOKEN", "sesame")
    counts = tracemask.instrument(endpoint=receiver.url)
    receiver.status = 503
    inner(1)
    flush()
    assert (counts.exported, counts.dropped) == (0, 0)
    receiver.status = 200
    flush()
    assert (counts.exported, counts.dropped) == (1, 0)
    assert len({span.span_id for span in receiver.spans}) == 1
    assert set(receiver.tokens) == {"Bearer sesame"}


def test_a_full_disk_drops_whole_traces_and_recording_resumes(monkeypatch, caplog):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    entry = component("entry")(plain)
    monkeypatch.setattr(outbox, "_MAX_SPANS", 5)
    with monkeypatch.context() as disk:
        disk.setattr(Spool, "_publish", full)
        counts = tracemask.instrument()
        assert [entry(number) for number in range(10)] == list(range(10))
        flush()
    flush()
    entry(10)
    assert [root.input for root in spans("role = 'root'")] == ["0", "1", "2", "10"]
    assert (counts.exported, counts.dropped) == (8, 14)
    assert "tracemask lost 14 spans: [Errno 28] No space left" in caplog.text


def test_no_request_waits_for_a_stuck_export_and_large_values_fill_the_queue(monkeypatch):
    stuck, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(Spool, "append", lambda *_: (stuck.set(), freed.wait(60)))
    monkeypatch.setattr(outbox, "_MAX_CHARACTERS", 10_000)
    monkeypatch.setattr(outbox, "_BATCH_SPANS", 1)
    monkeypatch.setattr(outbox, "_LARGEST_BATCH", 1)
    counts = tracemask.instrument()
    inner("")
    assert stuck.wait(60)
    for _ in range(20):
        inner("a" * 1_000)
    assert counts.dropped == 15
    freed.set()
    flush()
    assert counts.exported == 6


@pytest.mark.parametrize("listens", [False, True])
def test_the_process_ends_although_its_collector_is_down_or_silent(listens):
    logged = python(
        APP,
        f"""
        import logging, socket, sys
        from tracemask._tracing.export import attempts, destinations
        destinations._ENDPOINT_PATIENCE, attempts.REQUEST_SECONDS = 0.2, 86_400
        logging.basicConfig(stream=sys.stdout, format='"%(message)s"')
        collector = socket.socket()
        collector.bind(("127.0.0.1", 0))
        if {listens}:
            collector.listen()
        tracemask.instrument(endpoint=f"http://127.0.0.1:{{collector.getsockname()[1]}}")
        assert outer("a") == "A"
        """,
    )
    assert logged.startswith("tracemask lost 2 spans")


def test_forked_workers_send_their_own_traces_once_even_if_forked_during_an_export(receiver):
    python(
        APP,
        """
        import os, sys
        from tracemask._tracing import instrument
        tracemask.instrument()
        outer("parent")
        for worker in ("one", "two"):
            held = instrument._outbox._changed
            held.acquire()
            if not os.fork():
                outer(worker)
                sys.exit()
            held.release()
            os.wait()
        """,
        TRACEMASK_ENDPOINT=receiver.url,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    roots = sorted(span.input for span in receiver.spans if span.role == "root")
    assert roots == ['"one"', '"parent"', '"two"']
    assert len({span.span_id for span in receiver.spans}) == len(receiver.spans) == 6


def test_children_that_were_forked_without_pythons_hooks_have_their_own_trace_ids(monkeypatch):
    state, made = ids._bits.getstate(), set()
    for process in (100, 101):
        ids._bits.setstate(state)
        monkeypatch.setattr("os.getpid", lambda process=process: process)
        made.add(ids.trace_id()[:12])
    assert len(made) == 2


@pytest.mark.parametrize("spelling", ["{}", "user-{:05}"])
@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_numbered_conversations_are_kept_at_the_rate(spelling, rate):
    chooser = sampler.Sampler(rate)
    chooser.choose("entry", None)(None)
    kept = sum(bool(chooser.choose("entry", spelling.format(n))) for n in range(20_000))
    assert kept == pytest.approx(20_000 * rate, rel=0.15)
