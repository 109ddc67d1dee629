"""A report's words, tables and charts as plain data, which each form then lays out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Section:
    """A table in a report, with its title and notes."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 2
    """How many of the first columns hold words. The rest hold figures."""
    title: str = ""
    remark: str = ""
    """What its headings mean."""
    footnotes: Sequence[str] = ()
    anchors: Sequence[str] = ()
    """For each row, the example on the same page that its first cell links to."""
    is_charted: bool = False
    """A chart has the same figures, so a page that draws it leaves the table out."""


@dataclass(frozen=True)
class Row:
    """One row of an `Intervals` chart: a labelled value and its interval."""

    label: str
    value: float
    interval: tuple[float, float]
    tone: str
    """The verdict whose colour and marker it takes."""
    control: float = 0


@dataclass(frozen=True)
class Intervals:
    """A chart of values with their confidence intervals, one to a row."""

    title: str
    rows: Sequence[Row]
    band: tuple[float, float] | None = None
    band_label: str = ""
    is_share: bool = True
    as_bars: bool = False


@dataclass(frozen=True)
class Matrix:
    """A heat map of a count for each pair of names."""

    title: str
    names: Sequence[str]
    counts: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Waterfall:
    """A chart of bars that each run from one score to another."""

    title: str
    steps: Sequence[tuple[str, float, float]]
    """Each with its name, start and end."""


@dataclass(frozen=True)
class Timeline:
    """A chart of a share over time."""

    title: str
    points: Sequence[tuple[datetime, float]]


Chart = Intervals | Matrix | Waterfall | Timeline


@dataclass(frozen=True)
class SideBySide:
    """An example: one input, with its answers before and after a change."""

    title: str
    input: str
    before: str
    after: str
    labels: tuple[str, str] = ("Before", "After")
    trace_id: str = ""
    anchor: str = ""
    is_folded: bool = False
    """It is one of many: a page has it closed, and Markdown leaves it out."""


@dataclass(frozen=True)
class Advice:
    """One edit to make or to leave: where, why, and how to see it for oneself."""

    component: str
    location: str | None
    edit: str
    figures: Sequence[str] = ()
    why: str = ""
    next_step: str = ""
    """What would settle it."""
    command: str = ""
    caution: str = ""
    """Why a person should look first."""
    hunk: str = ""
    """The proved edit, as a patch."""


@dataclass(frozen=True)
class AdviceList:
    """A titled table of advice."""

    title: str
    rows: Sequence[Advice]
    figures: Sequence[str] = ()
    """The headings of the rows' figures."""
    remark: str = ""
    has_failed: bool = False
    """Its edits must not be made."""


@dataclass(frozen=True)
class FlowNode:
    """One component in a `Flow`, with its share of the cost and its verdict."""

    name: str
    parent: str | None
    share: float
    """Of the whole cost, with all that is inside it."""
    saved: float
    """The part of `share` that the advice saves."""
    verdict: str | None
    marks: Sequence[str]


@dataclass(frozen=True)
class Flow:
    """The app's steps, in the order they run."""

    measure: str
    steps: Sequence[FlowNode]


@dataclass(frozen=True)
class Document:
    """A whole report as plain data, to be rendered for a terminal, as Markdown or as HTML."""

    conclusion: str
    lead: Sequence[str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    examples: Sequence[SideBySide] = ()
    question: str = ""
    """What was asked, and of what."""
    advice: Sequence[AdviceList] = ()
    """The first stands before `flow`, and the rest after it."""
    flow: Flow | None = None
