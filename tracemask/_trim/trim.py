"""A trim from start to end."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from tracemask._apps.calling import target_of
from tracemask._apps.cases import Case
from tracemask._compare.agreement.answers import Answer
from tracemask._compare.agreement.blind_judge import SENSITIVITY
from tracemask._compare.agreement.judging import GATE_CASES
from tracemask._compare.agreement.panel import Panel
from tracemask._experiments.agreement import Comparer
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import added_up, cost_of, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.judges import Judges
from tracemask._experiments.unusual import unusual_inputs
from tracemask._llm.speakers import CannotAsk
from tracemask._replay.conditions import Condition
from tracemask._report import wording
from tracemask._report.files import replace_whole, require_writable
from tracemask._report.redacting import redact
from tracemask._report.trimming.parts import AgreementResult
from tracemask._report.trimming.plan import Plan
from tracemask._sessions.session import Session
from tracemask._trim import comparing, results
from tracemask._trim.bench import Bench, CutRun, Seen
from tracemask._trim.candidates.gathering import Candidates
from tracemask._trim.checks import Checks
from tracemask._trim.cuts import Cuts, Measure, condition_of
from tracemask._trim.handing_over import Handover
from tracemask._trim.patching.patch import Patch
from tracemask._trim.results import Stage
from tracemask._trim.routes import spread
from tracemask._trim.search import Failure, Look, Search, Split
from tracemask._trim.settings import TrimSettings
from tracemask._trim.stages import Stages
from tracemask._trim.tools import readers, tools_to_declare
from tracemask._values.names import matches
from tracemask._verdicts.checks.logs import about_logs
from tracemask._verdicts.examiner import Examiner
from tracemask._verdicts.objections import sentences
from tracemask_collector.errors import UsageError

_MOST_INPUTS = 1000
_WORST_CASE = 4
"""Times the recording: once for second answers, and the rest to search and confirm."""
_JUDGED_EACH = _WORST_CASE - 1
_WAYS_TO_SHIP = "Add --diff FILE for a proved patch, or --plan FILE for `tracemask.apply`."
_HIDDEN_REASONING = (
    "Stopped before the search, as some recorded streams do not count their reasoning, which may "
    "be most of the bill. Record with --inputs in a new store, or have the app pass "
    'stream_options={"include_usage": True}.'
)


class Trim(Session[TrimSettings]):
    """One run of `tracemask trim`."""

    _stopped: str | None = None
    """Why the search did not finish."""
    _patch = Patch()
    _plan_file = ""

    def run(self, cases: Sequence[Case] | None = None, *, is_saved: bool = True) -> Plan:
        """Record the `cases` that need it, search for a plan, and store that if `is_saved`."""
        settings = self.settings
        require_writable(settings.diff, settings.plan)
        with self._replaying(settings.scheduler):
            plan = self._run(self._start(cases, settings))
        # Also when empty, so that no earlier plan's file is taken for this one's.
        for file, text in ((settings.diff, self._patch.text()), (settings.plan, self._plan_file)):
            if file:
                replace_whole(file, text)
        redact(plan, self.store.folder)
        if is_saved:
            self.store.save_audit(self.id, self.app.name, plan.model_dump_json())
        return plan

    def _run(self, examiner: Examiner) -> Plan:
        engine, settings = examiner.engine, self.settings
        inputs = self._usable(examiner)
        measure = Measure.for_bills(
            (input.bill for input in inputs), settings.prices or {}, examiner.ledger.cache
        )
        comparer = self._comparer(engine, inputs)
        recorded = list(map(comparer.recorded, inputs))
        runs = [[*filter(None, input.unmasked.outcomes)] for input in inputs if input.unmasked]
        if doubt := comparer.doubt_about_guess(runs):
            self._stop(doubt)
            return self._plan(inputs, measure)
        needs_judge = comparer.needs_judge(recorded)
        split = Split(settings.margin, 1 - settings.confidence, SENSITIVITY if needs_judge else 1)
        unusual = unusual_inputs(engine, list(examiner.components.values()))
        searched, unseen = split.of(spread(inputs), unusual)
        self._announce(inputs, recorded, comparer.judges if needs_judge else None)
        if any(c.is_estimated and c.uncounted for input in inputs for c in input.bill):
            self._stop(_HIDDEN_REASONING)
            return self._plan(inputs, measure)
        if tools := tools_to_declare(inputs, settings):
            self._stop(
                f"Stopped before the search, as the model chooses what to ask of "
                f"{wording.listing(tools)}, and a replay may not reach their services. Most cuts "
                f"would fail on that. For tools that only read, pass --allow-tools "
                f"'{','.join(tools)}'; for others, --side-effects."
            )
            return self._plan(inputs, measure)
        self._enter("Listing what could be cut")
        candidates = Candidates(examiner, searched, inputs, measure, self._importable_name())
        for warning in (*candidates.unsearched(), *candidates.try_models(list(settings.models))):
            self._warn(warning)
        dials, settled = candidates.dials(), candidates.settled()
        measure = replace(measure, cache=candidates.cache)
        if candidates.was_refused and self._is_down(engine, inputs[0]):
            self._stop("Stopped, as the model's service is not answering. Run it again to resume.")
            return self._plan(inputs, measure)
        if dials and len(inputs) < (least := split.least_inputs):
            self._warn(
                f"With {wording.counted(len(inputs), 'input')} the search may only suggest cuts. "
                f"Confirming them takes at least {least}, and about 200 if the answers vary."
            )
        # Money that may run out goes to the search first.
        is_limited = settings.max_spend is not None or settings.budget is not None
        asked_again = [] if not dials else searched if is_limited else inputs
        panel = self._panel(engine, comparer, inputs, asked_again)
        bench = Bench(panel, partial(self._answer, engine, comparer), self.workers)
        for_free = self._for_free(bench, settled, inputs)
        if any(seen.is_odd for seen in for_free):  # on an input that the audit did not reach
            dials = [*([cut] for cut in settled if cut.deletes), *dials]
            settled = tuple(cut for cut in settled if not cut.deletes)
            for_free = self._for_free(bench, settled, inputs)

        search = Search(
            bench, searched, candidates.touches, enter=self._enter, worth=candidates.share
        )
        search.dials, search.fixed = [[cut] for cut in settled], len(settled)
        checks = Checks(search, candidates.deletions, measure, engine, self._importable_name())
        search.vet = checks.vet

        def confirm(count: int | None) -> Look:
            if bench.panel is panel and asked_again is not inputs:
                bench.use(self._panel(engine, comparer, inputs, inputs))
            return search.confirm(unseen[:count], settings.margin, 1 - settings.confidence)

        stages = Stages(
            search, checks, confirm if unseen else None, [Stage(settled, for_free, True)]
        )
        try:
            stages.run(dials)
        except CannotAsk as why:
            stages.stop()
            self._stop(f"Stopped, as {why}. Run it again to resume.")
        self._warn_about(comparer, bench.panel)

        def test(cuts: Cuts) -> Sequence[Seen] | None:
            if set(cuts) <= set(settled):
                seen = bench.see_all(cuts, [each.input for each in for_free])
                return None if any(each.is_odd for each in seen) else seen
            seen = bench.see_all(cuts, unseen, search.sample)
            found = bench.panel.agreement(
                [s.triangle for s in seen], settings.margin, 1 - settings.confidence
            )
            return seen if found.verdict == "same" else None

        confirmed = [stage for stage in stages.done if stage.is_confirmed and stage.cuts]
        handover = self._hand_over(Handover(engine, inputs, measure, confirmed, test))
        findings, arguments = candidates.deletions.findings, self._replay_arguments()
        describer = results.Describer(
            measure, bench.panel, findings, inputs, arguments, self._patch
        )
        found = describer.outcome(stages.done, stages.looks)
        unread = (each.seen.triangle.is_judged for each in search.failures if each.seen)
        if (refusal := comparer.judging.refusal) and not found["cuts"] and any(unread):
            self._stopped = self._stopped or f"No judge could be used, as {refusal}."
        failures = [*(Failure(*each) for each in candidates.held_back()), *search.failures]
        return self._plan(
            inputs,
            measure,
            **found,
            agreement=_agreement(next(iter(stages.looks), None), bench.panel, split, len(inputs)),
            failed=list(map(describer.failure, failures)),
            notes=[*candidates.suggestions(list(settings.models)), *checks.notes, *handover],
        )

    def _hand_over(self, handover: Handover) -> list[str]:
        """Make the patch and the plan file, if they were asked for. Return the notes on them."""
        if self.settings.diff:
            self._patch = handover.patch(self._importable_name(), self._enter)
        if self.settings.plan:
            self._plan_file = handover.plan_file(self.app.name).model_dump_json(indent=1) + "\n"
        is_unasked = handover.stages and not (self.settings.diff or self.settings.plan)
        return [_WAYS_TO_SHIP] if is_unasked else handover.notes

    def _plan(self, inputs: Sequence[Input], measure: Measure, **found: Any) -> Plan:
        """Build the `Plan`. `found` holds the fields that the search fills in; else it is empty."""
        bill = measure.recorded(inputs)
        total = cost_of(bill, measure.prices).dollars if measure.unit == "dollars" else None
        found = found or {
            "confirmed": False,
            "saving": 0,
            "saving_without_read_first": 0,
            "cuts": [],
        }
        return Plan(
            app=self.app.name,
            stopped=self._stopped or self.budget.out_of_money,
            measure=measure.unit,
            inputs=len(inputs),
            dollars_per_thousand=total and 1000 * total / sum(len(i.entries) for i in inputs),
            estimated=any(charge.is_estimated for charge in bill),
            spent=spent_from(self.budget),
            calls_by_model=self.budget.calls_by_model,
            verify=shlex.join(
                ["tracemask", "verify", *self._replay_arguments(), *self._judged_by()]
            ),
            warnings=self._warnings,
            **found,
        )

    def _judged_by(self) -> list[str]:
        """The options with which `verify` compares answers as this plan did."""
        settings = self.settings
        scorer = "judge" if settings.has_judge else settings.scorer
        given = {
            "--scorer": scorer if scorer is None or isinstance(scorer, str) else target_of(scorer),
            "--judge-model": settings.judge.model,
            "--judge-url": settings.judge.url,
        }
        return [word for flag, value in given.items() if value for word in (flag, value)]

    def _panel(
        self, engine: Engine, comparer: Comparer, inputs: Sequence[Input], paid: Sequence[Input]
    ) -> Panel[Input]:
        """Get second answers and build the panel. Only the `paid` inputs may cost something."""
        self._enter("Asking for second answers")
        rest = [input for input in inputs if input not in paid]
        return comparer.panel(
            {**comparer.pairs(engine, paid), **comparer.pairs(engine.for_free(), rest)}
        )

    def _warn_about(self, comparer: Comparer, panel: Panel[Input]) -> None:
        for warning in comparer.warnings(panel):
            self._warn(warning)
        if failed := [t.reason for t in comparer.unanswered.values() if t.status != "budget"]:
            self._warn(
                f"{wording.counted(len(failed), 'input')} got no second answer, so any change "
                f"there counted against a cut. For example, {failed[0]}."
            )

    def _usable(self, examiner: Examiner) -> list[Input]:
        corpus = examiner.engine.corpus
        inputs = list(islice(corpus.usable(corpus.distinct), _MOST_INPUTS))
        if why := corpus.invalidity():
            raise UsageError(" ".join([why, *self._left_out]))
        self._require_proofs(examiner.proofs)
        doubts = [input.baselines[-1].writes.doubt for input in inputs]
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

    def _announce(
        self, inputs: Sequence[Input], recorded: Sequence[Answer], judges: Judges | None
    ) -> None:
        """Say what will be compared and what that may cost, before the search spends anything."""
        prices = self.settings.prices or {}
        once = cost_of([charge for input in inputs for charge in input.bill], prices)
        most, judged = wording.scaled(once, _WORST_CASE), ""
        if judges and self.settings.budget != 0 and (call := judges.likely_call(recorded)):
            judging = wording.scaled(
                cost_of([call], prices), GATE_CASES + _JUDGED_EACH * len(inputs)
            )
            most = added_up([most, judging])
            judged = f" The judge, {call.model}, accounts for {wording.spending(judging, 'call')}."
        self._enter(self._stage, comparing.preview(recorded))
        self._enter(
            self._stage,
            f"One run of the {len(inputs)} inputs makes {wording.spending(once)}. Expect the "
            f"search to make up to {wording.spending(most)}.{judged} --max-spend sets a limit.",
        )
        trials = [input.unmasked for input in inputs if input.unmasked]
        asked = {name for t in trials for o in t.outcomes if o for name, _ in o.tool_calls}
        named = [*self.settings.allow_tools, *self.settings.side_effects]
        unknown = {name for name in asked if not matches(name, named)}
        if tools := sorted(unknown.union(*(trial.tools for trial in trials)) - readers(inputs)):
            self._warn(
                f"A cut fails if it changes a request to {wording.listing(tools)}. For tools that "
                f"only read, pass --allow-tools '{','.join(tools)}'; for others, --side-effects."
            )
        for input in inputs[:1]:
            for warning in sentences(about_logs(input.baselines[0])):
                self._warn(warning)

    def _stop(self, why: str) -> None:
        self._stopped = why
        self._warn(why)

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self._enter(self._stage, warning)

    def _answer(
        self, engine: Engine, comparer: Comparer, cuts: Cuts, input: Input, sample: int
    ) -> CutRun:
        condition = (
            condition_of(cuts, sample) if cuts else Condition(resample="all", sample=sample + 1)
        )
        trial = engine.run(input, condition)
        if trial.status == "budget" or (self.budget.outage and self._is_down(engine, input)):
            raise CannotAsk(trial.reason or "the model's service is not answering")
        return CutRun(comparer.answer_of(input, trial), trial.sampled, trial.bill, trial.acted)

    def _is_down(self, engine: Engine, input: Input) -> bool:
        """Whether the model's service fails on uncut requests too.

        A service may fail only on the requests that a cut has spoilt.
        """
        self.budget.try_service_again()
        uncut = Condition(resample="all", sample=-self.budget.spent)  # a number not used before
        return engine.run(input, uncut).status in ("failed", "budget")

    def _for_free(self, bench: Bench, cuts: Cuts, inputs: Sequence[Input]) -> list[Seen]:
        for input in inputs if cuts else ():
            with suppress(CannotAsk):
                bench.see(cuts, input)
        return bench.seen_with(cuts)


def _agreement(
    look: Look | None, panel: Panel[Input], split: Split, inputs: int
) -> AgreementResult | None:
    """Return the report's account of the plan's confirmation, or None if no cut was tested."""
    if not (look and look.cuts):
        return None
    more = split.more_inputs(inputs, look.agreement)
    is_usable = more is not None and inputs + more <= _MOST_INPUTS
    return comparing.agreement_result(look.agreement, panel, more if is_usable else None)
