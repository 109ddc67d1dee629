"""How an audit's time and memory grow with the app, and what `workers="auto"` saves.

    python benchmarks/growth.py components | prompts | turns | waiting

The model is a scripted function. Each audit runs in a process of its own.
"""

import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import tracemask
from tracemask import component

WORDS = [f"word{number}" for number in range(3000)]


def document(question, kilobytes):
    """Made anew each time, so that the app itself holds none."""
    paragraph = " ".join(random.Random(question).choices(WORDS, k=2300))
    return " ".join(f"{n} {paragraph}" for n in range(kilobytes // 20 + 1))[: kilobytes * 1000]


def build(components=4, kilobytes=2, turns=0, seconds=0):
    @component(kind="model")
    def model(messages):
        time.sleep(seconds)
        return f"On {messages[0][:60]}, after {len(messages)} messages"

    def note_taker(name):
        return component(name)(lambda question, text: model([f"{name} {question}", text]))

    plan, write, *unread = map(note_taker, ["plan", "write", *map(str, range(components - 2))])
    think = component("think")(lambda history: model(history))
    look = component("look", kind="tool", side_effects=False)(lambda text, n: f"{n} {text[:500]}")

    def pipeline(question):
        text = document(question, kilobytes)
        for step in unread:
            step(question, text)
        return write(plan(question, text), text)

    def agent(question):
        text, history = document(question, kilobytes), [question]
        for turn in range(turns):
            history = [*history, think(history), look(text, turn)]
        return think(history)

    return agent if turns else pipeline


def audit(inputs=100, workers=1, **size):
    questions = [f"question {number}" for number in range(inputs)]
    with tempfile.TemporaryDirectory() as store:
        wall, cpu = time.perf_counter(), time.process_time()
        report = tracemask.audit(build(**size), questions, store=store, workers=workers)
    assert report.valid
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "replays": report.replays,
        "verdicts": report.verdicts,
    }


def measured(**case):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = pool.submit(audit, **case).result()
    print(case, *(f"{name} {value:.0f}" for name, value in found.items() if name != "verdicts"))
    return found


COMPARISONS = {
    "components": ("cpu", {"components": 10}, {"components": 100}),
    "prompts": ("megabytes", {"kilobytes": 200}, {"kilobytes": 200, "inputs": 300}),
    "turns": ("megabytes", {"turns": 50}, {"turns": 50, "inputs": 300}),
    "waiting": (
        "wall",
        {"seconds": 1, "inputs": 65, "workers": "auto"},
        {"seconds": 1, "inputs": 65},
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or COMPARISONS:
        measure, *cases = COMPARISONS[name]
        first, second = (measured(**case) for case in cases)
        assert name == "components" or first["verdicts"] == second["verdicts"]
        print(f"{name}: {second[measure] / first[measure]:.2f} times the {measure}")
