"""Finding traces in a store."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracemask._replay.apps import App
from tracemask._tracing.values import encode
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store


@dataclass(frozen=True)
class Entry:
    """A recorded trace, without its spans."""

    trace_id: str
    app: str
    root_name: str
    input_digest: str
    failed: bool
    conversation: str | None
    continues: bool
    greedy: bool


def digest_of(input: object) -> str:
    return hashlib.md5(encode(input).text.encode(), usedforsecurity=False).hexdigest()


def entries(store: Store) -> list[Entry]:
    """Oldest first."""
    if store.is_empty():
        return []
    rows = store.rows("""
        SELECT
            trace_id,
            coalesce(attributes ->> '$."tracemask.app"', name) AS app,
            name AS root_name,
            md5(coalesce(input, trace_id)) AS input_digest,
            error IS NOT NULL AS failed,
            attributes ->> '$."gen_ai.conversation.id"' AS conversation,
            coalesce(attributes ->> '$."tracemask.conversation.continues"', 'true')::BOOLEAN
                AS continues,
            (attributes ->> '$."tracemask.greedy"') IS NOT NULL AS greedy
        FROM spans
        WHERE role = 'root' AND baseline_id IS NULL
        ORDER BY start_ns
    """)
    return [Entry(**row) for row in rows]


def entries_of(app: App, store: Store) -> list[Entry]:
    """The app's traces: those stored under its name or, if it was renamed, the only app's."""
    store.require_traces()
    everything = entries(store)
    apps = Counter(entry.app for entry in everything)
    found = (
        [entry for entry in everything if entry.app == app.name]
        or [entry for entry in everything if entry.root_name == app.root_name]
        or (everything if len(apps) == 1 else [])
    )
    if not found:
        held = ", ".join(f"{name} ({count})" for name, count in apps.most_common(8)) or "none"
        raise UsageError(f"The store has no traces of {app.name}. It has traces of: {held}.")
    return found


def conversations(found: Sequence[Entry]) -> list[list[Entry]]:
    """Traces grouped into the inputs of an audit: a lone trace, or the turns of a conversation."""
    grouped: list[list[Entry]] = []
    open_conversations: dict[str, list[Entry]] = {}
    for entry in found:
        if entry.continues and entry.conversation in open_conversations:
            open_conversations[entry.conversation].append(entry)
            continue
        grouped.append([entry])
        if entry.conversation is not None:
            open_conversations[entry.conversation] = grouped[-1]
    return grouped


def full_trace_id(store: Store, prefix: str) -> str:
    store.require_traces()
    found = store.rows(
        "SELECT DISTINCT trace_id FROM spans WHERE starts_with(trace_id, ?) LIMIT 2",
        [prefix.lower()],
    )
    if len(found) != 1:
        problem = "Several traces start" if found else "No trace starts"
        raise UsageError(f"{problem} with {prefix!r}. `tracemask traces` lists them.")
    return str(found[0]["trace_id"])
