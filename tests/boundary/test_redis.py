"""Redis: reads are served, and writes are compared but never made."""

from functools import partial

import pytest
from boundary_kit import check_audit, check_withheld, label, record_as_of_old, reply
from kit import recorded, stored_bytes

from tracemask_integrations.clients import redis as adapter

redis = pytest.importorskip("redis")


@pytest.fixture
def client(redis_port):
    with redis.Redis("127.0.0.1", redis_port) as client:
        client.flushall()
        yield client


def everything(client):
    return lambda: {key: client.dump(key) for key in client.scan_iter()}


def by_a_pipeline(client, text):
    return client.pipeline().incr("count").rpush("notes", text).get("count").execute()


def by_a_transaction(client, text):
    def add(pipeline):
        before = pipeline.get("count")
        pipeline.multi()
        pipeline.set("count", int(before or 0) + 1).set("note", text)

    return client.transaction(add, "count")


def under_a_lock(client, text):
    with client.lock("lock", timeout=5):
        return client.set("note", text)


async def by_an_async_client(client, text):
    async with redis.asyncio.Redis(**_address(client)) as own, own.pipeline() as pipeline:
        return await own.incr("count"), await pipeline.set("note", text).execute()


def _address(client):
    return {key: client.connection_pool.connection_kwargs[key] for key in ("host", "port")}


WRITES = {
    "set": lambda client, text: client.set("note", text, ex=60),
    "hash": lambda client, text: client.hset("notes", mapping={"text": text}),
    "stream": lambda client, text: client.xadd("notes", {"text": text}),
    "script": lambda client, text: client.register_script("redis.call('set', 'n', ARGV[1])")(
        [], [text]
    ),
    "pipeline": by_a_pipeline,
    "transaction": by_a_transaction,
    "lock": under_a_lock,
    "async": by_an_async_client,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_withheld(client, write):
    check_withheld(partial(write, client), everything(client))


def test_an_old_trace_still_replays(client, monkeypatch):
    record = partial(record_as_of_old, monkeypatch=monkeypatch)
    check_withheld(partial(WRITES["set"], client), everything(client), record)


def test_an_audit_writes_nothing_and_keeps_the_step_that_feeds_a_key(client):
    check_audit(partial(by_a_pipeline, client), everything(client))


def test_only_a_read_of_the_key_that_a_mask_changed_loses_the_answer(client):
    def reading(key):
        return recorded(lambda q: (client.set("topic", label(q)), client.get(key), reply(q)))

    client.set("greeting", "hello")
    other, same = reading("greeting"), reading("topic")
    client.flushall()

    assert other("label").answer[1] == b"hello"
    assert same("reply").answer[1] == b"topic of question 1"
    assert (same("label").changed, same("label").answer) == (True, None)


def test_a_token_is_read_again_rather_than_stored(client):
    def app(question):
        client.set("access_token", "sesame" * 2)
        return reply(question), len(client.get("access_token"))

    assert recorded(app)("reply").answer[1] == 12
    assert b"sesame" not in stored_bytes()


def test_the_server_agrees_that_our_reads_do_not_write(client):
    flags = {name.upper(): each["flags"] for name, each in client.command().items()}

    assert [name for name in adapter._READS if "write" in flags.get(name, ())] == []
    assert len(adapter._READS & flags.keys()) > 60
