"""How fast `tracemask serve` makes spans queryable, beside only decoding them to JSON.

    python benchmarks/ingest.py [SPANS ...]      default: 100000 1000000

Each size gets a new collector and store. One client posts protobuf, 500 spans a request. The clock
runs from the first POST until a query from this process counts every span. Memory and CPU time are
read from /proc, so it needs Linux.
"""

import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from tracemask._pages.routes import routes
from tracemask_collector.store import Store

BATCH, TRACE = 500, 10
chance = random.Random(0)
WORDS = ["".join(chance.choices("etaoinshrdlcumwf", k=chance.randint(2, 9))) for _ in range(5000)]
PROSE = " ".join(chance.choices(WORDS, [1 / rank for rank in range(1, 5001)], k=4_000_000))


def message(role, length):
    start = chance.randrange(len(PROSE) - length)
    content = PROSE[start : start + length]
    return f'[{{"role":"{role}","parts":[{{"type":"text","content":"{content}"}}]}}]'


def template():
    """Traces of one agent span and nine model calls, in the GenAI conventions."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number in range(BATCH):
        span = spans.add(name="chat gpt-4o-mini")
        for key, value in {
            "gen_ai.input.messages": "",
            "gen_ai.output.messages": "",
            "gen_ai.operation.name": "chat" if number % TRACE else "invoke_agent",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o-mini",
        }.items():
            span.attributes.add(key=key).value.string_value = value
        span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = 180
        span.attributes.add(key="gen_ai.usage.output_tokens").value.int_value = 70
    return request, list(spans)


def requests(count):
    """The bodies, and one trace id out of each."""
    request, spans = template()
    bodies, trace_ids = [], []
    for _ in range(count // BATCH):
        for number, span in enumerate(spans):
            span.span_id = chance.randbytes(8)
            if number % TRACE:
                root = spans[number - number % TRACE]
                span.trace_id, span.parent_span_id = root.trace_id, root.span_id
            else:
                span.trace_id = chance.randbytes(16)
            span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
            span.attributes[0].value.string_value = message("user", 680)
            span.attributes[1].value.string_value = message("assistant", 280)
        bodies.append(request.SerializeToString())
        trace_ids.append(spans[0].trace_id.hex())
    return bodies, trace_ids


def decoding_rate(bodies):
    """The yardstick: each span's ids as hex and its attributes as JSON, stored nowhere."""
    start = time.process_time()
    for body in bodies:
        [resource_spans] = ExportTraceServiceRequest.FromString(body).resource_spans
        for span in resource_spans.scope_spans[0].spans:
            attributes = {p.key: p.value.string_value or p.value.int_value for p in span.attributes}
            _ = span.trace_id.hex(), span.span_id.hex(), span.name, json.dumps(attributes)
    return len(bodies) * BATCH / (time.process_time() - start)


def post(connection, body):
    while True:
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
        reply = connection.getresponse()
        reply.read()
        if reply.status != 503:
            assert reply.status == 200, reply.status
            return
        time.sleep(int(reply.headers["Retry-After"]))


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def ingest(bodies, store):
    line = [sys.executable, "-m", "tracemask", "serve", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen([*line, "--store", store.folder], stderr=subprocess.PIPE) as collector:
        try:
            address = re.search(r"http://(\S+)", collector.stderr.readline().decode())[1]
            connection = http.client.HTTPConnection(address)
            start, idle = time.perf_counter(), cpu_seconds(collector)
            for body in bodies:
                post(connection, body)
            while store.spool.pending():  # or the query would do the collector's work for it
                time.sleep(0.02)
            [row] = store.rows("SELECT count(*) AS spans FROM spans")
            seconds = time.perf_counter() - start
            assert row["spans"] == len(bodies) * BATCH
            return seconds, cpu_seconds(collector) - idle, peak_megabytes(collector)
        finally:
            collector.terminate()


def fetch_milliseconds(store, trace_id):
    start = time.perf_counter()
    assert len(store.spans("trace_id = ?", [trace_id])) == TRACE
    return (time.perf_counter() - start) * 1000


def page_milliseconds(store, trace_id):
    client = TestClient(Starlette(routes=routes(store)))
    paths = {"list": "traces", "search": "traces?q=absent", "trace": f"traces/{trace_id}"}
    for name, path in paths.items():
        times = [client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(3)]
        yield f"{name} {statistics.median(times) * 1000:.0f} ms"


def measure(count):
    bodies, trace_ids = requests(count)
    count = len(bodies) * BATCH
    yardstick = decoding_rate(bodies[:200])
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        seconds, cpu, peak = ingest(bodies, store)
        start = time.process_time()
        fetches = [fetch_milliseconds(store, trace) for trace in chance.choices(trace_ids, k=20)]
        fetch_cpu = (time.process_time() - start) * 1000 / len(fetches)
        pages = ", ".join(page_milliseconds(store, trace_ids[len(trace_ids) // 2]))
        disk = store.file.stat().st_size / 1e6
    rate = count / seconds
    print(f"{count:,} spans of {len(bodies[0]) // BATCH:,} bytes")
    print(f"  only decoding  {yardstick:,.0f} spans/s")
    print(f"  ingest         {rate:,.0f} spans/s, {rate / yardstick:.2f} of that")
    print(f"  collector      {cpu / count * 1e6:.0f} µs of CPU a span, at most {peak:,.0f} MB")
    print(f"  web pages      {pages}")
    print(f"  database       {disk:,.0f} MB")
    print(
        f"  fetch a trace  {statistics.median(fetches):.0f} ms, at worst {max(fetches):.0f} ms",
        end="",
    )
    print(f" ({fetch_cpu:.0f} ms of CPU)")
    return rate


if __name__ == "__main__":
    rates = [measure(int(size)) for size in sys.argv[1:] or (100_000, 1_000_000)]
    if len(rates) > 1:
        print(f"The last rate is {rates[-1] / rates[0]:.2f} of the first.")
