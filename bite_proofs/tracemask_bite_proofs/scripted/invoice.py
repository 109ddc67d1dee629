"""What the provider charges, at the list prices of genai-prices."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Line:
    """One billed call."""

    model: str
    sent: int
    """The whole prompt, with what was read from the cache or written to it."""
    received: int
    """The whole reply, with its reasoning."""
    reasoning: int = 0
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    seller: str | None = None
    """The provider's id in genai-prices, if it is not the model's maker."""
    service_tier: str | None = None

    @cached_property
    def dollars(self) -> float:
        """The price. A model that has none costs nothing."""
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=self.sent,
            output_tokens=self.received,
            cache_read_tokens=self.read,
            cache_write_tokens=self.written,
            cache_write_5m_tokens=self.written - self.written_for_an_hour,
            cache_write_1h_tokens=self.written_for_an_hour,
        )
        tier = {"service_tier": self.service_tier} if self.service_tier else None
        with suppress(LookupError):
            price = calc_price(usage, self.model, provider_id=self.seller, price_context=tier)
            return float(price.total_price)
        return 0.0


class Invoice:
    """The calls that a scripted model has billed. A refused or failed one is not among them."""

    def __init__(self) -> None:
        self.lines: list[Line] = []

    @property
    def dollars(self) -> float:
        return sum(line.dollars for line in self.lines)

    def clear(self) -> None:
        self.lines.clear()
