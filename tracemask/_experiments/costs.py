"""What the recorded runs cost, and what an intervention would save."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from tracemask._experiments.components import Component
from tracemask._experiments.engine import Observation
from tracemask._llm.bills import CACHE_WRITES, TERMS, Charge, Prices
from tracemask._llm.budget import Budget
from tracemask._llm.caching import Bill, CacheModel
from tracemask._report.results import Cost
from tracemask._report.wording import scaled
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store


def cost_of(charges: Collection[Charge], prices: Prices, seconds: float = 0) -> Cost:
    costs = [
        Cost(
            model_calls=charge.calls,
            tokens=charge.size,
            dollars=charge.dollars(prices),
            estimated=charge.is_estimated,
        )
        for charge in charges
    ]
    return added_up([*costs, Cost(seconds=seconds)])


def spent_from(budget: Budget) -> Cost:
    dollars = budget.dollars if budget.is_priced else None
    return Cost(
        model_calls=budget.paid_calls,
        tokens=budget.tokens,
        dollars=dollars,
        estimated=budget.is_estimated,
    )


def added_up(costs: Sequence[Cost]) -> Cost:
    priced = [cost.dollars for cost in costs if cost.dollars is not None]
    return Cost(
        model_calls=sum(cost.model_calls for cost in costs),
        tokens=sum(cost.tokens for cost in costs),
        dollars=sum(priced) if len(priced) == len(costs) else None,
        seconds=sum(cost.seconds for cost in costs),
        estimated=any(cost.estimated for cost in costs),
    )


@dataclass(frozen=True)
class Line:
    """A line of the ledger: all the spans of one name, in one place, that are priced alike."""

    name: str
    role: str
    path: list[str]
    charge: Charge
    seconds: float
    reasoning: int
    """Among the tokens received, those reported as reasoning."""


class Ledger:
    """The costs of some recorded traces, to be totalled for the app or for any components.

    They are as billed, until `use` gives them the cache reads of steady production.
    """

    def __init__(self, store: Store, trace_ids: Sequence[str], prices: Prices) -> None:
        self.cache = CacheModel([])
        keys = ", ".join(f"""'$."{key}"'""" for key in (*CACHE_WRITES, Attribute.REASONING, *TERMS))
        rows = store.rows(
            f"""
            SELECT
                name, role, path, model, said[4:] AS terms,
                coalesce(input_tokens, output_tokens) IS NOT NULL OR error IS NOT NULL AS billed,
                sum(model_calls)::BIGINT AS calls,
                coalesce(sum(input_tokens), 0)::BIGINT AS input,
                coalesce(sum(output_tokens), 0)::BIGINT AS output,
                coalesce(sum(cached_tokens), 0)::BIGINT AS cached,
                sum(try_cast(said[1] AS UINTEGER))::BIGINT AS written,
                sum(try_cast(said[2] AS UINTEGER))::BIGINT AS lasting,
                sum(try_cast(said[3] AS UINTEGER))::BIGINT AS reasoning,
                sum(end_ns - start_ns)::DOUBLE / 1e9 AS seconds
            FROM (
                SELECT *, if(input_tokens IS NULL, NULL, attributes ->> [{keys}]) AS said
                FROM spans WHERE trace_id {AMONG}
            )
            GROUP BY ALL
            """,
            [",".join(trace_ids)],
        )
        self._prices = prices
        self.lines = []
        for row in rows:
            tokens = (row["input"], row["output"], row["cached"]) if row["billed"] else None
            said = (row["written"], row["lasting"], *(row["terms"] or ()))
            attributes = dict(zip((*CACHE_WRITES, *TERMS), said, strict=False))
            charge = Charge(row["model"], tokens, row["calls"]).on_terms(attributes)
            place = row["name"], row["role"], row["path"]
            reasoning = min(row["reasoning"] or 0, row["output"])
            self.lines.append(Line(*place, charge, row["seconds"], reasoning))

    def use(self, cache: CacheModel, bills: Sequence[Bill]) -> None:
        """Price each step's cache reads and writes as `cache` does those of a sample of bills."""
        self.cache = cache
        steps: dict[object, list[Charge]] = defaultdict(list)
        for call in chain.from_iterable(cache.billed(bills)):
            steps[call.within, call.model].append(call)
        for place, line in enumerate(self.lines):
            calls = steps.get(((*line.path, line.name), line.charge.model), ())
            if any(call.prefixes for call in calls):
                scale = line.charge.sent / sum(call.sent for call in calls)
                counts = zip(*((call.cached, *call.written) for call in calls), strict=True)
                charge = line.charge.with_cache(*(int(sum(each) * scale) for each in counts))
                self.lines[place] = replace(line, charge=charge)

    def total(self) -> Cost:
        seconds = sum(line.seconds for line in self.lines if line.role == "root")
        return cost_of([line.charge for line in self.lines], self._prices, seconds)

    def of(self, names: Collection[str]) -> Cost:
        """Return the cost of these components and all inside them, each span counted once."""
        chosen = set(names)
        inside = [line for line in self.lines if not chosen.isdisjoint(line.path)]
        outermost = [
            line
            for line in self.lines
            if line.role == "component" and line.name in chosen and chosen.isdisjoint(line.path)
        ]
        seconds = sum(line.seconds for line in outermost)
        return cost_of([line.charge for line in inside + outermost], self._prices, seconds)

    def saving(self, components: Sequence[Component], without: Iterable[Observation]) -> Cost:
        """Return what removing these components would save, over all the recorded traces.

        Their own calls are known from every trace. What they add to or take from the other calls is
        measured on the trials `without` them, and scaled to the traces that they ran in.
        """
        names = {component.name for component in components}
        tried = {s.input: s.trial for s in without if s.trial.status == "ok" and s.input.unmasked}
        traces = sum(len(input.entries) for input in tried)
        before, after = (
            chain.from_iterable(self.cache.billed([each.bill for each in side]))
            for side in (tried.keys(), tried.values())
        )
        # Most calls are in both bills, and so cancel even where their price is unknown.
        others = Counter(call.untimed() for call in before if names.isdisjoint(call.within))
        others.subtract(call.untimed() for call in after)
        gone, new = (cost_of(list(side.elements()), self._prices) for side in (+others, -others))
        ran_in = frozenset[str]().union(*(component.trace_ids for component in components))
        knock_on = scaled(added_up([gone, scaled(new, -1)]), len(ran_in) / max(traces, 1))
        return added_up([self.of(names), knock_on])

    def rise(self, saving: Cost) -> float:
        """The share by which a negative saving raises the bill, in the best measure known."""
        total = self.total()
        measures = (saving.dollars, total.dollars), (saving.tokens, total.tokens)
        for saved, whole in (*measures, (saving.model_calls, total.model_calls)):
            if saved is not None and whole:
                return max(round(-saved / whole, 4), 0)
        return 0
