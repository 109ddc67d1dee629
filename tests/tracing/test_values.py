"""Values go into the store and come back with their types, or are marked as not whole."""

import dataclasses
import enum
import json
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import Mock

import numpy
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import recorded, spans

import tracemask
from tracemask import component
from tracemask._values.decoding import NotRebuildable, decode
from tracemask._values.encoding import MAX_CHARACTERS, encode


class Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    held: Any


class Pair(NamedTuple):
    left: Any
    right: Any


class Model(pydantic.BaseModel):
    held: Any = None


def round_trip(value):
    text, problem = encode(value)
    assert problem is None
    return decode(json.loads(text.encode()))


KEYS = st.one_of(st.text(), st.sampled_from(["$", "type", "items"]), st.integers())
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    KEYS,
    st.binary(),
    st.decimals(),
    st.uuids(),
    st.dates(),
    st.times(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
    st.sampled_from([Colour.RED, Path("a/b"), Box, "\ud800", {1}, frozenset("a")]),
).filter(lambda leaf: not getattr(leaf, "fold", 0))


def holders(values):
    lists, maps = st.lists(values, max_size=3), st.dictionaries(KEYS, values, max_size=3)
    return st.one_of(
        lists,
        lists.map(tuple),
        lists.map(deque),
        maps,
        maps.map(OrderedDict),
        st.builds(Box, values),
        st.builds(Pair, values, values),
        st.builds(Model, held=values),
        st.builds(SimpleNamespace, held=values),
    )


@settings(max_examples=200)
@given(st.recursive(LEAVES, holders, max_leaves=8))
def test_values_round_trip(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        Box("text"),
        Pair("a", ["b"]),
        Model(held=Box(1)),
        ("a", 1),
        {"a"},
        b"bytes",
        Counter("aab"),
        defaultdict(list, a=["b"]),
        numpy.array([1.5, 2.5], dtype="float32"),
        numpy.float32(1.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_recorded_replayed_and_masked_values_keep_their_type(value):
    tool = component("tool", kind="tool")(lambda _: value)
    see = Mock(return_value=None)  # a list would be put back as it was
    replay = recorded(lambda question: see(tool(question)))
    assert [replay("tool", kind).status for kind in ("null", "drop")] == ["ok", "ok"]
    seen = [call.args[0] for call in see.call_args_list]
    assert [type(each) for each in seen] == [type(value)] * 4
    assert repr(seen[1]) == repr(value)


def cycle():
    items = []
    items.append(items)
    return items


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (cycle, "it holds a cycle"),
        (lambda: {"held": threading.Lock()}, "it holds a lock, which cannot be stored"),
        (lambda: nested(5000), "it is nested more than 64 deep"),
        (lambda: "x" * (MAX_CHARACTERS + 1), "it is larger than 32 MiB or 1,000,000 items"),
        (lambda: 10**5000, "reading it raised ValueError"),
    ],
)
def test_what_cannot_be_stored_is_handed_on_flagged_and_never_served(make, why):
    value = make()
    tool = component("tool", kind="tool")(lambda _: value)

    def app(question):
        return tool(question) is value

    [trace] = tracemask.record(app, ["question"])
    root, span = spans()
    assert (root.output, span.unreplayable) == ("true", why)
    replay = tracemask.replay(app, trace)
    assert (replay.changed, replay.reason) == (None, f"tool cannot be replayed: {why}")


def test_ten_megabytes_and_200_messages_replay_whole(capsys):
    messages = [{"role": "user", "content": f"message {number}"} for number in range(200)]
    calls = []

    @component(kind="retriever")
    def fetch(messages):
        calls.append(len(messages))
        return "é" * 5_000_000 + "end"

    recorded(lambda _: print(fetch(messages)))
    assert calls == [200]
    assert capsys.readouterr().out.split() == ["é" * 5_000_000 + "end"] * 2
    assert json.loads(spans("name = 'fetch' AND baseline_id IS NULL")[0].input) == messages


@pytest.mark.parametrize(
    "tree",
    [
        {"$": "object", "type": "colorsys:Anything", "fields": {}},
        {"$": "object", "type": "threading:Thread", "fields": {}},
        {"$": "enum", "type": "builtins:list", "value": "ab"},
    ],
)
def test_stored_data_imports_nothing_and_builds_only_data(tree, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(NotRebuildable):
        decode(tree)
    assert "colorsys" not in sys.modules
