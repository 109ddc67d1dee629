"""A trim from start to end."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from itertools import islice

from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._audit.checks.setup import about_logs
from tracemask._audit.examiner import Examiner
from tracemask._audit.session import Progress, Session
from tracemask._audit.settings import AuditSettings, TrimSettings
from tracemask._audit.summary import sentences
from tracemask._compare.agreement.panel import Panel
from tracemask._experiments.agreement import Comparer
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import cost_of, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import unusual_inputs
from tracemask._replay.conditions import Condition
from tracemask._report import wording
from tracemask._report.trimming.plan import Plan
from tracemask._trim import results
from tracemask._trim.bench import Bench, OutOfMeans, Run, Seen
from tracemask._trim.candidates.gathering import Candidates
from tracemask._trim.checks import Checks
from tracemask._trim.cuts import Cuts, Measure, condition_of, recorded_bill
from tracemask._trim.routes import spread
from tracemask._trim.search import Failure, Search, least_inputs, split
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

_MOST_INPUTS = 1000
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
        given = {name: getattr(settings, name) for name in shared}
        given["workers"] = settings.replaying_workers
        # Half the default margin is the audit's default threshold.
        as_audit = AuditSettings(**given, threshold=min(max(settings.margin / 2, 0.001), 0.5))
        super().__init__(
            app,
            store,
            as_audit,
            on_progress,
            target=target,
            recording_workers=settings.workers or 1,
        )
        self._models = list(settings.models)
        self._warnings: list[str] = []

    def run(self, cases: Sequence[Case] | None = None, *, is_saved: bool = True) -> Plan:
        with self._connected():
            plan = self._run(self._start(cases))
        if is_saved:
            self.store.save_audit(self.id, self.app.name, plan.model_dump_json())
        return plan

    def _run(self, examiner: Examiner) -> Plan:
        engine, settings = examiner.engine, self.settings
        inputs = self._usable(examiner)
        unusual = unusual_inputs(engine, list(examiner.components.values()))
        searched, unseen = split(spread(inputs), unusual, settings.margin, 1 - settings.confidence)
        bill = recorded_bill(inputs)
        measure = Measure.for_bill(bill, settings.prices or {})
        self._announce(inputs)
        self._enter("Listing what could be cut")
        candidates = Candidates(examiner, searched, inputs, measure, self._importable_name())
        for warning in (*candidates.unsearched(), *candidates.try_models(self._models)):
            self._warn(warning)
        dials, settled = candidates.dials(), candidates.settled()
        least = least_inputs(settings.margin, 1 - settings.confidence)
        if dials and len(inputs) < least:
            self._warn(
                f"With {wording.counted(len(inputs), 'input')} the search can only suggest cuts. "
                f"Confirming them takes at least {least}, and about 200 if the answers vary."
            )
        # Money that may run out goes to the search first.
        is_limited = settings.max_spend is not None or settings.budget is not None
        asked_again = [] if not dials else searched if is_limited else inputs
        comparer = self._comparer()
        panel = self._panel(engine, comparer, inputs, asked_again)
        bench = Bench(panel, partial(self._answer, engine, comparer), self.workers)
        for_free = self._for_free(bench, settled, inputs)
        if any(seen.is_odd for seen in for_free):  # on an input that the audit did not reach
            dials, settled = [*([cut] for cut in settled), *dials], ()

        search = Search(bench, searched, candidates.touches, enter=self._enter)
        search.dials = [[cut] for cut in settled]
        checks = Checks(search, candidates.deletions, measure, engine, self._importable_name())
        search.vet = checks.vet
        look = None
        try:
            search.admit(dials)
            checks.settle(beyond=settled)
            if search.cuts != settled and unseen:
                if asked_again is not inputs:
                    bench.use(self._panel(engine, comparer, inputs, inputs))
                look = search.confirm(unseen, settings.margin, 1 - settings.confidence)
        except OutOfMeans as why:
            self._warn(f"Stopped, as {why}. Run it again to resume.")
        self._warn_about(comparer)
        describer = results.Describer(
            measure, bench.panel, candidates.deletions.findings, inputs, self._replay_arguments()
        )
        failures = [*(Failure(*each) for each in candidates.held_back()), *search.failures]
        total = cost_of(bill, measure.prices).dollars if measure.unit == "dollars" else None
        return Plan(
            app=self.app.name,
            **describer.outcome(search, look, settled, for_free),
            measure=measure.unit,
            failed=list(map(describer.failure, failures)),
            inputs=len(inputs),
            dollars_per_thousand=total and 1000 * total / sum(len(i.entries) for i in inputs),
            estimated=any(charge.is_estimated for charge in bill),
            spent=spent_from(self.budget),
            verify=shlex.join(["tracemask", "verify", *self._replay_arguments()]),
            warnings=self._warnings,
            notes=[*candidates.suggestions(self._models), *checks.notes],
        )

    def _panel(
        self, engine: Engine, comparer: Comparer, inputs: Sequence[Input], paid: Sequence[Input]
    ) -> Panel[Input]:
        """`paid`: those of the inputs whose second answer may cost something."""
        self._enter("Asking for second answers")
        rest = [input for input in inputs if input not in paid]
        return comparer.panel(
            {**comparer.pairs(engine, paid), **comparer.pairs(engine.for_free(), rest)}
        )

    def _warn_about(self, comparer: Comparer) -> None:
        if comparer.refusal:
            self._warn(f"No judge was used, as {comparer.refusal}.")
        if failed := [t.reason for t in comparer.unanswered.values() if t.status != "budget"]:
            self._warn(
                f"{wording.counted(len(failed), 'input')} got no second answer, so any change "
                f"there counted against a cut. For example, {failed[0]}."
            )

    def _usable(self, examiner: Examiner) -> list[Input]:
        corpus = examiner.engine.corpus
        inputs = list(islice(corpus.usable(corpus.distinct), _MOST_INPUTS))
        if why := corpus.invalidity():
            raise UsageError(why)
        self._require_proofs(examiner.proofs)
        doubts = [input.recordings[-1].writes.doubt for input in inputs]
        if doubts and all(doubts):
            raise UsageError(
                f"No cut to this app can be checked, as {doubts[0]}. If nothing depends on that "
                "write, name its file or table in --logs."
            )
        if left_out := [input.problem for input in corpus.checked if input.problem]:
            count = wording.counted(len(left_out), "input")
            self._warn(
                f"{count} could not be used. For example, {left_out[0]}. Without --inputs, every "
                "stored input is taken."
            )
        return inputs

    def _announce(self, inputs: Sequence[Input]) -> None:
        trials = [input.unmasked for input in inputs if input.unmasked]
        once = cost_of(recorded_bill(inputs), self.settings.prices or {})
        most = wording.spending(wording.scaled(once, _WORST_CASE))
        self._enter(
            self._stage,
            f"One run of the {len(inputs)} inputs makes {wording.spending(once)}. Expect the "
            f"search to make up to {most}. --max-spend sets a limit.",
        )
        if tools := sorted({name for trial in trials for name in trial.tools}):
            self._warn(
                f"A cut fails if it changes a request to {wording.listing(tools)}. For tools that "
                f"only read, pass --allow-tools '{','.join(tools)}'; for others, --side-effects."
            )
        for input in inputs[:1]:
            for warning in sentences(about_logs(input.recordings[0])):
                self._warn(warning)

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self._enter(self._stage, warning)

    def _answer(
        self, engine: Engine, comparer: Comparer, cuts: Cuts, input: Input, sample: int
    ) -> Run:
        condition = condition_of(cuts, sample) if cuts else Condition(anew=True, sample=sample + 1)
        trial = engine.run(input, condition)
        if trial.status == "budget" or (self.budget.outage and self._is_down(engine, input)):
            raise OutOfMeans(trial.reason or "the model's service is not answering")
        return Run(comparer.answer_of(input, trial), trial.sampled, trial.bill, trial.acted)

    def _is_down(self, engine: Engine, input: Input) -> bool:
        """A service may fail only on the requests that a cut has spoilt."""
        self.budget.try_service_again()
        uncut = Condition(anew=True, sample=-self.budget.spent)  # a number not used before
        return engine.run(input, uncut).status in ("failed", "budget")

    def _for_free(self, bench: Bench, cuts: Cuts, inputs: Sequence[Input]) -> list[Seen]:
        for input in inputs if cuts else ():
            with suppress(OutOfMeans):
                bench.see(cuts, input)
        return bench.seen_with(cuts)
