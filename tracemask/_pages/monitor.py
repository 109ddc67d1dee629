"""The page that shows the monitor's verdicts over time, its receipt and its evidence on a plan."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from starlette.requests import Request

from tracemask._monitor import sentences
from tracemask._monitor.results import Alert, Round
from tracemask._report.documents import Timeline
from tracemask._report.html.rendering import page
from tracemask_collector.store import Store

_ROUNDS = 2_000
_VERSIONS = 5
_CHANGES = 5
_ALERTS = 10


def has_rounds(store: Store) -> bool:
    return bool(store.rows("FROM duckdb_tables() WHERE table_name = 'monitor_rounds'"))


def overview(store: Store, request: Request) -> str:
    newest_versions = f"""
        SELECT app, version FROM monitor_rounds GROUP BY app, version
        QUALIFY row_number() OVER (PARTITION BY app ORDER BY max(created) DESC) <= {_VERSIONS}
        ORDER BY app, max(created) DESC
    """
    apps: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with store.held() as held:
        for row in held.rows(newest_versions) if has_rounds(held) else ():
            apps[row["app"]].append(_version(held, row["app"], row["version"]))
    return page("monitor.html", served=True, apps=apps)


def _version(store: Store, app: str, version: str | None) -> dict[str, Any]:
    own = "app = ? AND version IS NOT DISTINCT FROM ?"

    def newest(columns: str, table: str, count: int) -> list[dict[str, Any]]:
        query = f"SELECT {columns} FROM {table} WHERE {own} ORDER BY created DESC LIMIT {count}"
        return store.rows(query, [app, version])

    rounds = newest("created, dead_share", "monitor_rounds", _ROUNDS)
    latest = Round.model_validate_json(newest("round", "monitor_rounds", 1)[0]["round"])
    changes = store.rows(
        f"""
        SELECT component, verdict, audit_id, created AS since FROM monitor_verdicts
        WHERE {own} AND created >= ?
        QUALIFY verdict IS DISTINCT FROM lag(verdict) OVER (PARTITION BY component ORDER BY created)
        ORDER BY created DESC
        """,
        [app, version, rounds[-1]["created"]],
    )
    histories: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for change in changes:
        histories[change["component"]].append(change)
    points = [(r["created"], r["dead_share"]) for r in rounds[::-1] if r["dead_share"] is not None]
    alerts = newest("alert", "monitor_alerts", _ALERTS)
    return {
        "latest": latest,
        "receipt": latest.receipt and sentences.about_receipt(latest.receipt),
        "evidence": latest.evidence and sentences.about_evidence(latest.evidence),
        "dead_cost": Timeline("Share of the cost that goes to dead components", points),
        "histories": {
            name: histories[name][:_CHANGES] for name in latest.verdicts if histories[name]
        },
        "alerts": [Alert.model_validate_json(row["alert"]) for row in alerts],
    }
