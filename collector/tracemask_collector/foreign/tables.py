"""Readers of CSV and Parquet files of spans, which give each row with its place in the file."""

from __future__ import annotations

import csv
import io
import json
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from tracemask_collector.foreign.formats.records import letters

Rows = Iterator[tuple[str, Any]]

_TIME_COLUMNS = {
    "starttime",
    "timestamp",
    "starttimeunixnano",
    "starttimestamp",
}  # every format has one
_LINES_ABOVE_HEADER = 10
_ROWS_AT_ONCE = 256


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def parquet_rows(data: bytes, most_bytes: int) -> Rows:
    """Yield the rows of a Parquet file. Raise ValueError, with a sentence, if that fails."""
    # DuckDB wants a file, and would take the name of the user's own for a pattern.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        file = Path(folder, "spans.parquet")
        file.write_bytes(data)
        number = size = 0
        try:
            database.execute("SELECT to_json(saved) FROM read_parquet(?) AS saved", [str(file)])
            while rows := database.fetchmany(_ROWS_AT_ONCE):
                for (text,) in rows:
                    number, size = number + 1, size + len(text)
                    if size > most_bytes:
                        raise ValueError(f"From row {number:,} on it is too large. Split it.")
                    yield f"Row {number}", json.loads(text)
        except (duckdb.Error, RecursionError):
            raise ValueError("Its Parquet data is damaged or cut short.") from None


def csv_rows(text: str) -> Rows | None:
    """Return the rows of a CSV text, or None unless it has a header with a span's columns."""
    if text[:100].lstrip().startswith(("{", "[")):
        return None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="")
    for above, line in enumerate(islice(lines, _LINES_ABOVE_HEADER)):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if _TIME_COLUMNS & set(map(letters, header)):
                return _rows(lines, delimiter, [name.strip() for name in header], above + 1)
    return None


def refuse_other_table(text: str) -> None:
    """Raise ValueError if a text that has no span's columns is a table all the same."""
    first = text.lstrip().partition("\n")[0].strip()
    if not first.startswith(("{", "[")) and any(delimiter in first for delimiter in ",;\t|"):
        raise ValueError(
            f"It is a table with no column start_time or timestamp, so it holds no spans (it "
            f"starts {first[:80]!r}). If its rows are an app's inputs, pass it as --inputs."
        )


def _rows(lines: io.StringIO, delimiter: str, header: list[str], above: int) -> Rows:
    """Yield each row with its line. One that does not fit the header is given as a ValueError."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"Line {above + 1}"
    try:
        for cells in reader:
            if len(cells) == len(header) and any(cells):
                yield place, dict(zip(header, cells, strict=True))
            elif any(map(str.strip, cells)):
                yield place, ValueError(f"It has {len(cells)} cells, and the header {len(header)}.")
            place = f"Line {above + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(f"{place}: From here on it is not valid CSV ({error}).") from None
