"""An audit from start to end."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tracemask._audit import alone, proofs, removal
from tracemask._audit.bypass import try_bypass
from tracemask._audit.corpus import Corpus
from tracemask._audit.fallbacks import find_fallbacks
from tracemask._audit.findings import Finding
from tracemask._audit.inventory import Component, Ledger, adapters_in, components_in
from tracemask._audit.lab import Lab
from tracemask._audit.leaks import check_for_leak
from tracemask._audit.settings import AuditSettings
from tracemask._audit.summary import Summary
from tracemask._audit.together import Joint, find_groups
from tracemask._replay import catalog
from tracemask._replay.apps import App
from tracemask._replay.budget import Budget
from tracemask._replay.cases import Case
from tracemask._replay.catalog import Entry
from tracemask._replay.names import matches, resolve
from tracemask._replay.outputs import Outputs
from tracemask._replay.recorder import Recorded, record_cases
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask._replay.workers import Workers
from tracemask._report.results import Proof, Report
from tracemask._tracing import adapters
from tracemask_collector.store import Store


@dataclass(frozen=True)
class Progress:
    stage: str
    replays: int
    model_calls: int
    """Spent so far, on recording too."""


class Audit:
    def __init__(
        self,
        app: App,
        store: Store,
        settings: AuditSettings,
        on_progress: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        self.app = app
        self.store = store
        self.settings = settings
        self.id = os.urandom(8).hex()
        self.budget = Budget(settings.budget)
        self.workers = Workers(settings.workers)
        self._on_progress = on_progress
        self._stage = ""
        self._lock = threading.Lock()
        self._replays = 0
        self._recording_calls = 0
        self._calls_by_component: Counter[str] = Counter()

    def run(self, cases: Sequence[Case] | None = None) -> Report:
        if cases is None:
            lab = self._lab(catalog.conversations(catalog.entries_of(self.app, self.store)))
        else:
            lab = self._record(cases)
        corpus, trace_ids = lab.corpus, list(lab.corpus.by_trace)
        self._enter("Running the bite-proofs")
        proved = self._prove(adapters_in(self.store, trace_ids))
        self._enter("Replaying with nothing masked")
        next(corpus.usable(corpus.distinct), None)
        components = self._components(lab)
        for pattern in self.settings.keep:
            resolve(pattern, components)  # a misspelt name would protect nothing
        ledger = Ledger(self.store, trace_ids, self.settings.prices)
        summary = Summary(self.id, self.app.name, self.store, self.settings, corpus, ledger, proved)
        findings: dict[str, Finding] = {}
        if not corpus.invalidity():
            findings = self._examine_each(lab, components, proved)
            summary.removable, summary.removal_checked_on = self._examine_together(
                lab, findings, ledger
            )
        if corpus.invalidity():
            summary.removable = []
            findings = {
                name: Finding(component, "inconclusive", "the traces do not replay")
                for name, component in components.items()
            }
        report = summary.report(findings, self._replays, self.budget, self._calls_by_component)
        self.store.save_audit(self.id, self.app.name, report.model_dump_json())
        return report

    def _lab(self, conversations: Sequence[Sequence[Entry]]) -> Lab:
        outputs = Outputs(self.store, [e.trace_id for turns in conversations for e in turns])
        settings = self.settings
        replayer = Replayer(self.app, self.store, settings.replay, outputs, self.budget, self.id)
        corpus = Corpus(conversations, self.store, replayer, self.workers)
        return Lab(replayer, corpus, self.workers, settings.rule, self._count_trial)

    def _record(self, cases: Sequence[Case]) -> Lab:
        """Record the cases that have no trace which still replays. So an audit can be resumed."""
        digests = [catalog.digest_of(case.input) for case in cases]
        wanted = set(digests)

        def stored() -> Lab:
            own = [entry for entry in catalog.entries(self.store) if entry.app == self.app.name]
            grouped = catalog.conversations(own)
            return self._lab([g for g in grouped if any(e.input_digest in wanted for e in g)])

        self._enter("Checking the stored traces")
        lab = stored()
        lab.corpus.check(lab.corpus.distinct)
        current = {e.input_digest for s in lab.corpus.distinct if s.unmasked for e in s.entries}
        missing = [
            case for case, digest in zip(cases, digests, strict=True) if digest not in current
        ]
        if not missing:
            return lab
        done = 0

        def count(recorded: Recorded) -> None:
            nonlocal done
            with self._lock:
                done += 1
                self._recording_calls += recorded.model_calls
            self._enter(f"Recording {done} of {len(missing)}")

        self._enter(f"Recording {len(missing)}")
        record_cases(self.app, missing, self.store, self.workers, count)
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

    def _components(self, lab: Lab) -> dict[str, Component]:
        """Those of the app as it is now, which may have gained or lost a step since recording."""
        corpus = lab.corpus
        recorded = components_in(self.store, list(corpus.by_trace))
        if corpus.invalidity():
            return recorded
        usable = [subject for subject in corpus.checked if subject.unmasked is not None]
        for subject in usable:
            for recording in subject.recordings:
                for name, [span, *_] in list(recording.by_name.items()):
                    if name not in recorded and subject.ran(name):
                        recorded[name] = Component(
                            name, span.kind, [span.adapter or ""], list(span.path)
                        )

        def is_gone(component: Component) -> bool:
            met = [s for s in usable if not component.trace_ids.isdisjoint(s.trace_ids)]
            return bool(met) and not any(subject.ran(component.name) for subject in met)

        return {name: component for name, component in recorded.items() if not is_gone(component)}

    def _examine_each(
        self, lab: Lab, components: dict[str, Component], proved: Sequence[Proof]
    ) -> dict[str, Finding]:
        failed = {proof.adapter: proof for proof in proved if not proof.passed}
        withheld = {
            name
            for name, component in components.items()
            if component.side_effects or matches(name, self.settings.replay.side_effects)
        }

        def examine(component: Component) -> Finding:
            if proof := next(filter(None, map(failed.get, component.adapters)), None):
                why = f"the {proof.adapter} adapter failed its bite-proof: {proof.failures[0]}"
            elif component.name in withheld:
                why = "it exists for its side effect, and never runs in a replay"
            elif outer := next((name for name in component.path if name in withheld), None):
                why = f"it is inside {outer}, which never runs in a replay"
            elif next(lab.subjects_of(component), None) is None:
                return Finding(
                    component, "inconclusive", "it ran only in traces that were left out"
                )
            else:
                self._enter(f"Masking {component.name}")
                return alone.examine(lab, component)
            return Finding(component, "unauditable", why)

        return {f.name: f for f in self.workers.side_by_side(examine, components.values())}

    def _examine_together(
        self, lab: Lab, findings: dict[str, Finding], ledger: Ledger
    ) -> tuple[list[str], int]:
        self._enter("Masking the quiet components together")
        for finding in findings.values():
            if finding.verdict == "dead":
                check_for_leak(lab, finding)
        removal.hold_back(findings, self.settings)
        rank = removal.by_cost(findings, ledger)
        joint = Joint(lab, findings)
        cover = find_groups(joint, rank)
        for finding in findings.values():
            if finding.content_is_read and not finding.group and finding.is_quiet:
                finding.decide(
                    "live", f"the null mask changes the outcome, though {finding.reason}"
                )
        self._enter("Looking for fallbacks")
        find_fallbacks(lab, findings)
        self._enter("Checking the removal set")
        removable = removal.plan(joint, cover, rank)
        # Last, as the least important use of a budget.
        self._enter("Trying to skip live stages")
        live = [finding for finding in findings.values() if finding.verdict == "live"]
        self.workers.side_by_side(lambda finding: try_bypass(lab, finding), live)
        checked = sum(bool(joint.scope(subject, removable)) for subject in joint.subjects)
        return removable, checked

    def _count_trial(self, trial: Trial) -> None:
        with self._lock:
            self._replays += 1
            if len(trial.condition.masks) == 1:
                self._calls_by_component[min(trial.condition.masks)] += trial.new_model_calls
        self._enter(self._stage)

    def _enter(self, stage: str) -> None:
        self._stage = stage
        self._on_progress(
            Progress(stage, self._replays, self._recording_calls + self.budget.model_calls)
        )
