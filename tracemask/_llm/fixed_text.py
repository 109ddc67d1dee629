"""Telling the text that all of a step's prompts share from the text that varies."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from tracemask._llm.request import ModelRequest

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|$)", re.MULTILINE)
_LABEL = re.compile(r"#{1,6} .*|<[\w-]+>|.{0,60}:|[-=`\"]{3,}\w*")
_CLOSING_TAG = re.compile(r"</[\w-]+>|[-=`\"]{3,}")
_TIME_OR_ID = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\b1\d{9}(?:\d{3})?\b|\b[\da-f]{8}-[\da-f]{4}-|\b[\da-f]{16,}\b"
    r"|\b(?:today|now|current (?:date|time))\b.{0,30}\d"
    r"|\b(?:request|session|user|trace|stretch|customer|conversation)[ _-]?id\b ?[:=] ?\S*\d",
    re.IGNORECASE,
)
_SHORT = 200
_ANCHOR = 60
WORTH_CACHING = 400
"""Characters of fixed text behind a part, below which moving it is not considered."""


class Stretch(NamedTuple):
    """Consecutive sentences or lines of a text that are all fixed, or that all vary."""

    start: int
    end: int
    is_fixed: bool

    @property
    def is_worth_caching(self) -> bool:
        return self.is_fixed and self.end - self.start >= WORTH_CACHING


@lru_cache(maxsize=64)
def sentences_in(text: str) -> frozenset[str]:
    """The distinct sentences and lines of a text."""
    return frozenset(_SENTENCE.findall(text))


def shared_messages(requests: Sequence[ModelRequest]) -> int:
    """Count the messages with which all these requests start."""
    columns = zip(*(request.messages for request in requests), strict=False)
    same = (len({(m.role, m.text, m.attachments != ()) for m in each}) == 1 for each in columns)
    return next((n for n, is_same in enumerate([*same, False]) if not is_same), 0)


def end_of_shared_start(texts: Sequence[str]) -> str:
    """The last words of the sentences that all texts start with, where a cache mark could go."""
    shared = os.path.commonprefix(list(texts))  # noqa: RUF071 - these are not paths
    ends = [found.end() for found in _SENTENCE.finditer(shared) if found.end() < len(shared)]
    return ending(texts[0], ends[-1]) if ends else ""


def ending(text: str, end: int) -> str:
    """A short piece of the text up to `end`, whose first occurrence ends there."""
    size = _ANCHOR
    while size < end and text.find(text[end - size : end]) != end - size:
        size *= 2
    return text[max(end - size, 0) : end]


def opening(text: str, stretch: Stretch) -> str:
    """The first few characters of a stretch."""
    return text[stretch.start : min(stretch.start + _ANCHOR, stretch.end)]


def stretches_of(texts: Sequence[str]) -> Iterator[Stretch]:
    """Divide the first of these texts. A label or a tag goes with the varying text in it."""
    seen = Counter(unit for text in texts for unit in sentences_in(text))
    units = list(_SENTENCE.finditer(texts[0]))
    fixed = [seen[unit[0]] == len(texts) for unit in units]
    for place in reversed(range(len(units) - 1)):
        fixed[place] &= fixed[place + 1] or not _LABEL.fullmatch(units[place][0])
    for place in range(1, len(units)):
        fixed[place] &= fixed[place - 1] or not _CLOSING_TAG.fullmatch(units[place][0])
    for is_fixed, group in groupby(zip(fixed, units, strict=True), lambda pair: pair[0]):
        own = [unit for _, unit in group]
        yield Stretch(own[0].start(), own[-1].end(), is_fixed)


def stretches_by_looks(text: str) -> Iterator[Stretch]:
    """Divide a lone text, taking it for fixed but for short sentences with a time or an id."""

    def is_fixed(unit: re.Match[str]) -> bool:
        return len(unit[0]) > _SHORT or not _TIME_OR_ID.search(unit[0])

    for fixed, group in groupby(_SENTENCE.finditer(text), is_fixed):
        own = list(group)
        yield Stretch(own[0].start(), own[-1].end(), fixed)
