"""Digests of a prompt's sentences, lines and labels, by which its fixed text is known again."""

from __future__ import annotations

import calendar
import re
import zlib
from collections.abc import Container
from functools import lru_cache

_NAMES = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)
# A date is the same throughout one day's recordings, and is no part of the template.
_DATES = re.compile(rf"\d+(?:st|nd|rd|th)?|\b(?:{'|'.join(filter(None, _NAMES))}|[AP]M)\b")
_IS_DATED = re.compile(rf"\d{{4}}|\d:\d\d|\b(?:{'|'.join(filter(None, _NAMES))})\b")
_CLAUSE = re.compile(r"\S.*?(?:[.!?:](?=\s)|$)", re.MULTILINE)


@lru_cache(maxsize=256)
def digests(text: str) -> tuple[int, ...]:
    """A digest of each clause, which no change of a date alters."""
    return tuple(map(_digest, _CLAUSE.findall(text)))


def known_start(text: str, known: Container[int]) -> str:
    """The start of a text, up to its first clause whose digest is not among these."""
    end = 0
    for clause in _CLAUSE.finditer(text):
        if _digest(clause[0]) not in known:
            break
        end = clause.end()
    return text[:end]


def _digest(clause: str) -> int:
    undated = _DATES.sub("#", clause) if _IS_DATED.search(clause) else clause
    return zlib.crc32(undated.encode(errors="replace"))
