"""Checks on text and JSON from outside."""

from __future__ import annotations

from typing import Any


def valid_unicode(text: str) -> str:
    """Escape lone surrogates, which protobuf and DuckDB refuse."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def nests_deeper(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
