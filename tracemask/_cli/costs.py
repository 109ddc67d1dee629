"""Cost per component, from stored traces alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.text import Text

from tracemask._cli import output
from tracemask._experiments.components import components_in
from tracemask._experiments.costs import Ledger
from tracemask._report import terminal
from tracemask._report.wording import ESTIMATED, counted, dollars, duration, printable, roughly
from tracemask_collector.store import AMONG, Store

ROWS = 25

_Prices = Mapping[str, Sequence[float]]


def summary(store: Store, trace_ids: Sequence[str], prices: _Prices) -> dict[str, Any]:
    """The totals, and the components with the costliest first. Each includes those inside it."""
    with store.held() as held:
        ledger = Ledger(held, trace_ids, prices)
        components = components_in(held, trace_ids)
        [counts] = held.rows(
            f"""
            SELECT
                count(DISTINCT trace_id) AS traces,
                count(*) AS spans,
                coalesce(sum(input_tokens), 0)::BIGINT AS input_tokens,
                coalesce(sum(output_tokens), 0)::BIGINT AS output_tokens
            FROM spans WHERE trace_id {AMONG}
            """,
            [",".join(trace_ids)],
        )
    rows: list[dict[str, Any]] = [
        {"name": name, "kind": component.kind, "traces": len(component.trace_ids)}
        | ledger.of([name]).model_dump()
        for name, component in components.items()
    ]
    measure = "tokens" if any(row["dollars"] is None for row in rows) else "dollars"
    rows.sort(key=lambda row: (-row[measure], -row["tokens"], -row["seconds"]))
    return counts | ledger.total().model_dump() | {"components": rows}


def show(store: Store, trace_ids: Sequence[str], prices: _Prices, limit: int = ROWS) -> None:
    total = summary(store, trace_ids, prices)
    is_unreported = not total["model_calls"] and not total["tokens"]  # which is not to say free
    sent, received, price = (
        roughly(figure, total["estimated"])
        for figure in (
            f"{total['input_tokens']:,}",
            f"{total['output_tokens']:,}",
            dollars(total["dollars"]),
        )
    )
    headline = (
        f"{counted(total['traces'], 'trace')}, {counted(total['spans'], 'span')}, "
        f"{counted(total['model_calls'], 'model call')}: {sent} input tokens, "
        f"{received} output tokens"
    )
    price = "" if is_unreported or total["dollars"] is None else f", {price}"
    output.show(Text(printable(f"{headline}{price}."), "bold"))
    rows = [
        (
            row["name"],
            row["kind"],
            *(f"{row[key]:,}" for key in ("traces", "model_calls")),
            roughly(f"{row['tokens']:,}", row["estimated"]),
            f"{row['tokens'] / total['tokens']:.0%}" if total["tokens"] else "",
            roughly(dollars(None if is_unreported else row["dollars"]), row["estimated"]),
            duration(row["seconds"]),
        )
        for row in total["components"][:limit]
    ]
    if rows:
        headings = ("Component", "Kind", "Traces", "Model calls", "Tokens", "Share", "Cost", "Time")
        output.show(terminal.table(headings, rows, left=2))
        output.note("A component's figures include those of the components inside it.")
    if more := len(total["components"]) - len(rows):
        output.note(f"{counted(more, 'cheaper component')} not shown: raise --limit of `cost`.")
    if total["estimated"]:
        output.note(ESTIMATED)
    if total["dollars"] is None:
        output.note(
            "Some model calls report no tokens, or their model has no known price. "
            "Prices can be set in [tool.tracemask.prices]."
        )
    elif is_unreported:
        output.note("No span reports a model call. Instrument the model's SDK too, to see costs.")
