"""Arguments and options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tracemask._cli.targets import name_or_function
from tracemask._compare.judge import Judge
from tracemask._replay.settings import ReplaySettings, split
from tracemask_collector.errors import UsageError
from tracemask_collector.redaction import Redactor

# Taken for a pattern, a function's name would match nothing, and hide nothing without a word.
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[\w.]+")

Target = Annotated[
    str, Argument(metavar="APP", help="app.py:answer or package.module:name, a function or object.")
]
Trace = Annotated[str, Argument(metavar="TRACE", help="A trace id, or its first characters.")]
StoreFolder = Annotated[
    Path | None, Option("--store", metavar="FOLDER", help="The store. Default: .tracemask.")
]
Workers = Annotated[int, Option(min=1, help="Runs at once. Raise it if the app is thread-safe.")]
Answer = Annotated[
    str | None, Option(help="The key of the result that is the answer, or file.py:function.")
]
Compare = Annotated[
    str, Option(help="exact, text, span, number, list, json, semantic or file.py:function.")
]
Budget = Annotated[
    int | None, Option(min=0, help="The most new model and retriever calls to make.")
]
AllowTools = Annotated[
    list[str] | None, Option(metavar="NAMES", help="Tools that are safe to run again (or globs).")
]
SideEffects = Annotated[
    list[str] | None, Option(metavar="NAMES", help="Components that a replay must never run.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="REGEX", help="Text, such as a date, that may differ freely.")
]
Keep = Annotated[list[str] | None, Option(metavar="NAMES", help="Never propose these for removal.")]
Threshold = Annotated[float, Option(help="The change rate that parts dead from live.")]
Confidence = Annotated[float, Option(help="How sure a verdict must be.")]
Redact = Annotated[
    list[str] | None,
    Option(metavar="RULE", help="Hide a regex's matches before storing, or file.py:function."),
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="The longest a replay may take.")]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write JSON there; - is standard output.")
]
MarkdownFile = Annotated[Path | None, Option(metavar="FILE", help="Write Markdown there.")]
HtmlFile = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained page there.")]
Live = Annotated[bool, Option("--live", help="Ask the model at OPENAI_BASE_URL.")]
Model = Annotated[str | None, Option(help="With --live, the model's name.")]
Greedy = Annotated[bool, Option("--greedy", help="Make every model call at temperature 0.")]
Replicate = Annotated[
    bool, Option("--replicate", help="Reach each verdict again on two halves of the inputs.")
]
Paraphraser = Annotated[
    str | None,
    Option(help="A model's name or file.py:function. Default: the model that wrote the text."),
]
Scorer = Annotated[str | None, Option(help="expected, judge or file.py:function.")]
JudgeModel = Annotated[str | None, Option(help="The judge's model. It implies --scorer judge.")]
JudgeUrl = Annotated[str | None, Option(help="The judge's endpoint. Default: OPENAI_BASE_URL.")]


def amount(option: str, text: str, units: Mapping[str, int]) -> int:
    found = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?(\w+)", text.strip())
    total = int(float(found[1]) * units.get(found[2], 0)) if found else 0
    if total <= 0:
        raise UsageError(f"{option} takes a number and one of {', '.join(units)}, not {text!r}.")
    return total


def duration(option: str, text: str) -> timedelta:
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    return timedelta(seconds=amount(option, text, units))


def replay_settings(
    answer: str | None,
    compare: str,
    allow_tools: list[str] | None,
    side_effects: list[str] | None,
    ignore: list[str] | None,
    timeout: float | None,
    paraphraser: str | None,
) -> ReplaySettings:
    return ReplaySettings(
        name_or_function(answer),
        name_or_function(compare),
        split(allow_tools),
        split(side_effects),
        ignore or (),
        timeout,
        # A model's name may hold a colon, as in llama3:8b.
        name_or_function(paraphraser) if ".py:" in (paraphraser or "") else paraphraser,
    )


def redactor(rules: list[str] | None) -> Redactor | None:
    given = [name_or_function(rule) if _FUNCTION.fullmatch(rule) else rule for rule in rules or ()]
    return Redactor(given) if given else None


def scorer_of(scorer: str | None, judge: Judge, model: str | None, url: str | None) -> Any:
    if scorer == "judge" or (scorer is None and (model or url)):
        return replace(judge, model=model or judge.model, url=url or judge.url)
    if model or url:
        raise UsageError(f"A judge was named, but the scorer is {scorer}. Pass --scorer judge.")
    return name_or_function(scorer)
