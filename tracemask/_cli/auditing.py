"""The commands `audit`, `demo` and `prove`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tracemask._apps.casefiles import CaseFileSettings, read_cases
from tracemask._audit.audit import Audit
from tracemask._audit.fail_on import FailOn, too_few_inputs
from tracemask._audit.settings import AuditSettings
from tracemask._cli import options, output
from tracemask._cli.flags import Flags, with_flags
from tracemask._experiments import proofs
from tracemask._replay.api import open_store
from tracemask._report import terminal
from tracemask._report.files import require_writable
from tracemask._report.wording import listing
from tracemask._trim.settings import TrimSettings
from tracemask._trim.trim import Trim
from tracemask_collector.store import Store


@with_flags(AuditSettings, CaseFileSettings, FailOn)
def audit(
    flags: Flags,
    target: options.Target,
    inputs: options.InputsFile = None,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Tell which of an app's components are live, redundant or dead."""
    require_writable(json_file, markdown, html)
    gate = FailOn(**flags.of(FailOn))
    cases = read_cases(inputs, **flags.of(CaseFileSettings)) if inputs else None
    opened = open_store(store)
    app, settings = flags.scoring_by_judge().load(target, AuditSettings)
    with output.auditing() as on_progress:
        report = Audit(app, opened, settings, on_progress, target=target).run(cases)
    output.publish(report, json_file, markdown, html)
    if offenders := gate.offenders(report, settings.keep):
        found = listing([f"{component.name} is {component.verdict}" for component in offenders])
        output.note(f"The gate failed: {found}{', unlike in the baseline' * bool(gate.baseline)}.")
    elif report.valid and "dead" in gate.failing and (shortage := too_few_inputs(report)):
        output.note(f"The gate passed, but {shortage}")
    arm = report.quality
    is_refused = settings.has_judge and arm is not None and not (arm.judge and arm.judge.passed)
    raise typer.Exit(1 if offenders or is_refused or not report.valid else 0)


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
    """Audit and trim a bundled app. It needs no key and no network."""
    from tracemask import _demo

    require_writable(json_file, markdown, html)
    staged = _demo.live(model) if live else _demo.recorded()
    # It outlasts the command, since the report's own commands replay from it.
    opened = Store(store or tempfile.mkdtemp(prefix="tracemask-demo-"))
    with output.auditing() as on_progress:
        report = Audit(staged.app, opened, staged.settings, on_progress).run(staged.cases)
    report.notes += staged.notes
    if live:  # another process would load the app with the recorded model
        report.replay_arguments = []
    output.publish(report, json_file, markdown, html)
    if report.valid and output.STANDARD_OUTPUT not in (json_file, markdown, html):
        print("\nThat was `tracemask audit`. On the same app, `tracemask trim` gives this plan.\n")
        with output.auditing() as on_progress:
            # The reply is a filled-in template, which needs no judge.
            settings = TrimSettings(prices=staged.settings.prices, compare="exact")
            trim = Trim(staged.app, opened, settings, on_progress)
            # Unsaved, so that `tracemask report` shows the audit, as the files do.
            plan = trim.run(staged.cases, is_saved=False)
        for cut in (*plan.cuts, *plan.unconfirmed, *plan.failed) if live else ():
            cut.replay = None
        output.publish(plan, None, None, None)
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
