"""Finding cuts that backfire: the app then makes further calls, or reads less from the cache."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from tracemask._llm.bills import Charge
from tracemask._trim import results
from tracemask._trim.bench import Seen
from tracemask._trim.cuts import LESS_CACHED, Cut, Cuts, Measure
from tracemask._trim.search import Failure, Search

_MATERIAL = 0.03
"""Of the bill. Under this, the further calls may be chance, and a second search is not worth it."""
_WITNESSES = 3
_NOTCHES = 3
_MORE_CALLS = "the app then makes further calls"


@dataclass
class Backfires:
    """A check of a search's cuts for one that causes further costs, and so should be milder."""

    search: Search
    measure: Measure
    _cleared: set[Cut] = field(default_factory=set)

    def soften_one(self, seen: Sequence[Seen], settled: Cuts) -> bool:
        """Soften or drop the cut that causes further costs, if that proves cheaper.

        Return whether the search's cuts were changed.
        """
        search = self.search
        before, bill = map(self.measure.total, results.bills(seen, self.measure))
        further = self._further(seen)
        if further.total() <= _MATERIAL * before:
            return False
        cuts, dials, failures = search.cuts, list(search.dials), list(search.failures)
        place = self._culprit(seen)
        if cuts[place] in (*settled, *self._cleared):
            return False
        for _ in range(_NOTCHES):
            search.soften(place)
            if self._bill() < bill:
                why = f"{further.most_common(1)[0][0]}, so a milder cut saves more"
                search.failures.append(Failure(cuts[place], why))
                return True
            if len(search.dials) < len(dials):
                break
        search.dials, search.failures = dials, failures
        self._cleared.add(cuts[place])
        return False

    def _bill(self) -> float:
        search = self.search
        if not search.cuts:
            return float("inf")  # a plan that saves nothing is dropped as idle
        seen = search.bench.see_all(search.cuts, search.inputs, search.sample)
        return self.measure.total(results.bills(seen, self.measure)[1])

    def _further(self, seen: Sequence[Seen]) -> Counter[str]:
        """Return, by cause, what steps pay beyond what they paid when recorded."""
        before, after = results.bills(seen, self.measure)
        was, now = (Counter(charge.within[-1] for charge in bill) for bill in (before, after))
        costs = self.measure.by_step(after)
        for_calls = {step: costs[step] * more / now[step] for step, more in (now - was).items()}
        had_cache = {charge.within[-1] for charge in before if charge.cached} - for_calls.keys()
        old, new = (self.measure.by_step(map(_unread, bill)) for bill in (before, after))
        for_misses = sum(max(new[step] - old[step], 0) for step in had_cache)
        return Counter({_MORE_CALLS: sum(for_calls.values()), LESS_CACHED: for_misses})

    def _culprit(self, seen: Sequence[Seen]) -> int:
        search, cuts = self.search, self.search.cuts
        worst = sorted(seen, key=lambda each: -self._further([each]).total())[:_WITNESSES]

        def does_it(last: int) -> bool:
            again = search.bench.see_all(cuts[: last + 1], [s.input for s in worst], search.sample)
            return 2 * self._further(again).total() > self._further(worst).total()

        return bisect_left(range(len(cuts) - 1), True, key=does_it)


def _unread(charge: Charge) -> Charge:
    """The part of a charge that is for the prompt's tokens that no cache had."""
    return charge._replace(tokens=charge.tokens and (charge.sent - charge.cached, 0, 0))
