"""What `tracemask.apply` adds to a model call, beside what recording adds.

    python benchmarks/apply_overhead.py [--runs 20] [--rounds 60]

Times are CPU time of all threads, so a recording's export counts. Each way has its own process, and
they take turns; a figure is the median difference from the plain app. The plan removes no call: it
gives each request another model, and long ones cache marks.
The model is scripted, in a further process.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import httpx

import tracemask
from tracemask._tracing.instrument import flush
from tracemask_bite_proofs import ScriptedModel

MODEL, CHEAPER = "claude-sonnet-4-6", "claude-haiku-4-5"
RULES = "\n".join(f"Rule {n}: a refund of this kind takes {n % 9} days." for n in range(500))
TOOLS = [{"name": f"tool{n}", "input_schema": {"type": "object"}} for n in range(8)]
SHAPES = {
    "one short prompt": ("Be exact.", 1, []),
    "a chat": (RULES, 6, []),
    "an agent": (RULES, 12, TOOLS),
}
"""Each has a system prompt, a number of turns, and tools."""
OTHER_CUTS = ["section", "items", "rounds", "brief", "tool", "clip"]
WAYS = ("plain", "recording", "apply")
_orders = count(1000)


@cache
def client(address):
    return httpx.Client(base_url=address)


@tracemask.component
def talk(case):
    address, shape, order = case
    system, turns, tools = SHAPES[shape]
    said, replies = [], []
    for turn in range(turns):
        text = f"Part {turn} of order {order} is late. " * 20
        result = {"type": "tool_result", "tool_use_id": f"call{turn - 1}", "content": text}
        said.append({"role": "user", "content": [result] if tools and turn else text})
        body = {"model": MODEL, "max_tokens": 500, "system": system, "messages": said}
        reply = client(address).post(
            "/v1/messages", json=body | {"tools": tools} if tools else body
        )
        replies.append(reply.raise_for_status().json()["content"][0]["text"])
        use = {"type": "tool_use", "id": f"call{turn}", "name": "tool0", "input": {"of": order}}
        blocks = [{"type": "text", "text": replies[-1]}, use]
        said.append({"role": "assistant", "content": blocks if tools else replies[-1]})
    return replies


def write_plan(folder, address, shape):
    cases = [[address, shape, order] for order in range(16)]
    options = {"models": CHEAPER, "margin": 0.36, "keep": OTHER_CUTS}
    plan = tracemask.trim(talk, cases, store=folder / "trimmed", plan=folder / "plan", **options)
    return [cut.kind for cut in plan.cuts]


def start(way, folder):
    if way == "recording":
        tracemask.instrument(store=folder / "recorded")
    elif way == "apply":
        tracemask.apply(folder / "plan")


def microseconds(address, shape, runs):
    """For each model call."""
    begun = time.process_time()
    for _ in range(runs):
        talk([address, shape, next(_orders)])
    flush()
    return (time.process_time() - begun) / runs / SHAPES[shape][1] * 1e6


def measure(model, shape, runs, rounds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kinds = write_plan(folder, model.address, shape)
        pools = {
            way: stack.enter_context(
                ProcessPoolExecutor(1, get_context("spawn"), start, (way, folder))
            )
            for way in WAYS
        }

        def timed(way):
            model.requests.clear()
            taken = pools[way].submit(microseconds, model.address, shape, runs).result()
            asked = {request.body["model"] for request in model.requests}
            assert asked == {CHEAPER if way == "apply" else MODEL}, (way, asked)
            return taken

        times = [{way: timed(way) for way in WAYS} for _ in range(rounds + 1)][1:]
    recording, applying = (median(t[way] - t["plain"] for t in times) for way in WAYS[1:])
    print(f"{shape} ({', '.join(kinds)}): a call takes {median(t['plain'] for t in times):.0f} µs")
    print(f"  recording adds {recording:.0f}, apply {applying:.0f}: {applying / recording:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=20, help="of the app, in each round")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    with ScriptedModel(lambda request: request.last.partition(".")[0]) as model:
        for shape in SHAPES:
            measure(model, shape, options.runs, options.rounds)


if __name__ == "__main__":
    main()
