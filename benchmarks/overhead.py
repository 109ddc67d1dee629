"""What recording costs an app, beside opentelemetry-instrumentation-langchain.

    pip install '.[langchain]' 'opentelemetry-instrumentation-langchain==0.62.*'
    python benchmarks/overhead.py [--runs 30] [--rounds 60] [--memory-runs 100000]

Times are CPU time of all threads, so the export counts. Each tracer has its own process, and they
take turns; a figure is the median difference from no tracer. Ours includes encoding and writing to
the spool, or posting to a receiver in another process. The other tracer's spans are given to an
exporter that discards them.
"""

import argparse
import os
import shutil
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from langchain_core.runnables import RunnableLambda, RunnableSequence
from pairs import added, sampling_rarely

import tracemask
from tracemask._tracing.instrument import flush

STEPS = 10
_RECEIVER = "OVERHEAD_RECEIVER"
QUESTION = {"question": "Why is the sky blue, and why are sunsets red? " * 4, "step": 0}


def chain_of_steps(count, sequence=RunnableSequence, function=RunnableLambda):
    def step(state):
        return {**state, "step": state["step"] + 1}

    steps = [function(step, name=f"step{n}") for n in range(count)]
    return sequence(*steps) if count > 1 else steps[0]


def nothing(_store):
    return lambda: None


def ours(store, **settings):
    counts = tracemask.instrument(store=store, **settings)

    def finish():
        flush()
        assert counts.exported and not counts.dropped, counts

    return finish


def ours_over_http(_store):
    return ours(None, endpoint=os.environ[_RECEIVER])


def theirs(_store):
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        spans = 0

        def export(self, spans):
            self.spans += len(spans)
            return SpanExportResult.SUCCESS

    provider, exporter = TracerProvider(), Discard()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=100_000))
    LangchainInstrumentor().instrument(tracer_provider=provider)

    def finish():
        provider.force_flush()
        assert exporter.spans

    return finish


TRACERS = {
    "no tracer": nothing,
    "opentelemetry-instrumentation-langchain": theirs,
    "tracemask": ours,
    "tracemask, over HTTP": ours_over_http,
}


def microseconds(work, runs, finish=lambda: None):
    start = time.process_time()
    work(runs)
    finish()
    return (time.process_time() - start) / runs * 1e6


def repeat(function, arguments, runs):
    for _ in range(runs):
        function(*arguments)


@cache
def traced_chain(tracer, store):
    finish = TRACERS[tracer](store)  # first, or the method below would be the unpatched one
    work = partial(repeat, chain_of_steps(STEPS).invoke, [QUESTION])
    microseconds(work, 20, finish)
    return work, finish


def chain_round(tracer, store, runs):
    work, finish = traced_chain(tracer, store)
    return microseconds(work, runs, finish)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.end_headers()


def on_chain(store, runs, rounds):
    with ExitStack() as stack:
        receiver = stack.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        stack.callback(receiver.shutdown)
        os.environ[_RECEIVER] = f"http://127.0.0.1:{receiver.server_port}"
        pools = {name: stack.enter_context(own_process()) for name in TRACERS}
        times = [
            {name: pools[name].submit(chain_round, name, store, runs).result() for name in pools}
            for _ in range(rounds)
        ]
    plain = median(each["no tracer"] for each in times)
    extra = {name: median(t[name] - t["no tracer"] for t in times) for name in TRACERS}
    best = {name: min(each[name] for each in times) for name in TRACERS}
    return plain, extra, {name: best[name] - best["no tracer"] for name in TRACERS}


def unsampled(steps, rounds):
    """Per call. The chains are made of subclasses, which keep the `invoke` that they find."""
    import opentelemetry.baggage  # noqa: F401 - as in an app whose baggage must be looked at

    def chain():
        classes = (RunnableSequence, RunnableLambda)
        kept = [type(cls.__name__, (cls,), {"invoke": cls.invoke}) for cls in classes]
        return chain_of_steps(steps, *kept)

    plain, calls = chain(), steps + (steps > 1)
    with sampling_rarely():
        return added(chain().invoke, plain.invoke, [QUESTION], rounds, runs=1) / calls


def resident_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def memory(runs):
    """Resident memory after each tenth of the runs. One run in ten raises."""
    lookup = tracemask.component("lookup", kind="tool")(lambda number: 1 / (number % 10))
    write = tracemask.component("write")(lambda text, value: f"{text} {value}")
    app = tracemask.component("app")(lambda number: write(QUESTION["question"], lookup(number)))
    sizes = []
    with tempfile.TemporaryDirectory() as store:
        counts = tracemask.instrument(store=store)
        for _ in range(10):
            for number in range(runs // 10):
                with suppress(ZeroDivisionError):
                    app(number)
            flush()
            shutil.rmtree(Path(store, "spool"))
            sizes.append(resident_megabytes())
        tracemask.uninstrument()
    return sizes, counts


def own_process():
    return ProcessPoolExecutor(1, get_context("spawn"))


def apart(function, *arguments):
    with own_process() as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=30, help="of the chain, in each round")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--memory-runs", type=int, default=100_000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as store:
        plain, extra, least = on_chain(store, options.runs, options.rounds)
    print(f"A chain of {STEPS} steps takes {plain:.0f} microseconds. A tracer adds:")
    for name in list(TRACERS)[1:]:
        print(f"  {name}: {extra[name]:.0f} ({extra[name] / (STEPS + 1):.1f} a call)")
    other = extra["opentelemetry-instrumentation-langchain"]
    for name in list(TRACERS)[2:]:
        at_best = least[name] / least["opentelemetry-instrumentation-langchain"]
        print(f"  Ratio for {name}: {extra[name] / other:.2f} ({at_best:.2f} in the best rounds)")
    print("An unsampled call adds:")
    for label, steps in (("in the chain, on average", STEPS), ("a lone step", 1)):
        cost = apart(unsampled, steps, options.runs * options.rounds)
        print(
            f"  {label}: {cost:.1f} ({cost / other * (STEPS + 1):.3f} of the other tracer's span)"
        )

    megabytes, counts = apart(memory, options.memory_runs)
    print(f"Resident MB after each tenth of {options.memory_runs:,} runs:")
    print(" ", *(f"{size:.1f}" for size in megabytes))
    print(f"  {counts.exported:,} spans exported, {counts.dropped:,} dropped")


if __name__ == "__main__":
    main()
