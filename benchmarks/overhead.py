"""What recording costs an app, beside opentelemetry-instrumentation-langchain.

    pip install '.[langchain]' 'opentelemetry-instrumentation-langchain==0.62.*'
    python benchmarks/overhead.py [--runs 30] [--rounds 60] [--memory-runs 100000]

Times are CPU time of all threads, so the export counts. Each tracer has its own process, and they
take turns; a figure is the median difference from no tracer. Ours includes encoding and writing to
the spool. The other tracer's spans are given to an exporter that discards them.
"""

import argparse
import asyncio
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import tracemask
from tracemask._tracing.instrument import flush

STEPS = 10
QUESTION = {"question": "Why is the sky blue, and why are sunsets red? " * 4, "step": 0}
RARELY = 1e-12  # 0 would take a shorter way than real sampling does


def chain_of_steps():
    from langchain_core.runnables import RunnableLambda, RunnableSequence

    def step(state):
        return {**state, "step": state["step"] + 1}

    return RunnableSequence(*(RunnableLambda(step, name=f"step{n}") for n in range(STEPS)))


def nothing(_store):
    return lambda: None


def ours(store, sample=1.0):
    counts = tracemask.instrument(store=store, sample=sample)

    def finish():
        flush()
        assert not counts.dropped and bool(counts.exported) == (sample == 1), counts

    return finish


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
}


def microseconds(work, runs, finish=lambda: None):
    start = time.process_time()
    work(runs)
    finish()
    return (time.process_time() - start) / runs * 1e6


def repeat(function, arguments, runs):
    for _ in range(runs):
        function(*arguments)


def repeat_async(function, arguments, runs):
    async def loop():
        for _ in range(runs):
            await function(*arguments)

    asyncio.run(loop())


@cache
def traced_chain(tracer, store):
    finish = TRACERS[tracer](store)  # first, or the method below would be the unpatched one
    work = partial(repeat, chain_of_steps().invoke, [QUESTION])
    microseconds(work, 20, finish)
    return work, finish


def chain_round(tracer, store, runs):
    work, finish = traced_chain(tracer, store)
    return microseconds(work, runs, finish)


def on_chain(store, runs, rounds):
    with ExitStack() as stack:
        pools = {name: stack.enter_context(own_process()) for name in TRACERS}
        times = [
            {name: pools[name].submit(chain_round, name, store, runs).result() for name in pools}
            for _ in range(rounds)
        ]
    plain = median(each["no tracer"] for each in times)
    return plain, {name: median(t[name] - t["no tracer"] for t in times) for name in TRACERS}


def on_unsampled_chain(store, rounds):
    """Per call, of the chain or a step. In one process, since two differ by more than this."""
    chain = chain_of_steps()

    def timed():
        work = partial(repeat, chain.invoke, [QUESTION])
        work(3)
        return microseconds(work, 5)

    def added():
        plain = timed()
        ours(store, RARELY)
        traced = timed()
        tracemask.uninstrument()
        return traced - plain

    return median(added() for _ in range(rounds)) / (STEPS + 1)


def on_functions(store, runs, rounds):
    # As in an app that uses OpenTelemetry, where the baggage must be looked at.
    import opentelemetry.baggage  # noqa: F401

    def answer(question, user=None, language=None):
        return question

    async def answer_async(question):
        return question

    def added(loop, function, *arguments):
        plain = partial(loop, function, arguments)
        traced = partial(loop, tracemask.component(function), arguments)
        return median(microseconds(traced, runs) - microseconds(plain, runs) for _ in range(rounds))

    ours(store, RARELY)
    entry = tracemask.component(repeat)
    entry(answer, [], 0)
    return {
        "an outermost component": added(repeat, answer, "why"),
        "the same, with three arguments": added(repeat, answer, "why", "ada", "en"),
        "the same, async": added(repeat_async, answer_async, "why"),
        "a component inside one": added(entry, answer, "why"),
    }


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
        plain, extra = on_chain(store, options.runs, options.rounds)
        unsampled = apart(on_functions, store, 50 * options.runs, options.rounds)
        unsampled["a call in the chain"] = apart(on_unsampled_chain, store, 2 * options.rounds)
    print(f"A chain of {STEPS} steps takes {plain:.0f} microseconds. A tracer adds:")
    for name in list(TRACERS)[1:]:
        print(f"  {name}: {extra[name]:.0f} ({extra[name] / (STEPS + 1):.1f} a call)")
    print(f"  Ratio: {extra['tracemask'] / extra['opentelemetry-instrumentation-langchain']:.2f}")
    print("An unsampled call adds, in microseconds:")
    for label, cost in unsampled.items():
        print(f"  {label}: {cost:.1f}")

    megabytes, counts = apart(memory, options.memory_runs)
    print(f"Resident MB after each tenth of {options.memory_runs:,} runs:")
    print(" ", *(f"{size:.1f}" for size in megabytes))
    print(f"  {counts.exported:,} spans exported, {counts.dropped:,} dropped")


if __name__ == "__main__":
    main()
