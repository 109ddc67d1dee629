"""An audit from start to end."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tracemask._apps import stored_traces
from tracemask._apps.calling import App
from tracemask._apps.cases import Case
from tracemask._apps.recorder import Recorded, record_cases
from tracemask._apps.stored_traces import StoredTrace
from tracemask._apps.workers import Workers
from tracemask._audit.checks.placebo import try_placebo
from tracemask._audit.checks.quality import QualityTest
from tracemask._audit.checks.setup import about_noise
from tracemask._audit.checks.skipping import try_bypass
from tracemask._audit.estimate import estimate
from tracemask._audit.examiner import Examiner
from tracemask._audit.findings import Finding, Findings, with_objections
from tracemask._audit.objections import objection
from tracemask._audit.removal.choice import choose
from tracemask._audit.removal.rehearsal import rehearse
from tracemask._audit.settings import AuditSettings
from tracemask._audit.summary import Summary, sentences
from tracemask._compare.scoring import Scoring
from tracemask._experiments import noise, proofs
from tracemask._experiments.components import Component, adapters_in, components_in
from tracemask._experiments.corpus import Corpus
from tracemask._experiments.costs import Ledger, spent_from
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import unusual_inputs
from tracemask._interventions.outputs import Outputs
from tracemask._llm.budget import Budget
from tracemask._replay.cache.own_calls import OwnCalls
from tracemask._replay.processes.connection import Cluster, connect
from tracemask._replay.processes.messages import Remote
from tracemask._replay.processes.naming import importable_name
from tracemask._replay.processes.replayer import ClusterReplayer
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask._report import wording
from tracemask._report.report import Report
from tracemask._report.results import Cost, Proof
from tracemask._tracing.patching import adapters
from tracemask._values.names import resolve
from tracemask_collector.errors import UsageError
from tracemask_collector.store import Store

_OPEN = ("live", "inconclusive")


@dataclass(frozen=True)
class Progress:
    stage: str
    replays: int
    spent: Cost
    advice: str | None = None
    """To be shown at once, while the user can still stop the audit."""


@dataclass(frozen=True)
class Sample:
    """The monitor's choice of traces. Of their replays, only those that tell something are kept."""

    conversations: Sequence[Sequence[StoredTrace]]
    queue: Sequence[str]
    """Components, in the order in which they get at the budget."""


class Audit:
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
        """`target`: the name by which another process loads the app."""
        self.app = app
        self._sample = sample
        self._target = target
        self.store = store
        self.settings = settings
        self.id = os.urandom(8).hex()
        self.budget = Budget(0) if settings.dry_run else settings.new_budget()
        self.workers = Workers(settings.workers)
        self._on_progress = on_progress
        self._stage = ""
        self._lock = threading.Lock()
        self._replays = 0
        self._calls_by_component: Counter[str] = Counter()
        self._cases: dict[str, Case] = {}
        self._unrecorded = 0
        self._cluster: Cluster | None = None
        self._scoring = None
        if settings.scorer is not None:
            own_calls = OwnCalls("judge", store, self.budget)
            self._scoring = Scoring(settings.scorer, settings.compare, own_calls)

    def run(self, cases: Sequence[Case] | None = None) -> Report:
        settings = self.settings
        if settings.scheduler is None:
            return self._run(cases)
        self._enter("Loading the app on the cluster")
        remote = Remote(settings.scheduler, self._target)
        with connect(remote, settings, proofs.QUIET_ENVIRONMENT) as self._cluster:
            self.workers = Workers(max(settings.workers, self._cluster.threads))
            return self._run(cases)

    def _run(self, cases: Sequence[Case] | None) -> Report:
        settings = self.settings
        engine = (
            self._engine_for(self._stored_conversations()) if cases is None else self._record(cases)
        )
        corpus, trace_ids = engine.corpus, list(engine.corpus.by_trace)
        self._enter("Running the bite-proofs")
        proved = self._prove(adapters_in(self.store, trace_ids))
        self._enter("Replaying with nothing masked")
        next(corpus.usable(corpus.distinct), None)
        components = self._components(engine)
        for pattern in settings.keep:
            resolve(pattern, components)  # a misspelt name would protect nothing
        ledger = Ledger(self.store, trace_ids, settings.prices or {})
        summary = Summary(self.id, self.app, self.store, settings, corpus, ledger, proved)
        if not corpus.invalidity():
            queue = self._sample.queue if self._sample else ()
            examiner = Examiner(engine, components, proved, ledger, settings, self._enter, queue)
            self._examine(examiner, summary)
        if corpus.invalidity():
            summary.findings = {
                name: Finding(component, (objection("no_replay", name, "inconclusive"),))
                for name, component in components.items()
            }
        report = summary.report(self._replays, self.budget, self._calls_by_component)
        if not settings.dry_run:
            self.store.save_audit(self.id, self.app.name, report.model_dump_json())
        return report

    def _examine(self, examiner: Examiner, summary: Summary) -> None:
        """In the order of importance, in case the budget runs out."""
        engine, ledger, settings = examiner.engine, examiner.ledger, self.settings
        quality_test = None
        if self._scoring and not settings.dry_run:
            quality_test = QualityTest(engine, ledger, self._scoring, settings.margin, self._cases)
            self._enter("Checking the scorer")
            quality_test.check_scorer()
            summary.arm = quality_test.arm
        self._measure_noise(examiner, summary)
        findings, joint, cover = examiner.together(examiner.each_alone(), quality_test)
        if settings.replicate:
            findings = examiner.replicated(findings)
        self._enter("Checking the removal set")
        findings = choose(ledger, findings, joint, cover)
        if chosen := [name for name in findings if findings[name].could_go and not self._sample]:
            self._enter("Rehearsing the removal")
            raised = list(rehearse(joint, chosen, self._importable_name()))
            findings = with_objections(findings, raised)
            summary.rehearsal = [each for each in raised if each.component is None]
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

    def _importable_name(self) -> str | None:
        with suppress(UsageError):
            return self._target or importable_name(self.app.given)
        return None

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
        """After the free screen, since an audit that it settles has no need to know."""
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
        unread = [finding.name for finding in screened if finding.is_quiet and finding.is_unread]
        summary.noise = engine.noise = noise.measure(engine, unread)
        cases = [*self._cases.values(), *(r.case for s in usable[:1] for r in s.recordings)]
        has_expected = any(case.expected is not None for case in cases)
        highest = max(filter(None, temperatures), default=0)
        summary.advice = list(about_noise(engine.noise, highest, self.settings, has_expected))
        for advice in sentences(summary.advice):
            self._enter(self._stage, advice)

    def _stored_conversations(self) -> Sequence[Sequence[StoredTrace]]:
        if self._sample:
            return self._sample.conversations
        entries = stored_traces.entries_of(self.app, self.store)
        greedy = [entry for entry in entries if entry.greedy]
        if self.settings.greedy and not greedy:
            raise UsageError(
                "--greedy needs traces that were recorded at temperature 0. Give --inputs, and "
                "they will be."
            )
        sampled = [entry for entry in entries if not entry.greedy]
        return stored_traces.conversations(greedy if self.settings.greedy else sampled or greedy)

    def _engine_for(self, conversations: Sequence[Sequence[StoredTrace]]) -> Engine:
        # In an order that ids do not decide, so that recording again leads to the same replays.
        entries = sorted(
            (e for turns in conversations for e in turns), key=lambda e: e.input_digest
        )
        outputs = Outputs(self.store, [entry.trace_id for entry in entries])
        settings = self.settings
        kind = partial(ClusterReplayer, self._cluster) if self._cluster else Replayer
        replayer = kind(
            self.app, self.store, settings, outputs, self.budget, self.id, not self._sample
        )
        corpus = Corpus(conversations, self.store, replayer, self.workers)
        return Engine(replayer, corpus, self.workers, settings.rule, self._count_trial)

    def _record(self, cases: Sequence[Case]) -> Engine:
        """Record the cases that have no trace which still replays. So an audit can be resumed."""
        digests = [stored_traces.digest_of(case.input) for case in cases]
        self._cases = dict(zip(digests, cases, strict=True))
        greedy = self.settings.greedy

        def stored() -> Engine:
            entries = stored_traces.entries(self.store)
            own = [e for e in entries if (e.app, e.greedy) == (self.app.name, greedy)]
            return self._engine_for(_latest(stored_traces.conversations(own), Counter(digests)))

        self._enter("Checking the stored traces")
        engine = stored()
        engine.corpus.check(engine.corpus.distinct)
        current = {e.input_digest for s in engine.corpus.distinct if s.unmasked for e in s.entries}
        missing = [
            case for case, digest in zip(cases, digests, strict=True) if digest not in current
        ]
        if self.settings.dry_run and not current:
            raise UsageError(
                f"A dry run works from stored traces, and none of these {len(cases)} inputs has "
                "one that replays. Record a few with `tracemask record` first."
            )
        if self.settings.dry_run or not missing:
            self._unrecorded = len(missing)
            return engine
        done = 0

        def count(recorded: Recorded) -> None:
            nonlocal done
            with self._lock:
                done += 1
            self._enter(f"Recording {done} of {len(missing)}")

        self._enter(f"Recording {len(missing)}")
        here = Workers(self.settings.workers)  # a cluster only replays
        record_cases(self.app, missing, self.store, here, count, greedy=greedy, budget=self.budget)
        if not (done or current):
            raise UsageError(f"Nothing could be recorded, as {self.budget.out_of_money}.")
        return stored()

    def _prove(self, used: Sequence[str]) -> list[Proof]:
        # A seam that has moved leaves no span, so the traces alone would not name its adapter.
        moved = adapters.install().moved
        known = adapters.adapters()
        results = proofs.prove(name for name in (*used, *moved) if name in known)
        for proof in results:
            lost = (f"the seam {seam} has moved" for seam in moved.get(proof.adapter, ()))
            proof.failures = list(dict.fromkeys([*lost, *proof.failures]))
        missing = ["it is not installed"]
        return results + [
            Proof(adapter=name, probes=0, failures=missing, seconds=0)
            for name in used
            if name not in known
        ]

    def _components(self, engine: Engine) -> dict[str, Component]:
        """Those of the app as it is now, which may have gained or lost a step since recording."""
        corpus = engine.corpus
        recorded = components_in(self.store, list(corpus.by_trace))
        if corpus.invalidity():
            return recorded
        usable = [input for input in corpus.checked if input.unmasked is not None]
        for input in usable:
            for recording in input.recordings:
                for name, [span, *_] in list(recording.by_name.items()):
                    if name not in recorded and input.ran(name):
                        recorded[name] = Component(
                            name, span.kind, [span.adapter or ""], list(span.path)
                        )

        for name, component in recorded.items():
            now = (r.locations.get(name) for input in usable for r in input.recordings)
            component.location = next(filter(None, now), component.location)
        latest = {id for input in corpus.distinct for id in input.trace_ids}

        def is_gone(component: Component) -> bool:
            if component.trace_ids and latest.isdisjoint(component.trace_ids):
                return True
            met = [s for s in usable if not component.trace_ids.isdisjoint(s.trace_ids)]
            return bool(met) and not any(input.ran(component.name) for input in met)

        return {name: component for name, component in recorded.items() if not is_gone(component)}

    def _count_trial(self, trial: Trial) -> None:
        with self._lock:
            self._replays += 1
            if len(trial.condition.edits) == 1:
                self._calls_by_component[min(trial.condition.edits)] += trial.new_model_calls
        self._enter(self._stage)

    def _enter(self, stage: str, advice: str | None = None) -> None:
        self._stage = stage
        self._on_progress(Progress(stage, self._replays, spent_from(self.budget), advice))


def _latest(
    conversations: Sequence[Sequence[StoredTrace]], wanted: Counter[str]
) -> list[Sequence[StoredTrace]]:
    """As many for each input as it was given. Earlier ones may be of the app as it used to be."""
    chosen: list[Sequence[StoredTrace]] = []
    by_success = sorted(conversations, key=lambda turns: not any(turn.failed for turn in turns))
    for turns in reversed(by_success):
        if any(wanted[turn.input_digest] > 0 for turn in turns):
            wanted.subtract(turn.input_digest for turn in turns)
            chosen.append(turns)
    return chosen[::-1]
