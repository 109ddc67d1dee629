"""Which components the stored traces hold, and what they cost."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from tracemask._report.results import Cost
from tracemask_collector.spans import Kind, Span
from tracemask_collector.store import AMONG, Store


@dataclass
class Component:
    name: str
    kind: Kind
    adapters: list[str]
    path: list[str]
    """The components around it."""
    side_effects: bool = False
    is_undeclared_tool: bool = False
    trace_ids: frozenset[str] = frozenset()
    """Empty for a step that was added after the traces were recorded."""
    raised_in: list[str] = field(default_factory=list)
    """Traces in which it raised an error of its own."""


def components_in(store: Store, trace_ids: Sequence[str]) -> dict[str, Component]:
    """In the order they run."""
    rows = store.rows(
        f"""
        WITH audited AS (
            SELECT
                trace_id, span_id, parent_id, name, kind, role, adapter, path, side_effects, error,
                row_number() OVER (PARTITION BY trace_id ORDER BY start_ns) AS position
            FROM spans WHERE trace_id {AMONG}
        )
        SELECT
            name,
            mode(kind) AS kind,
            list(DISTINCT adapter) FILTER (adapter IS NOT NULL) AS adapters,
            arg_min(path, (len(path), path)) AS path,
            coalesce(bool_or(side_effects), false) AS side_effects,
            bool_or(kind = 'tool' AND side_effects IS NULL) AS is_undeclared_tool,
            string_agg(DISTINCT trace_id, ',') AS trace_ids,
            coalesce(list(trace_id ORDER BY trace_id) FILTER (
                error IS NOT NULL AND span_id NOT IN (
                    SELECT parent_id FROM audited WHERE error IS NOT NULL AND parent_id IS NOT NULL
                )
            ), []) AS raised_in
        FROM audited
        WHERE role = 'component'
        GROUP BY name
        ORDER BY quantile_disc(position, 0.25), name
        """,
        [",".join(trace_ids)],
    )
    for row in rows:
        row["trace_ids"] = frozenset(row["trace_ids"].split(","))
    return {row["name"]: Component(**row) for row in rows}


def adapters_in(store: Store, trace_ids: Sequence[str]) -> list[str]:
    query = f"SELECT DISTINCT adapter FROM spans WHERE adapter IS NOT NULL AND trace_id {AMONG}"
    return [row["adapter"] for row in store.rows(query, [",".join(trace_ids)])]


@dataclass(frozen=True)
class _Line:
    name: str
    role: str
    path: list[str]
    cost: Cost


class Ledger:
    def __init__(
        self, store: Store, trace_ids: Sequence[str], prices: Mapping[str, Sequence[float]]
    ) -> None:
        rows = store.rows(
            f"""
            SELECT
                name, role, path, model,
                sum(model_calls)::BIGINT AS calls,
                count(coalesce(input_tokens, output_tokens)) AS billed,
                coalesce(sum(input_tokens), 0)::BIGINT AS input,
                coalesce(sum(output_tokens), 0)::BIGINT AS output,
                coalesce(sum(cached_tokens), 0)::BIGINT AS cached,
                sum(end_ns - start_ns)::DOUBLE / 1e9 AS seconds
            FROM spans WHERE trace_id {AMONG}
            GROUP BY ALL
            """,
            [",".join(trace_ids)],
        )
        self._lines = []
        for row in rows:
            dollars: float | None = None if row["calls"] else 0.0
            if row["billed"]:
                tokens = (row["input"], row["output"], row["cached"])
                dollars = _price(row["model"], row["billed"], *tokens, prices)
            cost = Cost(
                model_calls=row["calls"],
                tokens=row["input"] + row["output"],
                dollars=dollars,
                seconds=row["seconds"],
            )
            self._lines.append(_Line(row["name"], row["role"], row["path"], cost))

    def total(self) -> Cost:
        seconds = sum(line.cost.seconds for line in self._lines if line.role == "root")
        return added_up([line.cost for line in self._lines], seconds)

    def of(self, names: Collection[str]) -> Cost:
        """These components and everything inside them, each span counted once."""
        chosen = set(names)
        inside = [line for line in self._lines if not chosen.isdisjoint(line.path)]
        outermost = [
            line
            for line in self._lines
            if line.role == "component" and line.name in chosen and chosen.isdisjoint(line.path)
        ]
        seconds = sum(line.cost.seconds for line in outermost)
        return added_up([line.cost for line in inside + outermost], seconds)


def added_up(costs: Sequence[Cost], seconds: float) -> Cost:
    priced = [cost.dollars for cost in costs if cost.dollars is not None]
    return Cost(
        model_calls=sum(cost.model_calls for cost in costs),
        tokens=sum(cost.tokens for cost in costs),
        dollars=sum(priced) if len(priced) == len(costs) else None,
        seconds=seconds,
    )


def cost_of(spans: Sequence[Span], prices: Mapping[str, Sequence[float]]) -> Cost:
    """Of the model calls among them."""
    calls = [
        Cost(
            model_calls=span.model_calls,
            tokens=span.tokens,
            dollars=price_of(span, prices),
        )
        for span in spans
        if span.model_calls
    ]
    return added_up(calls, 0)


def price_of(span: Span, prices: Mapping[str, Sequence[float]]) -> float | None:
    if span.input_tokens is None and span.output_tokens is None:
        return None
    tokens = (span.input_tokens or 0, span.output_tokens or 0, span.cached_tokens or 0)
    return _price(span.model, 1, *tokens, prices)


def _price(
    model: str | None,
    calls: int,
    input: int,
    output: int,
    cached: int,
    prices: Mapping[str, Sequence[float]],
) -> float | None:
    if model and model in prices:
        per_input, per_output = prices[model]
        return (input * per_input + output * per_output) / 1e6
    # Prices rise with a prompt's length, so the sum of many calls is not priced as one.
    each = (round(input / calls), round(output / calls), round(cached / calls))
    listed = model and _list_price(model, *each)
    if not isinstance(listed, float):
        return None
    return listed * (input + output) / max(each[0] + each[1], 1)


@cache
def _list_price(model: str, input: int, output: int, cached: int) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input, output_tokens=output, cache_read_tokens=cached)
    try:
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None
