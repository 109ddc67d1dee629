"""Cases read from JSONL, JSON, CSV and TSV files, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from tracemask._apps.cases import Case
from tracemask_collector.errors import UsageError
from tracemask_collector.texts import nests_deeper

MAX_MEGABYTES = 100
MAX_NESTING = 50

_FIELDS = ("input", "id", "expected", "category")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_SPACE = re.compile(r"\s*")
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()

_Row = tuple[int, dict[str, Any]]
"""A line number, and the fields of the case that starts there."""


class _Malformed(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        self.line = line
        self.cause = cause


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """The cases in a file. Raises UsageError, naming the file, the line and the cause."""
    file = Path(path)
    with _naming(file):
        return _cases(_rows(_text(file), file.suffix.lower()))


def read_values(path: str | os.PathLike[str]) -> list[tuple[int, Any]]:
    """The cases in a YAML, JSON or JSONL file as they are written, each with its line."""
    file = Path(path)
    with _naming(file):
        text, suffix = _text(file), file.suffix.lower()
        if suffix in (".csv", ".tsv"):
            raise _Malformed(None, "this study reads YAML, JSON or JSONL, and no table")
        if suffix in (".yaml", ".yml"):
            values = _yaml_cases(text)
        else:
            values = _json_cases(text, one_per_line=suffix in (".jsonl", ".ndjson"))
            if len(values) == 1 and isinstance(values[0][1], list):  # an array, saved as .jsonl
                values = _json_cases(text, one_per_line=False)
        if not values:
            raise _Malformed(None, "the file holds no cases")
        return values


def _yaml_cases(text: str) -> list[tuple[int, Any]]:
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        document = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark and error.problem_mark.line + 1
        raise _Malformed(line, f"this is not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError) as error:
        raise _Malformed(None, f"this is not valid YAML ({' '.join(str(error).split())})") from None
    except RecursionError:
        raise _Malformed(None, f"it nests more than {MAX_NESTING} levels deep") from None
    if root is None:
        return []
    if isinstance(document, dict):
        key = _key_of_cases({str(name): value for name, value in document.items()})
        root, document = {name.value: node for name, node in root.value}[key], document[key]
    if not isinstance(document, list):
        raise _Malformed(1, "the file should hold a list of cases")
    return [(n.start_mark.line + 1, item) for n, item in zip(root.value, document, strict=True)]


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except _Malformed as fault:
        place = f"{file}, line {fault.line}" if fault.line else str(file)
        raise UsageError(f"{place}: {fault.cause}.") from None


def _text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_MEGABYTES * 1_000_000:
            raise _Malformed(None, f"the file is over {MAX_MEGABYTES} MB; use a sample of it")
        text = file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise _Malformed(None, "there is no such file") from None
    except OSError as error:
        raise _Malformed(None, f"the file cannot be read ({error.strerror})") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _Malformed(line, "this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = _line_at(text, text.index("\0"))
        raise _Malformed(line, "there is a NUL character; save the file as UTF-8 text")
    return text


def _rows(text: str, suffix: str) -> list[_Row]:
    if not text.strip():
        return []
    if suffix in (".csv", ".tsv"):
        return list(_table_rows(text))
    if suffix in (".json", ".jsonl", ".ndjson") or text.lstrip()[0] in "[{":
        return _json_rows(text, one_per_line=suffix in (".jsonl", ".ndjson"))
    return list(_table_rows(text))


def _cases(rows: list[_Row]) -> list[Case]:
    if not rows:
        raise _Malformed(None, "the file holds no cases")
    cases = []
    line_of_id: dict[str, int] = {}
    for line, fields in rows:
        if _is_blank(fields.get("input")):
            raise _Malformed(line, "the input is empty")
        case_id = _label(fields, "id", line)
        if case_id in line_of_id:
            raise _Malformed(line, f"the id {case_id!r} is also on line {line_of_id[case_id]}")
        if case_id is not None:
            line_of_id[case_id] = line
        category = _label(fields, "category", line)
        cases.append(Case(fields["input"], case_id, fields.get("expected"), category))
    return cases


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _label(fields: dict[str, Any], name: str, line: int) -> str | None:
    value = fields.get(name)
    if isinstance(value, dict | list):
        raise _Malformed(line, f"the {name} must be text or a number")
    return None if _is_blank(value) else str(value).strip()


def _field_name(key: str) -> str:
    return key.strip().casefold()


def _known_fields(pairs: Iterable[tuple[str, Any]], line: int) -> dict[str, Any]:
    fields = {}
    for key, value in pairs:
        name = _field_name(key)
        if name in fields:
            raise _Malformed(line, f"{name!r} is given twice")
        if name in _FIELDS:
            fields[name] = value
    return fields


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset


def _json_cases(text: str, one_per_line: bool) -> list[tuple[int, Any]]:
    values = list(_json_values(text, one_per_line))
    if len(values) == 1:
        values = _listed_cases(text, values[0][1], one_per_line) or values
    for line, value in values:
        if nests_deeper(value, MAX_NESTING):
            raise _Malformed(line, f"the value nests more than {MAX_NESTING} levels deep")
    return values


def _json_rows(text: str, one_per_line: bool) -> list[_Row]:
    values = _json_cases(text, one_per_line)
    labelled = next((line for line, value in values if _has_input(value)), None)
    rows = []
    for line, value in values:
        if _has_input(value):
            rows.append((line, _known_fields(value.items(), line)))
        elif isinstance(value, dict) and labelled is not None:
            raise _Malformed(line, f"this object has no 'input', as the one on line {labelled} has")
        else:
            rows.append((line, {"input": value}))
    return rows


def _json_values(text: str, one_per_line: bool) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    offset = _skip(_SPACE, text, 0)
    line = _line_at(text, offset)
    while offset < len(text):
        try:
            value, end = _DECODER.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            # In JSONL, a line that is cut short is noticed only on the next one.
            broken = line if one_per_line else error.lineno
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            if broken == error.lineno and (rest := text[error.pos :][:30].partition("\n")[0]):
                reason += f" at {rest!r}"
            raise _Malformed(broken, f"this is not valid JSON ({reason})") from None
        except RecursionError:
            raise _Malformed(line, f"the value nests more than {MAX_NESTING} levels deep") from None
        except ValueError:
            raise _Malformed(line, "a number is too long to read") from None
        following = _skip(_SPACE, text, end)
        if following < len(text) and "\n" not in text[end:following]:
            last = line + text.count("\n", offset, end)
            raise _Malformed(last, "this is not valid JSON (more text follows the value)")
        yield line, value
        line += text.count("\n", offset, following)
        offset = following


def _listed_cases(text: str, document: Any, one_per_line: bool) -> list[tuple[int, Any]]:
    """The items of the list that a whole-file document holds; none if it is itself one case."""
    offset = _skip(_SPACE, text, 0)
    items = document
    if isinstance(document, dict) and not one_per_line and not _has_input(document):
        key = _key_of_cases(document)
        items = document[key]
        members = list(_member_offsets(text, offset))
        offset = {
            _DECODER.raw_decode(text, name)[0]: value
            for name, value in zip(members[::2], members[1::2], strict=True)
        }[key]
    if not isinstance(items, list) or (one_per_line and not any(map(_has_input, items))):
        return []
    if not items:
        raise _Malformed(None, "the file holds no cases")
    listed, line, counted = [], 1, 0
    for start, item in zip(_member_offsets(text, offset), items, strict=True):
        line += text.count("\n", counted, start)
        counted = start
        listed.append((line, item))
    return listed


def _key_of_cases(document: dict[str, Any]) -> str:
    lists = [key for key, value in document.items() if isinstance(value, list)]
    candidates = [key for key in lists if _field_name(key) == "cases"] or lists
    if len(candidates) != 1:
        found = f"several lists ({', '.join(lists)})" if lists else "no list"
        raise _Malformed(None, f"the object holds {found}; put the cases in a list named 'cases'")
    return candidates[0]


def _member_offsets(text: str, opening: int) -> Iterator[int]:
    """Where each item of a valid list starts; for an object, each key and each value."""
    offset = opening + 1
    while text[offset := _skip(_SEPARATORS, text, offset)] not in "]}":
        yield offset
        offset = _DECODER.raw_decode(text, offset)[1]


def _has_input(value: Any) -> bool:
    return isinstance(value, dict) and any(_field_name(key) == "input" for key in value)


def _table_rows(text: str) -> Iterator[_Row]:
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text).readlines()
    header_line, delimiter, header = _find_header(lines)
    _known_fields(((name, None) for name in header), header_line)
    for line, cells in _records(lines, header_line, delimiter, one_column=len(header) == 1):
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise _Malformed(
                line,
                f"the row has {len(cells)} cells and the header {len(header)}; "
                f"put double quotes around a cell that holds {delimiter!r}",
            )
        fields = _known_fields(zip(header, cells, strict=False), line)
        yield line, {name: cell.strip() or None for name, cell in fields.items()}


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line with an `input` column: its number, its delimiter and its cells."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), start=1):
        splits = {
            delimiter: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            for delimiter in _DELIMITERS
        }
        fitting = [each for each, cells in splits.items() if "input" in map(_field_name, cells)]
        if fitting:
            delimiter = max(fitting, key=lambda each: len(splits[each]))
            return number, delimiter, splits[delimiter]
    number, first = next((n, line.strip()) for n, line in enumerate(lines, start=1) if line.strip())
    raise _Malformed(number, f"no column is named 'input' (the line reads {first[:80]!r})")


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
                raise _Malformed(position + 1, cause) from None
            if not one_column:
                cause = 'text follows a closing quote; write a quote inside a cell as ""'
                raise _Malformed(position + 1, cause) from None
            cells = [first]
        if one_column and reader.line_num == 1 and any(cells) and len(cells) > 1:
            # With one column nothing is delimited, so a comma is part of the text.
            cells = [first]
        yield position + 1, cells
        position += reader.line_num
