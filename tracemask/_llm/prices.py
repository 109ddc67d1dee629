"""List prices, from the offline table of genai-prices.

A *seller* is a provider in that table, and a *listing* is a seller with one of its models.

If the user's prices lack cache rates, they get the listed model's ratios. Failing that, a read
costs a tenth of the input rate, a write 1.25 times, and a write for an hour twice.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

    Listing = tuple[Provider, ModelInfo]

_OWN_MACHINE = "ollama"
# Tracers give these names to whatever speaks their API.
_WIRE_FORMATS = ("openai", "anthropic")
_MILLION = 1_000_000


class Terms(NamedTuple):
    """What decides the listed rates of a call."""

    asked: str
    answered: str | None
    provider: str | None
    host: str | None
    tier: str | None
    """Such as "flex" or "batch". None is the standard one."""


class Rates(NamedTuple):
    """The dollars that a token of each kind costs, and that a call costs by itself."""

    sent: float
    received: float
    read: float
    written: float
    lasting: float
    """Written to a cache for an hour."""
    call: float = 0

    @classmethod
    def given(cls, per_million: Sequence[float], like: Rates | None) -> Rates:
        """The user's own rates. Those of a cache that they lack are in the ratios of `like`."""
        like = like if like and like.sent else _USUAL
        rates = [rate / _MILLION for rate in per_million]
        return cls(*rates, *(rates[0] * rate / like.sent for rate in like[len(rates) : 5]))

    def of(
        self, calls: int, sent: int, received: int, read: int, written: int, lasting: int
    ) -> float:
        """The dollars for these counts. The last three are among those `sent`."""
        fresh = max(sent - read - written, 0) * self.sent + received * self.received
        cache = read * self.read + (written - lasting) * self.written + lasting * self.lasting
        return calls * self.call + fresh + cache


_USUAL = Rates(sent=1, received=0, read=0.1, written=1.25, lasting=2)


def list_rates(terms: Terms, sent: int) -> Rates | None:
    """Return the listed rates for a prompt of `sent` tokens, or None if the table has none."""
    starts = _tier_starts(terms)
    passed = bisect_left(starts, sent)
    return _rates(terms, starts[passed - 1] + 1 if passed else 1)


@lru_cache(maxsize=4096)
def _tier_starts(terms: Terms) -> list[int]:
    """The lengths of a prompt above which a rate of the whole call rises."""
    if (listing := _listing(*terms[:4])) is None:
        return []
    prices = listing[1].get_prices(datetime.now(UTC), _context(listing[1], terms.tier))
    return sorted({t.start for price in vars(prices).values() for t in getattr(price, "tiers", ())})


@lru_cache(maxsize=4096)
def _rates(terms: Terms, sent: int) -> Rates | None:
    """Find each rate by asking the table for a call that has only such tokens."""
    wrote = {"input_tokens": sent, "cache_write_tokens": sent}
    asked = [
        _price(terms, **counts)
        for counts in (
            {},
            {"input_tokens": sent},
            {"input_tokens": sent, "output_tokens": sent},
            {"input_tokens": sent, "cache_read_tokens": sent},
            wrote | {"cache_write_5m_tokens": sent, "cache_write_1h_tokens": 0},
            wrote | {"cache_write_5m_tokens": 0, "cache_write_1h_tokens": sent},
        )
    ]
    known = [price for price in asked if price is not None]
    # The table also lists models that it has no price for, or none by the token.
    if len(known) < len(asked) or not (any(known) or terms.asked.endswith(":free")):
        return None
    call, plain, with_reply, *cached = known
    each = [(price - call) / sent for price in (plain, *cached)]
    return Rates(each[0], (with_reply - plain) / sent, each[1], each[2], each[3], call)


@lru_cache(maxsize=4096)
def surcharge(
    terms: Terms, units: str, sent: int, received: int, read: int, *, tokens_too: bool
) -> float | None:
    """Return what a call's further `units` add to its list price, or None if one has no price.

    They are JSON, by the table's names: tokens with a rate of their own, such as those of audio,
    and uses of hosted tools.
    """
    counts = json.loads(units)
    tokens = {unit: counts.pop(unit) for unit in list(counts) if unit.endswith("_tokens")}
    plain = {"input_tokens": sent, "output_tokens": received, "cache_read_tokens": read}
    asked = [{unit: count} for unit, count in counts.items()] + [tokens] * (
        tokens_too and bool(tokens)
    )
    total = 0.0
    for more in asked:
        base, price = _price(terms, **plain), _price(terms, **plain, **more)
        if base is None or price is None or (price == base and more is not tokens):
            return None
        total += price - base
    return total


def _price(terms: Terms, **counts: Any) -> float | None:
    """The table's price of one call, or None if it lacks the model, the tier or a unit."""
    from genai_prices import Usage

    if (listing := _listing(*terms[:4])) is None:
        return None
    seller, model = listing
    if (context := _context(model, terms.tier)) is None and terms.tier:
        return None
    try:
        if not all(hasattr(Usage(), unit) for unit in counts):
            return None
        return float(model.calc_price(Usage(**counts), seller, price_context=context).total_price)
    except (LookupError, ValueError):
        return None


def _context(model: ModelInfo, tier: str | None) -> Any:
    """What the table must be told for its prices of this tier, or None if it has none."""
    return next((v.when for v in model.price_variants or () if tier in v.when.values()), None)


@lru_cache(maxsize=4096)
def _listing(
    asked: str, answered: str | None, provider: str | None, host: str | None
) -> Listing | None:
    """Find the table's entry for the model that answered, or else for the one asked for."""
    if provider == _OWN_MACHINE:
        return None
    seller = _seller(provider, host)
    names = [answered or asked]
    if seller and seller.id == "aws":
        names.insert(0, asked)  # only that says which regions serve it, which the price goes by
    elif asked in names[0]:
        names.append(asked)  # a snapshot that is newer than the table
    found = (_at(seller, name) if seller else _by_name(name) for name in names)
    return next(filter(None, found), None)


def _seller(provider: str | None, host: str | None) -> Provider | None:
    """Identify who bills a call, by its host or else its provider's name. None if unclear."""
    from genai_prices.data_snapshot import get_snapshot

    sellers = get_snapshot().providers
    if by_host := [each for each in sellers if re.match(each.api_pattern, f"https://{host}/")]:
        return by_host[0]
    named = _named(provider) if provider else None
    return None if named is None or named.id in _WIRE_FORMATS else named


def _named(provider: str) -> Provider | None:
    """Look up a provider by its name in the table, in LiteLLM or in OpenTelemetry.

    Their spellings differ: "x-ai", "xai", "azure.ai.openai".
    """
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    spellings = (provider.partition(".")[0].replace("_", "-"), provider)
    found = (find_provider_by_id(get_snapshot().providers, each) for each in spellings)
    return next(filter(None, found), None)


def _at(seller: Provider, name: str) -> Listing | None:
    """Look up a model among those of one seller."""
    from genai_prices.data_snapshot import get_snapshot

    for spelling in (name, name.partition("/")[2]):  # as in "groq/…" and "models/…"
        with suppress(LookupError):
            return get_snapshot().find_provider_model(spelling, seller, None, None)
    return None


def _by_name(name: str) -> Listing | None:
    """Look up a model whose seller is unknown, as it is behind a proxy.

    The price is that of the seller in its name, of its maker, or else the one on which all sellers
    agree.
    """
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    prefix, slash, rest = name.partition("/")
    if prefix.startswith(_OWN_MACHINE):
        return None
    if slash and (seller := _named(prefix)):
        return _at(seller, rest)
    with suppress(LookupError):
        return table.find_provider_model(name, None, None, None)
    offers = [(seller, m) for seller in table.providers for m in seller.models if m.id == name]
    is_agreed = offers and all(model.prices == offers[0][1].prices for _, model in offers)
    return offers[0] if is_agreed else None
