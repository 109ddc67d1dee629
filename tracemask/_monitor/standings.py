"""When a round's verdict replaces the one that stands.

Each audit is wrong with a small probability, so an endless series of them is wrong again and
again. Here a component is believed at once to matter more, since someone may be about to delete
it. That it matters less is believed at once only if the drop is too plain for chance, and
otherwise after a wait, which doubles with each reversal, as in route flap damping (RFC 2439).
However the audits err, the alerts on one version grow only as the logarithm of time.

So an alert comes at once for a component that matters more, one that matters less far beyond
chance, and one that is new after a deploy and not live. A guard that has not fired lately waits
until all rounds have agreed for a whole window. An inconclusive round raises none, and the verdict
stands for a window.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import comb

from tracemask._monitor.results import Ruling, Standing
from tracemask._report.results import ComponentResult

_RANKS = {"dead": 0, "redundant": 1, "live": 2}


@dataclass(frozen=True)
class Court:
    """The rules that decide whether a round's verdict replaces a component's standing ruling."""

    now: datetime
    version: str | None
    window: timedelta
    confidence: float

    def review(
        self, standings: Sequence[Standing], results: Sequence[ComponentResult]
    ) -> list[Standing]:
        known = {standing.name: standing for standing in standings}
        reviewed = [self._review(known.pop(r.name, Standing(name=r.name)), r) for r in results]
        return reviewed + [absent.model_copy(update={"latest": None}) for absent in known.values()]

    def is_current(self, ruling: Ruling) -> bool:
        return self.now - ruling.given <= self.window

    def _review(self, before: Standing, result: ComponentResult) -> Standing:
        standing = before.model_copy(update={"latest": result.verdict, "tried": result.tried})
        standing.calls += result.new_model_calls
        if result.verdict in _RANKS:
            self._weigh(standing, result)
        elif result.changed:
            standing.challenged = None
        ruling = standing.ruling
        if ruling and ruling.version == self.version and self.is_current(ruling):
            standing.verdict = ruling.verdict
        else:
            standing.verdict = "inconclusive" if result.verdict in _RANKS else result.verdict
        return standing

    def _weigh(self, standing: Standing, result: ComponentResult) -> None:
        if ruling := standing.ruling:
            rise = _RANKS[result.verdict] - _RANKS[ruling.verdict]
            if rise < 0:
                standing.challenged = standing.challenged or self.now
                has_waited = (self.now - standing.challenged) / self.window >= 2**standing.reversals
                may_hurry = ruling.version != self.version or not standing.reversals
                if not has_waited and not (may_hurry and self._is_plain_drop(ruling, result)):
                    return
            standing.reversals += rise > 0 and ruling.version == self.version
        standing.challenged, standing.calls = None, 0
        standing.ruling = Ruling(
            verdict=result.verdict,
            reason=result.reason + (f". Keep it: {kept}" if (kept := result.kept_because) else ""),
            changed=result.changed,
            tried=result.tried,
            version=self.version,
            given=self.now,
            may_be_a_guard=result.may_be_a_guard,
        )

    def _is_plain_drop(self, ruling: Ruling, result: ComponentResult) -> bool:
        """Return whether the change rate fell since the ruling by too much for chance.

        It is Fisher's exact test, one-sided. Its level is cubed, as it will be asked many times.
        """
        changes = ruling.changed + result.changed
        as_few = sum(
            comb(result.tried, now) * comb(ruling.tried, changes - now)
            for now in range(result.changed + 1)
        )
        return as_few / comb(ruling.tried + result.tried, changes) <= (1 - self.confidence) ** 3


def thinnest_first(standings: Sequence[Standing], version: str | None) -> list[str]:
    """Return the components' names, in the order in which they get at the budget.

    Those without a verdict come first, starting with the least evidence bought. Then come the
    oldest rulings.
    """

    def weight(standing: Standing) -> tuple[bool, float]:
        ruling = standing.ruling
        if ruling and ruling.version == version and standing.verdict in _RANKS:
            return True, ruling.given.timestamp()
        return False, standing.calls

    return [standing.name for standing in sorted(standings, key=weight)]
