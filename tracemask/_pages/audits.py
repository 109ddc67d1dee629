"""Stored audits and studies."""

from __future__ import annotations

from starlette.requests import Request

from tracemask._report import wording
from tracemask._report.html import rendering
from tracemask._report.report import Report
from tracemask.studies._saved import laid_out, saved_result
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

_PAGE = 25


def listing(store: Store, request: Request) -> str:
    given = request.query_params.get("page", "1")
    number = max(int(given), 1) if given.isdecimal() and len(given) < 9 else 1
    rows = store.rows(
        "FROM audits ORDER BY created DESC LIMIT ? OFFSET ?", [_PAGE + 1, (number - 1) * _PAGE]
    )
    audits = []
    for row in rows[:_PAGE]:
        shown = laid_out(saved_result(row["report"]))
        conclusion = wording.conclusion(shown) if isinstance(shown, Report) else shown.conclusion
        audits.append(row | {"id": row["audit_id"], "conclusion": conclusion})
    older = number + 1 if len(rows) > _PAGE else None
    return rendering.page("audits.html", served=True, audits=audits, older=older)


def one(store: Store, request: Request) -> str:
    rows = store.rows("SELECT report FROM audits WHERE audit_id = ?", [request.path_params["id"]])
    if not rows:
        raise UsageError("The store has no such audit.")
    return rendering.render(laid_out(saved_result(rows[0]["report"])), served=True)
