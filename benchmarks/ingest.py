"""How fast `tracemask serve` makes spans queryable, beside only decoding them to JSON.

    python benchmarks/ingest.py [SPANS ...] [VOCABULARY ...]      default: 100000, and all

Each run gets a new collector and store. One client posts protobuf, 500 spans a request, each on a
new connection. The clock runs from the first POST until `tracemask sql`, called in this process,
counts every span. CPU time is the collector's and that command's. It needs Linux, for /proc.
"""

import contextlib
import functools
import http.client
import io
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

from tracemask._cli.commands import app_for
from tracemask._pages.routes import site
from tracemask_collector.otlp import write_pairs
from tracemask_collector.store import Store

BATCH, TRACE, TEXT = 500, 10, 1200
COMMAND = app_for(["sql"])
MODEL = "gpt-4o-mini"
GENAI_CALL = {
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.input_tokens": 300,
    "gen_ai.usage.output_tokens": 300,
}
chance = random.Random(0)
WORDS = ["".join(chance.choices("etaoinshrdlcumwf", k=chance.randint(2, 9))) for _ in range(5000)]
PROSE = " ".join(chance.choices(WORDS, [1 / rank for rank in range(1, 5001)], k=4_000_000))


def prose():
    start = chance.randrange(len(PROSE) - TEXT)
    return PROSE[start : start + TEXT]


def message(role):
    return f'[{{"role":"{role}","parts":[{{"type":"text","content":"{prose()}"}}]}}]'


def genai(is_root):
    said = {
        "gen_ai.operation.name": "invoke_agent" if is_root else "chat",
        "gen_ai.input.messages": message("user"),
        "gen_ai.output.messages": message("assistant"),
    }
    return said if is_root else said | GENAI_CALL


def openinference(is_root):
    said = {"input.value": prose(), "output.value": prose()}
    if is_root:
        return said | {"openinference.span.kind": "CHAIN"}
    tokens = {"llm.token_count.prompt": 300, "llm.token_count.completion": 300}
    return said | {"openinference.span.kind": "LLM", "llm.model_name": MODEL} | tokens


def openllmetry(is_root):
    if is_root:
        return {
            "traceloop.span.kind": "workflow",
            "traceloop.entity.name": "answer",
            "traceloop.entity.input": json.dumps({"args": [prose()], "kwargs": {}}),
            "traceloop.entity.output": json.dumps(prose()),
        }
    return GENAI_CALL | {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": prose(),
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": prose(),
    }


def monocle(is_root):
    said = {
        "monocle_apptrace.version": "0.6.6",
        "span.type": "workflow" if is_root else "inference",
        "data.input": {"input": prose()},
        "data.output": {"response": prose()},
    }
    model = {"entity.2.type": f"model.llm.{MODEL}", "entity.2.name": MODEL}
    tokens = {"metadata": {"prompt_tokens": 300, "completion_tokens": 300}}
    return said if is_root else said | model | tokens


def own(is_root):
    said = {
        "tracemask.name": "answer" if is_root else "ask",
        "tracemask.kind": "step" if is_root else "model",
        "tracemask.role": "root" if is_root else "component",
        "tracemask.input": json.dumps(prose()),
        "tracemask.output": json.dumps(prose()),
    }
    return said if is_root else said | GENAI_CALL | {"tracemask.model_calls": 1}


# Each gives a span's attributes. A dict among them is an event.
VOCABULARIES = {each.__name__: each for each in (genai, openinference, openllmetry, monocle, own)}


def requests(count, vocabulary):
    """The bodies, of traces with a root and nine model calls, and one trace id out of each."""
    bodies, trace_ids = [], []
    for _ in range(count // BATCH):
        request = ExportTraceServiceRequest()
        spans = request.resource_spans.add().scope_spans.add().spans
        for _ in range(BATCH // TRACE):
            trace_id, root_id, now = chance.randbytes(16), chance.randbytes(8), time.time_ns()
            for number in reversed(range(TRACE)):  # the root ends last
                span = spans.add(
                    trace_id=trace_id,
                    span_id=chance.randbytes(8) if number else root_id,
                    parent_span_id=root_id if number else b"",
                    name="chat" if number else "answer",
                    start_time_unix_nano=now + number * 1000,
                    end_time_unix_nano=now + (number or TRACE) * 1000 + 900,
                )
                for key, value in vocabulary(number == 0).items():
                    if isinstance(value, dict):
                        write_pairs(span.events.add(name=key).attributes, value)
                    else:
                        write_pairs(span.attributes, {key: value})
        bodies.append(request.SerializeToString())
        trace_ids.append(trace_id.hex())
    return bodies, trace_ids


def pairs(attributes):
    return {p.key: p.value.string_value or p.value.int_value for p in attributes}


def decoding_rate(bodies, has_events):
    """The yardstick: each span's ids as hex and its attributes as JSON, stored nowhere."""
    start = time.process_time()
    for body in bodies:
        [resource_spans] = ExportTraceServiceRequest.FromString(body).resource_spans
        for span in resource_spans.scope_spans[0].spans:
            attributes = {p.key: p.value.string_value or p.value.int_value for p in span.attributes}
            if has_events:
                attributes["events"] = {e.name: pairs(e.attributes) for e in span.events}
            _ = span.trace_id.hex(), span.span_id.hex(), span.name, json.dumps(attributes)
    return len(bodies) * BATCH / (time.process_time() - start)


def post(address, body):
    while True:
        with contextlib.closing(http.client.HTTPConnection(address)) as client:
            client.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
            reply = client.getresponse()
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


def sql(store, query):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        COMMAND(["sql", query, "--json", "--store", str(store.folder)], standalone_mode=False)
    return json.loads(printed.getvalue())[0]


def ingest(bodies, store):
    line = [sys.executable, "-m", "tracemask", "serve", "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen([*line, "--store", store.folder], stderr=subprocess.PIPE) as collector:
        try:
            address = re.search(r"http://(\S+)", collector.stderr.readline().decode())[1]
            start, idle = time.perf_counter(), cpu_seconds(collector)
            for body in bodies:
                post(address, body)
            while store.spool.pending():  # or the query would do the collector's work for it
                time.sleep(0.02)
            asked = time.process_time()
            row = sql(store, "SELECT count(*) AS spans, sum(model_calls) AS calls FROM spans")
            seconds = time.perf_counter() - start
            cpu = cpu_seconds(collector) - idle + time.process_time() - asked
            assert row["spans"] == len(bodies) * BATCH == row["calls"] * TRACE / (TRACE - 1)
            return seconds, cpu, peak_megabytes(collector)
        finally:
            collector.terminate()


def fetch_milliseconds(store, trace_id):
    start = time.perf_counter()
    assert len(store.spans("trace_id = ?", [trace_id])) == TRACE
    return (time.perf_counter() - start) * 1000


def page_milliseconds(store, trace_id):
    client = TestClient(Starlette(routes=site(store).routes))
    paths = {"list": "traces", "search": "traces?q=absent", "trace": f"traces/{trace_id}"}
    for name, path in paths.items():
        times = [client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(3)]
        yield f"{name} {statistics.median(times) * 1000:.0f} ms"


def measure(count, name):
    bodies, trace_ids = requests(count, VOCABULARIES[name])
    count = len(bodies) * BATCH
    decode = functools.partial(decoding_rate, bodies[:200], has_events=name == "monocle")
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        before = decode()
        seconds, cpu, peak = ingest(bodies, store)
        yardstick = statistics.harmonic_mean([before, decode()])  # a shared machine's pace drifts
        start = time.process_time()
        fetches = [fetch_milliseconds(store, trace) for trace in chance.choices(trace_ids, k=20)]
        fetch_cpu = (time.process_time() - start) * 1000 / len(fetches)
        pages = ", ".join(page_milliseconds(store, trace_ids[len(trace_ids) // 2]))
        disk = store.file.stat().st_size / 1e6
    rate = count / seconds
    print(f"{name}: {count:,} spans of {len(bodies[0]) // BATCH:,} bytes")
    print(f"  only decoding  {yardstick:,.0f} spans/s")
    print(f"  ingest         {rate:,.0f} spans/s, {rate / yardstick:.2f} of that")
    print(f"  by CPU time    {count / cpu:,.0f} spans/s, {count / cpu / yardstick:.2f} of that")
    print(f"  collector      at most {peak:,.0f} MB")
    print(f"  web pages      {pages}")
    print(f"  database       {disk:,.0f} MB")
    print(
        f"  fetch a trace  {statistics.median(fetches):.0f} ms, at worst {max(fetches):.0f} ms",
        end="",
    )
    print(f" ({fetch_cpu:.0f} ms of CPU)")
    return rate


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:] if word.isdigit()] or [100_000]
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or VOCABULARIES:
        rates = [measure(size, name) for size in sizes]
        if len(rates) > 1:
            print(f"The last rate is {rates[-1] / rates[0]:.2f} of the first.")
