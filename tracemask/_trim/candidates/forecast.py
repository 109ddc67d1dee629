"""What an edit to a step's requests would save, worked out from the recorded ones alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tracemask._experiments.corpus import Input
from tracemask._llm.bills import Charge
from tracemask._llm.request import ModelRequest
from tracemask._trim.cuts import Measure
from tracemask_collector.spans import Span

_ENOUGH_CALLS = 60
_LEAST_INPUTS = 4


class Sent(NamedTuple):
    """A recorded model call, with its input and its request."""

    input: Input
    call: Span
    request: ModelRequest


class Forecast:
    """Prices a few inputs' whole bills with one step's requests edited, and the same replies.

    Whole bills, because a step's prompt may be what warms the cache for another's.
    """

    def __init__(self, by_input: Sequence[Sequence[Sent]], measure: Measure) -> None:
        so_far = accumulate(map(len, by_input), initial=0)
        taken = enumerate(zip(by_input, so_far, strict=False))
        enough = (sent for n, (sent, calls) in taken if n < _LEAST_INPUTS or calls < _ENOUGH_CALLS)
        self._sent = {(s.call.name, s.call.start_ns): s for sent in enough for s in sent}
        self._inputs = list(dict.fromkeys(each.input for each in self._sent.values()))
        self._measure = replace(measure, cache=measure.cache.by_size())

    def share_saved(self, edit: Callable[[Sent], ModelRequest]) -> float:
        """The fall in the bill, as a share of the step's own cost. A rise is negative."""
        own = self._measure.total(c for c in self._before if _key(c) in self._sent)
        saved = self._measure.total(self._before) - self._measure.total(self._bill(edit))
        return saved / own if own else 0

    @cached_property
    def _before(self) -> list[Charge]:
        return self._bill(lambda sent: sent.request)

    def _bill(self, edit: Callable[[Sent], ModelRequest]) -> list[Charge]:
        def foreseen(charge: Charge) -> Charge:
            sent = self._sent.get(_key(charge))
            charge = charge._replace(is_foreseen=True)
            return charge.if_it_sent(edit(sent), sent.request) if sent else charge

        return self._measure.steady([*map(foreseen, input.bill)] for input in self._inputs)


def _key(charge: Charge) -> tuple[str, int]:
    return charge.within[-1], charge.start_ns
