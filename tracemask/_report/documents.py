"""A report's words, tables and charts as plain data, which each form then lays out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Section:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 2
    """How many of the first columns hold words. The rest hold figures."""


@dataclass(frozen=True)
class Row:
    label: str
    value: float
    interval: tuple[float, float]
    tone: str
    """The verdict whose colour and marker it takes."""
    control: float = 0


@dataclass(frozen=True)
class Intervals:
    title: str
    rows: Sequence[Row]
    band: tuple[float, float] | None = None
    band_label: str = ""
    is_share: bool = True
    as_bars: bool = False


@dataclass(frozen=True)
class Matrix:
    title: str
    names: Sequence[str]
    counts: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Waterfall:
    title: str
    steps: Sequence[tuple[str, float, float]]
    """Each with its name, start and end."""


@dataclass(frozen=True)
class Timeline:
    title: str
    points: Sequence[tuple[datetime, float]]


Chart = Intervals | Matrix | Waterfall | Timeline


@dataclass(frozen=True)
class SideBySide:
    title: str
    input: str
    before: str
    after: str
    labels: tuple[str, str] = ("Before", "After")


@dataclass(frozen=True)
class Document:
    conclusion: str
    lead: Sequence[str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    examples: Sequence[SideBySide] = ()
