"""What a replay leaves in the caller's process."""

import configparser
import io
import queue
import shelve
import socket
import sys
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from uuid import UUID, uuid4

import numpy
import pandas
import pytest
from kit import FEW, QUICK

import tracemask
from tracemask import component
from tracemask._tracing.library_objects import ObjectCopy

write = component("write")(lambda question: f"reply to {question}")

LAST = None


@dataclass
class Desk:
    latest: str = ""
    history: deque = field(default_factory=deque)

    def note(self, text):
        self.latest = text
        self.history.append(text)


def put(table, key, value):
    table[key] = value


def in_a_global(text):
    global LAST
    LAST = text


def keepers():
    table, by_user, seen, desk = {}, defaultdict(list), set(), Desk()
    rows = pandas.DataFrame({"text": ["first"]})

    def add_a_row(text):
        rows.loc[len(rows)] = [text]

    return {
        "in a data frame": (add_a_row, rows),
        "through a helper": (lambda text: put(table, "key", text), table),
        "in a nested list": (lambda text: by_user["ann"].append(text), by_user),
        "in a set": (seen.add, seen),
        "on an object": (lambda text: desk.note(text), desk),
        "in a global": (in_a_global, sys.modules[__name__].__dict__.items()),
    }


@pytest.mark.parametrize("where", keepers())
def test_a_masked_value_does_not_stay(where):
    keep, state = keepers()[where]

    def app(question):
        keep(answer := write(question))
        return answer

    [trace] = tracemask.record(app, ["question 1"])
    replay = tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"})

    assert replay.answer == "MASKED"
    assert "MASKED" not in repr(state)
    assert "reply to question 1" in repr(state)


def test_it_holds_for_a_graphs_nodes_and_for_replays_that_overlap():
    from langgraph.graph import StateGraph

    latest = {}

    class State(TypedDict, total=False):
        question: str
        answer: str

    def draft(state):
        return {"answer": f"reply to {state['question']}"}

    def file(state):
        latest[state["question"]] = state.get("answer")
        return {}

    graph = StateGraph(State).add_sequence([draft, file]).set_entry_point("draft").compile()
    tracemask.audit(graph, [{"question": each} for each in FEW], workers=4, **QUICK)

    assert latest == {each: f"reply to {each}" for each in FEW}


def test_what_a_model_was_really_asked_and_a_client_made_on_first_use_both_stay():
    asked, client = [], None

    @component(kind="model")
    def llm(prompt):
        asked.append(prompt)
        return prompt

    def app(question):
        nonlocal client
        if (text := write(question)) == "MASKED":
            client = client or object()
        return llm(text)

    [trace] = tracemask.record(app, ["question 1"])
    tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"})

    assert asked == ["reply to question 1", "MASKED"]
    assert client is not None


def test_an_array_that_cannot_be_written_is_left_alone():
    fixed = numpy.ones(3)
    fixed.flags.writeable = False

    def app(question, weights=fixed):
        return f"{write(question)} {weights.sum()}"

    [trace] = tracemask.record(app, ["question 1"])

    assert tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"}).answer == "MASKED 3.0"


def test_what_a_running_thread_does_meanwhile_stays():
    prices, latest, go, done = {"tea": 1}, [], threading.Lock(), threading.Lock()

    def refresh():
        with go:
            prices["tea"] = 2
        done.release()

    def app(question):
        put(latest, slice(None), [answer := write(question)])
        if answer == "MASKED":
            go.release()
            done.acquire()
            thread.join()
        return [answer, len(prices)]

    [trace] = tracemask.record(app, ["question 1"])
    assert all([go.acquire(), done.acquire()])
    (thread := threading.Thread(target=refresh, daemon=True)).start()
    tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"})

    assert (prices, latest) == ({"tea": 2}, ["reply to question 1"])


def test_what_a_worker_does_with_a_replays_item_does_not_stay():
    waiting, kept = queue.Queue(), []

    def work():
        while item := waiting.get():
            kept.append(item[0])
            item[1].set()

    def app(question):
        waiting.put((write(question), done := threading.Event()))
        return done.wait() and kept[-1]

    threading.Thread(target=work, daemon=True).start()
    [trace] = tracemask.record(app, ["question 1"])
    replay = tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"})
    waiting.put(None)

    assert (replay.answer, "MASKED" in kept) == ("MASKED", False)


def test_a_data_frame_that_a_replay_leaves_alone_keeps_its_views():
    rows = pandas.DataFrame({"price": [1.0, None]})
    view = rows["price"].to_numpy()

    def app(question):
        if question == "clear":
            rows.loc[0] = [0.0]
        return write(question)

    [trace] = tracemask.record(app, ["question 1"])
    tracemask.replay(app, trace, mask={"write": lambda _: "MASKED"})

    assert numpy.shares_memory(view, rows["price"].to_numpy())


def ledgers():
    """Each is a way to note a text, and to read back what a later real run would save."""
    rows, settings, shelf = [], configparser.ConfigParser(), shelve.Shelf({})

    def in_a_list(text):
        rows.append(text)

    def in_settings(text):
        settings.read_dict({uuid4().hex: {"text": text}})

    def on_a_shelf(text):
        shelf[uuid4().hex] = text

    return {
        "list": (in_a_list, lambda: rows),
        "settings": (in_settings, lambda: [settings[key]["text"] for key in settings.sections()]),
        "shelf": (on_a_shelf, lambda: shelf.values()),
    }


@pytest.mark.parametrize("ledger", ledgers())
@pytest.mark.parametrize("in_a_step", [False, True])
def test_an_audit_leaves_only_what_real_runs_noted(ledger, in_a_step):
    note, read = ledgers()[ledger]
    note = component("note")(note) if in_a_step else note

    def app(question):
        note(answer := write(question))
        return answer

    tracemask.audit(app, FEW, **QUICK)

    assert sorted(read()) == [f"reply to {question}" for question in FEW]


def test_a_copy_puts_back_slots():
    held = configparser.ConfigParser()
    held.key = UUID(int=1)
    copy = ObjectCopy.of(held)
    object.__setattr__(held.key, "int", 2)

    copy.restore()

    assert held.key == UUID(int=1)


def test_an_object_that_keeps_in_step_with_a_connection_has_no_copy():
    with socket.socket() as connection:
        assert ObjectCopy.of(Desk(history=deque([connection]))) is None


@pytest.mark.parametrize("opened", [io.StringIO, lambda: Path("notes").open("w")])  # noqa: SIM115
def test_an_object_whose_file_was_really_written_stays_as_it_is(opened):
    with opened() as file:
        desk = Desk(history=deque([file]))
        copy = ObjectCopy.of(desk)
        desk.note("written")
        file.write("written")

        copy.restore()

    assert desk.latest == "written"
