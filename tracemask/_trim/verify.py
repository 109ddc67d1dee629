"""Running an edited app on the stored inputs, and comparing its answers with the stored ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

from tracemask._apps.calling import App
from tracemask._audit.session import Progress, Session
from tracemask._audit.settings import AuditSettings, VerifySettings
from tracemask._compare.agreement.panel import Agreement, Panel, Triangle, Verdict
from tracemask._compare.agreement.statements import Answer
from tracemask._experiments.agreement import SecondAnswer, stored_second_answers
from tracemask._experiments.components import adapters_in
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import cost_of, spent_from
from tracemask._experiments.engine import Engine
from tracemask._llm.bills import Charge, charges_of
from tracemask._replay.cache.recordings import load_recordings
from tracemask._replay.conditions import Condition
from tracemask._replay.outcomes import Outcome
from tracemask._replay.trials import Trial
from tracemask._report.results import Cost
from tracemask._report.trimming.parts import AgreementResult
from tracemask._report.trimming.sentences import about_answers
from tracemask._report.trimming.verification import Verification
from tracemask._report.wording import counted, listing
from tracemask._trim import results
from tracemask._trim.cuts import Measure
from tracemask._trim.routes import broken_route
from tracemask._values.encoding import Tree
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

_EDITED = Condition(edited=True)
_UNKNOWN_NOISE = (
    "With one stored answer an input, every difference counts against the edit, even one that "
    "the old app would have made too. Run `tracemask record --repeat 2` on the app as it was."
)
_UNSEEN_FILES = (
    "The answers agree, but a recording does not hold what the app writes to files. Run "
    "`tracemask record --repeat 2` on the app as it was, or name those files in --logs."
)
_EDITED_TOOLS = (
    "The code of {} has changed, but a tool is answered from the recording, so that edit was not "
    "tried. If it only reads, pass --allow-tools '{}'. If it writes, check it yourself and record "
    "again."
)
_RARE_ROUTE = (
    "Few answers stand out, but most do on one route through the app, which {} took (as in trace "
    "{}). If a guard sent them that way, it may have stopped working. Read those answers, and "
    "add inputs like them."
)
_NOTHING_NEW = (
    "The app made the same requests as in its latest recording. If an edit should have changed "
    "them, these inputs do not reach it, or were recorded again after it."
)


@dataclass(frozen=True)
class _Row:
    input: Input
    before: Answer
    after: Answer | str
    trial: Trial
    has_unseen_file: bool


@dataclass(frozen=True)
class _Comparison:
    panel: Panel[Input]
    triangles: Sequence[Triangle]
    agreement: Agreement


def _is_file(write: tuple[str, Tree]) -> bool:
    return write[0].startswith(("file: write", "file: append"))


def _untried_edits(rows: Sequence[_Row]) -> list[str]:
    return sorted({name for row in rows for name in row.trial.edited_tools})


class Verify(Session):
    def __init__(
        self,
        app: App,
        store: Store,
        settings: VerifySettings,
        on_progress: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        shared = {each.name: getattr(settings, each.name) for each in fields(VerifySettings)}
        shared["workers"] = settings.replaying_workers
        super().__init__(app, store, AuditSettings(**shared), on_progress)
        self._answers = self._comparer()
        self._warnings: list[str] = []

    def run(self) -> Verification:
        engine = self._engine_for(self._stored_conversations())
        inputs = self._loaded(engine)
        self._enter("Running the bite-proofs")
        self._require_proofs(self._prove(adapters_in(self.store, list(engine.corpus.by_trace))))
        self._enter("Running the app")
        self._try_side_by_side(engine, inputs, _EDITED)
        seconds = stored_second_answers(self.store, inputs, self.settings)
        rows = [
            self._row(engine, each.input, each.trial, seconds.get(each.input))
            for each in engine.observe(inputs, _EDITED)
        ]
        stopped = [row for row in rows if self._was_not_tried(row.trial)]
        rows = [row for row in rows if not self._was_not_tried(row.trial)]
        knows_noise = 2 * len(seconds) > len(inputs)
        found = self._beside(rows, seconds) if knows_noise else self._alone(engine, rows)
        agreement = results.agreement_result(found.agreement, is_english=found.panel.is_english)
        verdict, reason = agreement.verdict, about_answers(agreement)
        if stopped and verdict != "different":
            # They are the very inputs that the edit touches, so the rest speak for nothing.
            verdict = "unclear"
            reason = f"{counted(len(stopped), 'input')} did not run, as {stopped[0].trial.reason}."
        elif verdict == "same" and (edited := _untried_edits(rows)):
            verdict, reason = "unclear", _EDITED_TOOLS.format(listing(edited), ",".join(edited))
        elif verdict == "same" and 2 * sum(row.has_unseen_file for row in rows) > len(rows):
            verdict, reason = "unclear", _UNSEEN_FILES
        elif verdict == "same" and (route := self._broken_route(rows, found)):
            verdict = "unclear"
            reason = _RARE_ROUTE.format(counted(len(route), "input"), route[0].trace_ids[0][:8])
        elif verdict == "unclear" and not knows_noise and any(t.variant for t in found.triangles):
            reason = f"Up to {agreement.bound:.0%} of the answers may be harmed. {_UNKNOWN_NOISE}"
        result = self._result(rows, found, agreement, verdict, reason)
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
                engine.replayer.baseline(each).is_whole for each in input.recordings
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

    def _broken_route(self, rows: Sequence[_Row], found: _Comparison) -> list[Input]:
        triangles = dict(zip((row.input for row in rows), found.triangles, strict=True))
        return broken_route(triangles, 1 - self.settings.confidence)

    def _was_not_tried(self, trial: Trial) -> bool:
        return trial.status == "budget" or (trial.status == "failed" and bool(self.budget.outage))

    def _row(
        self, engine: Engine, input: Input, trial: Trial, seconds: Sequence[SecondAnswer] | None
    ) -> _Row:
        recorded = []
        for turn, recording in enumerate(input.recordings):
            made = recording.writes.as_expected(recording.keys).made
            if seconds:
                made = [w for w in made if not _is_file(w)] + [
                    *filter(_is_file, seconds[turn].first_written)
                ]
            recorded.append(engine.replayer.baseline(recording).with_writes((), made))
        is_unseen = not seconds and any(_is_file(w) for each in recorded for w in each.written)
        before = self._answers.answer(input, recorded)
        return _Row(input, before, self._answer(input, trial, is_unseen), trial, is_unseen)

    def _answer(self, input: Input, trial: Trial, without_file_contents: bool) -> Answer | str:
        def blanked(outcome: Outcome) -> Outcome:
            written = [(w[0], [w[1][0], None]) if _is_file(w) else w for w in outcome.written]
            return replace(outcome, written=written)

        if without_file_contents:
            trial = replace(trial, outcomes=[each and blanked(each) for each in trial.outcomes])
        return self._answers.answer_of(input, trial)

    def _beside(
        self, rows: Sequence[_Row], seconds: dict[Input, list[SecondAnswer]]
    ) -> _Comparison:
        def second(row: _Row) -> Answer:
            outcomes = [each.outcome for each in seconds.get(row.input, ())]
            return self._answers.answer(row.input, outcomes) if outcomes else row.before

        panel = self._answers.panel({row.input: (row.before, second(row)) for row in rows})
        triangles = [panel.triangle(row.input, row.after) for row in rows]
        alpha = 1 - self.settings.confidence
        return _Comparison(
            panel, triangles, panel.agreement(triangles, self.settings.margin, alpha)
        )

    def _alone(self, engine: Engine, rows: Sequence[_Row]) -> _Comparison:
        """The new app's own noise can show that it is different, but never that it is the same."""
        self._enter("Asking for second answers")
        has_changed = any(row.trial.changed for row in rows)
        # If no model was asked anything new, all that can differ is in the app's own code.
        again = replace(_EDITED, anew=any(row.trial.sampled for row in rows), sample=1)

        def pair(row: _Row) -> tuple[Answer, Answer]:
            if isinstance(row.after, str) or not has_changed:
                return row.before, row.before
            second = self._answer(row.input, engine.run(row.input, again), row.has_unseen_file)
            return row.after, row.after if isinstance(second, str) else second

        pairs = dict(zip((row.input for row in rows), self.workers.map(pair, rows), strict=True))
        panel = self._answers.panel(pairs, earlier=[row.before for row in rows])
        triangles = [panel.difference(row.input, row.after, row.before) for row in rows]
        against_noise = [
            Triangle(triangle.variant, frozenset(panel.own_noise(row.input).variant))
            for row, triangle in zip(rows, triangles, strict=True)
        ]
        agreement = Agreement(
            panel.tallies(triangles, scaled=False),
            self.settings.margin,
            1 - self.settings.confidence,
            panel.missed if has_changed else (),
            panel.tallies(against_noise, scaled=False),
        )
        return _Comparison(panel, triangles, agreement)

    def _result(
        self,
        rows: Sequence[_Row],
        found: _Comparison,
        agreement: AgreementResult,
        verdict: Verdict,
        reason: str,
    ) -> Verification:
        answered = [row for row in rows if not isinstance(row.after, str)]
        before = [c for row in answered for r in row.input.recordings for c in charges_of(r.spans)]
        after = [charge for row in answered for charge in row.trial.bill]
        measure = Measure.for_bill([*before, *after], self.settings.prices or {})
        was, now = (sum(map(measure.of, bill)) for bill in (before, after))
        if self._answers.refusal:
            self._warnings.append(f"No judge was used, as {self._answers.refusal}.")
        if failed := [row.after for row in rows if isinstance(row.after, str)]:
            count = counted(len(failed), "input")
            self._warnings.append(f"{count} got no answer. For example, {failed[0]}.")
        tools = sorted({name for row in rows for name in row.trial.tools})
        served = f"Any edit to what {listing(tools)} calls is tried only with --allow-tools."
        notes = [served] if tools else []
        if not any(row.trial.missed or row.trial.changed for row in rows) and was == now:
            notes.append(_NOTHING_NEW)
        return Verification(
            app=self.app.name,
            verdict=verdict,
            reason=reason,
            agreement=agreement,
            before=self._cost(before),
            after=self._cost(after),
            saving=1 - now / was if was else 0,
            measure=measure.unit,
            differences=[
                results.answers(row.input, row.before, row.after, triangle.complaint)
                for row, triangle in zip(rows, found.triangles, strict=True)
                if triangle.lean > 0
            ],
            spent=spent_from(self.budget),
            warnings=self._warnings,
            notes=notes,
        )

    def _cost(self, bill: Sequence[Charge]) -> Cost:
        return cost_of(bill, self.settings.prices or {}, sum(charge.seconds for charge in bill))
