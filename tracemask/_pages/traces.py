"""The list of traces, and one trace as a waterfall."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from starlette.requests import Request

from tracemask._pages.conversations import (
    Block,
    abridged,
    input_blocks,
    output_blocks,
    raw,
    shortened,
)
from tracemask._pages.replays import MOST_SPANS, ReplayLine, spans_of
from tracemask._pages.searching import is_like_json, traces_with
from tracemask._report.html.rendering import page
from tracemask._values.content import readable
from tracemask_collector.errors import UsageError
from tracemask_collector.foreign import settling
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import Store

PAGE = 50
_FIRST_SEARCHED = 500
_MOST_READ = 2000
"""Traces at a time, in a search that reads their values in Python."""
_SECONDS = 10
"""A search goes back through ever more traces, until its page is full or this time is up."""

# Another tool's span has no role until a command settles its trace, and these pages never write.
_ROOTS = "baseline_id IS NULL AND (role = 'root' OR (role = 'unplaced' AND parent_id IS NULL))"
_NEWEST = (2**63 - 1, "")


@dataclass(frozen=True)
class Query:
    """The filter on the list of traces: a text to search for, and whether to list only failures."""

    text: str
    failed: bool


@dataclass(frozen=True)
class Listed:
    """The summary of one trace, as a row of the list shows it."""

    id: str
    started: datetime
    app: str
    input: str
    output: str
    error: str | None
    tokens: int
    seconds: float
    is_estimated: bool
    baseline_id: str | None
    """If it is a replay, the recording that it replays."""


@dataclass(frozen=True)
class ShownValue:
    """A span's input or output, shortened for display, both as blocks and as raw text."""

    blocks: list[Block]
    raw: str

    @classmethod
    def of(cls, blocks: list[Block], stored: str | None) -> ShownValue:
        return cls(abridged(blocks), shortened(raw(stored)))


@dataclass(frozen=True)
class WaterfallRow:
    """A row of the waterfall: a span, its depth, and its bar as shares of the trace's duration."""

    span: Span
    depth: int
    offset: float
    length: float
    input: ShownValue
    output: ShownValue


def listing(store: Store, request: Request) -> str:
    given = request.query_params
    query = Query(given.get("q", "").strip(), "failed" in given)
    cursor = _cursor(given.get("before"))
    with store.held() as held:
        ids, last = _find(held, query, cursor) if not held.is_empty() else ([], None)
        grouped: dict[str, list[Span]] = defaultdict(list)
        for span in _spans_in(held, ids):
            grouped[span.trace_id].append(span)
    older = last and {**given, "before": last}
    found = {"traces": [_listed(grouped[id]) for id in ids], "older": older}
    return page("traces.html", served=True, query=query, listing=found)


def _cursor(text: str | None) -> tuple[int, str]:
    if not text:
        return _NEWEST
    if not (found := re.fullmatch(r"(\d{1,19})-(\w+)", text, re.ASCII)):
        raise UsageError("That is no page of the list. Start again from the newest traces.")
    return min(int(found[1]), _NEWEST[0]), found[2]


def _find(store: Store, query: Query, cursor: tuple[int, str]) -> tuple[list[str], str | None]:
    """Return the trace ids for one page, and the cursor of the next page if there is one."""
    named = _named(store, query.text) if cursor == _NEWEST else []
    if named and len(query.text) >= 12:  # a shorter one may also be a number in some other trace
        return named, None
    found: list[dict[str, Any]] = []
    size, deadline = _FIRST_SEARCHED if query.text else PAGE + 1, time.monotonic() + _SECONDS
    while True:
        rows = _roots(store, query.failed, cursor, size)
        found += _matching(store, rows, query.text) if query.text and rows else rows
        if len(found) > PAGE or len(rows) < size:
            last = found[PAGE - 1] if len(found) > PAGE else None
            break
        cursor, size = (rows[-1]["start_ns"], rows[-1]["trace_id"]), 4 * size
        size = min(size, _MOST_READ) if is_like_json(query.text) else size
        if time.monotonic() > deadline:
            last = rows[-1]
            break
    ids_shown = list(dict.fromkeys([*named, *(row["trace_id"] for row in found[:PAGE])]))
    return ids_shown, f"{last['start_ns']}-{last['trace_id']}" if last else None


def _named(store: Store, text: str) -> list[str]:
    """Return the traces whose id starts with `text`, if it is as long as the ids that we print."""
    if not re.fullmatch(r"[0-9a-fA-F]{8,32}", text):
        return []
    query = f"SELECT DISTINCT trace_id FROM spans WHERE starts_with(trace_id, ?) LIMIT {PAGE}"
    return [row["trace_id"] for row in store.rows(query, [text.lower()])]


def _roots(store: Store, failed: bool, before: tuple[int, str], most: int) -> list[dict[str, Any]]:
    """Return up to `most` root spans that are older than the cursor `before`, newest first.

    `failed` keeps only traces with an error in any span, since the app may have caught it.
    """
    has_error = "trace_id IN (SELECT trace_id FROM spans WHERE error IS NOT NULL)"
    return store.rows(
        f"""
        SELECT trace_id, start_ns, end_ns FROM spans
        WHERE {_ROOTS} AND {has_error if failed else "true"}
            AND start_ns <= $time AND (start_ns < $time OR trace_id < $id)
        ORDER BY start_ns DESC, trace_id DESC LIMIT {most}
        """,
        {"time": before[0], "id": before[1]},
    )


def _matching(store: Store, roots: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    ids = traces_with(store, text, roots[-1]["start_ns"], max(root["end_ns"] for root in roots))
    return [root for root in roots if root["trace_id"] in ids]


def _spans_in(store: Store, ids: list[str], where: str = "true") -> list[Span]:
    """Return the spans of these traces that meet a SQL condition.

    They are found by id and then fetched by time, so that DuckDB skips most of a large store.
    """
    where = f"{where} AND trace_id IN ({', '.join('?' * len(ids))})"
    rows = store.rows(f"SELECT DISTINCT start_ns FROM spans WHERE {where}", ids) if ids else []
    times = [row["start_ns"] for row in rows]
    if not times:
        return []
    return store.spans(f"start_ns BETWEEN ? AND ? AND {where}", [min(times), max(times), *ids])


def _listed(spans: list[Span]) -> Listed:
    root = settling.whole(spans).tops[0]
    return Listed(
        root.trace_id,
        datetime.fromtimestamp(root.start_ns / 1e9, UTC),
        str(root.attributes.get(Attribute.APP, root.name)),
        shortened(readable(root.input)),
        shortened(readable(root.output)),
        root.error or next((f"caught {span.error}" for span in spans if span.error), None),
        sum(span.tokens for span in spans),
        root.seconds,
        any(span.is_estimated for span in spans),
        root.baseline_id if root.role == "root" else None,
    )


def waterfall(store: Store, request: Request) -> str:
    with store.held() as held:
        spans = spans_of(held, request.path_params["id"])
        id = spans[0].trace_id
        latest = "SELECT trace_id FROM spans WHERE baseline_id = ? AND role = 'root'"
        rows = held.rows(f"{latest} ORDER BY start_ns DESC LIMIT {PAGE}", [id])
        ids = [row["trace_id"] for row in rows]
        roots = _spans_in(held, ids, "role = 'root'")
    replays = [ReplayLine.of(root) for root in reversed(roots)]
    family = settling.whole(spans)
    start = min(span.start_ns for span in spans)
    whole = max(max(span.end_ns for span in spans) - start, 1)
    steps: list[WaterfallRow] = []
    waiting = [(0, span) for span in reversed(family.tops)]
    while waiting and len(steps) < MOST_SPANS:
        depth, span = waiting.pop()
        offset, length = (
            (span.start_ns - start) / whole,
            max(span.end_ns - span.start_ns, 0) / whole,
        )
        texts = (
            ShownValue.of(input_blocks(span), span.input),
            ShownValue.of(output_blocks(span), span.output),
        )
        steps.append(WaterfallRow(span, depth, offset, length, *texts))
        waiting += [(depth + 1, child) for child in reversed(family.children[span.span_id])]
    root = family.tops[0]
    return page(
        "trace.html",
        served=True,
        trace=_listed(spans),
        version=root.attributes.get("service.version"),
        steps=steps,
        total=len(spans),
        replays=replays,
    )
