"""What runs were really billed, with and without a plan or before and after a deploy."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from tracemask._apps.calling import App
from tracemask._apps.stored_traces import STORED_TRACES, StoredTrace, belongs_to
from tracemask._llm.bills import Charge, Prices
from tracemask._monitor import savings
from tracemask._monitor.results import Billed, Receipt
from tracemask._monitor.settings import MonitorSettings
from tracemask._monitor.window import Window, window_of
from tracemask._shipping.apply import APPLIED, HOLDOUT
from tracemask_collector.store import AMONG, Store

Conversations = Sequence[Sequence[StoredTrace]]


def receipt_for(
    app: App, store: Store, settings: MonitorSettings, window: Window, prices: Prices
) -> Receipt | None:
    """Compare the arms of the window's plan or, if it has no holdout, this version and the last."""
    plan = window.plan
    if plan and (holdout := window.arm(HOLDOUT, plan)):
        without, cut = _while_both_ran(holdout, window.arm(APPLIED, plan))
        return _compare(store, without, cut, prices).model_copy(update=plan._asdict())
    if (earlier := _version_before(app, store, settings.version)) is None:
        return None
    version, ended = earlier
    old = window_of(app, store, replace(settings, version=version), ended + settings.idle)
    receipt = _compare(store, old.conversations, window.conversations, prices)
    return receipt.model_copy(update={"previous_version": version})


def _while_both_ran(one: Conversations, other: Conversations) -> tuple[Conversations, ...]:
    """Leave out the times at which `share` was 0 or 1, as nothing was drawn by lot then."""
    if not other:
        return one, other
    starts = [[turns[0].start_ns for turns in arm] for arm in (one, other)]
    first, last = max(map(min, starts)), min(map(max, starts))
    return tuple([t for t in arm if first <= t[0].start_ns <= last] for arm in (one, other))


def _version_before(app: App, store: Store, version: str | None) -> tuple[str, datetime] | None:
    """Of the versions that began before this one, the one that ran last, and when that was."""
    own, names = belongs_to(app, store)
    rows = store.rows(
        f"""
        WITH versions AS (
            SELECT version, min(start_ns) AS first, max(start_ns) AS last FROM {STORED_TRACES}
            WHERE {own} AND NOT greedy AND version IS NOT NULL GROUP BY version
        )
        FROM versions WHERE first < (SELECT first FROM versions WHERE version = ?)
        ORDER BY last DESC LIMIT 1
        """,
        [*names, version],
    )
    found = ((row["version"], datetime.fromtimestamp(row["last"] / 1e9, UTC)) for row in rows)
    return next(found, None)


def _compare(store: Store, before: Conversations, after: Conversations, prices: Prices) -> Receipt:
    (old, spent_before), (new, spent_after) = (_billed(store, c, prices) for c in (before, after))
    receipt = Receipt(before=old, after=new)
    if old.dollars and new.dollars is not None:
        receipt.interval = savings.interval(spent_before, spent_after)
        receipt.saving = 1 - new.dollars / old.dollars if receipt.interval else None
    return receipt


def _billed(
    store: Store, conversations: Conversations, prices: Prices
) -> tuple[Billed, list[savings.Spent]]:
    """One side of a receipt, and what each conversation cost, if all the prices are known."""
    trace_ids = [entry.trace_id for turns in conversations for entry in turns]
    charges = _charges(store, trace_ids)
    costs = [
        [charge.dollars(prices) for entry in turns for charge in charges[entry.trace_id]]
        for turns in conversations
    ]
    spent = [
        savings.Spent(sum(filter(None, own)), len(turns))
        for own, turns in zip(costs, conversations, strict=True)
    ] * all(None not in own for own in costs)
    billed = Billed(
        conversations=len(conversations),
        runs=len(trace_ids),
        dollars=savings.per_run(spent) if spent else None,
        estimated=any(charge.is_estimated for own in charges.values() for charge in own),
    )
    return billed, spent


def _charges(store: Store, trace_ids: Sequence[str]) -> dict[str, list[Charge]]:
    """Each trace's model calls, with the usage that their providers reported."""
    rows = store.rows(
        f"""
        SELECT
            trace_id, model, model_calls, attributes,
            if(
                coalesce(input_tokens, output_tokens) IS NULL AND error IS NULL, NULL,
                [coalesce(n, 0) FOR n IN [input_tokens, output_tokens, cached_tokens]]
            ) AS tokens
        FROM spans WHERE trace_id {AMONG} AND model_calls > 0
        """,
        [",".join(trace_ids)],
    )
    charges = defaultdict(list)
    for row in rows:
        charge = Charge(row["model"], row["tokens"] and tuple(row["tokens"]), row["model_calls"])
        charges[row["trace_id"]].append(charge.on_terms(json.loads(row["attributes"])))
    return charges
