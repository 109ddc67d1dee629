"""Everything that the monitor must remember across a restart."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib import resources

from tracemask._llm.budget import Budget
from tracemask._monitor.harm import Marks
from tracemask._monitor.results import Alert, AlertKind, Round
from tracemask._monitor.window import Plan
from tracemask_collector.store import AMONG, Store

_SPENT = "SELECT coalesce(sum(calls), 0) AS calls FROM monitor_spending WHERE app=? AND charged>?"
_OF_PLAN = "FROM monitor_evidence WHERE app = ? AND plan = ? AND promised = ?"
_HOUR = timedelta(hours=1)


class History:
    """The monitor's tables in the store, for one app: its rounds, alerts, evidence and spending."""

    def __init__(self, store: Store, app: str, clock: Callable[[], datetime]) -> None:
        self._store = store
        self._app = app
        self._clock = clock
        schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
        with store.connect(write=True) as database:
            database.execute(schema)

    def resume(self, version: str | None) -> Round | None:
        """Return the stored round to carry on from, or None if there is none.

        That is this version's last round, unless the version is new or rolled back to: then it is
        the app's last.
        """
        versions = self._store.rows(
            """
            SELECT version, min(rowid) AS first, max(rowid) AS last, arg_max(round, rowid) AS round
            FROM monitor_rounds WHERE app = ? GROUP BY version ORDER BY last DESC
            """,
            [self._app],
        )
        if not versions:
            return None
        own = next((row for row in versions if row["version"] == version), None)
        if own is None or any(row["first"] > own["last"] for row in versions):
            own = versions[0]
        return Round.model_validate_json(own["round"])

    def save(self, round: Round, *, to_deliver: bool) -> None:
        """Store a round and its alerts atomically, so a crash neither loses nor repeats one."""
        common = [_utc(round.created), round.app, round.version]
        with self._store.connect(write=True) as database:
            database.begin()
            database.execute(
                "INSERT INTO monitor_rounds VALUES (?, ?, ?, ?, ?, ?)",
                [
                    round.audit_id,
                    *common,
                    round.share and round.share.value,
                    round.model_dump_json(),
                ],
            )
            delivered = False if to_deliver else None
            for alert in round.alerts:
                database.execute(
                    "INSERT INTO monitor_alerts VALUES (?, ?, ?, ?, ?, ?, ?)",
                    [alert.id, *common, alert.kind, alert.model_dump_json(), delivered],
                )
            database.commit()

    def undelivered(self, within: timedelta) -> list[Alert]:
        rows = self._store.rows(
            "FROM monitor_alerts WHERE app = ? AND NOT delivered AND created > ? ORDER BY rowid",
            [self._app, _utc(self._clock() - within)],
        )
        return [Alert.model_validate_json(row["alert"]) for row in rows]

    def mark_delivered(self, alert: Alert) -> None:
        with self._store.connect(write=True) as database:
            database.execute("UPDATE monitor_alerts SET delivered = true WHERE id = ?", [alert.id])

    def alert_counts(self, version: str | None) -> dict[str, int]:
        rows = self._store.rows(
            "SELECT kind, count(*) AS n FROM monitor_alerts "
            "WHERE app = ? AND version IS NOT DISTINCT FROM ? GROUP BY kind",
            [self._app, version],
        )
        return {row["kind"]: row["n"] for row in rows}

    def alerts(self, kind: AlertKind) -> list[Alert]:
        rows = self._store.rows("FROM monitor_alerts WHERE app = ? AND kind = ?", [self._app, kind])
        return [Alert.model_validate_json(row["alert"]) for row in rows]

    def save_marks(
        self, plan: Plan, key: str, version: str | None, trace_ids: Sequence[str], marks: Marks
    ) -> None:
        """Count a conversation for a plan, unless another monitor has just done so."""
        own = [self._app, *plan, key]
        row = [*own, _utc(self._clock()), version, trace_ids, json.dumps(marks._asdict())]
        with self._store.connect(write=True) as database:
            database.execute(
                "INSERT INTO monitor_evidence SELECT ?, ?, ?, ?, ?, ?, ?, ? "
                f"WHERE NOT EXISTS ({_OF_PLAN} AND conversation = ?)",
                [*row, *own],
            )

    def marks(self, plan: Plan, skip: int) -> list[tuple[Marks, datetime]]:
        """The marks of a plan's conversations after the first `skip`, with when they were made."""
        query = f"SELECT marks, created {_OF_PLAN} ORDER BY rowid OFFSET {skip}"
        rows = self._store.rows(query, [self._app, *plan])
        return [(Marks(**json.loads(row["marks"])), row["created"]) for row in rows]

    def marked(self, plan: Plan, keys: Sequence[str]) -> set[str]:
        """Those of these conversations that have been counted for the plan."""
        query = f"SELECT conversation {_OF_PLAN} AND conversation {AMONG}"
        rows = self._store.rows(query, [self._app, *plan, ",".join(keys)])
        return {row["conversation"] for row in rows}

    def first_marked(self, plan: Plan, version: str | None, count: int) -> list[list[str]]:
        """The traces of the first conversations of a version that were counted and are stored."""
        rows = self._store.rows(
            f"""
            SELECT trace_ids {_OF_PLAN} AND version IS NOT DISTINCT FROM ?
                AND trace_ids[1] IN (SELECT trace_id FROM spans WHERE role = 'root')
            ORDER BY rowid LIMIT {count}
            """,
            [self._app, *plan, version],
        )
        return [row["trace_ids"] for row in rows]

    def calls_left(self, per_hour: int) -> int:
        [row] = self._store.rows(_SPENT, [self._app, _utc(self._clock() - _HOUR)])
        return max(per_hour - int(row["calls"]), 0)

    @contextmanager
    def allowance(
        self, per_hour: int, purpose: str = "audit", most: int | None = None
    ) -> Iterator[Budget]:
        """Yield a budget of what is left of the hour's calls, and of the `most` for this purpose.

        All the versions and monitors of the app share that limit. The budget is charged in full
        beforehand and refunded after, so a crash cannot overspend.
        """
        id, now = f"{purpose} {os.urandom(8).hex()}", _utc(self._clock())
        with self._store.connect(write=True) as database:
            [(spent,)] = database.execute(_SPENT, [self._app, now - _HOUR]).fetchall()
            [(own,)] = database.execute(
                f"{_SPENT} AND starts_with(id, ?)", [self._app, now - _HOUR, purpose]
            ).fetchall()
            left = per_hour - spent if most is None else min(per_hour - spent, most - own)
            budget = Budget(max(left, 0))
            if budget.limit:
                database.execute(
                    "INSERT INTO monitor_spending VALUES (?, ?, ?, ?)",
                    [id, now, self._app, budget.limit],
                )
        try:
            yield budget
        finally:
            with self._store.connect(write=True) as database:
                database.execute(
                    "UPDATE monitor_spending SET calls = ?, charged = ? WHERE id = ?",
                    [budget.spent, _utc(self._clock()), id],
                )


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)
