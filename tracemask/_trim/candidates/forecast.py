"""What an edit to a step's requests would save, worked out from the recorded ones alone."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import RequestEdit
from tracemask._llm.bills import Charge
from tracemask._llm.request import ModelRequest
from tracemask._trim.cuts import Measure
from tracemask._values import content
from tracemask_collector.spans import Span

_ENOUGH_CALLS = 60
_LEAST_INPUTS = 4
_SHORTEST_LINE = 8


class Sent(NamedTuple):
    """A recorded model call, with its input and its request."""

    input: Input
    call: Span
    request: ModelRequest

    def users_lines(self) -> set[str]:
        """The lines of what the app was given in the turn that made this call."""
        [root] = (
            each.root for each in self.input.recordings if each.trace_id == self.call.trace_id
        )
        texts = (
            n
            for n in content.nodes(content.plain(json.loads(root.input or "null")))
            if isinstance(n, str)
        )
        return {
            line
            for text in texts
            for line in map(str.strip, text.splitlines())
            if len(line) >= _SHORTEST_LINE
        }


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

    def share_saved(
        self, edit: Callable[[Sent], ModelRequest], marking: RequestEdit | None = None
    ) -> float:
        """The fall in the bill, as a share of the step's own cost. A rise is negative.

        `marking` takes the place of the step's standing cache marks.
        """
        own = self._measure.total(charge for charge in self._before if charge.key in self._sent)
        saved = self._measure.total(self._before) - self._measure.total(self._bill(edit, marking))
        return saved / own if own else 0

    @cached_property
    def _before(self) -> list[Charge]:
        return self._measure.steady(self._recorded)

    @cached_property
    def _recorded(self) -> list[list[Charge]]:
        bills = map(self._measure.bill_of, self._inputs)
        return [[charge._replace(is_foreseen=True) for charge in bill] for bill in bills]

    def _bill(
        self, edit: Callable[[Sent], ModelRequest], marking: RequestEdit | None
    ) -> list[Charge]:
        def foreseen(charge: Charge) -> Charge:
            if (sent := self._sent.get(charge.key)) is None:
                return charge
            if (request := edit(sent)) == sent.request and not marking:
                return charge
            marks = marking or self._measure.marks.get(sent.call.name)
            return charge.if_it_sent(marks.apply(request) if marks else request, sent.request)

        return self._measure.steady([*map(foreseen, bill)] for bill in self._recorded)
