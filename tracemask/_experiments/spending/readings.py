"""What the sampled prompts show of each step: its parts' costs, and the best use of the cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tracemask._experiments.spending.anatomy import Anatomy, Break, Template
from tracemask._experiments.spending.sampling import Sent
from tracemask._llm.bills import Charge, Prices
from tracemask._llm.caching import at_best
from tracemask._llm.prefixes import Prefixes
from tracemask._llm.prices import Rates
from tracemask._report.spending.results import Part
from tracemask_collector.spans import Attribute

Step = tuple[str, str | None]
"""A name and a model."""


@dataclass
class Reading:
    """Sums over the sampled calls of one step."""

    tokens: dict[Part, float] = field(default_factory=lambda: defaultdict(float))
    dollars: dict[Part, float] = field(default_factory=lambda: defaultdict(float))
    best_read: int = 0
    best_dollars: float = 0
    """What the prompts would cost at best."""
    broken: tuple[Break, Sent] | None = None


def step_of(name: str, role: str, path: Sequence[str], model: str | None) -> Step:
    """The step of a model call: the call if it is a component, or else the one around it."""
    return path[-1] if role == "call" and path else name, model


def prompt_dollars(charge: Charge, rates: Rates | None) -> float:
    return rates.of(0, charge.sent, 0, charge.cached, *charge.written) if rates else 0


def readings_of(calls: Sequence[Sent], prices: Prices) -> dict[Step, Reading]:
    """Read calls that are in the order in which they were made."""
    readings: dict[Step, Reading] = defaultdict(Reading)
    by_model: dict[str | None, list[tuple[Reading, Charge, int]]] = defaultdict(list)
    for call, template in zip(calls, _templates(calls), strict=True):
        span, anatomy = call.span, template.anatomy(call.request)
        reading = readings[step_of(span.name, span.role, span.path, span.model)]
        for part, tokens, dollars in _priced(anatomy, call.charge, call.charge.rates(prices)):
            reading.tokens[part] += tokens
            reading.dollars[part] += dollars
        if anatomy.broken_by and not reading.broken:
            reading.broken = anatomy.broken_by, call
        mended = call.charge._replace(prefixes=Prefixes.of(anatomy.mended))
        by_model[span.model].append((reading, mended, template.warm_bytes(anatomy)))
    for own in by_model.values():
        best = at_best([charge for _, charge, _ in own], [warm for *_, warm in own])
        for (reading, billed, _), charge in zip(own, best, strict=True):
            rates = charge.rates(prices)
            possible = billed if rates and rates.read >= rates.sent > 0 else charge  # no cache
            reading.best_read += possible.cached
            reading.best_dollars += prompt_dollars(possible, rates)
    return dict(readings)


def _templates(calls: Sequence[Sent]) -> list[Template]:
    """For each call, the template of all those made at the same place."""
    places = [
        (
            c.span.path[-1:],
            c.span.name,
            c.span.model,
            str(c.span.attributes.get(Attribute.LOCATION)),
        )
        for c in calls
    ]
    requests = defaultdict(list)
    for place, call in zip(places, calls, strict=True):
        requests[place].append(call.request)
    templates = {place: Template(own) for place, own in requests.items()}
    return [templates[place] for place in places]


def _priced(
    anatomy: Anatomy, charge: Charge, rates: Rates | None
) -> Iterator[tuple[Part, float, float]]:
    """Yield each piece's tokens and dollars. Cache reads cover a prefix, and writes come next."""
    rates = rates or Rates(0, 0, 0, 0, 0)
    read, (written, lasting) = charge.cached, charge.written
    bands = (
        (0, read, rates.read),
        (read, read + lasting, rates.lasting),
        (read + lasting, read + written, rates.written),
        (read + written, charge.sent, rates.sent),
    )
    start, per_byte = 0.0, charge.sent / sum(size for _, size in anatomy.pieces)
    for part, size in anatomy.pieces:
        end = start + size * per_byte
        cost = sum(max(min(end, high) - max(start, low), 0) * rate for low, high, rate in bands)
        yield part, end - start, cost
        start = end
