"""What a plan must pass besides giving the same answers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._replay.conditions import Condition
from tracemask._replay.processes.fresh import CannotStart
from tracemask._replay.trials import Trial
from tracemask._trim import results
from tracemask._trim.backfires import Backfires
from tracemask._trim.bench import Seen
from tracemask._trim.candidates.deletions import Deletions
from tracemask._trim.cuts import LEAST_SAVING, Cut, Cuts, Measure, condition_of
from tracemask._trim.search import Failure, Search
from tracemask._verdicts.removal.rehearsal import DOES_NOT_REPLAY, Rehearsal


@dataclass
class Checks:
    """The checks that a plan obeys the rules for a removal, works in a new process, and saves."""

    search: Search
    deletions: Deletions
    measure: Measure
    engine: Engine
    target: str | None
    """By which a new process loads the app."""
    notes: list[str] = field(default_factory=list)

    def vet(self, cut: Cut, others: Cuts) -> Cut | str:
        """Return the cut as it may be advised beside `others`, or why it may not be."""
        if not cut.deletes:
            return cut
        vetted = self._vet(cut, others)
        if (
            isinstance(vetted, str)
            and cut.kind == "remove"
            and (muted := self.deletions.muted(cut))
        ):
            is_harmless = not self.search.bench.harm(
                (*others, muted), self.search.screening((cut,))
            )
            if is_harmless and not isinstance(milder := self._vet(muted, others), str):
                return milder
        return vetted

    def _vet(self, cut: Cut, others: Cuts) -> Cut | str:
        bench, inputs = self.search.bench, self.search.screening((cut,))
        measure = self.measure
        recorded, after = results.bills(bench.see_all((*others, cut), inputs), measure)
        before = results.bills(bench.see_all(others, inputs), measure)[1] if others else recorded
        if measure.total(after) > measure.total(before):
            return "it raises the bill"
        skipped = self.deletions.as_skip(cut) if cut.kind == "remove" else None
        if skipped and bench.harm((*others, skipped), inputs):
            return "deleting it may leave its input in its place, and that changes the answers"
        self.search.enter(f"Reading the code around {cut.component}")
        return self.deletions.vet(cut)

    def settle(self) -> None:
        """Soften the plan until it does no harm, holds from a cold start, and has no idle cut."""
        search = self.search
        backfires, beyond = Backfires(search, self.measure), search.cuts[: search.fixed]
        while search.cuts != beyond:
            search.settle()
            if (cuts := search.cuts) == beyond:
                return
            seen = search.bench.see_all(cuts, search.inputs, search.sample)
            if backfires.soften_one(seen, beyond):
                continue
            if idle := self._idle(cuts, seen):
                search.dials = [dial for dial in search.dials if dial[0] not in idle]
            elif (place := self._fails_when_cold(cuts)) is not None:
                why = "the answers differ when the app starts cold, in a new process"
                search.failures.append(Failure(cuts[place], why))
                search.soften(place)
            else:
                return

    def _idle(self, cuts: Cuts, seen: Sequence[Seen]) -> list[Cut]:
        """The cuts that save next to nothing, as when another has left them nothing to do."""
        acted = {each for run in seen for each in run.run.acted}
        own = cuts[self.search.fixed :]
        if unused := [cut for cut in own if acted.isdisjoint(cut.interventions)]:
            return unused
        savings = zip(cuts, results.savings(cuts, seen, self.measure), strict=True)
        return [cut for cut, saving in savings if saving < LEAST_SAVING and cut in own]

    def _fails_when_cold(self, cuts: Cuts) -> int | None:
        """The place of the cut to blame. A cache that the recording warmed can hide its effect."""
        self.search.enter("Rehearsing the plan in a new process")
        try:
            if not cuts or not self._differs_when_cold(cuts):
                return None
            if self._differs_when_cold(()):
                raise CannotStart(DOES_NOT_REPLAY)
        except CannotStart as why:
            self.notes = [f"The plan was not rehearsed from a cold start, as the app {why}."]
            return None
        counts = range(1, len(cuts))
        return bisect_left(
            counts, True, self.search.fixed, key=lambda n: self._differs_when_cold(cuts[:n])
        )

    def _differs_when_cold(self, cuts: Cuts) -> bool:
        """Whether a new process gives other outcomes than this one, on the same replies."""
        replayer, condition = self.engine.replayer, condition_of(cuts, self.search.sample)
        free = condition.for_free()

        def paid_for(input: Input) -> Condition:
            self.engine.run(input, condition)
            return free

        def differs(input: Input, cold: Trial) -> bool:
            warm = replayer.summarise(replayer.turns(input.recordings, free, keep=False))
            pairs = zip(warm.outcomes, cold.outcomes, strict=False)
            return any(a and not (b and a.same_as(b, replayer.settings)) for a, b in pairs)

        return bool(Rehearsal(replayer, self.search.inputs, self.target).first(paid_for, differs))
