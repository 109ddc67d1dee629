"""Apps with no framework name their conversations through OpenTelemetry, and are audited whole."""

from contextlib import contextmanager

import pytest
from kit import QUICK, spans
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import tracemask
from tracemask import component

KEY = "gen_ai.conversation.id"
TURNS = [
    {"id": f"c{number}", "text": f"remark {turn} of user {number}"}
    for turn in range(3)
    for number in range(7)
]


@pytest.fixture(autouse=True)
def sdk_enabled(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)


def tracer(sampler=ALWAYS_ON):
    return TracerProvider(sampler, shutdown_on_exit=False).get_tracer("app")


@contextmanager
def in_baggage(conversation):
    token = context.attach(baggage.set_baggage(KEY, conversation))
    yield
    context.detach(token)


def at_span_start(conversation):
    return tracer().start_as_current_span("request", attributes={KEY: conversation})


@contextmanager
def on_an_ancestor(conversation):
    with tracer().start_as_current_span("request") as span:
        span.set_attribute(KEY, conversation)
        with tracer().start_as_current_span("handler"):
            yield


@contextmanager
def on_a_span_that_the_app_drops(conversation):
    with tracer(ALWAYS_OFF).start_as_current_span("request") as span:
        span.set_attributes({KEY: conversation})
        yield


WAYS = [in_baggage, at_span_start, on_an_ancestor, on_a_span_that_the_app_drops]


@component
def echo(text):
    return text


def turns_by_conversation():
    grouped = {}
    for root in spans("role = 'root'"):
        grouped.setdefault(root.attributes.get(KEY), []).append(root.input)
    return grouped


@pytest.mark.parametrize("named", WAYS)
def test_the_id_is_seen_around_the_call_and_inside_it(named):
    @component
    def entry(conversation):
        with named(conversation):
            return echo(conversation)

    tracemask.instrument()
    with named("around"):
        echo(1)
    entry("inside")
    echo(2)
    assert turns_by_conversation() == {"around": ["1"], "inside": ['"inside"'], None: ["2"]}


@pytest.mark.parametrize("is_named_inside", [False, True])
def test_sampling_keeps_the_same_whole_conversations_in_every_process(is_named_inside):
    @component
    def entry(conversation, turn):
        if is_named_inside:
            trace.get_current_span().set_attribute(KEY, conversation)

    for turn in range(3):
        tracemask.instrument(sample=0.3)  # knowing nothing, like another worker
        for number in range(60):
            with in_baggage(None if is_named_inside else f"c{number}"):
                entry(f"c{number}", turn)
    kept = turns_by_conversation()
    assert 10 <= len(kept) <= 26
    assert {len(turns) for turns in kept.values()} == {3}


@component(kind="model")
def ask(prompt):
    return f"<{prompt[::-1]}>"


@component
def summariser(text):
    return ask(f"Summarise {text}")


@component
def critic(text):
    return ask(f"Criticise {text}")


@component
def writer(text, summary):
    return ask(f"Answer {text}, knowing {summary}")


def test_a_summary_read_only_in_the_next_turn_is_live():
    summaries = {}

    @component
    def chat(turn):
        trace.get_current_span().set_attribute(KEY, turn["id"])
        reply = writer(turn["text"], summaries.get(turn["id"]))
        critic(reply)
        summaries[turn["id"]] = summariser(turn["text"])
        return reply

    tracemask.instrument()
    for turn in TURNS:
        chat(turn)
    before = dict(summaries)
    report = tracemask.audit(chat, **QUICK)
    assert report.verdicts == {"writer": "live", "critic": "dead", "summariser": "live"}
    assert summaries == before


@pytest.mark.parametrize("carrier", ["client", "database"])
def test_a_summary_that_travels_outside_the_replay_is_not_dead(carrier):
    carried = {}
    load = component("load", kind="tool", side_effects=False)(carried.get)
    save = carried.__setitem__

    @component
    def chat(turn):
        trace.get_current_span().set_attribute(KEY, turn["id"])
        reply = writer(turn["text"], turn["summary"] if carrier == "client" else load(turn["id"]))
        critic(reply)
        summary = summariser(turn["text"])
        save(turn["id"], summary)
        return reply

    tracemask.instrument()
    for turn in TURNS:
        chat(turn | {"summary": carried.get(turn["id"])} if carrier == "client" else turn)
    report = tracemask.audit(chat, **QUICK)
    [reason] = [each.reason for each in report.components if each.name == "summariser"]
    assert (report.verdicts["summariser"], report.removable) == ("inconclusive", ["critic"])
    assert "reaches a later turn" in reason


@pytest.mark.parametrize("carrier", ["client", "database"])
def test_a_flag_that_travels_outside_the_replay_is_not_dead(carrier):
    carried = {}
    load = component("load", kind="tool", side_effects=False)(carried.get)
    is_upset = component("is_upset")(lambda text: text[-1] in "035")
    is_late = component("is_late")(lambda text: "2 of" not in text)

    def chat(turn):
        trace.get_current_span().set_attribute(KEY, turn["id"])
        was_upset = turn["upset"] if carrier == "client" else load(turn["id"])
        is_late(turn["text"])
        save(turn["id"], is_upset(turn["text"]))
        return writer(turn["text"], f"upset: {was_upset}")

    chat, save = component(chat), carried.__setitem__
    tracemask.instrument()
    for turn in TURNS:
        chat(turn | {"upset": carried.get(turn["id"])} if carrier == "client" else turn)
    verdicts = tracemask.audit(chat, **QUICK).verdicts

    assert (verdicts["is_upset"], verdicts["is_late"]) == ("inconclusive", "dead")
