"""What model calls cost: each call's charge, and its price."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tracemask._llm.prefixes import Prefixes, bytes_in, prefixes_of, size_of
from tracemask._llm.prices import Rates, Terms, list_rates, surcharge
from tracemask._llm.request import ModelRequest
from tracemask_collector.spans import Attribute, Span

Prices = Mapping[str, Sequence[float]]
"""Per model, dollars per million tokens of input and output, then of cache reads and writes."""

TERMS = (
    *(Attribute.RESPONSE_MODEL, Attribute.PROVIDER, Attribute.HOST, Attribute.TIER),
    *(Attribute.UNITS, Attribute.ITERATIONS, Attribute.ESTIMATED, Attribute.UNCOUNTED),
)
CACHE_WRITES = (Attribute.CACHE_WRITES, Attribute.LASTING_CACHE_WRITES)
"""With `TERMS`, the attributes of a span that its charge goes by."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that a provider reports for one call. None: it did not say."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    """Part of `input_tokens`."""


class Charge(NamedTuple):
    """The billable usage of one model call, or of several alike, with what decides its price."""

    model: str | None
    """The one that was asked for."""
    tokens: tuple[int, int, int] | None
    """Sent, received, and cached among those sent. None: the reply did not say."""
    calls: int = 1
    within: tuple[str, ...] = ()
    """The components that made it."""
    start_ns: int = 0
    end_ns: int = 0
    pause: float = 0
    """The seconds for which its conversation had been silent, when its turn began."""
    prefixes: Prefixes | None = None
    written: tuple[int, int] = (0, 0)
    """Among those sent, the tokens written to a cache, and among those, the ones kept an hour."""
    answered: tuple[str | None, str | None] = (None, None)
    """A model that was asked for, and the one that answered. It says nothing of another."""
    provider: str | None = None
    host: str | None = None
    tier: str | None = None
    units: str | None = None
    iterations: str | None = None
    """These two hold a call's `Attribute.UNITS` and `Attribute.ITERATIONS`."""
    is_estimated: bool = False
    uncounted: str | None = None
    """What the provider bills but did not count, so that the price is unknown."""
    is_foreseen: bool = False
    """No such call was made: its counts were worked out from those of a like one."""

    @property
    def key(self) -> tuple[str, int]:
        """The name and the start of its span, which tell it from the other calls of a recording."""
        return self.within[-1], self.start_ns

    @property
    def sent(self) -> int:
        return self.tokens[0] if self.tokens else 0

    @property
    def cached(self) -> int:
        return self.tokens[2] if self.tokens else 0

    @property
    def size(self) -> int:
        """The number of tokens sent and received."""
        return sum(self.tokens[:2]) if self.tokens else 0

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def answering(self) -> str | None:
        """The model that answered, as far as is known."""
        return (self.answered[0] == self.model and self.answered[1]) or self.model

    @property
    def is_reported(self) -> bool:
        """Whether its counts are the provider's own."""
        return not (self.is_estimated or self.is_foreseen)

    def overlaps(self, other: Charge) -> bool:
        """Whether the two calls were under way at the same time."""
        return self.start_ns < other.end_ns and other.start_ns < self.end_ns

    def on_terms(self, attributes: Mapping[str, Any]) -> Self:
        """Return a copy with the pricing details from a span's attributes.

        Their types are checked, as an imported span's attributes may hold anything.
        """
        answered, provider, host, tier, units, iterations, _, uncounted = (
            value if isinstance(value, str) else None for value in map(attributes.get, TERMS)
        )
        written, lasting = (n if type(n) is int else 0 for n in map(attributes.get, CACHE_WRITES))
        return self._replace(
            written=(written, lasting),
            answered=(self.model, answered),
            provider=provider,
            host=host,
            tier=tier,
            units=units,
            iterations=iterations,
            is_estimated=bool(attributes.get(Attribute.ESTIMATED)),
            uncounted=uncounted,
        )

    def with_cache(self, read: int, written: int, lasting: int) -> Self:
        """Return a copy with so many of its tokens read from a cache and written to it."""
        tokens = self.tokens and (*self.tokens[:2], read)
        return self._replace(tokens=tokens, written=(written, lasting))

    def if_it_sent(self, request: ModelRequest, instead_of: ModelRequest) -> Self:
        """Foresee this call's charge with another request, and the same reply."""
        if request == instead_of or not self.tokens:
            return self
        old = self.prefixes
        new = old and Prefixes.of(request)
        sizes = (
            [size_of(p.whole) for p in (new, old) if p]
            if new
            else map(bytes_in, (request, instead_of))
        )
        size, was = sizes
        sent = round(self.sent * size / (was or 1))
        tokens = sent, self.tokens[1], min(self.cached, sent)
        return self._replace(
            model=request.model or self.model, tokens=tokens, prefixes=new, is_foreseen=True
        )

    def untimed(self) -> Self:
        """Return a copy that equals any other of the same step that is priced alike."""
        return self._replace(start_ns=0, end_ns=0, pause=0, prefixes=None)

    def as_typical_call(self) -> Self:
        """Return a copy with the tokens of one typical call, by which to compare models' prices."""
        plain = self._replace(units=None, iterations=None, uncounted=None)
        return plain._replace(tokens=(1000, 200, 0), written=(0, 0), calls=1)

    @property
    def _terms(self) -> Terms:
        answered = self.answered[1] if self.answered[0] == self.model else None
        return Terms(self.model or "", answered, self.provider, self.host, self.tier)

    def rates(self, prices: Prices) -> Rates | None:
        """The user's rates for this call, or else the listed ones. None if there are neither."""
        terms = self._terms
        # Rates rise with a prompt's length, so the sum of many calls is not priced as one.
        listed = list_rates(terms, self.sent // max(self.calls, 1))
        own = prices.get(terms.asked) or prices.get(terms.answered or "")
        return Rates.given(own, like=listed) if own else listed

    def dollars(self, prices: Prices) -> float | None:
        """Return the cost at the user's `prices`, or else at list price. None if unknown."""
        if self.tokens is None or not self.model or self.uncounted:
            return None if self.calls else 0.0
        if not (self.size or self.units or self.iterations):
            return 0.0
        if (rates := self.rates(prices)) is None:
            return None
        total = rates.of(self.calls, *self.tokens, *self.written)
        further = list(self._further(prices)) if self.units or self.iterations else []
        return None if None in further else total + self.calls * sum(filter(None, further))

    def _further(self, prices: Prices) -> Iterable[float | None]:
        """What each of its calls costs beyond its tokens at the plain rates."""
        assert self.tokens
        try:
            if self.units:
                counts = (count // max(self.calls, 1) for count in self.tokens)
                is_own = not prices.keys().isdisjoint(self._terms[:2])
                yield surcharge(self._terms, self.units, *counts, tokens_too=not is_own)
            for model, sent, received, cached, written in json.loads(self.iterations or "[]"):
                step = self._replace(
                    model=model or self.model, calls=1, units=None, iterations=None
                )
                yield step._replace(tokens=(sent, received, cached), written=(written, 0)).dollars(
                    prices
                )
        except (ValueError, TypeError, AttributeError):
            yield None  # another tool's attribute of the same name


def charges_of(spans: Iterable[Span], *, with_prefixes: bool = True) -> list[Charge]:
    """Return a charge for each of the spans that is a model call."""
    return [
        Charge(
            span.model,
            _tokens(span),
            span.model_calls,
            (*span.path, span.name),
            span.start_ns,
            span.end_ns,
            prefixes=prefixes_of(span) if with_prefixes else None,
        ).on_terms(span.attributes)
        for span in spans
        if span.model_calls
    ]


def after_a_pause(bill: Sequence[Charge], seconds: float) -> list[Charge]:
    """Return a turn's bill, with the silence before the turn noted on each model's first call."""
    firsts = {charge.model: charge for charge in reversed(bill) if charge.prefixes}
    return [c._replace(pause=seconds) if firsts.get(c.model) is c else c for c in bill]


def _tokens(span: Span) -> tuple[int, int, int] | None:
    """Return the tokens sent, received and cached, or None if a reply reported none."""
    if span.input_tokens is None and span.output_tokens is None and span.error is None:
        return None  # but a call that failed is not billed
    return span.input_tokens or 0, span.output_tokens or 0, span.cached_tokens or 0
