"""The commands under `tracemask study`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tracemask import studies
from tracemask._apps.casefiles import TABLES, CaseFileSettings, read_cases
from tracemask._apps.loading import load_exclusively
from tracemask._audit.settings import AuditSettings
from tracemask._cli import options, output
from tracemask._cli.flags import Flags, with_flags
from tracemask._cli.targets import quiet_frameworks
from tracemask._compare.judge import Judge
from tracemask._options import split
from tracemask._report.files import require_writable
from tracemask._tracing.instrument import default_store
from tracemask.studies._study import Study
from tracemask_collector.errors import UsageError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Run another ablation study.")

_Trials = Annotated[int, Option(min=1, help="How often to run each condition on each case.")]
_Lenient = Annotated[
    bool, Option("--allow-study-failures", help="Exit 0 even if runs failed or disagree.")
]
_Cases = Annotated[Path | None, Option("--cases", "--inputs", metavar="FILE", help="The cases.")]


def _names(help: str) -> Any:
    return Option(metavar="NAMES", help=help)


def _amounts(help: str) -> Any:
    return Option(metavar="NAME=NUMBER", help=help)


def _numbers(pairs: list[str] | None) -> dict[str, float]:
    numbers = {}
    for pair in split(pairs):
        name, _, number = pair.rpartition("=")
        try:
            numbers[name.strip()] = float(number)
        except ValueError:
            raise UsageError(f"{pair!r} should be a name and a number, as in name=2.") from None
    return numbers


def _load(target: str) -> Any:
    quiet_frameworks()
    with redirect_stdout(sys.stderr):
        return load_exclusively(target)


def _function(target: str) -> Any:
    if not callable(found := _load(target)):
        raise UsageError(f"{target} should be a function, but is a {type(found).__name__}.")
    return found


def _publish(
    run: Callable[[], Study],
    json_file: Path | None,
    markdown: Path | None,
    html: Path | None,
    lenient: bool,
) -> None:
    require_writable(json_file, markdown, html)
    with output.working("") as update:
        update("Running the study")
        study = run()
    output.publish(study, json_file, markdown, html)
    raise typer.Exit(0 if study.ok or lenient else 1)


@app.command()
@with_flags(AuditSettings, only="workers")
def findings(
    flags: Flags,
    decide: Annotated[str, Argument(help="file.py:function, from findings to a verdict.")],
    cases: _Cases = None,
    components: Annotated[list[str] | None, _names("Take the findings from stored traces.")] = None,
    equals: Annotated[str | None, Option(help="file.py:function, for equal verdicts.")] = None,
    cost: Annotated[list[str] | None, _amounts("What one finding of an agent costs.")] = None,
    trials: _Trials = 1,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    lenient: _Lenient = False,
) -> None:
    """Which agents' findings carry a verdict?"""
    if bool(cases) == bool(components):
        raise UsageError("Give either --cases FILE or --components NAMES.")
    function = _function(decide)

    def run() -> Study:
        return studies.findings(
            cases or studies.stored(split(components), store),
            function,
            equals=_function(equals) if equals else operator.eq,
            trials=trials,
            costs=_numbers(cost) or None,
            store=store or default_store(),
            **flags.of(AuditSettings),
        )

    _publish(run, json_file, markdown, html, lenient)


@app.command()
@with_flags(AuditSettings, only="allow_tools side_effects workers")
def checks(
    flags: Flags,
    target: Annotated[str, Argument(metavar="CHECKS", help="file.py:mapping, or an app.")],
    catalog: Annotated[Path, Option(metavar="FILE", help="The cases: YAML, JSON or JSONL.")],
    components: Annotated[list[str] | None, _names("With an app, its checks.")] = None,
    check: Annotated[list[str] | None, _names("Study only these. The rest stay on.")] = None,
    always_on: Annotated[list[str] | None, _names("Keep these on, and do not study them.")] = None,
    case: Annotated[list[str] | None, _names("Run only these cases.")] = None,
    category: Annotated[list[str] | None, _names("Run only these categories.")] = None,
    severity: Annotated[list[str] | None, _amounts("What a check takes off the score.")] = None,
    fail_at: Annotated[float | None, Option(help="The severity that fails a case.")] = None,
    trials: _Trials = 1,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    lenient: _Lenient = False,
) -> None:
    """What escapes when one guardrail is off?"""
    found = _load(target)

    def run() -> Study:
        return studies.checks(
            found,
            catalog,
            trials=trials,
            severity=_numbers(severity),
            fail_at=fail_at,
            check=check or (),
            case=case or (),
            category=category or (),
            always_on=always_on or (),
            components=components or (),
            store=store or default_store(),
            **flags.of(AuditSettings),
        )

    _publish(run, json_file, markdown, html, lenient)


@app.command()
@with_flags(
    AuditSettings,
    CaseFileSettings,
    only="input_keys encoding answer compare allow_tools side_effects workers scorer prices "
    "judge_model judge_url input_column expected_column json_columns",
)
def modes(
    flags: Flags,
    target: Annotated[str | None, Argument(metavar="[MODES]", help="file.py:mapping.")] = None,
    cases: _Cases = None,
    weight: Annotated[list[str] | None, _amounts("A dimension's weight. Default: 1.")] = None,
    penalty: Annotated[float | None, Option(help="Per critical miss. Default: 0.25.")] = None,
    alternatives: Annotated[bool, Option("--alternatives", help="They are no stack.")] = False,
    saved: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Weigh saved results again, or join them.")
    ] = None,
    trials: _Trials = 1,
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
    lenient: _Lenient = False,
) -> None:
    """What does each layer add?"""

    def run() -> Study:
        if saved and not target:
            joined = reduce(studies.ModesStudy.joined, map(studies.ModesStudy.load, saved))
            return joined.reweighted(_numbers(weight), penalty)
        if saved or not target or not cases:
            raise UsageError("Give either MODES and --cases FILE, or --saved FILE.")
        found = _load(target)
        given = flags.scoring_by_judge().with_judge(AuditSettings)
        judge = {name: given.pop(f"judge_{name}") for name in ("model", "url")}
        scorer = given["scorer"] or "expected"
        given["scorer"] = replace(scorer, **judge) if isinstance(scorer, Judge) else scorer
        is_table = cases.suffix.lower() in TABLES
        return studies.modes(
            found,
            read_cases(cases, **flags.of(CaseFileSettings)) if is_table else cases,
            trials=trials,
            weights=_numbers(weight),
            penalty=0.25 if penalty is None else penalty,
            alternatives=alternatives,
            store=store or default_store(),
            **given,
        )

    _publish(run, json_file, markdown, html, lenient)
