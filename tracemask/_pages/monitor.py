"""The monitor's verdicts and dead cost over time."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from starlette.requests import Request

from tracemask._monitor.results import Alert, Round
from tracemask._report.documents import Timeline
from tracemask._report.html.rendering import page
from tracemask_collector.store import Store

_ROUNDS = 2_000
_CHANGES = 5
_ALERTS = 10


def overview(store: Store, request: Request) -> str:
    with store.held() as held:
        has_run = held.rows("FROM duckdb_tables() WHERE table_name = 'monitor_rounds'")
        names = held.rows("SELECT DISTINCT app FROM monitor_rounds ORDER BY app") if has_run else []
        apps = [_app(held, row["app"]) for row in names]
    return page("monitor.html", served=True, apps=apps)


def _app(store: Store, name: str) -> dict[str, Any]:
    def newest(columns: str, table: str, count: int) -> list[dict[str, Any]]:
        query = f"SELECT {columns} FROM {table} WHERE app = ? ORDER BY created DESC LIMIT {count}"
        return store.rows(query, [name])

    rounds = newest("created, dead_share", "monitor_rounds", _ROUNDS)
    latest = Round.model_validate_json(newest("round", "monitor_rounds", 1)[0]["round"])
    changes = store.rows(
        """
        SELECT component, verdict, version, created AS since FROM monitor_verdicts
        WHERE app = ? AND created >= ?
        QUALIFY verdict IS DISTINCT FROM lag(verdict) OVER (PARTITION BY component ORDER BY created)
        ORDER BY created DESC
        """,
        [name, rounds[-1]["created"]],
    )
    histories: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for change in changes:
        histories[change["component"]].append(change)
    points = [(r["created"], r["dead_share"]) for r in rounds[::-1] if r["dead_share"] is not None]
    alerts = newest("alert", "monitor_alerts", _ALERTS)
    return {
        "name": name,
        "latest": latest,
        "dead_cost": Timeline("Share of the cost that goes to dead components", points),
        "histories": {
            name: histories[name][:_CHANGES] for name in latest.verdicts if histories[name]
        },
        "alerts": [Alert.model_validate_json(row["alert"]) for row in alerts],
    }
