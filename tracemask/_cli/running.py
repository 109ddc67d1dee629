"""The commands `run`, `record` and `replay`."""

from __future__ import annotations

import runpy
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group
from rich.text import Text
from typer import Argument, Option

from tracemask._apps import stored_traces
from tracemask._apps.casefiles import CaseFileSettings, read_cases
from tracemask._apps.recorder import Recorded, Recorder
from tracemask._apps.workers import Workers
from tracemask._audit.settings import AuditSettings
from tracemask._cli import options, output
from tracemask._cli.flags import Flags, with_flags
from tracemask._cli.targets import load_app, name_or_function, quiet_frameworks
from tracemask._experiments.costs import spent_from
from tracemask._interventions.edits import offered
from tracemask._replay.api import idle_masks, open_store, replay_turn
from tracemask._replay.second_answers import ask_again, require_repeat
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.side_by_side import record_all
from tracemask._report import terminal
from tracemask._report.wording import counted, one_line, printable, spending
from tracemask._tracing.instrument import instrument
from tracemask_collector.errors import UsageError


def run(
    script: Annotated[str, Argument(help="A Python file or, with -m, a module.")],
    arguments: Annotated[list[str] | None, Argument(metavar="[ARGS]...")] = None,
    module: Annotated[bool, Option("-m", help="Run a module, as `python -m` does.")] = False,
    store: options.StoreFolder = None,
) -> None:
    """Run an unmodified script, and record what it does."""
    if not module and not Path(script).is_file():
        raise UsageError(f"There is no file {script}.")
    quiet_frameworks()
    instrument(store=store)
    sys.argv = [script, *(arguments or ())]
    sys.path.insert(0, str(Path.cwd() if module else Path(script).resolve().parent))
    if module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(script, run_name="__main__")


@with_flags(
    AuditSettings,
    CaseFileSettings,
    only="workers greedy max_spend prices allow_tools side_effects logs ignore "
    "input_keys input_column expected_column json_columns encoding",
)
def record(
    flags: Flags,
    target: options.Target,
    inputs: Annotated[Path, Option(metavar="FILE", help="The cases: JSONL, JSON, CSV or XLSX.")],
    store: options.StoreFolder = None,
    repeat: Annotated[
        int, Option(help="2 also stores a second answer, which writes nothing outside.")
    ] = 1,
) -> None:
    """Run an app on each case, and store the traces."""
    require_repeat(repeat)
    cases, settings = (
        read_cases(inputs, **flags.of(CaseFileSettings)),
        AuditSettings(**flags.of(AuditSettings)),
    )
    opened, budget, greedy = open_store(store), settings.new_budget(), settings.greedy
    with redirect_stdout(sys.stderr):
        app = load_app(target)
    digests = {stored_traces.digest_of(case.input) for case in cases}
    if settings.max_spend is not None:
        cases = stored_traces.unrecorded(cases, app, opened, greedy=greedy)
    done: list[Recorded] = []
    with output.working("The traces so far are stored.") as update:

        def show_progress(recorded: Recorded) -> None:
            done.append(recorded)
            update(f"Recording {len(done)} of {len(cases)}: {spending(spent_from(budget))}")

        workers = Workers(settings.workers or 1)
        recorder = Recorder(app, opened, workers, budget, greedy, settings.side_effects)
        record_all(recorder, cases, settings, show_progress, output.note)
        failures = []
        if repeat > 1:
            update("Asking for second answers")
            own = stored_traces.entries(opened, "app = ?", [app.name])
            latest = {e.input_digest: e.trace_id for e in own if e.input_digest in digests}
            trace_ids = {*latest.values(), *(recorded.trace_id for recorded in done)}
            failures = ask_again(app, opened, trace_ids, settings, budget, workers)
    spent = spending(spent_from(budget))
    print(f"Recorded {counted(len(done), 'trace')} of {app.name} ({spent}) in {opened.folder}.")
    if budget.out_of_money:
        output.note(f"Stopped, as {budget.out_of_money}. Run it again to resume.")
    elif failures:
        output.note(f"{counted(len(failures), 'input')} got no second answer: {failures[0]}.")
    errors = Counter(one_line(recorded.error, 160) for recorded in done if recorded.error)
    for error, count in errors.most_common(3):
        output.note(f"The app raised on {counted(count, 'input')}: {error}")
    raise typer.Exit(1 if done and errors.total() == len(done) else 0)


@with_flags(ReplaySettings)
def replay(
    flags: Flags,
    target: options.Target,
    trace: options.Trace,
    mask: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[=KIND]",
            help=f"{', '.join(offered())} or file.py:function. Default: null.",
        ),
    ] = None,
    store: options.StoreFolder = None,
) -> None:
    """Replay one trace with components masked, and show both answers."""
    opened = open_store(store)
    opened.require_traces()
    with redirect_stdout(sys.stderr):
        app = load_app(target)
        settings = ReplaySettings(**flags.of(ReplaySettings))
        budget = settings.new_budget()
        pairs = (
            text.rpartition("=")[::2] if "=" in text else (text, "null") for text in mask or ()
        )
        masks = {
            name: kind if kind.endswith(")") else name_or_function(kind) for name, kind in pairs
        }
        turn = replay_turn(app, trace, masks, opened, settings, budget)
    verdict = {True: "The outcome changed", False: "The outcome is the same", None: "Stopped"}
    remark = turn.reason or idle_masks(turn)
    summary = f"{verdict[turn.changed]}{f': {remark}' if remark else ''}."
    calls = spending(spent_from(budget), "new model call")
    output.show(
        Group(
            terminal.table(("Recorded", str(turn.condition)), [turn.shown()]),
            Text(),
            Text(printable(f"{summary} {calls}. Stored as {turn.played.trace_id[:12]}.")),
        )
    )
    raise typer.Exit(1 if turn.changed is None else 0)
