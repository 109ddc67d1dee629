import random

from importing_kit import RAG, request

from tracemask_collector import folding, otlp, otlp_json
from tracemask_collector.foreign import settling
from tracemask_collector.spans import Span
from tracemask_collector.store import Store


def row_groups(store):
    [row] = store.rows("SELECT count(DISTINCT row_group_id) AS n FROM pragma_storage_info('spans')")
    return row["n"]


def spool(store, numbers, size):
    for n in numbers:
        span = Span(f"{n:032x}", f"{n:016x}", None, "ask", "step", "root", 1, input="x" * size)
        store.spool.append(otlp.encode([span], {}))


def test_large_spans_stay_in_small_row_groups_until_those_are_many(monkeypatch):
    monkeypatch.setattr(folding, "ROUND_BYTES", 200_000)
    store = Store("store")
    spool(store, range(1, 9), 60_000)
    assert row_groups(store) == 4

    spool(store, [9], 10)
    store.save_audit("id", "app", "{}")
    assert row_groups(store) >= 4

    monkeypatch.setattr(folding, "_MOST_UNMERGED_GROUPS", 3)
    spool(store, [10], 10)
    assert row_groups(store) < 4
    assert len(store.spans("true")) == 10


def test_small_spans_share_their_row_groups():
    store = Store("store")
    for number in range(1, 7):
        spool(store, [number], 10)
        store.fold()
    assert row_groups(store) <= 3


def test_a_trace_that_comes_whole_is_stored_as_if_it_had_been_settled_later():
    whole, parted = Store("whole"), Store("parted")
    whole.spool.append(otlp_json.request_from(request(RAG)).SerializeToString())
    for each in reversed(RAG):
        parted.spool.append(otlp_json.request_from(request([each])).SerializeToString())
        parted.fold()
    assert len(parted.spans("role = 'unplaced'")) == len(RAG)
    settling.settle(parted)
    assert whole.spans("true") == parted.spans("true")


def test_a_history_that_each_call_repeats_is_stored_about_once():
    store, said = Store("store"), 0
    for conversation in range(1, 41):
        turns = [random.Random(f"{conversation} {n}").randbytes(500).hex() for n in range(50)]
        said += sum(map(len, turns))
        trace_id = f"{conversation:032x}"
        calls = [
            Span(trace_id, f"{n:016x}", None, "ask", "model", "call", 1, input=str(turns[:n]))
            for n in range(1, 51)
        ]
        store.spool.append(otlp.encode(calls, {}))
    assert store.spool.pending_bytes() > 25 * said

    store.fold()

    assert store.file.stat().st_size < 1.5 * said
