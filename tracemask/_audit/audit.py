"""An audit from start to end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._audit.agreement import settle_noise
from tracemask._audit.cautions import about_noise
from tracemask._audit.estimate import estimate
from tracemask._audit.placebo import try_placebo
from tracemask._audit.quality import QualityTest
from tracemask._audit.settings import AuditSettings
from tracemask._audit.summary import Summary
from tracemask._experiments import noise
from tracemask._experiments.unusual import unusual_inputs
from tracemask._report import wording
from tracemask._report.redacting import redact
from tracemask._report.report import Report
from tracemask._sessions.session import Progress, Sample, Session
from tracemask._values.names import resolve
from tracemask._verdicts.checks.skipping import try_bypass
from tracemask._verdicts.examiner import Examiner
from tracemask._verdicts.findings import Finding, Findings, with_objections
from tracemask._verdicts.objections import objection, sentences
from tracemask._verdicts.removal.choice import choose
from tracemask._verdicts.removal.rehearsal import rehearse
from tracemask_collector.store import Store

_OPEN = ("live", "inconclusive")


class Audit(Session[AuditSettings]):
    """One run of `tracemask audit`, or one round of the monitor."""

    def __init__(
        self,
        app: App,
        store: Store,
        settings: AuditSettings,
        on_progress: Callable[[Progress], None] = lambda _: None,
        *,
        sample: Sample | None = None,
        target: str = "",
    ) -> None:
        super().__init__(
            app,
            store,
            settings,
            on_progress,
            sample=sample,
            target=target,
            greedy=settings.greedy,
            dry_run=settings.dry_run,
        )

    def run(self, cases: Sequence[Case] | None = None) -> Report:
        with self._replaying(self.settings.scheduler):
            return self._run(self._start(cases, self.settings))

    def _run(self, examiner: Examiner) -> Report:
        settings, corpus, components = self.settings, examiner.engine.corpus, examiner.components
        for pattern in settings.keep:
            resolve(pattern, components)  # a misspelt name would protect nothing
        ledger, proved = examiner.ledger, list(examiner.proofs)
        summary = Summary(
            self.id,
            self.app,
            self.store,
            settings,
            corpus,
            ledger,
            proved,
            self._replay_arguments(),
        )
        if not corpus.invalidity():
            self._examine(examiner, summary)
        if corpus.invalidity():
            summary.findings = {
                name: Finding(component, (objection("no_replay", name, "inconclusive"),))
                for name, component in components.items()
            }
        examiner.engine.replayer.flush()  # its examples are read from the store
        report = summary.report(self._replays, self.budget, self._calls_by_component)
        report.warnings += self._warnings
        redact(report, self.store.folder)
        if not settings.dry_run:
            self.store.save_audit(self.id, self.app.name, report.model_dump_json())
        return report

    def _examine(self, examiner: Examiner, summary: Summary) -> None:
        """Run the audit's stages, and put their results in `summary`.

        They run in the order of importance, in case the budget runs out.
        """
        engine, ledger, settings = examiner.engine, examiner.ledger, self.settings
        quality_test = None
        if self._scoring and not settings.dry_run:
            quality_test = QualityTest(engine, ledger, self._scoring, settings.margin, self._cases)
            self._enter("Checking the scorer")
            quality_test.check_scorer()
            summary.arm = quality_test.arm
        self._measure_noise(examiner, summary)
        findings, joint, cover = examiner.together(
            examiner.each_alone(), quality_test.weigh if quality_test else None
        )
        if settings.replicate:
            findings = examiner.replicated(findings)
        self._enter("Checking the removal set")
        findings = choose(ledger, findings, joint, cover)
        if chosen := [name for name in findings if findings[name].could_go and not self._sample]:
            self._enter("Rehearsing the removal")
            raised = list(rehearse(joint, chosen, self._importable_name()))
            findings = with_objections(findings, raised)
            summary.rehearsal = [each for each in raised if each.component is None]
        muted = [name for name, f in findings.items() if f.could_go and f.masking.keeps_its_code]
        findings = with_objections(findings, [objection("keeps_count", n, "held") for n in muted])
        summary.removable = removable = [name for name in findings if findings[name].could_go]
        summary.removal_checked_on = sum(bool(joint.scope(s, removable)) for s in joint.inputs)
        gone = [findings[name].component for name in removable]
        summary.savings = ledger.saving(gone, joint.without_all(removable))
        if settings.dry_run:
            each = wording.scaled(ledger.total(), 1 / len(engine.corpus.by_trace))
            summary.estimate = estimate(engine, findings.values(), settings, self._unrecorded, each)
        else:
            findings = self._study_what_is_read(examiner, findings, quality_test)
        summary.findings = findings

    def _study_what_is_read(
        self, examiner: Examiner, findings: Findings, quality_test: QualityTest | None
    ) -> Findings:
        engine, studied = examiner.engine, dict(findings)
        read = [n for n, f in findings.items() if f.verdict in _OPEN and not f.is_quiet]

        def for_each(names: Sequence[str], stage: str, test: Callable[[Finding], Finding]) -> None:
            def run(name: str) -> None:
                self._enter(f"{stage} {name}")
                studied[name] = test(studied[name])

            self.workers.side_by_side(run, names)

        if not (quality_test or self._sample):
            noisy = [name for name in read if studied[name].has("noisy")]
            usable = [input for input in engine.corpus.distinct if input.unmasked]
            comparer = self._comparer(engine, usable)
            compare = partial(settle_noise, engine, comparer, self.settings.margin)
            for_each(noisy, "Comparing the answers without", compare)
            self._warnings += comparer.about_judge()
        if self.settings.placebo:
            for_each(read, "Paraphrasing", partial(try_placebo, engine, quality_test))
        if quality_test:
            unusual = unusual_inputs(engine, list(examiner.components.values()))
            weigh = partial(quality_test.weigh, unusual=unusual)
            for_each(read, "Scoring the answers without", weigh)
        live = [name for name in read if studied[name].verdict == "live"]
        for_each(live, "Trying to skip", partial(try_bypass, engine, examiner.ledger))
        return studied

    def _measure_noise(self, examiner: Examiner, summary: Summary) -> None:
        """Measure how often the answers change with nothing masked, and advise on it.

        The free screen runs first, since an audit that it settles has no need to know.
        """
        engine = examiner.engine
        usable = [input for input in engine.corpus.checked if input.unmasked]
        temperatures = noise.temperatures(usable[: noise.INPUTS])
        if temperatures <= {0}:
            return
        screened = replace(examiner, engine=engine.for_free()).each_alone().values()
        trials = (seen.trial for finding in screened for seen in finding.observations)
        # A sampled one is a reply that an earlier audit paid for, and so was the noise.
        if not any(trial.status == "budget" or trial.sampled for trial in trials):
            return
        self._enter("Measuring the noise")
        unread = [
            finding.name for finding in screened if finding.is_quiet and finding.masking.is_unread
        ]
        summary.noise = engine.noise = noise.measure(engine, unread)
        cases = [*self._cases.values(), *(r.case for s in usable[:1] for r in s.recordings)]
        has_expected = any(case.expected is not None for case in cases)
        highest = max(filter(None, temperatures), default=0)
        cools = noise.can_be_greedy(usable[: noise.INPUTS])
        summary.advice = list(
            about_noise(engine.noise, highest, self.settings, has_expected, cools)
        )
        for advice in sentences(summary.advice):
            self._enter(self._stage, advice)
