"""The commands `audit`, `demo` and `prove`."""

from __future__ import annotations

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tracemask._apps.casefiles import read_cases
from tracemask._audit.audit import Audit
from tracemask._audit.fail_on import FailOn
from tracemask._audit.settings import AuditSettings
from tracemask._cli import options, output
from tracemask._cli.targets import load_app
from tracemask._experiments import proofs
from tracemask._experiments.statistics import Rule
from tracemask._replay.api import open_store
from tracemask._replay.processes.messages import Remote
from tracemask._replay.settings import split
from tracemask._report import terminal
from tracemask._report.wording import listing
from tracemask_collector.store import Store


def audit(
    context: typer.Context,
    target: options.Target,
    inputs: Annotated[
        Path | None, Option(metavar="FILE", help="Cases to record first: JSONL, JSON or CSV.")
    ] = None,
    store: options.StoreFolder = None,
    answer: options.Answer = None,
    compare: options.Compare = "text",
    scorer: options.Scorer = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    margin: Annotated[
        float, Option(help="The share of the scale that is no measurable gain.")
    ] = 0.1,
    greedy: options.Greedy = False,
    placebo: Annotated[
        bool, Option("--placebo", help="Also paraphrase each component that is read.")
    ] = False,
    paraphraser: options.Paraphraser = None,
    replicate: options.Replicate = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Call no model: settle what is free, and price the rest.")
    ] = False,
    budget: options.Budget = None,
    allow_tools: options.AllowTools = None,
    side_effects: options.SideEffects = None,
    keep: options.Keep = None,
    ignore: options.Ignore = None,
    workers: options.Workers = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the replays on this Dask cluster.")
    ] = None,
    threshold: options.Threshold = 0.05,
    confidence: options.Confidence = 0.95,
    timeout: options.Timeout = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="VERDICTS", help="Exit 1 if a component gets one of these."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="An earlier --json: fail only on new waste.")
    ] = None,
) -> None:
    """Tell which of an app's components are live, redundant or dead."""
    output.require_writable(json_file, markdown, html)
    gate = FailOn.of(split(fail_on), baseline)
    cases = read_cases(inputs) if inputs else None
    opened = open_store(store)
    with redirect_stdout(sys.stderr):
        app = load_app(target)
        settings = AuditSettings(
            options.replay_settings(
                answer, compare, allow_tools, side_effects, ignore, timeout, paraphraser
            ),
            Rule(threshold, confidence),
            budget,
            split(keep),
            workers,
            context.obj.prices,
            scorer=options.scorer_of(scorer, context.obj.judge.judge(), judge_model, judge_url),
            margin=margin,
            greedy=greedy,
            placebo=placebo,
            replicate=replicate,
            dry_run=dry_run,
            remote=None if scheduler is None else Remote(scheduler, target),
        )
    with output.auditing() as on_progress:
        report = Audit(app, opened, settings, on_progress).run(cases)
    output.publish(report, json_file, markdown, html)
    if offenders := gate.offenders(report, settings.keep):
        found = listing([f"{component.name} is {component.verdict}" for component in offenders])
        output.note(f"The gate failed: {found}{', unlike in the baseline' if baseline else ''}.")
    arm = report.quality
    is_refused = settings.has_judge and arm is not None and not (arm.judge and arm.judge.passed)
    raise typer.Exit(1 if offenders or is_refused or not report.valid else 0)


def demo(
    live: options.Live = False,
    model: options.Model = None,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep the traces there, to look at them.")
    ] = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Audit a bundled app. It needs no key and no network."""
    from tracemask import _demo

    output.require_writable(json_file, markdown, html)
    staged = _demo.live(model) if live else _demo.recorded()
    with tempfile.TemporaryDirectory() as scratch, output.auditing() as on_progress:
        audit = Audit(staged.app, Store(store or scratch), staged.settings, on_progress)
        report = audit.run(staged.cases)
    report.notes += staged.notes
    report.replay_arguments = []  # its model answers only under this command
    output.publish(report, json_file, markdown, html)
    raise typer.Exit(0 if report.valid else 1)


def prove(
    adapters: Annotated[
        list[str] | None,
        Argument(metavar="[ADAPTER]...", help="Default: all whose framework is installed."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run them even if they are cached.")] = False,
) -> None:
    """Run the bite-proofs: sabotage tests that each adapter must pass before it is trusted."""
    with output.working("") as update:
        update("Running the bite-proofs")
        results = proofs.prove(adapters or proofs.installed_adapters(), fresh=fresh)
    rows = [
        (
            proof.adapter,
            "passed" if proof.passed else "FAILED",
            str(proof.probes),
            "cached" if proof.cached else f"{proof.seconds:.1f} s",
        )
        for proof in results
    ]
    output.show(terminal.table(("Adapter", "Bite-proof", "Probes", "Time"), rows, left=2))
    failures = [(proof.adapter, failure) for proof in results for failure in proof.failures]
    if failures:
        output.show(terminal.labelled(failures))
    raise typer.Exit(1 if failures else 0)
