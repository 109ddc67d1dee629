"""The commands that only read the store: `traces`, `show`, `cost`, `report` and `sql`."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import duckdb
from rich.text import Text
from rich.tree import Tree
from typer import Argument, Context, Option

from tracemask._apps.stored_traces import full_trace_id
from tracemask._cli import costs, options, output
from tracemask._experiments.spending.report import cost_report
from tracemask._replay.api import open_store
from tracemask._report import terminal
from tracemask._report.spending.layout import cost_page
from tracemask._report.wording import counted, duration, one_line, printable, roughly
from tracemask._values.content import readable
from tracemask.studies._saved import saved_result
from tracemask_collector.errors import UsageError
from tracemask_collector.foreign import settling
from tracemask_collector.foreign.vocabularies import COPY
from tracemask_collector.spans import Attribute, Span
from tracemask_collector.store import AMONG, Store

_AsJson = Annotated[bool, Option("--json", help="Print a list of row objects.")]
_MOST_LEVELS = 10  # of a tree; beyond them 80 columns leave no room for text


def _settled(store: Path | None) -> Store:
    opened = open_store(store)
    opened.require_traces()
    settling.settle(opened)
    return opened


def traces(
    store: options.StoreFolder = None,
    limit: Annotated[int, Option(min=1, help="How many to list.")] = 100,
    as_json: _AsJson = False,
) -> None:
    """List the recorded traces, newest first."""
    opened = _settled(store)
    rows = opened.rows("FROM traces ORDER BY started DESC LIMIT ?", [limit + 1])
    if as_json:
        return _print_json(rows[:limit])
    marked = f"""trace_id {AMONG} AND (attributes ->> '$."{Attribute.ESTIMATED}"') IS NOT NULL"""
    listed = ",".join(row["trace_id"] for row in rows)
    estimated = {span.trace_id for span in opened.spans(marked, [listed])}
    shown = [
        (
            row["trace_id"][:12],
            f"{row['started']:%Y-%m-%d %H:%M}",
            row["app"],
            one_line(readable(row["input"]), 40),
            one_line(row["error"] or readable(row["output"]), 40),
            roughly(f"{row['tokens']:,}", row["trace_id"] in estimated),
            duration(row["seconds"]),
        )
        for row in rows[:limit]
    ]
    headings = ("Trace", "Started (UTC)", "App", "Input", "Result", "Tokens", "Time")
    output.show(terminal.table(headings, shown, left=5))
    if len(rows) > limit:
        output.note("There are more: raise --limit.")
    return None


def show(
    trace: options.Trace,
    store: options.StoreFolder = None,
    full: Annotated[bool, Option("--full", help="Print inputs and outputs whole.")] = False,
) -> None:
    """Show one trace or replay as a tree of spans."""
    opened = open_store(store)
    spans = opened.spans("trace_id = ?", [full_trace_id(opened, trace)])
    family = settling.whole(spans)
    first = spans[0]
    title = f"Trace {first.trace_id}"
    if first.baseline_id:
        condition = first.attributes.get(Attribute.CONDITION, "")
        title = f"Replay {first.trace_id} of {first.baseline_id[:12]}: {condition}"
    tree = Tree(Text(printable(title), "bold"))
    waiting = [(tree, 1, span) for span in family.tops]
    for branch, level, span in waiting:
        is_orphan = span.parent_id is not None and span.span_id not in family.parents
        twig = branch.add(Text("\n").join(_describe(span, full, is_orphan)))
        below = twig if level < _MOST_LEVELS else branch
        waiting += [(below, level + 1, child) for child in family.children[span.span_id]]
    output.show(tree)


def _describe(span: Span, full: bool, is_orphan: bool) -> Iterator[Text]:
    tokens = span.tokens and roughly(counted(span.tokens, "token"), span.is_estimated)
    facts = [span.kind, duration(span.seconds), tokens, span.source]
    facts += [span.mask and f"masked: {span.mask}", "its parent is absent" if is_orphan else None]
    summary = ", ".join(str(fact) for fact in facts if fact)
    yield Text.assemble((printable(span.name), "bold"), (f"  {summary}", "dim"))
    lines = {
        "in": readable(span.input),
        "out": readable(span.output),
        "error": span.error,
        "not replayable": span.unreplayable,
    }
    for label, text in lines.items():
        if text:
            yield Text.assemble(
                (f"{label}: ", "dim"), printable(text) if full else one_line(text, 90)
            )


def cost(
    context: Context,
    store: options.StoreFolder = None,
    app: Annotated[str | None, Option(help="Only this app, as `traces` names it.")] = None,
    limit: Annotated[int, Option(min=1, help="How many components to list.")] = costs.ROWS,
    as_json: Annotated[bool, Option("--json", help="Print the totals and all components.")] = False,
    html: options.HtmlFile = None,
) -> None:
    """Show where the money goes in the stored traces, other tools' included. Calls no model."""
    output.require_writable(html)
    opened = _settled(store)
    rows = opened.rows(
        f"""
        WITH chosen AS (SELECT trace_id FROM traces WHERE app = coalesce(?, app))
        FROM chosen ANTI JOIN (
            SELECT attributes ->> '$."{Attribute.COPY_OF}"' AS trace_id
            FROM spans SEMI JOIN chosen USING (trace_id) WHERE adapter = '{COPY}'
        ) USING (trace_id)
        """,
        [app],
    )
    if not rows:
        which = f"no traces of {app}" if app else "no whole trace yet"
        raise UsageError(f"The store has {which}. `tracemask traces` lists what it has.")
    trace_ids = [row["trace_id"] for row in rows]
    report = cost_report(opened, trace_ids, context.obj.prices)
    if html:
        output.write(html, cost_page(report, limit))
    if as_json:
        print(report.model_dump_json(indent=2))
    elif html != output.STANDARD_OUTPUT:
        costs.show(report, limit)


def report(
    audit: Annotated[
        str, Argument(help="An audit's id, or its first characters. Default: the latest.")
    ] = "",
    store: options.StoreFolder = None,
    json_file: options.JsonFile = None,
    markdown: options.MarkdownFile = None,
    html: options.HtmlFile = None,
) -> None:
    """Show a stored audit or study again."""
    opened = open_store(store)
    query = "SELECT report FROM audits WHERE starts_with(audit_id, ?) ORDER BY created DESC LIMIT 1"
    rows = opened.rows(query, [audit]) if opened.folder.is_dir() else []
    if not rows:
        opened.require_traces()
        which = f" that starts with {audit!r}" if audit else " yet. Run `tracemask audit`"
        raise UsageError(f"The store {opened.folder} has no audit{which}.")
    stored = saved_result(rows[0]["report"])
    output.publish(stored, json_file, markdown, html)


def sql(
    query: Annotated[str, Argument(help="DuckDB SQL over spans, traces and masked_vs_unmasked.")],
    store: options.StoreFolder = None,
    as_json: _AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, safe to open as a sheet.")] = False,
) -> None:
    """Query the store, read-only."""
    opened = _settled(store)
    try:
        rows = opened.rows(query)
    except duckdb.Error as error:
        reason = " ".join(str(error).partition("\nLINE")[0].split())
        raise UsageError(
            f"The query failed: {reason} `tracemask sql 'SHOW TABLES'` lists the tables."
        ) from None
    if as_json:
        _print_json(rows)
    elif as_csv:
        lines = [*rows[:1], *(row.values() for row in rows)]
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    elif rows:
        cells = [["" if value is None else str(value) for value in row.values()] for row in rows]
        output.show(terminal.table(list(rows[0]), cells))
    else:
        output.note("No rows.")


def _print_json(rows: list[dict[str, Any]]) -> None:
    print(
        json.dumps(rows, indent=2, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
    )


def _cell(value: object) -> object:
    """Escape a CSV cell, since a spreadsheet would run a text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
