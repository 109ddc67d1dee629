import os
import random
import time
from datetime import datetime, timedelta

from kit import until

from tracemask._monitor.history import History
from tracemask_collector import otlp
from tracemask_collector.server.retention import Retention
from tracemask_collector.spans import Span
from tracemask_collector.store import Store

DAY_NS = 86400 * 10**9


def span(trace, number=1, days_old=0, baseline=None, **fields):
    at = time.time_ns() - days_old * DAY_NS
    fields["baseline_id"] = baseline and f"{baseline:032x}"
    return Span(f"{trace:032x}", f"{number:016x}", None, "app", "step", "root", at, at, **fields)


def stored(spans):
    store = Store(".tracemask")
    store.spool.append(otlp.encode(spans, {}))
    store.fold()
    return store


def sizes(store):
    rows = store.rows("SELECT trace_id, spans FROM trace_totals ORDER BY trace_id")
    return {int(row["trace_id"], 16): row["spans"] for row in rows}


def test_an_old_trace_goes_whole_and_with_its_replays_but_only_if_asked():
    old, straddling = [span(1, days_old=9), span(2, baseline=1)], [span(3, 1, 9), span(3, 2, 1)]
    recorded_elsewhere = [span(4, baseline=8), span(5, days_old=9, baseline=9)]
    store = stored([*old, *straddling, *recorded_elsewhere])
    Retention().apply(store)
    assert len(sizes(store)) == 5
    Retention(max_age=timedelta(days=7)).apply(store)
    assert sizes(store) == {3: 2, 4: 1}


def test_the_file_shrinks_to_its_limit_and_stays_there_with_the_newest_traces(monkeypatch):
    monkeypatch.setattr("tracemask_collector.store._ROW_GROUP_SPANS", 2048)
    noise, limit = random.Random(0), 10 * 10**6

    def arrive(traces):
        return stored(span(t, n, input=noise.randbytes(600).hex()) for t in traces for n in (1, 2))

    store = arrive(range(1, 20_000))
    assert store.file.stat().st_size > 2 * limit
    for newest in range(20_000, 32_000, 2000):
        Retention(max_bytes=limit).apply(store)
        assert store.file.stat().st_size < 2 * limit
        kept = sizes(store)
        assert kept == dict.fromkeys(range(newest - len(kept), newest), 2)
        assert 0.3 * limit < len(kept) * 2 * 600 < limit
        arrive(range(newest, newest + 2000))


def test_the_collector_prunes_and_clears_up_unasked(serve):
    store = stored([span(1, days_old=9), span(2)])
    abandoned, fresh = (store.folder / "spool" / name for name in ("old.part", "new.part"))
    abandoned.touch()
    fresh.touch()
    os.utime(abandoned, (0, 0))
    serve(retention=Retention(max_age=timedelta(days=7)))
    until(lambda: not abandoned.exists() and 1 not in sizes(store))
    assert (sizes(store), fresh.exists()) == ({2: 1}, True)


def test_the_monitors_old_reports_go_and_a_users_own_stay():
    store = stored(span(t, input=random.Random(t).randbytes(600).hex()) for t in range(1, 2000))
    History(store, "app", datetime.now)
    with store.connect(write=True) as database:
        database.execute("""
            INSERT INTO audits
            SELECT days, make_timestamp(epoch_us(now())) - to_days(days::INT), 'app', '{}'
            FROM range(11) AS ages(days);
            INSERT INTO monitor_rounds
            SELECT audit_id, created, app, NULL, NULL, '{}' FROM audits WHERE audit_id <> '10'
        """)

    def days_old():
        return [int(row["audit_id"]) for row in store.rows("FROM audits ORDER BY created DESC")]

    Retention(max_age=timedelta(days=7.5)).apply(store)
    assert days_old() == [*range(8), 10]
    Retention(max_bytes=store.file.stat().st_size // 2).apply(store)
    *rounds, own = days_old()
    assert rounds == list(range(len(rounds))) and 1 <= len(rounds) <= 6 and own == 10
    Retention(max_bytes=store.file.stat().st_size - 1).apply(store)
    assert days_old() == [*rounds, own]
