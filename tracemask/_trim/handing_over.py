"""Writing a plan's two ways to production: the patch, and the file for `apply`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._llm.speakers import CannotAsk
from tracemask._shipping.plan_file import PlanFile
from tracemask._trim import results
from tracemask._trim.bench import Seen
from tracemask._trim.cuts import Cuts, Measure
from tracemask._trim.exporting import Exporter
from tracemask._trim.patching.patch import Patch, prove_cuts
from tracemask._trim.results import Stage


@dataclass
class Handover:
    """Proves and exports the confirmed stages of a plan."""

    engine: Engine
    inputs: Sequence[Input]
    measure: Measure
    stages: Sequence[Stage]
    """The confirmed ones that have cuts."""
    test: Callable[[Cuts], Sequence[Seen] | None]
    """Gives the runs of some cuts on unseen inputs, if they keep the answers there."""
    notes: list[str] = field(default_factory=list)

    def patch(self, target: str | None, enter: Callable[[str], None]) -> Patch:
        if not self.stages:
            return Patch()
        if target is None:
            self.notes.append("No patch was made, as the app is not at the top level of a module.")
            return Patch()
        plain = [stage for stage in self.stages if not any(cut.read_first for cut in stage.cuts)]
        patch = Patch()
        # The last is proved only for the places of its cuts to read first.
        for stage in {id(each): each for each in (self.stages[-1], *plain[-1:])}.values():
            tested = [each.input for each in stage.seen if not isinstance(each.run.answer, str)]
            proved = prove_cuts(self.engine, target, stage.cuts, tested, stage.sample, enter)
            patch.hunks = {c: h for c, h in patch.hunks.items() if c not in stage.cuts} | proved
        cuts = plain[-1].cuts if plain else ()
        made = tuple(cut for cut in cuts if cut in patch.hunks)
        if made and (saving := self._saving(made)) is None:
            patch.hunks = {cut: hunk for cut, hunk in patch.hunks.items() if cut.read_first}
            self.notes.append("No patch was made, as the proved cuts were not confirmed alone.")
        elif made:
            self.notes.append(
                f"The patch makes {len(made)} of {len(cuts)} cuts, and saves {saving:.0%}."
            )
        elif not cuts:
            self.notes.append("The patch is empty, as it leaves out the cuts to read first.")
        else:
            self.notes.append("The patch is empty, as no edit could be proved.")
        if len(made) < len(cuts):
            self.notes.append(
                "For a cut with no hunk, edit its step by hand, or use `tracemask.apply`."
            )
        return patch

    def plan_file(self, app: str) -> PlanFile:
        stages = [stage.cuts for stage in self.stages]
        file = Exporter(self.engine, self.inputs).file(app, stages, self._saving)
        if stages:
            left_out = "".join(f" It leaves out {each}." for each in file.plain.left_out)
            said = f"`tracemask.apply` saves {file.plain.saving:.0%}.{left_out}"
            if any(cut.read_first for cut in stages[-1]):
                said += " Once you have read the other cuts, `read_first=True` makes those too."
            self.notes.append(said)
        return file

    def _saving(self, cuts: Cuts) -> float | None:
        """What these cuts save, or None unless they are confirmed together."""
        seen = next((stage.seen for stage in self.stages if set(stage.cuts) == set(cuts)), None)
        try:
            seen = seen or self.test(cuts)
        except CannotAsk:
            return None
        saving = sum(results.savings(cuts, seen, self.measure)) if seen else 0
        return saving if saving > 0 else None
