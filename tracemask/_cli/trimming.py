"""The commands `trim`, `verify` and `demo`."""

from __future__ import annotations

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tracemask._apps.casefiles import CaseFileSettings, read_cases
from tracemask._apps.stored_traces import only_target
from tracemask._cli import options, output
from tracemask._cli.flags import Flags, with_flags
from tracemask._replay.api import open_store
from tracemask._report.files import require_writable
from tracemask._sessions.settings import SessionSettings
from tracemask._trim.settings import TrimSettings
from tracemask._trim.trim import Trim
from tracemask._trim.verify import Verify
from tracemask_collector.store import Store


@with_flags(TrimSettings, CaseFileSettings, without="paraphraser")
def trim(
    flags: Flags,
    target: options.TracedTarget = None,
    inputs: options.InputsFile = None,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Find the cheapest app with the same answers, as a plan. Exits 1 if it is not confirmed."""
    require_writable(json_file, markdown, html)
    cases = read_cases(inputs, **flags.of(CaseFileSettings)) if inputs else None
    opened = open_store(store)
    target = target or only_target(opened)
    app, settings = flags.load(target, TrimSettings)
    with output.auditing() as on_progress:
        plan = Trim(app, opened, settings, on_progress, target=target).run(cases)
    output.publish(plan, json_file, markdown, html)
    raise typer.Exit(1 if plan.stopped or (plan.cuts and not plan.confirmed) else 0)


@with_flags(SessionSettings, without="paraphraser")
def verify(
    flags: Flags,
    target: options.Target,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Check that an edited app gives the stored answers. Exits 0 only if they are the same."""
    require_writable(json_file, markdown, html)
    opened = open_store(store)
    opened.require_traces()
    app, settings = flags.load(target, SessionSettings)
    with output.auditing() as on_progress:
        result = Verify(app, opened, settings, on_progress, target=target).run()
    output.publish(result, json_file, markdown, html)
    raise typer.Exit(0 if result.verdict == "same" else 1)


def demo(
    live: options.Live = False,
    model: options.LiveModel = None,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where the traces go. Default: a temporary one.")
    ] = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Trim a bundled app. It needs no key and no network."""
    from tracemask import _demo

    require_writable(json_file, markdown, html)
    staged = _demo.live(model) if live else _demo.recorded()
    # It outlasts the command, since the plan's own commands replay from it.
    opened = Store(store or tempfile.mkdtemp(prefix="tracemask-demo-"))
    with output.auditing() as on_progress:
        plan = Trim(staged.app, opened, staged.settings, on_progress).run(staged.cases)
    plan.notes = [*staged.notes]
    if live:  # another process would load the app with the recorded model
        for cut in (*plan.cuts, *plan.unconfirmed, *plan.failed):
            cut.replay = None
    else:
        audit = shlex.join(["tracemask", "audit", _demo.TARGET, "--store", str(opened.folder)])
        plan.notes.append(f"For a verdict on every step, run `{audit}`.")
    output.publish(plan, json_file, markdown, html)
    raise typer.Exit(1 if plan.stopped else 0)
