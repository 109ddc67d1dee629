"""A trim from start to end."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from itertools import islice

from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._audit.examiner import Examiner
from tracemask._audit.session import Progress, Session
from tracemask._audit.settings import AuditSettings, TrimSettings
from tracemask._experiments.agreement import Comparer
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import cost_of, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import unusual_inputs
from tracemask._replay.conditions import Condition
from tracemask._replay.processes.fresh import CannotStart
from tracemask._report import wording
from tracemask._report.trimming.plan import Plan
from tracemask._trim import results
from tracemask._trim.bench import Bench, OutOfMeans, Run, Seen
from tracemask._trim.candidates.gathering import Candidates
from tracemask._trim.cuts import Cut, Cuts, Measure, condition_of
from tracemask._trim.rehearsal import differs_when_cold
from tracemask._trim.search import Failure, Search, split
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

_MOST_INPUTS = 1000
_LEAST_SAVING = 0.002
_WORST_CASE = 4
"""Times the recording: once for second answers, and the rest to search and confirm."""


class Trim(Session):
    def __init__(
        self,
        app: App,
        store: Store,
        settings: TrimSettings,
        on_progress: Callable[[Progress], None] = lambda _: None,
        *,
        target: str = "",
    ) -> None:
        shared = {f.name for f in fields(TrimSettings)} & {f.name for f in fields(AuditSettings)}
        as_audit = AuditSettings(**{name: getattr(settings, name) for name in shared})
        super().__init__(app, store, as_audit, on_progress, target=target)
        self._models = list(settings.models)
        self._warnings: list[str] = []
        self._notes: list[str] = []

    def run(self, cases: Sequence[Case] | None = None) -> Plan:
        with self._connected():
            plan = self._run(self._start(cases))
        self.store.save_audit(self.id, self.app.name, plan.model_dump_json())
        return plan

    def _run(self, examiner: Examiner) -> Plan:
        engine, settings = examiner.engine, self.settings
        inputs = self._usable(examiner)
        unusual = unusual_inputs(engine, list(examiner.components.values()))
        searched, unseen = split(inputs, unusual, settings.margin, 1 - settings.confidence)
        bill = [charge for input in inputs if input.unmasked for charge in input.unmasked.bill]
        measure = Measure.for_bill(bill, settings.prices or {})
        self._announce(inputs)
        self._enter("Listing what could be cut")
        candidates = Candidates(examiner, searched, inputs, measure, self._importable_name())
        for warning in candidates.try_models(self._models):
            self._warn(warning)
        self._notes += candidates.suggestions(self._models)
        dials = candidates.dials()

        self._enter("Asking for second answers")
        comparer = Comparer(
            settings, self._scoring, self._cases, allows_rewording=settings.allow_rewording
        )
        pairs = comparer.pairs(engine if dials else engine.for_free(), [*searched, *unseen])
        panel = comparer.panel(pairs)
        if comparer.refusal:
            self._warn(f"No judge was used, as {comparer.refusal}.")
        bench = Bench(panel, partial(self._answer, engine, comparer), self.workers)
        settled = candidates.settled()
        search = Search(bench, searched, candidates.touches, enter=self._enter)
        search.vet = partial(self._vet, search, candidates, measure)
        search.dials = [[cut] for cut in settled]
        look = None
        try:
            search.admit(dials)
            self._settle(search, engine, measure, settled)
            if search.cuts != settled:
                look = search.confirm(unseen, settings.margin, 1 - settings.confidence)
        except OutOfMeans as why:
            self._warn(f"Stopped, as {why}. Run it again with more, and it resumes.")

        describer = results.Describer(measure, {i: pair[0] for i, pair in pairs.items()})
        is_same = look is not None and bool(look.cuts) and look.agreement.verdict == "same"
        open = () if look and look.agreement.verdict == "different" else search.cuts
        seen = look.seen if look else bench.seen_with(open)
        found = describer.cuts(open, seen) if open != settled else []
        certain = [] if is_same else describer.cuts(settled, self._for_free(bench, settled, inputs))
        cuts = certain or found
        done = {(cut.kind, cut.component) for cut in certain}
        failures = [*(Failure(*each) for each in candidates.held_back()), *search.failures]
        runs = sum(len(input.entries) for input in inputs)
        total = cost_of(bill, settings.prices or {}).dollars if measure.unit == "dollars" else None
        return Plan(
            app=self.app.name,
            confirmed=is_same or bool(certain),
            saving=max(sum(cut.saving for cut in cuts), 0),
            saving_without_read_first=max(sum(c.saving for c in cuts if not c.read_first), 0),
            measure=measure.unit,
            cuts=cuts,
            unconfirmed=[c for c in found if (c.kind, c.component) not in done] if certain else [],
            failed=list(map(describer.failure, failures)),
            agreement=results.agreement_result(look.agreement, is_english=panel.is_english)
            if look and look.cuts
            else None,
            inputs=len(inputs),
            dollars_per_thousand=total and 1000 * total / runs,
            spent=spent_from(self.budget),
            warnings=self._warnings,
            notes=self._notes,
        )

    def _usable(self, examiner: Examiner) -> list[Input]:
        corpus = examiner.engine.corpus
        inputs = list(islice(corpus.usable(corpus.distinct), _MOST_INPUTS))
        if why := corpus.invalidity():
            raise UsageError(why)
        self._require_proofs(examiner.proofs)
        if left_out := [input.problem for input in corpus.checked if input.problem]:
            count = wording.counted(len(left_out), "input")
            self._warn(f"{count} could not be used. For example, {left_out[0]}.")
        return inputs

    def _announce(self, inputs: Sequence[Input]) -> None:
        trials = [input.unmasked for input in inputs if input.unmasked]
        once = cost_of([c for trial in trials for c in trial.bill], self.settings.prices or {})
        most = wording.spending(wording.scaled(once, _WORST_CASE))
        self._enter(
            self._stage,
            f"One run of the {len(inputs)} inputs makes {wording.spending(once)}. Expect the "
            f"search to make up to {most}. --max-spend sets a limit.",
        )
        if tools := sorted({name for trial in trials for name in trial.tools}):
            self._warn(
                f"A cut fails if it changes what {wording.listing(tools)} is asked. If they only "
                f"read, pass --allow-tools '{','.join(tools)}'; if not, --side-effects."
            )

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self._enter(self._stage, warning)

    def _answer(
        self, engine: Engine, comparer: Comparer, cuts: Cuts, input: Input, sample: int
    ) -> Run:
        condition = condition_of(cuts, sample) if cuts else Condition(anew=True, sample=sample + 1)
        trial = engine.run(input, condition)
        if trial.status == "budget" or (trial.changed is None and self.budget.outage):
            raise OutOfMeans(trial.reason)
        return Run(comparer.answer_of(input, trial), trial.sampled, trial.bill)

    def _for_free(self, bench: Bench, cuts: Cuts, inputs: Sequence[Input]) -> list[Seen]:
        for input in inputs if cuts else ():
            with suppress(OutOfMeans):
                bench.see(cuts, input)
        return bench.seen_with(cuts)

    def _vet(
        self, search: Search, candidates: Candidates, measure: Measure, cut: Cut, others: Cuts
    ) -> Cut | str:
        if not cut.deletes:
            return cut
        bench, inputs = search.bench, search.screening((cut,))
        recorded, after = results.bills(bench.see_all((*others, cut), inputs))
        before = results.bills(bench.see_all(others, inputs))[1] if others else recorded
        if sum(map(measure.of, after)) > sum(map(measure.of, before)):
            return "it raises the bill"
        skipped = candidates.deletions.as_filter(cut) if cut.kind == "remove" else None
        if skipped and bench.harm((*others, skipped), inputs):
            return "deleting it may leave its input in its place, and that changes the answers"
        self._enter(f"Reading the code around {cut.component}")
        return candidates.deletions.vet(cut)

    def _settle(self, search: Search, engine: Engine, measure: Measure, settled: Cuts) -> None:
        """Until the plan does no harm, holds from a cold start, and has no idle cut."""
        while search.cuts != settled:
            search.settle()
            cuts = search.cuts
            seen = search.bench.see_all(cuts, search.inputs, search.sample) if cuts else []
            saved = dict(zip(cuts, results.savings(cuts, seen, measure), strict=True))
            if idle := [c for c in cuts if saved[c] < _LEAST_SAVING and c not in settled]:
                search.dials = [dial for dial in search.dials if dial[0] not in idle]
            elif (place := self._fails_when_cold(search, engine)) is not None:
                why = "the answers differ when the app starts cold, in a new process"
                search.failures.append(Failure(cuts[place], why))
                search.soften(place)
            else:
                return

    def _fails_when_cold(self, search: Search, engine: Engine) -> int | None:
        """The place of the cut that is to blame."""
        self._enter("Rehearsing the plan in a new process")
        cuts, target = search.cuts, self._importable_name()

        def differs(count: int) -> Input | None:
            return differs_when_cold(
                engine.replayer, target, cuts[:count], search.inputs, search.sample
            )

        try:
            if not cuts or not differs(len(cuts)):
                return None
            if differs(0):
                raise CannotStart("does not replay in a new process")
        except CannotStart as why:
            self._notes.append(f"The plan was not rehearsed from a cold start, as the app {why}.")
            return None
        return bisect_left(range(1, len(cuts)), True, key=lambda count: bool(differs(count)))
