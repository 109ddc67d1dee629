"""Building a plan in stages, each confirmed by itself on top of the one before.

First come the cuts that need no model to judge them, then those that need no reading, and last
those that a person must read first. So many doubtful cuts cannot sink a few sure ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tracemask._trim import results
from tracemask._trim.bench import Seen
from tracemask._trim.checks import Checks
from tracemask._trim.cuts import Dial
from tracemask._trim.results import Stage
from tracemask._trim.search import Look, Search

_ROOM = 1.3
_WORTH_A_SECOND_TEST = 0.05
"""Of the bill. Cuts to read first that add less are offered unconfirmed."""


@dataclass
class Stages:
    """Runs a search stage by stage, and keeps what each found, even if a later one cannot end."""

    search: Search
    checks: Checks
    confirm: Callable[[int | None], Look] | None
    """Tests the search's plan on so many of the unseen inputs, or all. None if there are none."""
    done: list[Stage]
    """It starts with the stage of the cuts that are settled."""
    looks: list[Look] = field(default_factory=list)
    _sample: int = 0

    def run(self, dials: Sequence[Dial]) -> None:
        search, settled = self.search, len(self.search.dials)
        search.admit([dial for dial in dials if not dial[0].read_first])
        doubtful = [dial for dial in search.dials[settled:] if dial[0].read_first]
        search.dials = [dial for dial in search.dials if dial not in doubtful]
        self._end_stage()
        search.admit([*doubtful, *(dial for dial in dials if dial[0].read_first)])
        self._end_stage()

    def stop(self) -> None:
        """Keep the cuts that had shown no harm when the search was cut short."""
        if self.search.cuts != self.done[-1].cuts:
            self._add(self.search.bench.seen_with(self.search.cuts), is_confirmed=False)

    def _end_stage(self) -> None:
        search, before = self.search, self.done[-1]
        self.checks.settle()
        if search.cuts == before.cuts:
            return
        self._sample = search.sample
        seen, verdict = search.bench.see_all(search.cuts, search.inputs, search.sample), None
        if self.confirm and before.is_confirmed and self._is_worth_testing(seen):
            look = self.confirm(self._enough_inputs())
            own = {each for cut in search.cuts[search.fixed :] for each in cut.interventions}
            if any(own & each.run.acted for each in look.seen):  # or it showed nothing of them
                self.looks.append(look)
                seen, verdict, self._sample = list(look.seen), look.agreement.verdict, look.sample
        if search.cuts != before.cuts and verdict != "different" and self._saves(seen):
            self._add(seen, is_confirmed=verdict == "same")
        search.dials = search.dials[: len(self.done[-1].cuts)]
        search.fixed = len(search.dials)

    def _enough_inputs(self) -> int | None:
        """How many inputs a second test needs, going by how the answers varied in the first."""
        if not self.looks or (spare := self.looks[0].agreement.more_inputs) is None:
            return None
        return math.ceil(_ROOM * (self.looks[0].agreement.inputs + spare))

    def _add(self, seen: Sequence[Seen], *, is_confirmed: bool) -> None:
        self.done.append(Stage(self.search.cuts, seen, is_confirmed, self._sample))

    def _added_saving(self, seen: Sequence[Seen]) -> float:
        savings = results.savings(self.search.cuts, seen, self.checks.measure)
        return sum(savings[self.search.fixed :])

    def _saves(self, seen: Sequence[Seen]) -> bool:
        return self._added_saving(seen) > 0

    def _is_worth_testing(self, seen: Sequence[Seen]) -> bool:
        is_free = all(cut.changes_no_token for cut in self.search.cuts[self.search.fixed :])
        return not self.looks or is_free or self._added_saving(seen) >= _WORTH_A_SECOND_TEST
