"""Arguments that several commands share, and that are no settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tracemask._cli.targets import name_or_function
from tracemask_collector.errors import UsageError
from tracemask_collector.redaction import Redactor

# Taken for a pattern, a function's name would match nothing, and hide nothing without a word.
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[\w.]+")

Target = Annotated[
    str, Argument(metavar="APP", help="app.py:answer or package.module:name, a function or object.")
]
TracedTarget = Annotated[
    str | None,
    Argument(metavar="[APP]", help="As in app.py:answer. Default: where the stored traces start."),
]
Trace = Annotated[str, Argument(metavar="TRACE", help="A trace id, or its first characters.")]
StoreFolder = Annotated[
    Path | None, Option("--store", metavar="FOLDER", help="The store. Default: .tracemask.")
]
InputsFile = Annotated[
    Path | None, Option(metavar="FILE", help="Cases to record first: JSONL, JSON, CSV or XLSX.")
]
Redact = Annotated[
    list[str] | None,
    Option(metavar="RULE", help="Hide a regex's matches before storing, or file.py:function."),
]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write JSON there; - is standard output.")
]
MarkdownFile = Annotated[Path | None, Option(metavar="FILE", help="Write Markdown there.")]
HtmlFile = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained page there.")]
Live = Annotated[bool, Option("--live", help="Ask the model at OPENAI_BASE_URL.")]
LiveModel = Annotated[str | None, Option(help="With --live, the model's name.")]


def amount(option: str, text: str, units: Mapping[str, int]) -> int:
    found = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?(\w+)", text.strip())
    total = int(float(found[1]) * units.get(found[2], 0)) if found else 0
    if total <= 0:
        raise UsageError(f"{option} takes a number and one of {', '.join(units)}, not {text!r}.")
    return total


def duration(option: str, text: str) -> timedelta:
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    return timedelta(seconds=amount(option, text, units))


def redactor(rules: list[str] | None) -> Redactor | None:
    given = [name_or_function(rule) if _FUNCTION.fullmatch(rule) else rule for rule in rules or ()]
    return Redactor(given) if given else None
