"""Finding traces in a store."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tracemask._apps.calling import App, nearby
from tracemask._apps.cases import Case
from tracemask._tracing.export.settings import Export
from tracemask._values.encoding import encode
from tracemask._values.secrets import note_environment
from tracemask_collector.errors import UsageError
from tracemask_collector.foreign import IS_FOREIGN
from tracemask_collector.spans import Attribute
from tracemask_collector.store import Store

STORED_TRACES = f"""(
    SELECT
        trace_id,
        coalesce(attributes ->> '$."tracemask.app"', name) AS app,
        name AS root_name,
        md5(coalesce(input, trace_id)) AS input_digest,
        error IS NOT NULL AS failed,
        attributes ->> '$."gen_ai.conversation.id"' AS conversation,
        coalesce(attributes ->> '$."tracemask.conversation.continues"', 'true')::BOOLEAN
            AS continues,
        (attributes ->> '$."tracemask.greedy"') IS NOT NULL AS greedy,
        attributes ->> '$."service.version"' AS version,
        start_ns,
        attributes ->> '$."{Attribute.PLAN}"' AS plan,
        attributes ->> '$."{Attribute.PLAN_ARM}"' AS arm,
        try_cast(attributes ->> '$."{Attribute.PLAN_SAVING}"' AS DOUBLE) AS promised
    FROM spans
    WHERE role = 'root' AND baseline_id IS NULL AND NOT {IS_FOREIGN}
)"""
"""A SQL table with a row for each `StoredTrace`."""

# A call that no retry made good. Earlier stores mark a model's failed reply only as "unread".
_SPOILED_BY_A_SERVICE = """(
    SELECT trace_id FROM spans
    WHERE baseline_id IS NULL AND role != 'root'
    GROUP BY trace_id, name, md5(input)
    HAVING bool_and(
        coalesce(attributes ->> '$."tracemask.outage"' = 'true', false)
        OR (kind = 'model' AND ends_with(coalesce(output, ''), '"unread":true}}}'))
    )
)"""


@dataclass(frozen=True)
class StoredTrace:
    """A recorded trace, without its spans."""

    trace_id: str
    app: str
    root_name: str
    input_digest: str
    failed: bool
    conversation: str | None
    continues: bool
    greedy: bool
    version: str | None = None
    start_ns: int = 0
    plan: str | None = None
    arm: str | None = None
    promised: float | None = None
    """These three are set under `apply`."""


class Loaded(Store):
    """A view of a store for reading traces that were found in it, which leaves the spool alone.

    Replays keep adding to the spool, and loading them before each read costs more than the read.
    """

    def __init__(self, store: Store) -> None:
        vars(self).update(vars(store))

    def fold(self, rounds: int | None = None, wait: float | None = None) -> None:
        pass


def digest_of(input: object) -> str:
    note_environment()
    text = encode(input).text
    stored = Export.redactor.stored(text) if Export.redactor else text
    return hashlib.md5(stored.encode(), usedforsecurity=False).hexdigest()


def entries(
    store: Store, where: str = "true", parameters: Sequence[object] = ()
) -> list[StoredTrace]:
    """Return the stored traces that meet a SQL condition, oldest first."""
    if store.is_empty():
        return []
    rows = store.rows(f"FROM {STORED_TRACES} WHERE {where} ORDER BY start_ns", parameters)
    return [StoredTrace(**row) for row in rows]


def entries_of(app: App, store: Store) -> list[StoredTrace]:
    store.require_traces()
    if found := entries(store, *belongs_to(app, store)):
        return found
    apps = Counter(entry.app for entry in entries(store))
    if not apps:
        refuse_foreign(store)
    held = ", ".join(f"{name} ({count})" for name, count in apps.most_common(8)) or "none"
    raise UsageError(f"The store has no traces of {app.name}. It has traces of: {held}.")


def only_target(store: Store) -> str:
    """Return the store's one app, as in app.py:answer. Raise a UsageError that lists any others."""
    store.require_traces()
    rows = store.rows(
        f"""SELECT app, count(*) AS traces,
            arg_max(attributes ->> '$."{Attribute.LOCATION}"', spans.start_ns) AS location
        FROM {STORED_TRACES} JOIN spans USING (trace_id)
        WHERE role = 'root' GROUP BY app ORDER BY traces DESC, app"""
    )
    if not rows:
        refuse_foreign(store)
    targets = [_target(row["app"], row["location"]) for row in rows]
    if len(rows) == 1 and targets[0]:
        return targets[0]
    seen = ", ".join(
        f"{target or row['app']} ({row['traces']})"
        for target, row in zip(targets[:8], rows, strict=False)
    )
    raise UsageError(
        f"Name the app, as in app.py:answer or app.py:graph. The traces start at: {seen or 'none'}."
    )


def _target(app: str, location: str | None) -> str | None:
    """How a command line names an app that is a function, if its file is where it was."""
    module, _, function = app.partition(":")
    file = Path((location or "").rpartition(":")[0])
    return f"{nearby(file)}:{function}" if file.stem == module and file.is_file() else None


def unrecorded(cases: Sequence[Case], app: App, store: Store, *, greedy: bool) -> list[Case]:
    whole = f"NOT failed AND trace_id NOT IN {_SPOILED_BY_A_SERVICE}"
    own = entries(store, f"app = ? AND greedy = ? AND {whole}", [app.name, greedy])
    recorded = {entry.input_digest for entry in own}
    return [case for case in cases if digest_of(case.input) not in recorded]


def refuse_foreign(store: Store, trace_id: str = "") -> None:
    """Raise a UsageError with advice if another tool wrote this trace or, with no id, any trace."""
    query = f"SELECT 1 FROM spans WHERE {IS_FOREIGN} AND starts_with(trace_id, ?) LIMIT 1"
    if store.rows(query, [trace_id]):
        raise UsageError(
            f"Another tool wrote {'this trace' if trace_id else 'the traces in this store'}, and "
            "such traces cannot be replayed: they lack the exact requests and replies. Take their "
            "inputs with `tracemask export --cases cases.jsonl`, then trim or audit with "
            "`--inputs cases.jsonl`, which records the app on them."
        )


def belongs_to(app: App, store: Store) -> tuple[str, list[object]]:
    """Return a SQL condition that selects the app's traces, and its parameters.

    They are those under its name or, if it was renamed, those with its root's name, or else those
    of the store's only app.
    """
    stored = store.rows(f"SELECT DISTINCT app, root_name FROM {STORED_TRACES}")
    apps = {row["app"] for row in stored}
    if app.name not in apps:
        if any(row["root_name"] == app.root_name for row in stored):
            return "root_name = ?", [app.root_name]
        if len(apps) == 1:
            return "app = ?", [*apps]
    return "app = ?", [app.name]


def conversations(found: Sequence[StoredTrace]) -> list[list[StoredTrace]]:
    """Traces grouped into the inputs of an audit: a lone trace, or the turns of a conversation."""
    grouped: list[list[StoredTrace]] = []
    open_conversations: dict[str, list[StoredTrace]] = {}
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
