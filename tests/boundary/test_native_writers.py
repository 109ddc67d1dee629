"""Writers that no seam knows, in C, C++ and Rust, under each of the two witnesses."""

import asyncio
import ctypes
import multiprocessing
import os
import queue
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import duckdb
import pytest
from boundary_kit import only_observing
from kit import command

import tracemask
from tracemask import component
from tracemask._tracing import oversight
from tracemask_collector.spans import Attribute
from tracemask_collector.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it compares the two witnesses")

_PUT = queue.SimpleQueue.put
"""As it is before any seam."""
QUESTIONS = [f"question {n}" for n in range(4)]


@pytest.fixture(params=["kernel", "observer"])
def witness(request):
    if request.param == "kernel":
        assert oversight.witness().confines
        yield request.param
        return
    with only_observing():
        yield request.param


@component(kind="model")
def llm(prompt):
    return f"reply to {prompt}"


@component
def summarise(question):
    return llm(f"Summarise {question}")


@pytest.fixture
def ledger():
    """A TCP service that keeps the lines that it is sent."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    server.lines.append(line)
                    self.wfile.write(b"ok\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.lines = True, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def in_duckdb(request):
    database = duckdb.connect("desk.duckdb")
    request.addfinalizer(database.close)
    database.execute("CREATE TABLE notes (text TEXT)")
    return (
        lambda text: database.cursor().execute("INSERT INTO notes VALUES (?)", [text]) and None,
        lambda: database.execute("FROM notes").fetchall(),
        "file desk.duckdb",
    )


def in_parquet(request):
    import pyarrow
    from pyarrow import parquet

    parquet.write_table(pyarrow.table({"text": ["first"]}), "notes.parquet")
    return (
        lambda text: parquet.write_table(pyarrow.table({"text": [text]}), "notes.parquet"),
        lambda: parquet.read_table("notes.parquet").to_pylist(),
        "file notes.parquet",
    )


def in_lancedb(request):
    """It writes on Rust's threads, which were running before."""
    import lancedb

    table = lancedb.connect("vectors").create_table("notes", [{"vector": [0.0], "text": "first"}])
    return (
        lambda text: table.add([{"vector": [1.0], "text": text}]) and None,
        table.count_rows,
        "file vectors/notes.lance",
    )


def by_descriptor(request):
    descriptor = os.open("notes", os.O_WRONLY | os.O_CREAT)
    request.addfinalizer(lambda: os.close(descriptor))
    return (
        lambda text: os.write(descriptor, f"{text}\n".encode()) and None,
        Path("notes").read_text,
        "file notes",
    )


def by_a_socket_in_c(request):
    ledger, send = request.getfixturevalue("ledger"), ctypes.CDLL(None).send
    connection = socket.create_connection(ledger.server_address)
    request.addfinalizer(connection.close)

    def write(text):
        if send(connection.fileno(), line := f"{text}\n".encode(), len(line), 0) > 0:
            connection.recv(3)

    return write, ledger.lines.copy, "socket 127.0.0.1"


def under_uvloop(request):
    import uvloop

    ledger = request.getfixturevalue("ledger")

    async def send(text):
        reader, writer = await asyncio.open_connection(*ledger.server_address)
        try:
            writer.write(f"{text}\n".encode())
            await reader.readline()
        finally:
            writer.close()

    return lambda text: uvloop.run(send(text)), ledger.lines.copy, "socket 127.0.0.1"


def to_a_running_program(request):
    program = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    request.addfinalizer(program.communicate)
    count = Path(f"/proc/{program.pid}/io")

    def write(text):
        program.stdin.write(f"{text}\n".encode())
        program.stdout.readline()

    return write, lambda: count.read_text().split()[3], "run cat"


def through_a_deque(request):
    """The worker may come to an item at any time, so nothing ties it to a run."""
    waiting, sent, ended = deque(), [], threading.Event()

    def work():
        while not ended.is_set():
            sent.extend(waiting.popleft() for _ in range(len(waiting)))
            time.sleep(0.002)

    threading.Thread(target=work, daemon=True).start()
    request.addfinalizer(ended.set)
    return lambda text: waiting.append(text), lambda: time.sleep(0.02) or sent.copy(), "thread work"


def in_mapped_memory(request):
    import numpy

    lengths = numpy.memmap("lengths", mode="w+", shape=64)

    def write(text):
        lengths[len(text)] += 1

    return write, Path("lengths").read_bytes, "file lengths"


def in_memory_that_processes_share(request):
    total = multiprocessing.Value("i", lock=False)

    def write(text):
        ctypes.memset(ctypes.addressof(total), total.value + 1, 1)

    return write, lambda: total.value, "file mapped"


def in_lmdb(request):
    """It maps its file in C, and with these options makes no system call."""
    import lmdb

    store = lmdb.open("notes", writemap=True, sync=False, metasync=False, map_size=2**20)
    request.addfinalizer(store.close)

    def write(text):
        with store.begin(write=True) as notes:
            notes.put(str(store.stat()["entries"]).encode(), text.encode())

    def read():
        with store.begin() as notes:
            return list(notes.cursor())

    return write, read, "file notes/data.mdb"


def _noted(text):
    with Path("notes").open("a") as notes:
        notes.write(text)


def in_a_pool_of_processes(request):
    Path("notes").touch()
    pool = multiprocessing.get_context("fork").Pool(1)
    request.addfinalizer(pool.terminate)
    return (
        lambda text: pool.map(_noted, [text]) and None,
        Path("notes").read_text,
        "another process",
    )


def _note_each(waiting):
    while True:
        _noted(waiting.get())
        waiting.task_done()


def by_a_queue_to_a_process(request):
    context = multiprocessing.get_context("fork")
    waiting = context.JoinableQueue()
    worker = context.Process(target=_note_each, args=[waiting], daemon=True)
    worker.start()
    request.addfinalizer(worker.kill)

    def write(text):
        waiting.put(text)
        waiting.join()

    write("its thread is now running")
    return write, Path("notes").read_text, "another process"


def in_a_database_in_memory(request):
    """It makes no system call, but the app throws its result away."""
    database = duckdb.connect()
    database.execute("CREATE TABLE notes (text TEXT)")

    def write(text):
        database.execute("INSERT INTO notes VALUES (?)", [text])

    return write, lambda: database.execute("FROM notes").fetchall(), "object DuckDBPyConnection"


def by_a_method_taken_early(request):
    waiting, sent = queue.SimpleQueue(), []
    put = _PUT.__get__(waiting)

    def work():
        while text := waiting.get():
            sent.append(text)

    threading.Thread(target=work, daemon=True).start()
    request.addfinalizer(lambda: put(None))
    return lambda text: put(text), lambda: time.sleep(0.02) or sent.copy(), "thread work"


NATIVE = [in_duckdb, in_parquet, in_lancedb, by_descriptor, by_a_socket_in_c]
PROCESSES = [to_a_running_program, in_a_pool_of_processes, by_a_queue_to_a_process]
MAPPED = [in_mapped_memory, in_memory_that_processes_share, in_lmdb]
WRITERS = [*NATIVE, *PROCESSES, *MAPPED, under_uvloop]
WRITERS += [in_a_database_in_memory, through_a_deque, by_a_method_taken_early]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_step_that_writes_is_served_and_what_feeds_it_stays(writer, witness, request):
    write, read, _ = writer(request)

    @component
    def save(text):
        write(text)

    def app(question):
        save(summarise(question))
        return llm(question)

    tracemask.record(app, QUESTIONS)
    recorded = read()
    report = tracemask.audit(app)

    assert read() == recorded
    assert report.valid
    assert report.verdicts["summarise"] != "dead"
    assert report.removable == []


@pytest.mark.parametrize("writer", WRITERS)
def test_an_entry_that_writes_stops_the_audit_with_a_remedy(writer, witness, request):
    write, read, peer = writer(request)

    def app(question):
        write(summarise(question))
        return llm(question)

    tracemask.record(app, QUESTIONS)
    recorded = read()
    with pytest.raises(tracemask.UsageError, match=f"--allow-tools '{peer}"):
        tracemask.audit(app)

    assert read() == recorded


def test_a_mapping_is_watched_where_the_system_lists_none(request, monkeypatch, caplog):
    monkeypatch.setattr("tracemask._confinement.mappings.PROC", Path("nowhere"))
    write, _, _ = in_mapped_memory(request)

    with only_observing(), pytest.raises(tracemask.UsageError, match="would repeat"):
        tracemask.audit(lambda question: write(summarise(question)), QUESTIONS)

    assert "file mapped into memory" in caplog.text


def test_a_file_that_a_recording_maps_is_watched_from_then_on(request):
    opened = cache(lambda: in_lmdb(request))

    def app(question):
        opened()[0](summarise(question))

    *_, last = tracemask.record(app, QUESTIONS)
    recorded = opened()[1]()

    assert "file notes/data.mdb" in tracemask.replay(app, last, mask={"summarise": "drop"}).reason
    assert opened()[1]() == recorded


def test_a_readers_entry_in_a_table_of_locks_is_no_write(witness, request):
    _, read, _ = in_lmdb(request)

    def app(question):
        summarise(question)
        return llm(f"{read()} {question}")

    report = tracemask.audit(app, QUESTIONS, threshold=0.5, confidence=0.8)

    assert report.verdicts["summarise"] == "dead"


@pytest.mark.parametrize("side_effects", [None, True])
def test_what_a_step_leaves_for_a_thread_in_c_to_send_is_that_steps(side_effects, request):
    import zmq

    context = zmq.Context()
    request.addfinalizer(lambda: context.destroy(0))
    receiver, sender = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    sender.connect(f"tcp://127.0.0.1:{receiver.bind_to_random_port('tcp://127.0.0.1')}")
    sender.send(b"connected")
    receiver.recv()

    @component(side_effects=side_effects)
    def publish(text):
        sender.send(text.encode())

    def app(question):
        publish(summarise(question))
        time.sleep(0.002)
        return llm(question)

    report = tracemask.audit(app, QUESTIONS)
    received = [receiver.recv() for _ in QUESTIONS]

    assert (len(set(received)), receiver.poll(50)) == (len(QUESTIONS), 0)
    assert (report.valid, report.removable) == (True, [])


@pytest.mark.parametrize("is_a_subclass", [False, True])
@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_kafka_producer_is_given_each_message_once(in_a_step, is_a_subclass, request):
    from confluent_kafka import Producer

    class Own(Producer):
        pass

    # librdkafka's own mock broker, on loopback
    settings = {"test.mock.num.brokers": 1, "enable.metrics.push": False}
    producer = (Own if is_a_subclass else Producer)(settings)
    request.addfinalizer(producer.close)

    def publish(text):
        producer.produce("notes", text)

    publish = component(publish) if in_a_step else publish

    def app(question):
        publish(summarise(question))
        return llm(question)

    if in_a_step:
        report = tracemask.audit(app, QUESTIONS)
        assert (report.valid, report.removable) == (True, [])
    else:
        tracemask.record(app, QUESTIONS)
        with pytest.raises(tracemask.UsageError, match="would repeat its traffic"):
            tracemask.audit(app)

    assert producer.flush(20) == 0
    assert offsets(producer) == len(QUESTIONS)


def offsets(producer):
    """How many messages the topic "notes" holds."""
    from confluent_kafka import Consumer, TopicPartition

    cluster = producer.list_topics("notes", 20)
    [broker] = cluster.brokers.values()
    reader = Consumer({"bootstrap.servers": f"{broker.host}:{broker.port}", "group.id": "test"})
    with closing(reader):
        parts = (TopicPartition("notes", each) for each in cluster.topics["notes"].partitions)
        return sum(reader.get_watermark_offsets(part, 20)[1] for part in parts)


def test_the_supervisor_holds_none_of_the_apps_descriptors():
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)  # as a library in C leaves it
    os.set_blocking(reading, False)
    with only_observing():
        pass
    assert oversight.witness().confines

    os.close(writing)

    with os.fdopen(reading, "rb", 0) as pipe:
        assert pipe.read(1) == b""


WRITES_BY_DESCRIPTOR = """
import ctypes, tracemask
libc = ctypes.CDLL(None)
summarise = tracemask.component("summarise")(lambda question: question.upper())
{}
def save(text):
    file = libc.open(b"notes", 0o2101, 0o600)
    libc.write(file, text.encode() + b"\\n", len(text) + 1)
    libc.close(file)
def answer(question):
    save(summarise(question))
    return question
"""


def test_an_audit_goes_on_once_the_entrys_write_is_moved_into_a_component():
    Path("cases.jsonl").write_text("".join(f'"question {n}"\n' for n in range(8)))

    def audit():
        return command("audit", "app.py:answer", "--inputs", "cases.jsonl")

    Path("app.py").write_text(WRITES_BY_DESCRIPTOR.format(""))
    refused = [audit(), audit()]
    before = Path("notes").read_text().splitlines()
    Path("app.py").write_text(WRITES_BY_DESCRIPTOR.format("@tracemask.component"))
    done = audit()

    assert all("move it into a component" in each.stderr for each in refused)
    assert (len(before), done.returncode) == (3, 0), done.stderr
    assert sorted(Path("notes").read_text().splitlines()) == [f"QUESTION {n}" for n in range(8)]


@pytest.mark.parametrize(("file", "is_the_steps"), [("notes/part-2", True), ("ledger", False)])
def test_a_native_threads_write_is_a_steps_only_where_the_step_wrote(file, is_the_steps):
    Path("notes").mkdir()
    libc = ctypes.CDLL(None)

    @component
    def save(text):
        libc.mkdir(b"notes/part-1", 0o700)

    def app(question):
        save(summarise(question))
        # `mkstemp` makes the file, on a thread that Python does not know.
        thread, name = ctypes.c_ulong(), ctypes.create_string_buffer(f"{file}.XXXXXX".encode())
        libc.pthread_create(ctypes.byref(thread), None, libc.mkstemp, name)
        libc.pthread_join(thread, None)

    [trace] = tracemask.record(app, QUESTIONS[:1])
    [root] = Store(".tracemask").each_span("trace_id = ? AND role = 'root'", [trace])

    assert (Attribute.UNSEEN not in root.attributes) is is_the_steps


def test_each_of_two_threads_of_one_name_is_followed(request):
    for write, _, peer in [through_a_deque(request), through_a_deque(request)]:

        def app(question, write=write):
            write(summarise(question))

        [trace] = tracemask.record(app, QUESTIONS[:1])

        assert peer in tracemask.replay(app, trace, mask={"summarise": "drop"}).reason


def with_a_fallback(write):
    def app(question):
        if not (summary := summarise(question)):
            write("no summary")
        return summary

    return app


@pytest.mark.parametrize("writer", [*NATIVE, *PROCESSES, under_uvloop, in_a_database_in_memory])
def test_a_path_that_no_recording_took_cannot_write(writer, request):
    write, read, peer = writer(request)
    app, before = with_a_fallback(write), read()
    [trace] = tracemask.record(app, QUESTIONS[:1])

    replay = tracemask.replay(app, trace, mask={"summarise": "drop"})

    assert (replay.status, read()) == ("blocked", before)
    assert peer in replay.reason
    write("the app's own")
    assert read() != before


@pytest.mark.parametrize("writer", NATIVE)
def test_without_the_kernel_replays_end_at_the_first_such_write(writer, request):
    write, _, peer = writer(request)
    app = with_a_fallback(write)

    with only_observing(), pytest.raises(tracemask.UsageError, match=f"wrote to {peer}"):
        tracemask.audit(app, QUESTIONS)


def test_a_file_that_is_allowed_by_name_is_written(witness, request):
    write, read, _ = in_parquet(request)

    def app(question):
        return write(summarise(question))

    [trace] = tracemask.record(app, QUESTIONS[:1])
    replay = tracemask.replay(app, trace, mask={"summarise": "drop"}, allow_tools=["file notes.*"])

    assert (replay.status, read()) == ("ok", [{"text": ""}])


def test_native_reads_need_no_flag(witness, request):
    import lancedb

    _, from_duckdb, _ = in_duckdb(request)
    _, from_parquet, _ = in_parquet(request)
    table = lancedb.connect("vectors").create_table("notes", [{"vector": [0.0], "text": "first"}])

    cursor = duckdb.connect()

    def app(question):
        summarise(question)
        cursor.execute("SELECT ?", [question])
        print("for the log", cursor.fetchall())
        return llm(f"{from_duckdb()} {from_parquet()} {table.search([1.0]).to_list()} {question}")

    assert tracemask.audit(app, QUESTIONS).verdicts["summarise"] != "unauditable"


def test_a_thread_that_outlasts_its_replay_stays_confined(request, monkeypatch):
    monkeypatch.setattr("tracemask._tracing.background._PATIENCE_SECONDS", 0.01)
    write, read, _ = in_parquet(request)
    go = threading.Event()

    def later():
        go.wait()
        with suppress(OSError):
            write("too late")

    app = with_a_fallback(lambda _: threading.Thread(target=later, name="late").start())
    [trace] = tracemask.record(app, QUESTIONS[:1])
    tracemask.replay(app, trace, mask={"summarise": "drop"})
    [late] = (thread for thread in threading.enumerate() if thread.name == "late")
    go.set()
    late.join()

    assert read() == [{"text": "first"}]


def test_a_native_thread_stays_confined_after_it_has_called_into_python():
    libc = ctypes.CDLL(None)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def in_c(_):
        with oversight.permitted(oversight.SEAM):  # as when it wakes an event loop
            pass
        libc.mkdir(b"made", 0o700)

    def write(_):
        libc.pthread_create(ctypes.byref(thread := ctypes.c_ulong()), None, in_c, None)
        libc.pthread_join(thread, None)

    [trace] = tracemask.record(app := with_a_fallback(write), QUESTIONS[:1])
    replay = tracemask.replay(app, trace, mask={"summarise": "drop"})

    assert (replay.status, Path("made").exists()) == ("blocked", False)


def test_a_thread_that_python_does_not_list_may_answer_the_parent_process():
    """As a worker of pytest-xdist does, in the middle of a test."""
    script = """
import _thread, os, tracemask
from tracemask import component

step, go, done = component("step")(str), _thread.allocate_lock(), _thread.allocate_lock()
go.acquire(), done.acquire()
channel = os.dup(1)
os.dup2(2, 1)
_thread.start_new_thread(lambda: (go.acquire(), os.write(channel, b"here"), done.release()), ())

def app(question):
    if not step(question):
        go.release(), done.acquire(timeout=5)

[trace] = tracemask.record(app, ["why"])
assert tracemask.replay(app, trace, {"step": "drop"}).status == "ok"
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"here"


def test_the_process_is_let_go_once_no_run_is_under_way():
    tracemask.record(summarise, QUESTIONS[:1])

    for _ in range(100):
        os.getppid()

    assert "TracerPid:\t0\n" in Path("/proc/thread-self/status").read_text()


def test_a_run_and_its_threads_keep_their_processors():
    seen = []

    def app(question):
        thread = threading.Thread(target=lambda: seen.append(os.sched_getaffinity(0)))
        thread.start()
        thread.join()
        seen.append(os.sched_getaffinity(0))

    before = os.sched_getaffinity(0)
    tracemask.record(app, QUESTIONS[:1])

    assert [*seen, os.sched_getaffinity(0)] == [before] * 3


def test_the_observer_takes_over_if_the_supervisor_dies(request):
    write, _, peer = in_parquet(request)
    app = with_a_fallback(write)
    [trace] = tracemask.record(app, QUESTIONS[:1])

    with only_observing():  # which starts another supervisor afterwards
        oversight._process.choose_witness(may_confine=True).stop()
        with pytest.raises(tracemask.UsageError, match=f"wrote to {peer}"):
            tracemask.replay(app, trace, mask={"summarise": "drop"})
