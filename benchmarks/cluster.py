"""An audit on a local Dask cluster beside the same audit in one process.

python benchmarks/cluster.py [--inputs 66] [--workers 2] [--threads 2] [--latency 0.25]
"""

import argparse
import importlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

import tracemask
from tracemask_bite_proofs import ScriptedModel

APP = """
import os, httpx
from tracemask import component

client = httpx.Client()

def ask(prompt):
    body = {"model": "m", "temperature": 0, "messages": [{"role": "user", "content": prompt}]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]

@component
def facts(question):
    return ask(f"List facts on {question}")

@component
def tone(question):
    return ask(f"Pick a tone for {question}")

@component
def critic(draft):
    return ask(f"Criticise {draft}")

def answer(question):
    draft = ask(f"{tone(question)}\\n{facts(question)}")
    critic(draft)
    return draft
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=66)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--latency", type=float, default=0.25, help="seconds per model call")
    options = parser.parse_args()
    latency = 0.0

    def script(request):
        time.sleep(latency)
        return "On " + request.text.splitlines()[-1]  # so `tone` is read, and changes nothing

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        os.environ["OPENAI_BASE_URL"] = model.url
        Path(folder, "briefing.py").write_text(APP)
        sys.path.insert(0, folder)
        app = importlib.import_module("briefing").answer
        recorded = Path(folder, "recorded")
        tracemask.record(app, [f"topic {n}" for n in range(options.inputs)], store=recorded)
        tracemask.audit(app, ["one"], store=Path(folder, "warm"))  # caches the bite-proofs
        latency = options.latency

        def measure(name: str, **settings) -> dict[str, str]:
            store = shutil.copytree(recorded, Path(folder, name))
            model.requests.clear()
            started = time.perf_counter()
            report = tracemask.audit(app, store=store, **settings)
            seconds = time.perf_counter() - started
            print(f"{name:10} {seconds:6.1f} s  {len(model.requests)} model calls", report.verdicts)
            return report.verdicts

        local = measure("local")
        measure("threads", workers=options.workers * options.threads)
        with LocalCluster(
            n_workers=options.workers,
            threads_per_worker=options.threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster:
            assert measure("cluster", scheduler=cluster.scheduler_address) == local


if __name__ == "__main__":
    main()
