"""The difference of two states, on states that are made up at random."""

import copy
from collections import deque
from dataclasses import dataclass
from typing import Any

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tracemask.adapter import Snapshot, Write


@dataclass
class Note:
    body: Any


class Form(BaseModel):
    body: Any


atoms = st.none() | st.integers(0, 3) | st.sampled_from(["", "a", "b"])
values = st.recursive(
    atoms | st.sets(st.integers(0, 3)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from("xyz"), inner)
        | st.builds(Note, inner)
        | st.builds(Form, body=inner)
        | st.tuples(inner)
        | st.builds(deque, st.lists(inner, max_size=2))
    ),
    max_leaves=8,
)
states = st.dictionaries(st.sampled_from("xyz"), values)


@given(states, states)
def test_writes_lead_from_one_state_to_the_other_and_back(before, after):
    state = copy.deepcopy(before)
    changes = Snapshot(before).writes_to(Snapshot(after))

    for write, _ in changes:
        write.apply(state)
    assert state == after
    for _, undo in reversed(changes):
        undo.apply(state)
    assert state == before
    assert bool(changes) == (before != after)


@given(states, states)
def test_rolling_back_restores_the_very_objects(state, other):
    original, objects, snapshot = copy.deepcopy(state), dict(state), Snapshot(state)
    for write, _ in snapshot.writes_to(Snapshot(other)):
        write.apply(state)

    assert snapshot.copy() == original
    snapshot.roll_back()
    assert snapshot.is_intact() and state == original
    assert all(state[key] is held for key, held in objects.items())


def test_a_client_is_neither_opened_nor_copied():
    class Client:
        calls = 0

    state = {"client": Client(), "log": []}
    before = Snapshot(state)
    state["client"].calls += 1
    state["log"].append("called")

    assert [write for write, _ in before.writes_to(Snapshot(state))] == [
        Write(["log"], ["called"], "extend")
    ]
    assert before.copy()["client"] is state["client"]
