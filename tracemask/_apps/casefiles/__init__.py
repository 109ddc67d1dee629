"""Cases read from files, as people and spreadsheets save them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracemask._apps.casefiles import from_tables
from tracemask._apps.casefiles.common import (
    MAX_MEGABYTES,
    Malformed,
    has_input,
    line_at,
)
from tracemask._apps.casefiles.from_json import json_cases
from tracemask._apps.casefiles.from_yaml import yaml_cases
from tracemask._apps.casefiles.reading import Choices, Reading, Row
from tracemask._apps.cases import Case
from tracemask._options import Names, option, split
from tracemask_collector.errors import UsageError

TABLES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class CaseFileSettings:
    """The options for reading a case file."""

    input_keys: Names = option(
        (),
        "names",
        "Give the app a dict of these keys of each case.",
        see="recording.md#case-files",
    )
    input_column: str | None = option(
        None, str, "Give the app this one key of each case.", metavar="NAME"
    )
    expected_column: str | None = option(
        None, str, "The key that holds the reference answer.", metavar="NAME"
    )
    json_columns: Names = option((), "names", "Parse these columns of a table as JSON.")
    encoding: str | None = option(None, str, "Of a case file that is not UTF-8, such as cp1252.")


def read_cases(path: str | os.PathLike[str], **settings: Any) -> list[Case]:
    """Read the cases in a JSON, JSONL, CSV, TSV or Excel file.

    Raises UsageError, naming the file, the line and the cause.
    """
    file, how = Path(path), CaseFileSettings(**settings)
    chosen = Choices(
        split(how.input_keys), how.input_column, how.expected_column, split(how.json_columns)
    )
    if chosen.keys and chosen.input:
        raise UsageError(
            "Pass --input-column for a plain input or --input-keys for a dict, not both."
        )
    with _naming(file):
        rows, is_table = _rows(file, chosen, how.encoding)
        reading = Reading(rows, chosen, is_table=is_table)
        cases = reading.cases()
    for note in reading.notes():
        logging.getLogger("tracemask").warning("%s: %s", file, note)
    return cases


def read_values(path: str | os.PathLike[str]) -> list[tuple[int, Any]]:
    """The cases in a YAML, JSON or JSONL file as they are written, each with its line."""
    file = Path(path)
    with _naming(file):
        if (suffix := file.suffix.lower()) in TABLES:
            raise Malformed(None, "this study reads YAML, JSON or JSONL, and no table")
        text = _text(file, None, advice="")
        if suffix in (".yaml", ".yml"):
            values = yaml_cases(text)
        else:
            values = json_cases(text, one_per_line=suffix in (".jsonl", ".ndjson"))
            if len(values) == 1 and isinstance(values[0][1], list):  # an array, saved as .jsonl
                values = json_cases(text, one_per_line=False)
        if not values:
            raise Malformed(None, "the file holds no cases")
        return values


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        if file.stat().st_size > MAX_MEGABYTES * 1_000_000:
            raise Malformed(None, f"the file is over {MAX_MEGABYTES} MB; use a sample of it")
        yield
    except FileNotFoundError:
        raise UsageError(f"{file}: there is no such file.") from None
    except OSError as error:
        raise UsageError(f"{file}: the file cannot be read ({error.strerror}).") from None
    except Malformed as fault:
        place = f"{file}, line {fault.line}" if fault.line else str(file)
        raise UsageError(f"{place}: {fault.cause}.") from None


def _text(file: Path, encoding: str | None, advice: str) -> str:
    name = encoding or "UTF-8"
    try:
        text = file.read_text(encoding=name).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError:
        raise UsageError(f"There is no encoding {name!r}. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        start = getattr(error, "start", 0)
        line = getattr(error, "object", b"").count(b"\n", 0, start) + 1
        raise Malformed(line, f"this is not {name} text; save the file as UTF-8{advice}") from None
    if "\0" in text:
        line = line_at(text, text.index("\0"))
        raise Malformed(line, f"there is a NUL character; save the file as UTF-8 text{advice}")
    return text


def _rows(file: Path, chosen: Choices, encoding: str | None) -> tuple[list[Row], bool]:
    """Return a file's rows, and whether it is a table."""
    suffix, named = file.suffix.lower(), chosen.input or next(iter(chosen.keys), None)
    if suffix == ".xlsx":
        return [Row(*row) for row in from_tables.workbook_rows(file, named)], True
    text = _text(file, encoding, advice=", or name its encoding, as in --encoding cp1252")
    if not text.strip():
        return [], False
    if suffix in (".json", ".jsonl", ".ndjson") or (
        suffix not in TABLES and text.lstrip()[0] in "[{"
    ):
        values = json_cases(text, one_per_line=suffix in (".jsonl", ".ndjson"))
        return list(_json_rows(values, is_named=named is not None)), False
    return [Row(*row) for row in from_tables.text_rows(text, named)], True


def _json_rows(values: list[tuple[int, Any]], *, is_named: bool) -> Iterator[Row]:
    labelled = next((line for line, value in values if has_input(value)), None)
    for line, value in values:
        if not isinstance(value, dict):
            yield Row(line, [("input", value)], is_bare=True)
        elif is_named or labelled is None or has_input(value):
            yield Row(line, list(value.items()))
        else:
            raise Malformed(line, f"this object has no 'input', as the one on line {labelled} has")
