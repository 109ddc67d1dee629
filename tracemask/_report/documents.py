"""A study's report as words and tables, which each form then lays out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 2
    """How many of the first columns hold words. The rest hold figures."""


@dataclass(frozen=True)
class Document:
    conclusion: str
    lead: Sequence[str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
