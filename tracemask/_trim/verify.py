"""Running an edited app on the stored inputs, and comparing its answers with the stored ones."""

from __future__ import annotations

from collections.abc import Sequence

from tracemask._compare.agreement.verdicts import Verdict
from tracemask._experiments.components import adapters_in
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import cost_of, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.traffic import recorded_bill_of
from tracemask._llm.bills import Charge, charges_of
from tracemask._replay.cache.recordings import load_recordings
from tracemask._report.redacting import redact
from tracemask._report.results import Cost
from tracemask._report.trimming.parts import AgreementResult
from tracemask._report.trimming.sentences import about_answers
from tracemask._report.trimming.verification import Verification
from tracemask._report.wording import counted, listing
from tracemask._sessions.session import Session
from tracemask._sessions.settings import SessionSettings
from tracemask._trim import comparing
from tracemask._trim.before_and_after import EDITED, BeforeAndAfter, Findings
from tracemask._trim.cuts import Measure
from tracemask._trim.missing_calls import Unexplained, unexplained
from tracemask._trim.routes import broken_route
from tracemask_collector.errors import UsageError

_UNKNOWN_NOISE = (
    "With one stored answer an input, every difference counts against the edit, even one that "
    "the old app would have made too. Run `tracemask record --repeat 2` on the app as it was."
)
_UNSEEN_FILES = (
    "The answers agree, but a recording does not hold what the app writes to files. Run "
    "`tracemask record --repeat 2` on the app as it was, or name those files in --logs."
)
_EDITED_TOOLS = (
    "The change to {edits} was not tried, as the recording answers for {tools}. If that only "
    "reads, pass --allow-tools '{names}'. If it writes, check it yourself and record again."
)
_RARE_ROUTE = (
    "Few answers got worse, but most did on one route through the app, which {} took (as in trace "
    "{}). If a guard sent them that way, it may have stopped working. Read those answers, and "
    "add inputs like them."
)
_NOTHING_NEW = (
    "The app made the same requests as in its latest recording. If an edit should have changed "
    "them, these inputs do not reach it, or were recorded again after it."
)


class Verify(Session[SessionSettings]):
    """One run of `tracemask verify`."""

    def run(self) -> Verification:
        """Compare the edited app's answers with the stored ones, and store the result."""
        with self._replaying(self.settings.scheduler):
            return self._run()

    def _run(self) -> Verification:
        engine = self._engine_for(self._stored_conversations())
        inputs = self._loaded(engine)
        self._enter("Running the bite-proofs")
        self._require_proofs(self._prove(adapters_in(self.store, list(engine.corpus.by_trace))))
        comparer = self._comparer(engine, inputs)
        comparison = BeforeAndAfter(engine, comparer, self.store, inputs, self.settings)
        self._enter("Running the app", comparing.preview([*comparison.before.values()]))
        if not (doubt := comparison.doubt):
            self._try_side_by_side(engine, inputs, EDITED)
        found = comparison.run(self._enter)
        self._warnings += comparer.warnings(found.panel)
        agreement = comparing.agreement_result(
            found.agreement, found.panel, found.agreement.more_inputs
        )
        answered = [row for row in found.rows if not isinstance(row.after, str)]
        not_saved = unexplained(answered, engine.replayer, self._importable_name())
        verdict, reason = self._verdict(found, agreement, doubt, not_saved)
        self._warnings += [str(each) for each in not_saved if str(each) != reason]
        result = self._result(inputs, found, agreement, verdict, reason, not_saved)
        redact(result, self.store.folder)
        self.store.save_audit(self.id, self.app.name, result.model_dump_json())
        return result

    def _loaded(self, engine: Engine) -> list[Input]:
        inputs = engine.corpus.distinct
        trace_ids = [id for input in inputs for id in input.trace_ids]
        recordings = load_recordings(self.store, trace_ids, self.settings)
        for input in inputs:
            input.recordings = [recordings[id] for id in input.trace_ids]
            input.problem = next(filter(None, (each.flaw() for each in input.recordings)), None)
            if not input.problem and not all(
                engine.replayer.recorded_outcome(each).is_whole for each in input.recordings
            ):
                input.problem = "its answer cannot be stored whole; pick a part with --answer"
        problems = [input.problem for input in inputs if input.problem]
        if len(problems) == len(inputs):
            raise UsageError(
                f"No stored trace can be compared with. For example, {problems[0]}. Record the "
                "app as it was before the edit, with `tracemask record --repeat 2`."
            )
        if problems:
            count = counted(len(problems), "input")
            self._warnings.append(f"{count} could not be used. For example, {problems[0]}.")
        return [input for input in inputs if not input.problem]

    def _verdict(
        self,
        found: Findings,
        agreement: AgreementResult,
        doubt: str | None,
        not_saved: Sequence[Unexplained],
    ) -> tuple[Verdict, str]:
        """The answers' own verdict, unless something that they cannot show leaves it open."""
        doubt = doubt if found.is_edit_seen or found.unfinished else None
        if agreement.verdict != "different" and (why := doubt or found.unfinished):
            return "unclear", why
        if agreement.verdict == "same" and (why := self._untested(found, not_saved)):
            return "unclear", why
        is_marked = any(each.variant for each in found.triangles.values())
        if agreement.verdict == "unclear" and is_marked and not found.knows_noise:
            harmed = f"Up to {agreement.bound:.0%} of the answers may be harmed."
            return "unclear", f"{harmed} {_UNKNOWN_NOISE}"
        may_be_noise = not found.knows_noise and any(row.trial.sampled for row in found.rows)
        hint = f" {_UNKNOWN_NOISE}" * (agreement.verdict == "different" and may_be_noise)
        return agreement.verdict, about_answers(agreement) + hint

    def _untested(self, found: Findings, not_saved: Sequence[Unexplained]) -> str | None:
        """What a `same` over all the inputs does not cover."""
        if edited := sorted({name for row in found.rows for name in row.trial.edited_tools}):
            edits = sorted({name for row in found.rows for name in row.trial.untried_edits})
            return _EDITED_TOOLS.format(
                edits=listing(edits), tools=listing(edited), names=",".join(edited)
            )
        if hidden := next((each for each in not_saved if each.may_hide_an_edit), None):
            return str(hidden)
        if found.lacks_files:
            return _UNSEEN_FILES
        if route := broken_route(found.triangles, 1 - self.settings.confidence):
            return _RARE_ROUTE.format(counted(len(route), "input"), route[0].trace_ids[0][:8])
        return None

    def _result(
        self,
        usable: Sequence[Input],
        found: Findings,
        agreement: AgreementResult,
        verdict: Verdict,
        reason: str,
        not_saved: Sequence[Unexplained],
    ) -> Verification:
        rows = found.rows
        answered = [row for row in rows if not isinstance(row.after, str)]
        inputs = [row.input for row in answered] or list(usable)
        old = [recorded_bill_of([each.spans for each in input.recordings]) for input in inputs]
        new = [row.trial.bill for row in answered]
        lacking = charges_of(call for each in not_saved for call in each.calls)
        prices, cache = self.settings.prices or {}, self._cache_model(inputs, old)
        measure = Measure.for_bills([*old, *new], prices, cache)
        before, after = measure.steady(old), measure.steady(new)
        keys = {charge.key for charge in lacking}
        after += (charge for charge in before if charge.key in keys)
        was, now = measure.total(before), measure.total(after)
        if failed := [row.after for row in rows if isinstance(row.after, str)]:
            count = counted(len(failed), "input")
            self._warnings.append(f"{count} got no answer. For example, {failed[0]}.")
        notes = [_NOTHING_NEW] if rows and not found.is_edit_seen and was == now else []
        return Verification(
            app=self.app.name,
            verdict=verdict,
            reason=reason,
            agreement=agreement,
            before=self._cost(before),
            after=self._cost(after),
            answered=len(answered),
            unanswered=len(usable) - len(answered),
            saving=1 - now / was if was and answered else 0,
            measure=measure.unit,
            differences=[
                comparing.answers(row.input, row.before, row.after, triangle.complaint)
                for row in rows
                if (triangle := found.triangles.get(row.input)) and found.panel.shows_harm(triangle)
            ],
            spent=spent_from(self.budget),
            warnings=self._warnings,
            notes=notes,
        )

    def _cost(self, bill: Sequence[Charge]) -> Cost:
        return cost_of(bill, self.settings.prices or {}, sum(charge.seconds for charge in bill))
