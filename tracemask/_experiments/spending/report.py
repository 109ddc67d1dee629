"""Putting together the cost report of some stored traces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tracemask._experiments.components import components_in
from tracemask._experiments.costs import Ledger
from tracemask._experiments.spending.readings import Reading, Step, readings_of
from tracemask._experiments.spending.sampling import sampled
from tracemask._experiments.spending.steps import cache_of, parts_of, step_costs
from tracemask._llm.bills import Charge, Prices
from tracemask._llm.prefixes import bytes_in
from tracemask._report.spending.results import ComponentCost, CostReport, PrefixBreak, Sample, Tier
from tracemask._report.wording import one_line
from tracemask._tracing.export.replays import ReplayRedaction
from tracemask_collector.redaction import REDACTED
from tracemask_collector.spans import Attribute
from tracemask_collector.store import AMONG, Store
from tracemask_collector.texts import valid_unicode

_CHEAPER_TIERS = ("flex", "batch")
_QUOTED = 80


def cost_report(store: Store, trace_ids: Sequence[str], prices: Prices) -> CostReport:
    """Totals come from all the traces, and what needs the prompts from a sample of them."""
    with store.held() as held:
        ledger = Ledger(held, trace_ids, prices)
        components = components_in(held, trace_ids)
        roots, calls = sampled(held, trace_ids)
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
    rows = [
        ComponentCost(
            name=name, kind=each.kind, traces=len(each.trace_ids), **ledger.of([name]).model_dump()
        )
        for name, each in components.items()
    ]
    is_priced = all(row.dollars is not None for row in rows)
    rows.sort(key=lambda row: (-(row.dollars or 0) * is_priced, -row.tokens, -row.seconds))
    readings = readings_of(calls, prices)
    steps = step_costs(ledger.lines, readings, prices)
    has_a_bill = any(step.dollars for step in steps)
    counted = [step for step in steps if step.dollars is not None or not has_a_bill]
    breaks = _breaks(readings, ReplayRedaction.of_traces(roots))
    places = {step.name: place for place, step in reversed(list(enumerate(steps)))}
    return CostReport(
        **counts,
        **ledger.total().model_dump(),
        components=rows,
        steps=steps,
        parts=parts_of(counted),
        cache=cache_of(counted),
        prefix_breaks=sorted(breaks, key=lambda found: places[found.step]),
        tiers=_tiers((line.charge for line in ledger.lines), prices),
        sample=Sample(
            traces=len({call.span.trace_id for call in calls}),
            model_calls=len(calls),
            is_redacted=any(REDACTED in call.span.attributes for call in calls),
        ),
    )


def _breaks(readings: dict[Step, Reading], redaction: ReplayRedaction) -> Iterator[PrefixBreak]:
    """Yield each step's first line that varies and keeps the text after it from being cached."""
    for (name, _), reading in readings.items():
        if reading.broken:
            found, call = reading.broken
            location = call.span.attributes.get(Attribute.LOCATION)
            yield PrefixBreak(
                step=name,
                location=location if isinstance(location, str) else None,
                where=found.where,
                line=one_line(valid_unicode(redaction.prose(found.line)), _QUOTED),
                is_seen_to_vary=found.is_seen_to_vary,
                tokens_behind=call.charge.sent * found.bytes_behind // bytes_in(call.request),
            )


def _tiers(charges: Iterable[Charge], prices: Prices) -> list[Tier]:
    """The cheaper tiers that are listed for the calls made on the standard one, the best first."""
    savings: dict[tuple[str, str], float] = defaultdict(float)
    for charge in charges:
        if charge.model and not charge.tier and (billed := charge.dollars(prices)):
            for tier in _CHEAPER_TIERS:
                price = charge._replace(tier=tier).dollars(prices)
                if (
                    price is not None
                    and price < billed
                    and prices.keys().isdisjoint({charge.model, charge.answering})
                ):
                    savings[charge.model, tier] += billed - price
    tiers = [Tier(model=model, tier=tier, saves=saves) for (model, tier), saves in savings.items()]
    return sorted(tiers, key=lambda tier: (-tier.saves, tier.model))
