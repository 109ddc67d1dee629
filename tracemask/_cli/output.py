"""Where results and progress go: results to standard output, all else to standard error."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import typer
from rich.console import Console, RenderableType
from rich.text import Text

from tracemask._report import terminal
from tracemask._report.documented import Documented
from tracemask._report.report import Report
from tracemask._report.wording import counted, printable, spending
from tracemask._sessions.session import Progress
from tracemask._tracing.context import is_replaying
from tracemask.studies._saved import laid_out
from tracemask_collector.errors import UsageError

_LOG_INTERVAL_SECONDS = 15
STANDARD_OUTPUT = Path("-")


def show(renderable: RenderableType) -> None:
    console = Console(highlight=False, emoji=False)
    if console.is_terminal:
        console.print(renderable, crop=False)
        return
    console.width = int(os.getenv("COLUMNS") or 120)
    with console.capture() as captured:
        console.print(renderable, crop=False)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def write(file: Path, text: str) -> None:
    if file == STANDARD_OUTPUT:
        sys.stdout.write(text)
        return
    try:
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None


def publish(
    result: Report | Documented, json_file: Path | None, markdown: Path | None, html: Path | None
) -> None:
    if STANDARD_OUTPUT not in (json_file, markdown, html):
        show(terminal.render(laid_out(result)))
    forms = (json_file, result.to_json), (markdown, result.to_markdown), (html, result.to_html)
    for file, render in forms:
        if file is not None:
            write(file, render())


@contextmanager
def _replays_unlogged() -> Iterator[None]:
    """Silence what others log during a replay.

    A framework logs each replay that we stop as though its provider had failed.
    """
    make_record = logging.getLogRecordFactory()

    def quietly(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if is_replaying() and record.name != "tracemask":
            record.levelno = -1  # below every handler's level, whenever the app adds it
        return record

    logging.setLogRecordFactory(quietly)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)


@contextmanager
def working(interrupted: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that shows progress. What the app prints meanwhile is dropped."""
    console = Console(stderr=True, highlight=False)
    logged = time.monotonic()

    def update(text: str) -> None:
        nonlocal logged
        if console.is_terminal:
            status.update(Text(printable(text)))
        elif time.monotonic() - logged >= _LOG_INTERVAL_SECONDS:
            logged = time.monotonic()
            note(text)

    try:
        with (
            console.status("Starting") as status,
            Path(os.devnull).open("w", encoding="utf-8") as nowhere,
            redirect_stdout(nowhere),
            _replays_unlogged(),
        ):
            yield update
    except KeyboardInterrupt:
        note(f"Interrupted. {interrupted}")
        raise typer.Exit(130) from None


@contextmanager
def auditing() -> Iterator[Callable[[Progress], None]]:
    with working("Every reply in the store is kept: run the same command to resume.") as update:

        def show_progress(progress: Progress) -> None:
            if progress.advice:
                note(progress.advice)
            replays = counted(progress.replays, "replay")
            update(f"{progress.stage}: {replays}, {spending(progress.spent)}")

        yield show_progress
