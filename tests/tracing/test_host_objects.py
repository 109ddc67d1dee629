"""Recording and sampling leave the app's own objects as they would be without us."""

from collections import Counter
from dataclasses import dataclass

import pytest
from kit import spans
from opentelemetry import trace

import tracemask
from tracemask import component
from tracemask.adapter import Snapshot


@pytest.mark.parametrize("sample", [0, 1])
def test_a_generator_that_was_started_takes_a_send_first(sample):
    def doubling():
        number = yield
        while True:
            number = yield 2 * number

    @component
    def primed():
        next(started := doubling())
        return started

    tracemask.instrument(sample=sample)
    doubler = primed()
    assert [doubler.send(3), doubler.send(4)] == [6, 8]


def test_subclasses_that_share_a_method_are_sampled_as_entry_points_of_their_own():
    class Bot:
        @component
        def reply(self, user):
            return self.note(user)

        def note(self, user):
            return user

    class Chatting(Bot):
        def note(self, user):
            trace.NonRecordingSpan(None).set_attribute("gen_ai.conversation.id", user)

    tracemask.instrument(sample=0.2)
    Bot().reply("nobody")
    for user in [*range(30)] * 3:
        Chatting().reply(user)
    turns = Counter(s.attributes["gen_ai.conversation.id"] for s in spans("name LIKE 'Chatting%'"))
    assert set(turns.values()) == {3}


def test_a_snapshot_of_a_state_runs_no_finaliser():
    released = []

    @dataclass
    class Lease:
        name: str

        def __del__(self):
            released.append(self.name)

    state = {"lease": Lease("printer")}
    Snapshot(state)
    assert released == []


def test_objects_that_equal_only_themselves_are_compared_by_their_members():
    @dataclass(eq=False)
    class Note:
        text: str

    state = {"notes": [Note("old")]}
    before = Snapshot(state)
    assert before.writes_to(Snapshot(state)) == []
    state["notes"].append(Note("new"))
    [(write, undo)] = before.writes_to(Snapshot(state))
    undo.apply(state)
    assert (write.how, [note.text for note in state["notes"]]) == ("extend", ["old"])
