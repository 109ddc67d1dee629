"""The command `certify`."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.text import Text
from typer import Option

from tracemask._audit.settings import AuditSettings
from tracemask._cli import options, output
from tracemask._cli.flags import Flags, with_flags
from tracemask._exam import marking, script, sitting
from tracemask._exam.inputs import COUNT
from tracemask._exam.marking import Marks
from tracemask._llm.client import Chat
from tracemask._report import terminal
from tracemask._report.files import require_writable
from tracemask._report.report import Report
from tracemask._report.wording import counted, printable
from tracemask_collector.store import Store


@with_flags(AuditSettings, only="budget replicate workers")
def certify(
    flags: Flags,
    live: options.Live = False,
    model: options.LiveModel = None,
    size: Annotated[int, Option("--size", min=1, max=COUNT, help="Inputs per system.")] = COUNT,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep the traces there, to resume or to look.")
    ] = None,
    json_file: options.JsonFile = None,
) -> None:
    """Audit seven systems with planted waste, and mark the verdicts against a sealed truth."""
    require_writable(json_file)
    is_live = live or model is not None
    chat = Chat.at(model) if is_live else Chat.offline("scripted", script.complete)
    settings = AuditSettings(**flags.of(AuditSettings))
    with tempfile.TemporaryDirectory() as scratch, output.auditing() as on_progress:
        reports = sitting.sit(chat, Store(store or scratch), settings, size, on_progress)
    marks = marking.mark({system: report.verdicts for system, report in reports.items()})
    halves = [_mark_half(reports, half) for half in range(2 * settings.replicate)]
    recording = sum(report.total.model_calls for report in reports.values())
    spent = sum(report.new_model_calls for report in reports.values())
    if json_file != output.STANDARD_OUTPUT:
        source = f"the model {chat.model}" if is_live else "a scripted model"
        calls = f"{counted(spent, 'new model call')}, beyond the {recording:,} of the recordings"
        output.show(Group(*_lines(marks, halves, reports, f"{calls}, on {source}.")))
    if json_file:
        result = marks.model_dump() | {
            "halves": [half.model_dump() for half in halves],
            "new_model_calls": spent,
            "recorded_model_calls": recording,
            "model": chat.model,
            "seal": marking.SEAL,
        }
        output.write(json_file, json.dumps(result, indent=2) + "\n")
    is_valid = all(report.valid for report in reports.values())
    raise typer.Exit(0 if is_valid and not any(each.misses for each in (marks, *halves)) else 1)


def _mark_half(reports: Mapping[str, Report], half: int) -> Marks:
    return marking.mark(
        {
            system: {c.name: c.halves[half] for c in report.components if c.halves}
            for system, report in reports.items()
        }
    )


def _lines(
    marks: Marks, halves: list[Marks], reports: Mapping[str, Report], spending: str
) -> Iterator[RenderableType]:
    precision = "none flagged" if marks.precision is None else f"{marks.precision:.2f}"
    yield Text(f"{marks.class_exact}/{marks.components} class-exact", "bold")
    yield Text(f"Precision {precision}, recall {marks.recall:.2f}, kappa {marks.kappa:.2f}.")
    if halves:
        scores = " and ".join(f"{half.class_exact}/{half.components}" for half in halves)
        yield Text(f"On the halves: {scores}.")
    yield Text(printable(spending))
    yield Text(f"The truth matches its seal, {marking.SEAL[:12]}.", "dim")
    reasons = {(s, c.name): c.reason for s, report in reports.items() for c in report.components}
    missed = [
        (f"{m.system}/{m.component}", m.truth, m.verdict, reasons.get((m.system, m.component), ""))
        for m in marks.misses
    ]
    if missed:
        yield Text()
        yield terminal.table(("Missed", "Truth", "Verdict", "Reason"), missed)
    yield terminal.labelled((s, text) for s, report in reports.items() for text in report.problems)
