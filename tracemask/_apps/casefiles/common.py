"""The limits, the error and the helpers that all formats of case file share."""

from __future__ import annotations

from typing import Any

MAX_MEGABYTES = 100
MAX_NESTING = 50


class Malformed(Exception):
    """The error for a fault in a case file, with its line if that is known."""

    def __init__(self, line: int | None, cause: str) -> None:
        self.line = line
        self.cause = cause


def field_name(key: str) -> str:
    """Return a key without its case, and with "Expected Output" as `expected_output`."""
    return "_".join(key.casefold().split())


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def has_input(value: Any) -> bool:
    return isinstance(value, dict) and any(field_name(key) == "input" for key in value)


def key_of_cases(document: dict[str, Any]) -> str:
    lists = [key for key, value in document.items() if isinstance(value, list)]
    candidates = [key for key in lists if field_name(key) == "cases"] or lists
    if len(candidates) != 1:
        found = f"several lists ({', '.join(lists)})" if lists else "no list"
        raise Malformed(None, f"the object holds {found}; put the cases in a list named 'cases'")
    return candidates[0]
