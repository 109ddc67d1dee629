"""Fitting the cache model to an app: its recorded bills, and how busy it is in production."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from tracemask._llm.bills import Charge, after_a_pause, charges_of
from tracemask._llm.caching import LIFETIME, Bill, CacheModel
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import AMONG, Store

_ENOUGH_FOR_A_RATE = 10
_LATEST = 10_000


def cache_model(store: Store, roots: Sequence[Span], bills: Sequence[Bill]) -> CacheModel:
    """The cache model for the app whose distinct inputs have these roots and these bills."""
    if not any(call.prefixes for bill in bills for call in bill):
        return CacheModel([])
    is_live = all(Attribute.WATCHED not in root.attributes for root in roots)
    return CacheModel(bills, _traffic(store, {root.name for root in roots}), is_live=is_live)


def _traffic(store: Store, entries: set[str]) -> float | None:
    """The share of production's runs that start soon after another. None if too few are stored."""
    rows = store.rows(
        f"""
        SELECT start_ns, try_cast(attributes ->> '$."{Attribute.SAMPLED}"' AS DOUBLE) AS kept
        FROM spans
        WHERE role = 'root' AND baseline_id IS NULL AND list_contains(?, name)
            AND (attributes ->> '$."{Attribute.WATCHED}"') IS NULL
        ORDER BY start_ns DESC LIMIT {_LATEST}
        """,
        [sorted(entries)],
    )
    if len(rows) < _ENOUGH_FOR_A_RATE:
        return None
    gaps = ((a["start_ns"] - b["start_ns"]) / 1e9 * (a["kept"] or 1) for a, b in pairwise(rows))
    return fmean(gap < LIFETIME for gap in gaps)


def recorded_bill_of(turns: Sequence[Sequence[Span]]) -> list[Charge]:
    """The bill of a conversation, from the spans of each of its traces."""
    bill: list[Charge] = []
    for spans in turns:
        own = sorted(charges_of(spans), key=lambda call: call.start_ns)
        bill += after_a_pause(own, (own[0].start_ns - bill[-1].end_ns) / 1e9 if own and bill else 0)
    return bill


def stored_conversations(
    store: Store, trace_ids: Sequence[Sequence[str]]
) -> list[list[list[Span]]]:
    """The root and the model calls of each trace, for conversations given as their traces' ids."""
    by_trace: dict[str, list[Span]] = defaultdict(list)
    wanted = ",".join(id for turns in trace_ids for id in turns)
    for span in store.spans(f"trace_id {AMONG} AND (model_calls > 0 OR role = 'root')", [wanted]):
        by_trace[span.trace_id].append(span)
    return [[by_trace[id] for id in turns] for turns in trace_ids]
