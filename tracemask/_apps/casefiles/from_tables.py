"""The rows of a CSV or TSV file or a workbook, as the cells' texts by their columns' names."""

from __future__ import annotations

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path

from tracemask._apps.casefiles.common import MAX_MEGABYTES, Malformed, field_name
from tracemask._apps.casefiles.layouts import names_a_question

Row = tuple[int, list[tuple[str, str | None]]]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_ADVICE = "; name the one that holds the input with --input-column"


def text_rows(text: str, column: str | None) -> Iterator[Row]:
    """Return the rows of a delimited text, whose header names `column` or else an input."""
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text).readlines()
    header_line, delimiter, header = _find_header(lines, column)
    records = _records(lines, header_line, delimiter, one_column=len(header) == 1)
    advice = f"put double quotes around a cell that holds {delimiter!r}"
    return _named(header_line, header, records, advice)


def workbook_rows(file: Path, column: str | None) -> Iterator[Row]:
    """Return the rows of the one sheet in a workbook whose header names `column` or an input."""
    found, sheets = {}, _sheets(file)
    for is_guess in (False, True):
        for title, rows in sheets.items():
            lines = [[cells] for _, cells in rows[:_HEADER_WITHIN_LINES]]
            if place := _header_among(lines, column, is_guess=is_guess):
                found[title] = place[0] + 1, rows[place[0]][1], rows[place[0] + 1 :]
        if found:
            break
    if not found:
        raise Malformed(None, f"no sheet has a column named {column or 'input'!r}{_ADVICE}")
    if len(found) > 1:
        raise Malformed(None, f"several sheets hold cases ({', '.join(found)}); keep one")
    [table] = found.values()
    return _named(*table, "name every column")


def _sheets(file: Path) -> dict[str, list[tuple[int, list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_MEGABYTES * 1_000_000:
                raise Malformed(
                    None, f"unpacked, it is over {MAX_MEGABYTES} MB; use a sample of it"
                )
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs save a wrong size, which would lose rows
            return {
                sheet.title: [(n, list(map(_shown, row))) for n, row in enumerate(sheet.values, 1)]
                for sheet in sheets
            }
    except Malformed:
        raise
    except Exception as error:
        raise Malformed(None, f"this is no .xlsx workbook that can be read ({error})") from None


def _shown(cell: object) -> str:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return "" if cell is None else str(cell)


def _named(
    header_line: int, header: list[str], records: Iterable[tuple[int, list[str]]], advice: str
) -> Iterator[Row]:
    names = [field_name(name) for name in header]
    for name in ("input", "id", "expected", "category"):
        if names.count(name) > 1:
            raise Malformed(header_line, f"{name!r} is given twice")
    for line, cells in records:
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if len(cells) == 1 and cells[0].strip() == "```":  # the table was copied from a chat
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            cause = f"the row has {len(cells)} cells and the header {len(header)}; {advice}"
            raise Malformed(line, cause)
        yield (
            line,
            [(name, cell.strip() or None) for name, cell in zip(header, cells, strict=False)],
        )


def _header_among(
    lines: list[list[list[str]]], column: str | None, *, is_guess: bool
) -> tuple[int, int] | None:
    """Return the index of the header, and of the way to split it. Each line is split in several."""
    wanted = field_name(column or "input")

    def fits(cell: str) -> bool:
        if not is_guess:
            return field_name(cell) == wanted
        if column:
            return field_name(cell) == wanted.partition(".")[0]
        return names_a_question(field_name(cell))

    def width(cells: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in cells)

    for index, splits in enumerate(lines):
        if fitting := [way for way, cells in enumerate(splits) if any(map(fits, cells))]:
            way = max(fitting, key=lambda each: len(splits[each]))
            # A word such as "question" may be a mere cell, under a header that we do not know.
            if not is_guess or all(width(row[way]) < width(splits[way]) for row in lines[:index]):
                return index, way
    return None


def _find_header(lines: list[str], column: str | None) -> tuple[int, str, list[str]]:
    """Return the number, the delimiter and the cells of the header."""
    splits = [
        [next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS]
        for line in islice(lines, _HEADER_WITHIN_LINES)
    ]
    for is_guess in (False, True):
        if place := _header_among(splits, column, is_guess=is_guess):
            index, way = place
            return index + 1, _DELIMITERS[way], splits[index][way]
    number, first = next((n, line.strip()) for n, line in enumerate(lines, start=1) if line.strip())
    cause = f"no column is named {column or 'input'!r} (the line reads {first[:80]!r})"
    raise Malformed(number, cause + _ADVICE)


def _records(
    lines: list[str], position: int, delimiter: str, one_column: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows below `position`, each with the line on which it starts."""
    while position < len(lines):
        first = lines[position]
        rest = (lines[index] for index in range(position, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            if "end of data" in str(error) or reader.line_num > 1:
                cause = "a double quote opens a cell and is not closed at the cell's end"
                raise Malformed(position + 1, cause) from None
            if not one_column:
                cause = 'text follows a closing quote; write a quote inside a cell as ""'
                raise Malformed(position + 1, cause) from None
            cells = [first]
        if one_column and reader.line_num == 1 and any(cells) and len(cells) > 1:
            # With one column nothing is delimited, so a comma is part of the text.
            cells = [first]
        yield position + 1, cells
        position += reader.line_num
