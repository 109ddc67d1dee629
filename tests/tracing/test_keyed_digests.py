"""A weak password cannot be guessed from a store, which still replays without the key."""

import base64
import hashlib
from unittest.mock import patch

import pytest
from kit import audited, spans

import tracemask
from tracemask import component
from tracemask._tracing.hidden_inputs import hidden_inputs
from tracemask._values import secrets
from tracemask_collector.redaction import REDACTED, Redactor
from tracemask_collector.secrets import digests, vault
from tracemask_collector.spans import Attribute, Span

WEAK, OTHER = "Summer" + "2024", "Winter" + "2025"
PLAIN = hashlib.sha256(WEAK.encode()).hexdigest()[:8]


@component(kind="tool")
def query(dsn):
    return f"rows of {dsn}"


@component
def pick(question):
    return "main"


@component
def unread(question):
    return "nothing"


def app(question):
    unread(question)
    return query(f"postgresql://app:{ {'main': WEAK}.get(pick(question), OTHER) }@db/shop")


@pytest.fixture
def move_to(monkeypatch):
    def machine(key):
        monkeypatch.setenv(digests.KEY_VARIABLE, f"the key of the {key}")
        secrets.forget()

    return machine


def test_a_store_from_another_machine_gives_the_same_verdicts(move_to):
    move_to("laptop")
    verdicts = audited(app).verdicts
    [trace] = tracemask.record(app, [f"password: {OTHER}x"])
    assert PLAIN not in str(spans("true")) and "laptop" not in str(spans("true"))
    move_to("CI")
    assert tracemask.replay(app, trace).changed is False
    assert tracemask.replay(app, trace, {"pick": "null"}).changed
    assert audited(app).verdicts == verdicts and verdicts["unread"] == "dead"
    result = tracemask.verify(app, margin=0.9)
    assert result.verdict == "same", result.reason


def test_a_trace_with_a_plain_digest_replays_beside_a_new_one():
    with patch.object(vault, "is_guessable", lambda _: False):
        [old] = tracemask.record(app, ["old"])
    secrets.forget()
    [new] = tracemask.record(app, ["new"])
    assert {span.trace_id for span in spans() if PLAIN in str(span)} == {old}
    for order in ([old, new], [new, old]):
        secrets.forget()
        assert [tracemask.replay(app, trace).changed for trace in order] == [False, False]


def test_a_context_holds_no_weak_password():
    config, db_pass = {"password": WEAK}, WEAK
    assert WEAK not in str(hidden_inputs(lambda: (config, db_pass)))


def test_encoding_does_not_make_a_password_random():
    assert digests.is_guessable("Basic " + base64.b64encode(f"a user:{WEAK}".encode()).decode())
    assert not digests.is_guessable(hashlib.sha256().hexdigest())


def test_a_conversation_that_machines_may_split_counts_as_redacted(move_to):
    def redacted():
        given = {Attribute.CONVERSATION: "ada@example.com"}
        span = Span("a", "b", None, "app", "step", "root", 0, 1, attributes=given)
        return Redactor("@").span(span).attributes

    alone = redacted()
    move_to("fleet")
    assert REDACTED in alone and REDACTED not in redacted()
    assert alone[Attribute.CONVERSATION] != redacted()[Attribute.CONVERSATION]
