"""A damaged file, a full disk and a read-only folder: a sentence, exit 2, and nothing lost."""

import os
import resource
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from kit import spans

import tracemask
from tracemask_collector import otlp
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool
from tracemask_collector.store import Store

FILE = Path(".tracemask/traces.duckdb")
RECORD = "record echo.py:app --inputs cases.jsonl"
HEADERS, BLOCK = 12_288, 262_144


def record(*inputs):
    tracemask.record(lambda text: text, inputs)


@pytest.fixture(autouse=True)
def stored():
    Path("echo.py").write_text("def app(text): return text")
    Path("cases.jsonl").write_text('"new"\n')
    record("old")
    spans()


@pytest.fixture
def refused(cli):
    def run(line, *arguments):
        said = cli(line, *arguments, code=2).err
        assert "Traceback" not in said
        return " ".join(said.split())

    return run


def overwrite(offsets):
    with FILE.open("r+b") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(bytes(range(64)))


DAMAGES = {
    "header": lambda: overwrite([0]),
    "catalog": lambda: overwrite(range(HEADERS + 5000, FILE.stat().st_size, BLOCK)),
    "rows": lambda: overwrite(range(HEADERS + BLOCK + 5000, FILE.stat().st_size, BLOCK)),
    "cut short": lambda: os.truncate(FILE, FILE.stat().st_size - BLOCK),
    "emptied": lambda: os.truncate(FILE, 0),
}


@pytest.mark.parametrize("trace_id", ["8" * 32, "f" * 32])  # DuckDB skips the rows for the last
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_named_and_the_spool_outlives_it(refused, damage, trace_id):
    record(*(f"question {number}" for number in range(66)))  # rows get a block of their own
    spans()
    DAMAGES[damage]()
    for command in (["traces"], ["cost"], ["sql", "FROM spans"]):
        assert "traces.duckdb: it is damaged" in refused(*command)
    waiting = Span(trace_id, "1" * 16, None, "app", "step", "root", 1, input='"waiting"')
    Spool(FILE.parent).append(otlp.encode([waiting], {}))
    assert "traces.duckdb: it is damaged" in refused("traces")
    for file in FILE.parent.glob("traces.duckdb*"):
        file.rename(file.name)
    assert [span.input for span in spans()] == ['"waiting"']


@pytest.mark.parametrize("kind", ["OutOfMemory", "Internal", "Fatal", "Serialization"])
def test_damage_that_passes_the_checksums_is_put_in_a_sentence_too(kind):
    with (
        pytest.raises(tracemask.UsageError, match=r"Cannot read .*traces.duckdb: odd\.[^\n]*$"),
        Store(FILE.parent).connect(),
    ):
        raise getattr(duckdb, f"{kind}Exception")("odd\nA stack trace")


def test_a_bad_query_is_not_blamed_on_the_store(refused):
    for query in ("FROM 'missing.csv'", "SELECT 'Corrupt database file'::INT"):
        assert "The query failed" in refused("sql", query)


@contextmanager
def room_for(size):
    """Writes past `size` fail in any file, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_ends_a_recording(refused):
    with room_for(10):
        assert "Cannot write to the store" in refused(RECORD)
    assert not list(FILE.parent.glob("spool/*"))
    assert len(spans()) == 1


@pytest.mark.parametrize("has_file", [False, True])
@pytest.mark.parametrize("room", [10, 100_000], ids=["for nothing", "for the log"])
def test_spans_wait_out_a_full_disk(refused, room, has_file):
    if not has_file:
        FILE.unlink()
    record("waiting")
    with room_for(room):
        assert "tracemask: Cannot" in refused("traces")
    assert [span.input for span in spans()] == ['"old"'] * has_file + ['"waiting"']
    assert not list(FILE.parent.glob("spool/*"))


@contextmanager
def copy_with(mode):
    """The store under these permissions. They do not bind root, who is somebody else meanwhile."""
    with tempfile.TemporaryDirectory() as shared:
        Path(shared).chmod(0o755)
        store = shutil.copytree(FILE.parent, Path(shared, "store"))
        for path in [*store.rglob("*"), store]:
            path.chmod(mode)
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            yield store
        finally:
            os.seteuid(user)


def test_a_read_only_store_can_be_read_and_no_app_runs_for_it(monkeypatch):
    # It looks through Python's own folders, which may be root's.
    monkeypatch.setattr("tracemask._apps.calling.adopt_local_installs", lambda: None)
    ran = []
    with copy_with(0o555) as store:
        assert len(Store(store).spans("true")) == 1
        with pytest.raises(tracemask.UsageError, match=r"Cannot write .* Permission denied"):
            tracemask.record(ran.append, ["a"], store=store)
    assert not ran


@pytest.mark.parametrize(("mode", "action"), [(0o555, "write to"), (0o000, "read")])
def test_spans_that_cannot_be_folded_are_not_passed_over(mode, action):
    record("waiting")
    with copy_with(mode) as store, pytest.raises(tracemask.UsageError, match=f"Cannot {action}"):
        Store(store).spans("true")


def test_a_fault_of_ours_is_not_a_failed_gate(cli, monkeypatch):
    monkeypatch.setattr(Store, "rows", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in cli("traces", code=2).err
