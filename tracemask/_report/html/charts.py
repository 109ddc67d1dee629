"""Where things go in a chart, in the units of its view box. `templates/charts.html` draws them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from unicodedata import east_asian_width

from tracemask._report.documents import Intervals, Matrix, Timeline, Waterfall
from tracemask._report.wording import one_line

WIDTH = 302
_LETTER = 6.2
"""A generous width for a letter, since the reader's browser picks the font."""
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_TIME_STEPS = (
    *(count * _MINUTE for count in (5, 10, 15, 30)),
    *(count * _HOUR for count in (1, 2, 3, 6, 12)),
    *(count * _DAY for count in (1, 2, 4, 7, 14, 28, 56, 91, 182)),
)


@dataclass(frozen=True)
class Axis:
    """Maps the values between its `limits` to the places between its `ends`."""

    limits: tuple[float, float]
    ends: tuple[float, float]
    ticks: Sequence[tuple[float, str]]

    def at(self, value: float) -> float:
        (low, high), (start, end) = self.limits, self.ends
        share = min(1, max(0, (value - low) / (high - low)))
        return round(start + share * (end - start), 1)


@dataclass(frozen=True)
class Grid:
    """The cells of a matrix, right of its row names and above its slanted column names."""

    names: Sequence[str]
    left: float
    cell_width: float
    names_height: float
    most: int


@dataclass(frozen=True)
class Line:
    """A timeline's axes, and the places of its points."""

    x: Axis
    y: Axis
    points: Sequence[tuple[float, float]]
    caption: str


def intervals_axis(chart: Intervals) -> Axis:
    if chart.is_share:
        return Axis((-0.01, 1.01), (14, WIDTH - 16), _percentages(1))
    values = [value for row in chart.rows for value in (row.value, *row.interval)]
    return _score_axis([*values, *(chart.band or ())])


def waterfall_axis(chart: Waterfall) -> Axis:
    return _score_axis([1, *(score for _, start, end in chart.steps for score in (start, end))])


def grid(chart: Matrix) -> Grid:
    names = [one_line(name, 20) for name in chart.names]
    longest = min(max(map(_text_width, names), default=0), WIDTH * 0.7)
    left = longest + 8
    return Grid(
        names,
        left,
        cell_width=(WIDTH - left) / max(1, len(names)),
        names_height=longest / 2 + 20,  # they slant by 30 degrees
        most=max([1, *(count for row in chart.counts for count in row)]),
    )


def line(chart: Timeline, top: float, bottom: float) -> Line:
    points = [
        (time.replace(tzinfo=time.tzinfo or UTC).timestamp(), share) for time, share in chart.points
    ]
    first, last = points[0][0], points[-1][0]
    margin = max((last - first) / 30, 10 * _MINUTE)
    limits = (first - margin, last + margin)
    x = Axis(limits, (36, WIDTH - 20), _times(*limits))
    highest = max(0.1, *(share for _, share in points)) * 1.1
    y = Axis((-highest / 50, highest), (bottom, top), _percentages(min(1, highest)))
    caption = f"UTC, to {datetime.fromtimestamp(last, UTC):%Y-%m-%d}"
    return Line(x, y, [(x.at(time), y.at(share)) for time, share in points], caption)


def _text_width(text: str) -> float:
    return _LETTER * sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _score_axis(scores: Iterable[float]) -> Axis:
    """Return an axis across the chart that holds zero and every finite score."""
    shown = [0, *filter(math.isfinite, scores)]
    low, high = (min(shown), max(shown)) if any(shown) else (-1, 1)
    margin = (high - low) / 40
    limits = (low - margin, high + margin)
    ticks = [(value, f"{value:g}") for value in _round_values(*limits)]
    return Axis(limits, (14, WIDTH - 16), ticks)


def _percentages(high: float) -> list[tuple[float, str]]:
    return [(value, f"{value:.0%}") for value in _round_values(0, high)]


def _round_values(low: float, high: float) -> list[float]:
    """Return up to seven values in a range, 1, 2 or 5 times a power of ten apart."""
    least = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(least))
    return _multiples(next(n * power for n in (1, 2, 5, 10) if n * power >= least), low, high)


def _times(low: float, high: float) -> list[tuple[float, str]]:
    least = (high - low) / 5
    years = math.ceil(least / (365.25 * _DAY)) * 365.25 * _DAY
    step = next((step for step in _TIME_STEPS if step >= least), years)

    def label(time: float) -> str:
        form = "%b %Y" if step > 56 * _DAY else "%H:%M" if time % _DAY else "%b %d"
        return datetime.fromtimestamp(time, UTC).strftime(form)

    return [(time, label(time)) for time in _multiples(step, low, high)]


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
