"""The commands `audit` and `prove`."""

from __future__ import annotations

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
