"""How the audit's own work grows with the number of stored traces.

    python benchmarks/scale.py [--http]

The app has 40 components. Twenty are live, fifteen dead, and five form two redundant groups. Half
of the live and dead ones call a scripted model: a function or, with --http, an HTTP client, whose
own work is then part of every replay.
"""

import sys
import tempfile
import time
from collections import Counter

import tracemask
from tracemask import component
from tracemask._llm.client import Chat

chat = Chat.offline("scripted", lambda prompt: (f"Noted: {prompt[-60:]}", 20, 10))
ask = chat.ask
if "--http" not in sys.argv:
    ask = component("scripted", kind="model")(lambda prompt, _: f"Noted: {prompt[-60:]}")


def step(name, calls_model):
    def work(text):
        return ask(f"{name} {text}", 16) if calls_model else f"{name} {text}"

    return component(name)(work)


live = [step(f"live{number}", number % 2) for number in range(20)]
dead = [step(f"dead{number}", number % 2) for number in range(15)]
groups = [
    [component(f"{group}{number}")(str.upper) for number in range(size)]
    for group, size in (("pair", 2), ("trio", 3))
]


def app(question):
    for unread in dead:
        unread(question)
    backed = [next(filter(None, [member(question) for member in group]), "") for group in groups]
    return [*backed, *(each(question) for each in live)]


def audit_over(traces):
    with tempfile.TemporaryDirectory() as store:
        tracemask.record(app, [f"question {number}" for number in range(traces)], store=store)
        wall, cpu = time.perf_counter(), time.process_time()
        report = tracemask.audit(app, store=store)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    verdicts = Counter(report.verdicts.values())
    assert verdicts == {"live": 20, "dead": 15, "redundant": 5}, verdicts
    assert len(report.removable) == 18
    print(f"{traces:,} traces: {wall:.1f} s ({cpu:.1f} s of CPU), {report.replays:,} replays")
    return wall


if __name__ == "__main__":
    hundred, thousand, ten_thousand = map(audit_over, (100, 1_000, 10_000))
    print(f"Ten times the traces: {thousand / hundred:.1f}x, then {ten_thousand / thousand:.1f}x")
