"""Calibration makes a write that `allow_tools` permits no more often than it must."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from kit import FEW, QUICK

import tracemask
from tracemask import component
from tracemask._replay.replayer import Replayer

ask = component(name="ask", kind="model")(lambda prompt: prompt.upper())


def save(text):
    with closing(sqlite3.connect("log.db")) as db, db:
        db.execute("INSERT INTO saved VALUES (?)", [text])


def rows():
    with closing(sqlite3.connect("log.db")) as db:
        return db.execute("SELECT count(*) FROM saved").fetchone()[0]


@pytest.fixture
def written(monkeypatch):
    """How many rows each calibration wrote."""
    with closing(sqlite3.connect("log.db")) as db:
        db.execute("CREATE TABLE saved (text)")
    counts, calibrate = [], Replayer.calibrate

    def counting(self, recordings):
        before, turns = rows(), calibrate(self, recordings)
        counts.append(rows() - before)
        return turns

    monkeypatch.setattr(Replayer, "calibrate", counting)
    return counts


@pytest.mark.parametrize(("in_a_tool", "writes"), [(True, 0), (False, 1)])
def test_the_search_for_caches_repeats_no_write(written, in_a_tool, writes):
    step = component(name="save", kind="tool")(save) if in_a_tool else save

    def app(question):
        step(text := ask(question))
        return text

    tracemask.record(app, FEW)
    tracemask.audit(app, allow_tools="*", workers=1, **QUICK)

    assert written == [writes] * len(FEW)


def test_a_cache_is_still_found_in_an_app_whose_writes_are_allowed(written):
    store = SimpleNamespace()

    def app(question):
        save(question)
        if not hasattr(store, question):
            setattr(store, question, ask(question))
        return getattr(store, question)

    tracemask.record(app, FEW)
    vars(store).clear()

    assert "cache" in tracemask.audit(app, allow_tools="*", workers=1, **QUICK)["ask"].reason
