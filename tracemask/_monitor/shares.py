"""The dead share of cost, and whether it has really moved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import stdev

from tracemask._experiments.costs import Ledger, cost_of
from tracemask._experiments.traffic import cache_model, recorded_bill_of, stored_conversations
from tracemask._llm.bills import Prices
from tracemask._llm.caching import Bill
from tracemask._monitor.results import Share
from tracemask._monitor.window import Window
from tracemask._report import wording
from tracemask_collector.store import Store

_BATCHES = 10
_PRICED_ON = 60
_STANDARD_ERRORS = 3


def measure(
    store: Store,
    window: Window,
    dead: Sequence[str],
    version: str | None,
    prices: Prices,
) -> Share:
    """Measure the share of the window's cost that would go with the `dead` components.

    Its standard error is that of batch means: how the share varies between parts of the window.
    """
    batches = [
        [entry.trace_id for turns in window.conversations[start::_BATCHES] for entry in turns]
        for start in range(min(_BATCHES, len(window.conversations)) if dead else 0)
    ]
    with store.held() as held:
        whole = Ledger(held, window.trace_ids, prices)
        parts = [Ledger(held, batch, prices) for batch in batches]
        saved = _saved_of_their_cost(held, window, dead, prices) if dead else 1
    is_priced = bool(whole.total().dollars)

    def share_of(ledger: Ledger) -> tuple[float, str]:
        part, total = ledger.of(dead), ledger.total()
        if is_priced:
            return saved * (part.dollars or 0) / (total.dollars or 1), "dollars"
        return wording.share(part.model_copy(update={"dollars": None}), total)

    value, unit = share_of(whole)
    error = stdev(share_of(part)[0] for part in parts) / len(parts) ** 0.5 if parts[1:] else 0
    return Share(value=value, error=error, measure=unit, dead=sorted(dead), version=version)


def _saved_of_their_cost(
    store: Store, window: Window, dead: Sequence[str], prices: Prices
) -> float:
    """How much of the dead steps' cost would go with them. They may warm the cache for others."""
    sampled = window.conversations[:_PRICED_ON]
    stored = stored_conversations(store, [[entry.trace_id for entry in each] for each in sampled])
    roots = [span for turns in stored for span in turns[0] if span.role == "root"]
    bills = list(map(recorded_bill_of, stored))
    cache = cache_model(store, roots, bills)

    def live(bill: Bill) -> Bill:
        return [call for call in bill if not any(name in call.within for name in dead)]

    def dollars(bills: Sequence[Bill]) -> float:
        return cost_of([call for bill in bills for call in bill], prices).dollars or 0

    steady = cache.billed(bills)
    whole, rest = dollars(steady), dollars(list(map(live, steady)))
    without = dollars(cache.billed(list(map(live, bills))))
    return max((whole - without) / (whole - rest), 0) if whole > rest else 1


def compare(
    announced: Share | None, share: Share, step: float, *, verdict_changed: bool
) -> tuple[Share, bool]:
    """What to compare the next round's share with, and whether this one deserves an alert."""
    # Time follows the load on the machine. A first verdict, or a lapsed one, is no change.
    if (
        announced is None
        or share.measure == "time"
        or share.measure != announced.measure
        or (share.dead != announced.dead and not verdict_changed)
    ):
        return share, False
    noise = _STANDARD_ERRORS * math.hypot(share.error, announced.error)
    if abs(share.value - announced.value) >= step + noise:
        return share, True
    is_better = share.dead != announced.dead or share.error < announced.error / 2
    return share if is_better else announced, False
