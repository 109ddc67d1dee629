"""The commands `trim` and `verify`."""

from __future__ import annotations

import typer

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
