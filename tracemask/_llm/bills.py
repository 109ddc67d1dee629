"""What model calls cost: each call's charge, and its price."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tracemask_collector.spans import Span

Prices = Mapping[str, Sequence[float]]
"""Per model, dollars per million input and output tokens. Others have their list price."""


class Charge(NamedTuple):
    model: str | None
    tokens: tuple[int, int, int] | None
    """Sent, received, and cached among those sent. None: the reply did not say."""
    calls: int = 1
    within: tuple[str, ...] = ()
    """The components that made it."""
    seconds: float = 0.0

    @property
    def size(self) -> int:
        return sum(self.tokens[:2]) if self.tokens else 0

    def dollars(self, prices: Prices) -> float | None:
        if self.tokens is None or not self.model:
            return None if self.calls else 0.0
        if self.model in prices:
            per_sent, per_received = prices[self.model]
            return (self.tokens[0] * per_sent + self.tokens[1] * per_received) / 1e6
        # Prices rise with a prompt's length, so the sum of many calls is not priced as one.
        each = [round(count / max(self.calls, 1)) for count in self.tokens]
        listed = _list_price(self.model, *each)
        return listed and listed * self.size / max(each[0] + each[1], 1)


def charges_of(spans: Iterable[Span]) -> list[Charge]:
    """Of the model calls among them."""
    return [
        Charge(
            span.model,
            None
            if span.input_tokens is None and span.output_tokens is None
            else (span.input_tokens or 0, span.output_tokens or 0, span.cached_tokens or 0),
            span.model_calls,
            (*span.path, span.name),
            span.seconds,
        )
        for span in spans
        if span.model_calls
    ]


@lru_cache(maxsize=65_536)
def _list_price(model: str, sent: int, received: int, cached: int) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=sent, output_tokens=received, cache_read_tokens=cached)
    try:
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None
