"""What a replay serves, what it runs, and when it stops."""

import asyncio
import itertools
import json
import re
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from kit import recorded, spans

import tracemask
from tracemask import UsageError, component

draft = component("draft")(lambda text: f"about {text}")
critic = component("critic")(lambda text: "fine")


@pytest.fixture
def ask():
    """A model that never says the same thing twice."""
    numbers = itertools.count(1)
    return component("ask", kind="model")(lambda prompt: f"reply {next(numbers)}")


APP = """
import dataclasses, os, tracemask

@dataclasses.dataclass
class Found:
    text: str

@tracemask.component(kind="tool")
def search(query, limit):
    return Found(f"{query} in process {os.getpid()}")

@tracemask.component
def answer(question, *, limit):
    return search(question, limit=limit).text

if __name__ == "__main__":
    tracemask.instrument()
    print(answer("tea", limit=3), end="")
"""


def test_a_trace_from_a_script_replays_in_a_later_process(monkeypatch, tmp_path):
    Path("shop.py").write_text(APP)
    said = subprocess.check_output([sys.executable, "shop.py"], text=True)
    monkeypatch.syspath_prepend(tmp_path)
    app, trace = __import__("shop").answer, spans()[0].trace_id
    assert tracemask.replay(app, trace[:8]).answer == said
    masked = tracemask.replay(app, trace, {"search": lambda found: type(found)("other")})
    assert (masked.answer, masked.baseline_answer) == ("other", said)


def test_an_unread_step_changes_nothing_and_needs_no_call_however_random_the_model(ask):
    replay = recorded(lambda text: [ask(text), critic(text) and ask(text), ask(text)])("critic")
    assert (replay.answer, replay.new_model_calls) == (["reply 1", "reply 2", "reply 3"], 0)


def test_a_new_call_costs_budget_once_and_is_then_served_from_the_store(ask):
    replay = recorded(lambda text: ask(draft(text)))
    assert replay("draft", budget=0).status == "budget"
    first, again = replay("draft", budget=1), replay("draft", budget=0)
    assert (first.answer, first.new_model_calls) == ("reply 2", 1)
    assert (again.answer, again.new_model_calls) == ("reply 2", 0)


def test_an_input_that_raises_is_stored_and_the_others_go_on():
    traces = tracemask.record(lambda number: 1 / number, [1, 0, 2])
    assert [(span.trace_id, span.error) for span in spans()] == list(
        zip(traces, [None, "ZeroDivisionError: division by zero", None], strict=True)
    )


def test_a_tools_exception_is_replayed():
    calls = []

    @component(kind="tool")
    def lookup(key):
        calls.append(key)
        raise KeyError(key)

    def app(text):
        try:
            lookup(text)
        except KeyError as error:
            return error.args

    recorded(app, "tea")
    assert calls == ["tea"]


@pytest.mark.parametrize(
    ("declared", "allowed", "status"),
    [(None, (), "blocked"), (None, "other", "blocked"), (None, "ref*", "ok"), (False, (), "ok")],
)
def test_a_tool_runs_on_new_arguments_only_if_allowed(declared, allowed, status):
    calls = []
    refund = component("refund", kind="tool", side_effects=declared)(lambda x: calls.append(x))

    def app(text):
        with suppress(Exception):  # as frameworks do
            refund(draft(text))

    replay = recorded(app)("draft", allow_tools=allowed)
    assert (replay.status, len(calls)) == (status, 1 + (status == "ok"))
    assert ("--allow-tools 'refund'" in replay.reason) == (status == "blocked")


@pytest.mark.parametrize("kind", ["step", "tool"])
def test_a_side_effect_never_runs_and_its_arguments_are_compared(kind):
    sent = []
    send = component("send", kind=kind, side_effects=True)(lambda text: sent.append(text))
    wanted = component("wanted")(lambda: True)

    def app(text):
        critic(text)
        if wanted():
            send(draft(text))
        return "done"

    replay = recorded(app)
    changed = [replay(name, allow_tools="*").changed for name in ("critic", "draft", "wanted")]
    assert changed == [False, True, True]
    assert len(sent) == 1


def test_a_side_effect_that_the_recording_never_had_is_withheld_too():
    sent = []
    alert = component("alert", side_effects=True)(lambda: sent.append(1))
    assert recorded(lambda text: critic(text) == "fine" or not alert())("critic").changed is True
    assert not sent


class Holder:
    @component("read", kind="tool", side_effects=False)
    def read(self):
        return self.text


def through_self(text):
    holder = Holder()
    holder.text = draft(text)
    return holder.read()


def through_closure(text):
    held = draft(text)
    return component("read", kind="tool", side_effects=False)(lambda: held)()


@pytest.mark.parametrize("app", [through_self, through_closure])
def test_what_reaches_a_tool_around_its_arguments_is_noticed(app):
    assert recorded(app)("draft", str.upper).answer == "ABOUT QUESTION 1"


def test_generated_ids_match_and_an_id_that_is_data_does_not(ask):
    order = component("order")(lambda: str(uuid.UUID(int=1)))
    replay = recorded(lambda _: [critic(""), ask(f"run {uuid.uuid4()}, order {order()}")][1])
    assert replay("critic").changed is False
    assert replay("order", lambda _: str(uuid.UUID(int=2))).changed is True


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%d/%m/%Y",
        "%Y/%m/%d %H:%M",
        "%A, %B %d, %Y",
        "%A %d %b %Y at %I:%M %p",
        "%c",
        "%H:%M:%S",
        "%s",
    ],
)
def test_a_miss_on_a_date_suggests_the_pattern_that_mends_it(ask, form):
    clock = [datetime(2025, 12, 31, 9, 5, 1, 7, UTC)]

    def app(text):
        return ask(f"It is {clock[-1]:{form}}.\nAnswer {draft(text)}")

    [trace] = tracemask.record(app, ["tea"])
    clock.append(datetime(2026, 1, 2, 22, 30, 59, 123456, UTC))
    missed = tracemask.replay(app, trace)
    assert (missed.status, missed.new_model_calls) == ("failed", 0)
    assert all(f"{moment:{form}}" in missed.reason for moment in clock)
    [pattern] = re.findall(r"pass --ignore '(.*)'", missed.reason)
    assert tracemask.replay(app, trace, ignore=pattern).answer == "reply 1"
    assert tracemask.replay(app, trace, {"draft": "null"}, ignore=pattern).answer == "reply 2"


@pytest.mark.parametrize(
    ("edited", "message"),
    [
        (lambda ask: ask("say coffee"), 'Nearest: …"say tea"… Now: …"say coffee"…'),
        (lambda ask: [ask("say tea"), ask("say tea")], "called more often than in the recording"),
        (lambda _: component("new", kind="model")(lambda: 1)(), "which the recording never did"),
    ],
)
def test_a_changed_app_is_told_what_it_missed(ask, edited, message):
    [trace] = tracemask.record(lambda _: ask("say tea"), [1])
    replay = tracemask.replay(lambda _: edited(ask), trace)
    assert replay.changed is None
    assert replay.reason.endswith(message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "("}, "no regular expression"),
        ({"ignore": r"\d*"}, "matches empty text"),
        ({"compare": "exakt"}, "Did you mean 'exact'"),
        ({"answer": "txet"}, "Did you mean 'text'"),
        ({"budget": -1}, "0 or more"),
        ({"timeout": 0}, "more than 0"),
        ({"trace": "zz"}, "No trace starts with 'zz'"),
    ],
)
def test_bad_settings_are_named(options, message):
    def app(text):
        return {"text": text}

    [trace] = tracemask.record(app, ["tea"])
    with pytest.raises(UsageError, match=message):
        tracemask.replay(app, **{"trace": trace} | options)


def retrying(ask):
    while critic("") != "fine":
        pass


def swallowing(ask):
    while True:
        with suppress(Exception):
            if critic("") == "fine":
                return


def spending(ask):
    while critic("") != "fine":
        ask("again")


@pytest.mark.parametrize("loop", [retrying, swallowing, spending])
def test_a_loop_that_a_mask_causes_is_capped(ask, loop):
    replay = recorded(lambda _: loop(ask))("critic")
    assert (replay.status, replay.changed) == ("looped", True)
    assert replay.new_model_calls <= 8


def spinning(_):
    verdict = critic("")
    while verdict != "fine":
        pass


async def spinning_async(text):
    spinning(text)


async def waiting(_):
    if critic("") != "fine":
        await asyncio.Event().wait()


@pytest.mark.parametrize("app", [spinning, waiting, spinning_async])
def test_a_replay_that_reaches_no_component_again_ends_at_the_timeout(app):
    replay = recorded(app)
    assert replay("critic", timeout=1).status == "looped"
    assert replay("critic", str, timeout=20).status == "ok"  # nothing is left spinning


def test_a_slow_model_is_not_taken_for_a_loop():
    @component(kind="model")
    async def ask(prompt):
        return prompt or await asyncio.Event().wait()

    replay = recorded(lambda text: ask(draft(text)))("draft", "drop", timeout=2)
    assert (replay.status, replay.changed) == ("failed", None)


def test_an_app_that_a_mask_breaks_has_changed():
    replay = recorded(lambda text: draft(text)[0])("draft", "drop")
    assert (replay.status, replay.changed, replay.answer) == ("raised", True, None)


def test_an_answer_that_cannot_be_stored_is_never_called_unchanged():
    assert recorded(lambda text: critic(text) and threading.Lock())("critic").changed is None


@pytest.mark.parametrize("is_async", [True, False])
def test_inside_a_running_event_loop(is_async):
    async def async_app(text):
        await asyncio.sleep(0)
        return draft(text)

    async def notebook():
        return recorded(async_app if is_async else lambda text: draft(text))("draft", "drop")

    assert asyncio.run(notebook()).answer == ""


def test_an_app_that_changes_its_input_gets_a_fresh_one_each_time():
    given = ["a"]
    recorded(lambda items: items.append("b") or items, given)
    assert given == json.loads(spans()[0].input) == ["a"]
