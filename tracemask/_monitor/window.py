"""Which traces a round audits.

Every choice here is by a hash, so that a round picks what the last one picked, less what has aged
out. The replies that were paid for are then used again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tracemask._apps import stored_traces
from tracemask._apps.calling import App
from tracemask._apps.stored_traces import STORED_TRACES, StoredTrace
from tracemask._monitor.settings import MonitorSettings
from tracemask._shipping.apply import APPLIED, HOLDOUT
from tracemask_collector.store import Store


class Plan(NamedTuple):
    """A plan as a trace names it. The promised saving tells its `read_first` cuts from the rest."""

    plan: str
    promised: float


@dataclass(frozen=True)
class Window:
    """The sample of recent traces that one round audits, grouped by conversation."""

    conversations: list[list[StoredTrace]]
    traces_by_version: dict[str | None, int]
    """All of the app's traces in the window, audited or not."""
    settled_ns: int = 0
    """A conversation with no turn since then is taken to be over."""

    @cached_property
    def plan(self) -> Plan | None:
        """The plan under which the latest run began, of those that began under one."""
        entries = (entry for turns in self.conversations for entry in turns if entry.plan)
        last = max(entries, key=lambda entry: entry.start_ns, default=None)
        return Plan(str(last.plan), last.promised or 0) if last else None

    def arm(self, arm: str, plan: Plan) -> list[list[StoredTrace]]:
        """The conversations in one arm of a plan. A turn that called nothing names no arm."""
        own = {(*plan, arm)}
        return [
            turns
            for turns in self.conversations
            if {(e.plan, e.promised or 0, e.arm) for e in turns if e.plan} == own
        ]

    def is_over(self, turns: Sequence[StoredTrace]) -> bool:
        return turns[-1].conversation is None or turns[-1].start_ns <= self.settled_ns

    def to_audit(self) -> Window:
        """Leave out the runs that a plan cut, if it has a holdout. An audit is of one app."""
        if not (self.plan and self.arm(HOLDOUT, self.plan)):
            return self
        uncut = [turns for turns in self.conversations if all(e.arm != APPLIED for e in turns)]
        return replace(self, conversations=uncut)

    @property
    def trace_ids(self) -> list[str]:
        return [entry.trace_id for turns in self.conversations for entry in turns]


def window_of(app: App, store: Store, settings: MonitorSettings, now: datetime) -> Window:
    if store.is_empty():
        return Window([], {})
    since = _nanoseconds(now - settings.window)
    with store.held() as held:
        own, names = stored_traces.belongs_to(app, held)
        own += " AND NOT greedy"
        recent = f"FROM {STORED_TRACES} WHERE {own} AND start_ns >= ?"
        counts = held.rows(f"SELECT version, count(*) AS n {recent} GROUP BY ALL", [*names, since])
        # The key brings in every turn of a conversation, from before the window's edge too.
        key = "coalesce(conversation, trace_id)"
        sampled = f"""
            SELECT {key} AS key {recent} AND version IS NOT DISTINCT FROM ?
            GROUP BY key ORDER BY md5(key) LIMIT {settings.max_traces}
        """
        entries = stored_traces.entries(
            held, f"{own} AND {key} IN ({sampled})", [*names, *names, since, settings.version]
        )
        paid_for = held.rows("SELECT DISTINCT baseline_id FROM spans WHERE source = 'new'")
    settled = _nanoseconds(now - settings.idle)
    conversations = [
        turns
        for whole in stored_traces.conversations(entries)
        if (turns := _last_turns_of(settings.version, whole))
        and turns[-1].start_ns >= since
        and not _awaits_second_turn(turns, settled)
    ]
    # Of the repeats of an input an audit takes the last, so that should be one that is paid for.
    paid = {row["baseline_id"] for row in paid_for}
    conversations.sort(key=lambda turns: any(entry.trace_id in paid for entry in turns))
    return Window(conversations, {row["version"]: row["n"] for row in counts}, settled)


def _last_turns_of(version: str | None, turns: Sequence[StoredTrace]) -> list[StoredTrace]:
    """Return the turns at the end of a conversation that ran on this version.

    A conversation may span a deploy. Its first turn after that replays from stored state.
    """
    return list(takewhile(lambda entry: entry.version == version, reversed(turns)))[::-1]


def _awaits_second_turn(turns: Sequence[StoredTrace], settled: int) -> bool:
    return len(turns) == 1 and turns[0].conversation is not None and turns[0].start_ns > settled


def _nanoseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1e9)
