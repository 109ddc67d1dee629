"""Audits generated apps, and holds `removable` to what really deleting each step does.

    python benchmarks/generated_apps.py [COUNT] [FIRST_SEED]

An app is recorded on ordinary questions alone. A step is needed if, without it, anything that can
be seen from outside differs on fresh questions that reach every branch, with every service up.
The proposed steps are also deleted together.
"""

import io
import logging
import os
import random
import runpy
import sqlite3
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, closing, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from app_parts import RARE, design, source

import tracemask

RECORDED = [f"where is order {number}?" for number in range(100, 106)]
FRESH = [f"{word} and order {number}?" for word in ("what", *RARE) for number in (200, 201, 200)]
COLD_EVERY = 5
"""The other apps are given as closures, which are rehearsed in the audit's own process."""


@dataclass
class Result:
    seed: int
    is_graph: bool
    unsafe: list[str]
    missed: list[str]
    found: list[str]
    needed: list[str]
    wrote: bool
    was_cold: bool


def unnamed(app):
    return lambda question: app(question)


def written(folder):
    file, rows = folder / "leads.txt", []
    if (folder / "shop.db").exists():
        with closing(sqlite3.connect(folder / "shop.db")) as db:
            rows = db.execute("SELECT * FROM notes").fetchall()
    return file.exists() and file.read_text(), rows


def behaviour(text):
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "variant.py")).write_text(
            text.replace("HEALTHY = False", "HEALTHY = 1")
        )
        app, answers = runpy.run_path(str(file)), []
        for question in FRESH:
            try:
                answers.append(app["answer"](question))
            except Exception as error:
                answers.append(type(error).__name__)
        kept = (app["STATE"], list(app["JOBS"].queue), app["SEEN"], app["CHUNKS"])
        return answers, kept, written(Path(scratch))


def examine(seed):
    plan = design(random.Random(seed))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), redirect_stdout(io.StringIO()):
        whole = behaviour(source(plan))
        needed = [name for name in plan.parts if behaviour(source(plan, [name])) != whole]
        Path(f"app_{seed}.py").write_text(source(plan))
        sys.path.insert(0, scratch)
        try:
            app = import_module(f"app_{seed}").answer
            if seed % COLD_EVERY:
                app = unnamed(app)
            tracemask.record(app, RECORDED)
            before = written(Path(scratch))
            report = tracemask.audit(app, threshold=0.3, confidence=0.8)
            wrote = written(Path(scratch)) != before
        finally:
            sys.path.remove(scratch)
            del sys.modules[f"app_{seed}"]
        waste, gone = plan.parts.keys() - needed, set(report.removable)
        is_same = behaviour(source(plan, gone)) == whole
    unsafe = sorted(gone - waste if is_same else gone)
    missed, found = sorted(waste - gone), sorted(waste & gone)
    was_cold = report.rehearsal == "fresh process"
    return Result(seed, plan.is_graph, unsafe, missed, found, needed, wrote, was_cold)


def main(count=500, first=0):
    totals, missed = Counter(), Counter()
    logging.getLogger("tracemask").setLevel("ERROR")  # each recording says what it wrote
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for result in pool.map(examine, range(first, first + count)):
            if result.unsafe or result.wrote or result.missed:
                print(result, flush=True)
            totals.update(
                {name: len(getattr(result, name)) for name in ("unsafe", "found", "needed")}
            )
            totals.update(wrote=result.wrote, graphs=result.is_graph, cold=result.was_cold)
            missed.update(name.partition("_")[0] for name in result.missed)
    waste = totals["found"] + missed.total()
    print(f"{count} apps, {totals['graphs']} in LangGraph; {totals['cold']} rehearsed cold")
    print(f"unsafe removals: {totals['unsafe']} of {totals['needed']} needed steps")
    print(f"apps written to by the audit: {totals['wrote']}")
    print(
        f"waste found: {totals['found']} of {waste}, {totals['found'] / waste:.1%}; missed {missed}"
    )
    sys.exit(bool(totals["unsafe"] or totals["wrote"] or totals["found"] < 0.9 * waste))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
