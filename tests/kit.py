"""What the tests share, whatever their framework."""

import linecache
import os
import re
import runpy
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import tracemask
from tracemask._apps.calling import App
from tracemask._apps.casefiles import read_cases
from tracemask._replay.api import open_store
from tracemask._tracing.patching import adapters
from tracemask._tracing.runs import Run
from tracemask._tracing.sampling import sampler
from tracemask_bite_proofs import ToolCall
from tracemask_bite_proofs import __main__ as proving
from tracemask_bite_proofs.bench import bench

ROOT = Path(__file__).parents[1]
FEW = [f"question {number}" for number in range(6)]
ENOUGH = [f"question {number}" for number in range(66)]
QUICK = {"threshold": 0.3, "confidence": 0.8}
"""Settings under which FEW inputs can show a component dead."""


def example(name):
    """The globals and the cases of examples/<name>.py."""
    file = ROOT / "examples" / f"{name}.py"
    assert "import tracemask" not in file.read_text()
    return runpy.run_path(file), read_cases(file.with_name(f"{file.stem}_cases.jsonl"))


def command(*arguments, **options):
    line = [sys.executable, "-m", "tracemask", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


@contextmanager
def collecting(*arguments, **environment):
    """`tracemask serve` on free ports. Yields the process and its URL."""
    line = [sys.executable, "-m", "tracemask", "serve", "--port", "0", "--grpc-port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen([*line, *arguments], **options) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        finally:
            process.kill()


def until(find, explain=lambda: "it did not happen", pause=0.05):
    """Waits for `find` to give something true, and returns that."""
    deadline = time.monotonic() + 180
    while not (found := find()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return found


def using(name):
    """A script that calls the tool once, then repeats what it was told."""

    def script(request):
        if request.tool_results:
            return f"Found {request.tool_results}"
        return ToolCall(name, {"query": request.last})

    return script


def spans(where="baseline_id IS NULL"):
    return open_store(None).spans(where, [])


def components():
    return {span.name for span in spans() if span.role == "component"}


def roots():
    return [span for span in spans() if span.role == "root"]


def tokens(stored):
    return sum((span.input_tokens or 0) + (span.output_tokens or 0) for span in stored)


def stored_bytes():
    """Of every file in the test's folder, which holds the store."""
    return b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())


def audited(app, inputs=FEW, **options):
    return tracemask.audit(app, inputs, **QUICK, **options)


def recorded(app, input="question 1"):
    """Records `app`, checks that it replays, and returns a function that replays it masked."""
    [trace] = tracemask.record(app, [input])
    unmasked = tracemask.replay(app, trace)
    assert (unmasked.status, unmasked.changed) == ("ok", False), (unmasked.reason, unmasked.answer)
    return lambda name, kind="null", **options: tracemask.replay(
        app, trace, {name: kind}, **options
    )


def moved_seams(adapter):
    """What the adapter's bite-proof says of them. Its probes take seconds, and are left out."""
    adapters.uninstall()
    with patch.object(proving, "entry_points", return_value=[]), bench() as on:
        failures = proving.prove(adapter, on)["failures"]
    return "\n".join(failure for failure in failures if "has moved" in failure)


def check_concurrent_runs(app, model, live, inputs=ENOUGH[:50]):
    """Fifty runs at once stay whole and apart. `live` is a component that the answer needs."""
    assert len(inputs) == 50
    traces = tracemask.record(app, inputs, workers=50)
    stored = spans()
    assert not [span.error for span in stored if span.error]
    shapes = {
        trace: Counter((span.path, span.name) for span in stored if span.trace_id == trace)
        for trace in traces
    }
    assert {span.trace_id for span in stored} == shapes.keys()
    assert all(shape == shapes[traces[0]] for shape in shapes.values())
    assert sum(span.model_calls for span in stored) == len(model.requests)
    assert tokens(stored) == model.tokens

    masks = [{live: "null"}, {}] * 4
    with ThreadPoolExecutor(len(masks)) as pool:
        replays = pool.map(lambda trace, mask: tracemask.replay(app, trace, mask), traces, masks)
    assert [replay.changed for replay in replays] == [True, False] * 4


def check_sampling(call, runs=30):
    """At a rate of a half, about half of the calls are stored, and each of those whole."""
    tracemask.instrument(store="all")
    answer = call()
    tracemask.instrument(sample=0.5)
    sampler.chance.seed(1)
    assert [call() for _ in range(runs)] == [answer] * runs
    whole = Counter(span.name for span in open_store("all").spans("true", []))
    kept = defaultdict(Counter)
    for span in spans():
        kept[span.trace_id][span.name] += 1
    assert 0.35 * runs < len(kept) < 0.7 * runs
    assert all(names == whole for names in kept.values())


def located():
    """Each recorded component's name, with the line of source that its location names."""
    found = {}
    for span in spans():
        if span.role == "component":
            file, _, line = span.attributes["tracemask.location"].rpartition(":")
            found[span.name] = linecache.getline(file, int(line)).strip()
    return found


def edited(app, edit, input="question 1"):
    """Runs `app` with `edit` made to each model request. Gives its spans and what each edit did."""
    results = []

    class Editing(Run):
        def edit_request(self, call, span):
            if has_no_http or not call.defers:
                results.extend(call.edit_request([edit]) or [None])

    has_no_http = "OPENAI_BASE_URL" not in os.environ
    adapters.install()
    runner = App(app)
    run = Editing(lambda _: None, runner.entry)
    assert runner.run(run, input) is None
    return run.spans, results
