"""Several collectors' stores, read as one."""

import os
from pathlib import Path

import pytest

import tracemask
from tracemask import UsageError, component
from tracemask_collector.spool import Spool
from tracemask_collector.store import Store

draft = component("draft")(str.upper)


def app(question):
    return draft(question)


def listed(*names):
    return os.pathsep.join(names)


@pytest.fixture
def traces():
    return [tracemask.record(app, [name], store=f"stores/{name}")[0] for name in "abc"]


@pytest.mark.parametrize("name", ["stores/*", listed("stores/a", "stores/b", "stores/*")])
def test_each_span_is_read_once_whichever_stores_have_it(traces, name):
    [sent_twice] = Spool("stores/b").pending()
    Spool("stores/c").append(sent_twice.read_bytes())
    Path("stores/a.log").touch()
    rows = Store(name).rows("SELECT trace_id, spans FROM traces ORDER BY input")
    assert rows == [{"trace_id": trace, "spans": 2} for trace in traces]


def test_writes_go_to_the_first_and_a_replay_meets_its_recording_in_another(traces):
    name = listed("audits", "stores/*")
    tracemask.replay(app, traces[2], {"draft": "null"}, store=name)
    assert Store(name).rows("SELECT baseline_id, changed FROM masked_vs_unmasked") == [
        {"baseline_id": traces[2], "changed": True}
    ]
    assert tracemask.audit(app, store=name).verdicts == {"draft": "live"}
    assert len(Store(name).rows("FROM audits")) == len(Store("audits").rows("FROM audits")) == 1
    assert not Store("stores/*").spans("baseline_id NOT NULL")
    assert not Store("audits").rows("FROM traces")


def test_the_option_may_be_repeated(traces, cli):
    rows = cli.json("sql --store stores/a --store=stores/c", "FROM traces ORDER BY input")
    assert [row["trace_id"] for row in rows] == [traces[0], traces[2]]


def test_a_store_that_is_missing_is_named_rather_than_left_out(traces):
    with pytest.raises(UsageError, match="There is no store stores/d"):
        Store(listed("stores/a", "stores/d"))
    with pytest.raises(UsageError, match=r"No store matches shops/\*"):
        Store("shops/*")


def test_a_folder_whose_name_only_looks_like_a_list_is_one_store():
    name = listed("run at 12", "30")
    tracemask.record(app, ["tea"], store=name)
    assert Store(name).folder == Path(name).absolute()
    assert len(Store(name).rows("FROM traces")) == 1
