"""The turning of a file's rows into cases, with a note on whatever had to be guessed."""

from __future__ import annotations

import ast
import json
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tracemask._apps.casefiles import chats, layouts
from tracemask._apps.casefiles.common import MAX_NESTING, Malformed, field_name
from tracemask._apps.cases import Case
from tracemask_collector.texts import nests_deeper

_NESTED = ("inputs", "outputs", "reference_outputs")
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


class Row(NamedTuple):
    """One case as it is written."""

    line: int
    pairs: list[tuple[str, Any]]
    is_bare: bool = False
    """It is a JSON value without fields, which stands here as its `input`."""


class Choices(NamedTuple):
    """The columns that the user has named."""

    keys: list[str]
    input: str | None
    expected: str | None
    json: list[str]


class Reading:
    """The cases of one file. All its rows are read by the same layout."""

    def __init__(self, rows: list[Row], chosen: Choices, *, is_table: bool) -> None:
        if not rows:
            raise Malformed(None, "the file holds no cases")
        self._chosen, self._is_table = chosen, is_table
        self._notes: dict[str, None] = {}
        self._rows = [self._parsed(row) for row in rows] if is_table else rows
        names = self._names()
        is_named = bool(chosen.keys or chosen.input or "input" in names)
        if is_table and not is_named and names.keys().isdisjoint((*layouts.QUESTIONS, *chats.KEYS)):
            self._rows = [row._replace(pairs=layouts.gathered(row.pairs)) for row in self._rows]
            names = self._names()
        self._spelled = names
        self._chat = next((key for key in chats.KEYS if self._holds_chats(key)), None)
        self._question = self._column(chosen.input, "--input-column")
        is_data_set = is_table or layouts.is_data_set(names)
        if not (chosen.keys or chosen.input) and (is_named or (is_data_set and not self._chat)):
            self._question = layouts.question_among(names)
        self._given = {*map(field_name, chosen.keys), self._head(self._question)}
        self._is_whole = not chosen.keys and not self._question
        self._reference = self._column(chosen.expected, "--expected-column")
        if not self._reference and (self._chat or not self._is_whole):
            others = names.keys() - (self._given & {*layouts.NOT_FOR_THE_APP} - {"expected"})
            self._reference = layouts.reference_among(others)
        if is_table and self._is_whole and not self._chat:
            raise Malformed(None, "no column holds the input; name it with --input-column")

    def cases(self) -> list[Case]:
        cases = []
        line_of_id: dict[str, int] = {}
        for row in self._rows:
            case = self._case(row)
            if case.id in line_of_id:
                cause = f"the id {case.id!r} is also on line {line_of_id[case.id]}"
                raise Malformed(row.line, cause)
            if case.id is not None:
                line_of_id[case.id] = row.line
            cases.append(case)
        for key in self._chosen.keys:
            if field_name(key) not in self._spelled:
                raise Malformed(None, f"no case has {key!r}, which --input-keys names")
        return cases

    def notes(self) -> Iterator[str]:
        """Yield what the user should know about the cases that were read."""
        yield from self._notes
        filled = {field_name(k) for row in self._rows for k, v in row.pairs if not _is_blank(v)}
        used = {*self._given, self._head(self._reference), *layouts.LABELS, "", "input"}
        if self._chosen.keys or self._chosen.input:
            used -= {"input"} - self._given
        rest = {name: key for name, key in self._spelled.items() if name in filled - used}
        answers = [
            key for name, key in rest.items() if not layouts.is_for_the_app(name, self._spelled)
        ]
        others = [key for key in rest.values() if key not in answers]
        if self._reference in layouts.ANSWERS and not self._chosen.expected:
            yield (
                f"{self._spelled[self._reference]!r} is taken as the expected answer, and the app "
                "is not given it. --expected-column names another, and --input-keys what it gets."
            )
        if self._is_whole and not self._is_table:
            if answers and others and layouts.is_data_set(rest):
                yield (
                    f"the app is given each whole object, with {_listed(answers)}. To keep a "
                    f"reference answer from it, pass --input-keys {shlex.quote(','.join(others))} "
                    "or --input-column NAME."
                )
            return
        if answers:
            hint = "" if self._reference else " --expected-column names a reference answer."
            yield f"skipped {_listed(answers)}.{hint}"
        if others := [key for key in others if field_name(key) != self._chat or not self._is_whole]:
            given = self._chosen.keys or [self._spelled[self._head(self._question or self._chat)]]
            yield (
                f"the app is not given {_listed(others)}. To give it a dict with those too, pass "
                f"--input-keys {shlex.quote(','.join([*given, *others]))}"
            )

    def _names(self) -> dict[str, str]:
        """Return the names of the file's fields, each with its spelling there."""
        pairs = (pair for row in self._rows if not row.is_bare for pair in row.pairs)
        return {field_name(key): key.strip() for key, _ in pairs}

    def _holds_chats(self, name: str) -> bool:
        pairs = (pair for row in self._rows for pair in row.pairs)
        return any(field_name(key) == name and chats.is_chat(value) for key, value in pairs)

    def _head(self, path: str | None) -> str:
        """Return the field that a name such as `inputs.question` starts in."""
        name = field_name(path or "")
        return name if name in self._spelled else name.partition(".")[0]

    def _column(self, path: str | None, flag: str) -> str | None:
        if path and self._head(path) not in self._spelled:
            known = _listed(list(self._spelled.values())) or "no fields"
            raise Malformed(None, f"no case has {path!r}, which {flag} names; they have {known}")
        return path

    def _parsed(self, row: Row) -> Row:
        """Parse the cells that are said to hold JSON, or that can mean nothing else."""
        chosen = self._chosen
        asked = {*map(field_name, chosen.json)}
        as_written = {*map(field_name, chosen.keys)}
        entered = {
            field_name(p).partition(".")[0]
            for p in (chosen.input, chosen.expected)
            if p and "." in p
        }
        pairs = []
        for key, cell in row.pairs:
            name, value = field_name(key), _structure(cell)
            held = value.values() if isinstance(value, dict) else [value]
            is_plain = name in (*_NESTED, *entered) or any(map(chats.is_chat, held))
            if name in asked and cell is not None and value is None:
                raise Malformed(row.line, f"{key!r} holds no JSON list or object: {cell[:40]!r}")
            is_read = name in asked or (is_plain and name not in as_written)
            pairs.append((key, value if is_read and value is not None else cell))
        return row._replace(pairs=pairs)

    def _case(self, row: Row) -> Case:
        if row.is_bare:
            return Case(*self._bare(row))
        fields = self._fields(row)
        expected = self._at(fields, self._reference)
        if self._head(self._reference) in _NESTED and isinstance(expected, dict):
            expected = next(iter(expected.values())) if len(expected) == 1 else expected or None
        if self._reference != "expected" and chats.ends_in_answer(expected):
            _, expected = _without_answer(expected)  # a graph's output is its whole chat
        answer = None
        if keys := self._chosen.keys:
            input: Any = {k: fields[field_name(k)] for k in keys if field_name(k) in fields}
            self._require(row, list(input.values()))
        elif self._question:
            head = self._head(self._question)
            if head not in ("input", "inputs") and chats.ends_in_answer(fields.get(head)):
                fields[head], answer = _without_answer(fields[head])
            input = self._at(fields, self._question)
            self._require(row, [input])
        elif self._chat:
            input, answer = self._chat_input(row, fields)
        else:
            taken = self._head(self._reference) if self._reference else None
            return Case({k: v for k, v in row.pairs if field_name(k) != taken}, None, expected)
        self._check(input, fields)
        expected = answer if expected is None else expected
        return Case(input, _label(fields, "id", row), expected, _label(fields, "category", row))

    def _bare(self, row: Row) -> tuple[Any, None, Any]:
        [(_, value)] = row.pairs
        self._require(row, [value])
        if self._chosen.keys or self._chosen.input:
            raise Malformed(row.line, "this is no object, so it lacks the input that you named")
        input, answer = _without_answer(value) if chats.ends_in_answer(value) else (value, None)
        return input, None, answer

    def _chat_input(self, row: Row, fields: dict[str, Any]) -> tuple[Any, Any]:
        """Return an object that holds a chat, without the answer, and that answer."""
        name = self._chat or ""
        self._require(row, [chat := fields.get(name)])
        taken = self._head(self._reference) if self._reference else None
        pairs = [(key, value) for key, value in row.pairs if field_name(key) != taken]
        if self._is_table:
            pairs = [(name, chat)]
        if not chats.ends_in_answer(chat):
            return dict(pairs), None
        asked, answer = _without_answer(chat)
        self._require(row, [asked or None])
        key = "messages" if name.startswith("conversation") else self._spelled[name]
        rest = {k: v for k, v in pairs if field_name(k) not in (name, *layouts.LABELS)}
        return {key: asked, **rest}, answer

    def _fields(self, row: Row) -> dict[str, Any]:
        wanted = {*self._given, self._head(self._reference), *layouts.LABELS} - {""}
        fields = {}
        for key, value in row.pairs:
            if (name := field_name(key)) in fields and name in wanted:
                raise Malformed(row.line, f"{name!r} is given twice")
            fields[name] = value
        return fields

    def _at(self, fields: dict[str, Any], path: str | None) -> Any:
        if not path:
            return None
        value = fields.get(head := self._head(path))
        for step in [] if head == field_name(path) else path.strip().split(".")[1:]:
            try:
                value = value[int(step) if isinstance(value, list) else step]  # type: ignore[index]
            except (LookupError, TypeError, ValueError):
                return None
        return value

    def _require(self, row: Row, inputs: list[Any]) -> None:
        if all(map(_is_blank, inputs)):
            filled = (field_name(key) for key, value in row.pairs if not _is_blank(value))
            other = next((name for name in filled if name in layouts.QUESTIONS), None)
            hint = f" in {self._question!r}; --input-column or --input-keys can name {other!r}"
            raise Malformed(row.line, "the input is empty" + hint * bool(other and self._question))

    def _check(self, input: Any, fields: dict[str, Any]) -> None:
        """Note an input that is passed on as written, but may not be meant so."""
        if chats.ends_in_answer(input):
            note = (
                "the app is given a chat that ends in the assistant's answer. To make that the "
                "expected one, put the chat under 'messages', and pass no --input-keys."
            )
            self._notes[note] = None
        for name in sorted(self._given) if self._is_table else ():
            if _structure(fields.get(name)) is not None:
                key = self._spelled[name]
                note = (
                    f"{key!r} holds JSON, which the app is given as text. To have it parsed, pass "
                    f"--json-columns {shlex.quote(key)}"
                )
                self._notes[note] = None


def _without_answer(value: Any) -> tuple[Any, Any]:
    if isinstance(value, list):
        return chats.split(value)
    key = next(
        k for k, held in value.items() if isinstance(held, list) and chats.ends_in_answer(held)
    )
    asked, answer = chats.split(value[key])
    return value | {key: asked}, answer


def _structure(cell: Any) -> Any:
    """Return the list or object in a cell, as JSON or as pandas writes one, or else None."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return None
    value = None
    try:
        value = json.loads(cell)
    except _UNREADABLE:
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            value = json.loads(json.dumps(ast.literal_eval(cell)))
    return None if nests_deeper(value, MAX_NESTING) else value


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _listed(keys: list[str]) -> str:
    return ", ".join(map(repr, keys))


def _label(fields: dict[str, Any], name: str, row: Row) -> str | None:
    value = fields.get(name)
    if isinstance(value, dict | list):
        raise Malformed(row.line, f"the {name} must be text or a number")
    return None if _is_blank(value) else str(value).strip()
