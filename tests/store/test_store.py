import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import duckdb
import pytest
from kit import ROOT, spans

import tracemask
from tracemask import UsageError, component
from tracemask_collector import otlp
from tracemask_collector.spans import Span
from tracemask_collector.spool import FORMAT_VERSION
from tracemask_collector.store import Store


@pytest.fixture
def store():
    return Store(".tracemask")


def span(number=1, **fields):
    required = {"parent_id": None, "name": "app", "kind": "step", "role": "root", "start_ns": 1}
    return Span(f"{number:032x}", f"{number:016x}", **required | fields)


def append(store, *batch):
    store.spool.append(otlp.encode(batch, {}))


def test_every_field_comes_back(store):
    written = span(
        parent_id="ab" * 8,
        name="é\0😀",
        role="call",
        end_ns=2**62,
        path=("a", "b"),
        adapter="http",
        input="",
        output='"out"',
        error="",
        unreplayable="why",
        side_effects=False,
        model="m",
        model_calls=1,
        input_tokens=0,
        output_tokens=2**40,
        cached_tokens=1,
        baseline_id="cd" * 16,
        source="new",
        mask="null",
        attributes={"text": "a", "flag": True, "number": 1, "share": 0.5},
    )
    append(store, written)
    assert spans("true") == [written]


def test_a_span_is_stored_once(store):
    append(store, span(), span())
    append(store, span())
    assert len(spans()) == 1
    append(store, span(), span(2))
    assert len(spans()) == 2
    assert not store.spool.pending()


def test_spans_lie_in_the_order_they_came_so_that_a_trace_is_one_read(store):
    append(store, *map(span, range(1000, 4000)))
    store.fold()
    append(store, *map(span, range(3990, 4100)))
    rows = store.rows("SELECT span_id FROM spans ORDER BY rowid")
    assert [int(row["span_id"], 16) for row in rows] == list(range(1000, 4100))


def test_the_layout_and_the_format_version(store):
    append(store, span())
    assert store.rows("FROM format") == [{"version": FORMAT_VERSION}]
    assert (store.folder / "FORMAT").read_text() == f"{FORMAT_VERSION}\n"
    files = {file.name for file in store.folder.iterdir()}
    assert files == {".gitignore", "FORMAT", "spool", "traces.duckdb"}
    assert store.folder.stat().st_mode & 0o077 == 0


def test_an_empty_store_says_how_to_fill_it_and_is_not_created(store):
    with pytest.raises(UsageError, match=r"is empty\. Record some runs first"):
        store.require_traces()
    assert not store.folder.exists()


@pytest.mark.parametrize("use", [tracemask.instrument, lambda: tracemask.record(str, ["a"]), spans])
def test_a_store_from_a_newer_version_is_neither_read_nor_written(store, use):
    append(store, span())
    (store.folder / "FORMAT").write_text("2\r\n")
    with pytest.raises(UsageError, match=r"newer version .*format 2; this one reads up to 1"):
        use()
    assert len(store.spool.pending()) == 1


def test_a_newer_database_is_refused_without_its_format_file(store):
    append(store, span())
    with store.connect(write=True) as database:
        database.execute("UPDATE format SET version = 2")
    append(store, span(2))
    with pytest.raises(UsageError, match="newer version"):
        spans()
    assert len(store.spool.pending()) == 1


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (".tracemask", "must be a folder"),
        (".tracemask/FORMAT", "should hold the store's format number"),
        (".tracemask/traces.duckdb", "Cannot open"),
    ],
)
def test_something_else_in_the_stores_place_is_named(file, message):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("something else")
    with pytest.raises(UsageError, match=message):
        spans()


@pytest.mark.parametrize(
    "damaged",
    [
        b"\xff" * 20,
        otlp.encode([span(2)], {})[:-5],
        otlp.encode([span(2, start_ns=2**63)], {}),
    ],
    ids=["noise", "cut short", "time out of range"],
)
def test_a_damaged_spool_file_is_set_aside_and_the_rest_is_read(store, damaged, caplog):
    store.spool.append(damaged)
    append(store, span())
    assert spans() == [span(attributes=ANY)]
    [kept] = store.folder.glob("spool/*")
    assert (kept.suffix, kept.read_bytes()) == (".damaged", damaged)
    assert f"Set aside a damaged spool file: {kept}" in caplog.text


def test_a_batch_that_is_still_being_written_is_left_alone(store):
    append(store, span())
    draft = store.folder / "spool" / "draft.part"
    draft.write_bytes(b"half")
    assert len(spans()) == 1
    assert draft.exists()


def test_the_file_stands_alone_and_is_not_written_while_this_process_has_it_open():
    store = Store("ann's store")
    append(store, span())
    store.require_traces()
    with duckdb.connect(store.folder / "traces.duckdb", read_only=True) as own:
        assert own.execute("SELECT app FROM traces").fetchall() == [("app",)]
        append(store, span(2))
        with pytest.raises(UsageError, match="Cannot open"):
            store.spans("true")
    assert len(store.spans("true")) == 2


def test_a_query_cannot_change_the_store(store):
    append(store, span())
    with pytest.raises(duckdb.Error, match="read-only"):
        store.rows("DELETE FROM spans")
    assert len(spans()) == 1


WRITER = """
import sys
from tracemask_collector import otlp
from tracemask_collector.spans import Span
from tracemask_collector.store import Store
store, writer = Store(".tracemask"), int(sys.argv[1])
for number in range(writer * 100, writer * 100 + 40):
    span = Span(f"{number:032x}", f"{number:016x}", None, "app", "step", "root", 1)
    store.spool.append(otlp.encode([span], {}))
    if number % 10 == 0:
        print(len(store.spans("true")), flush=True)
"""


def test_several_processes_write_and_read_at_once(store):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, number], stdout=subprocess.PIPE)
        for number in "123"
    ]
    counts = [len(spans()) for _ in zip(*(writer.stdout for writer in writers), strict=True)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(counts) == 4
    assert counts == sorted(counts)
    assert len(spans()) == 120


FORKER = """
import os, signal
from tracemask_collector.store import Store
Store(".tracemask").require_traces()
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
signal.alarm(60)  # so that a child which hangs is not left behind
Store(".tracemask").require_traces()
"""


@pytest.mark.skipif(
    duckdb.__version__.startswith("1."), reason="no connection made after a fork exits cleanly"
)
def test_after_a_fork_both_processes_read_and_exit(store):
    append(store, span())
    assert subprocess.run([sys.executable, "-c", FORKER]).returncode == 0


HOLDER = """
import duckdb
database = duckdb.connect(".tracemask/traces.duckdb")
print("holding", flush=True)
input()
"""


def test_while_another_process_holds_the_database_apps_write_and_readers_wait(store, monkeypatch):
    append(store, span())
    spans()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        tracemask.record(str, ["a"])
        with monkeypatch.context() as patch:
            patch.setattr("tracemask_collector.store._LOCK_WAIT_SECONDS", 0)
            with pytest.raises(UsageError, match="Cannot open"):
                spans()
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        assert len(spans()) == 2


@pytest.fixture
def replays():
    @component
    def draft(question):
        return f"about {question}"

    @component
    def critic(text):
        return "fine"

    ask = component("ask", kind="model")(lambda prompt: prompt.upper())

    def app(question):
        critic(question)
        return ask(draft(question))

    [trace] = tracemask.record(app, [tracemask.Case("tea", id="first")])
    return trace, [tracemask.replay(app, trace, {name: "drop"}) for name in ("critic", "draft")]


def test_masked_vs_unmasked_has_a_row_for_each_replay_and_traces_has_none(store, replays):
    trace, (unread, read) = replays
    columns = "replay_id, condition, changed, masked_answer, new_model_calls"
    rows = store.rows(
        f"SELECT {columns} FROM masked_vs_unmasked WHERE baseline_id = ? AND status = 'ok'"
        " AND input = '\"tea\"' AND unmasked_answer = 'ABOUT TEA' ORDER BY condition",
        [trace],
    )
    assert [tuple(row.values()) for row in rows] == [
        (unread.trace_id, "critic=drop", False, "ABOUT TEA", 0),
        (read.trace_id, "draft=drop", True, "", 1),
    ]
    assert store.rows("SELECT trace_id, app, case_id, spans, model_calls FROM traces") == [
        {"trace_id": trace, "app": "test_store:app", "case_id": "first"}
        | {"spans": 4, "model_calls": 1}
    ]


def test_every_column_is_described_and_the_pages_queries_give_rows(store, replays):
    page = (ROOT / "docs" / "store.md").read_text()
    columns = store.rows("SELECT table_name, column_name FROM information_schema.columns")
    schema = (ROOT / "collector/tracemask_collector/schema.sql").read_text()
    assert not [row for row in columns if f"`{row['table_name']}`" not in page]
    assert not [row for row in columns if f"`{row['column_name']}`" not in schema]
    queries = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    assert queries
    assert all(store.rows(query) for query in queries)


def test_a_new_file_is_for_the_oldest_duckdb_that_is_supported(store):
    append(store, span())
    [attached] = store.rows("SELECT tags FROM duckdb_databases() WHERE database_name = 'store'")
    assert attached["tags"]["storage_version"] == "v1.4.0+"


@pytest.mark.parametrize(("folder", "is_ignored"), [(".tracemask", True), ("traces", False)])
def test_git_ignores_the_default_store_alone(folder, is_ignored):
    tracemask.record(str.upper, ["private"], store=folder)
    subprocess.run(["git", "init", "--quiet"], check=True)

    status = subprocess.check_output(["git", "status", "--short"], text=True)

    assert (folder not in status) == is_ignored
