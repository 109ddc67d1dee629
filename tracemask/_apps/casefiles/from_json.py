"""The cases of a JSON or JSONL file, each with its line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from tracemask._apps.casefiles.common import (
    MAX_NESTING,
    Malformed,
    key_of_cases,
    line_at,
)
from tracemask._apps.casefiles.layouts import is_case
from tracemask_collector.texts import nests_deeper

_SPACE = re.compile(r"\s*")
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def json_cases(text: str, one_per_line: bool) -> list[tuple[int, Any]]:
    values = list(_json_values(text, one_per_line))
    if len(values) == 1:
        values = _listed_cases(text, values[0][1], one_per_line) or values
    for line, value in values:
        if nests_deeper(value, MAX_NESTING):
            raise Malformed(line, f"the value nests more than {MAX_NESTING} levels deep")
    return values


def _json_values(text: str, one_per_line: bool) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    offset = _skip(_SPACE, text, 0)
    line = line_at(text, offset)
    while offset < len(text):
        try:
            value, end = _DECODER.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            # In JSONL, a line that is cut short is noticed only on the next one.
            broken = line if one_per_line else error.lineno
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            if broken == error.lineno and (rest := text[error.pos :][:30].partition("\n")[0]):
                reason += f" at {rest!r}"
            hint = ". Put text in double quotes" * text[offset].isalpha()
            raise Malformed(broken, f"this is not valid JSON ({reason}){hint}") from None
        except RecursionError:
            raise Malformed(line, f"the value nests more than {MAX_NESTING} levels deep") from None
        except ValueError:
            raise Malformed(line, "a number is too long to read") from None
        following = _skip(_SPACE, text, end)
        if following < len(text) and "\n" not in text[end:following]:
            last = line + text.count("\n", offset, end)
            raise Malformed(last, "this is not valid JSON (more text follows the value)")
        yield line, value
        line += text.count("\n", offset, following)
        offset = following


def _listed_cases(text: str, document: Any, one_per_line: bool) -> list[tuple[int, Any]]:
    """The items of the list that a whole-file document holds; none if it is itself one case."""
    offset = _skip(_SPACE, text, 0)
    items = document
    if isinstance(document, dict) and not one_per_line and not is_case(document):
        key = key_of_cases(document)
        items = document[key]
        members = list(_member_offsets(text, offset))
        offset = {
            _DECODER.raw_decode(text, name)[0]: value
            for name, value in zip(members[::2], members[1::2], strict=True)
        }[key]
    if not isinstance(items, list) or (one_per_line and not any(map(is_case, items))):
        return []
    if not items:
        raise Malformed(None, "the file holds no cases")
    listed, line, counted = [], 1, 0
    for start, item in zip(_member_offsets(text, offset), items, strict=True):
        line += text.count("\n", counted, start)
        counted = start
        listed.append((line, item))
    return listed


def _member_offsets(text: str, opening: int) -> Iterator[int]:
    """Where each item of a valid list starts; for an object, each key and each value."""
    offset = opening + 1
    while text[offset := _skip(_SEPARATORS, text, offset)] not in "]}":
        yield offset
        offset = _DECODER.raw_decode(text, offset)[1]


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset
