"""Turning findings into the report."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tracemask._apps.calling import App, nearby, target_of
from tracemask._audit.checks.quality import worth_trying_without
from tracemask._audit.checks.setup import cautions
from tracemask._audit.findings import Finding
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.components import Ledger
from tracemask._experiments.corpus import Corpus
from tracemask._experiments.engine import Observation
from tracemask._experiments.evidence import Evidence
from tracemask._llm.budget import Budget
from tracemask._report.results import (
    WASTE,
    ComponentResult,
    Estimate,
    Example,
    LeftOut,
    Noise,
    Proof,
    QualityArm,
    Report,
)
from tracemask._values.content import as_text
from tracemask_collector.store import AMONG, Store

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 4000


@dataclass
class Summary:
    audit_id: str
    app: App
    store: Store
    settings: AuditSettings
    corpus: Corpus
    ledger: Ledger
    proofs: list[Proof]
    removable: list[str] = field(default_factory=list)
    removal_checked_on: int = 0
    findings: Mapping[str, Finding] = field(default_factory=dict)
    noise: Noise | None = None
    advice: str | None = None
    arm: QualityArm | None = None
    estimate: Estimate | None = None

    def report(self, replays: int, budget: Budget, calls: Mapping[str, int]) -> Report:
        corpus, settings, findings = self.corpus, self.settings, self.findings
        if self.arm and self.arm.void:
            for finding in findings.values():
                finding.quality = None
        problems = [
            f"The {proof.adapter} adapter failed its bite-proof: {proof.failures[0]}"
            for proof in self.proofs
            if not proof.passed
        ]
        problems += filter(None, [corpus.invalidity()])
        if budget.outage:
            problems.append(f"The audit is unfinished, as {budget.outage}. Run it again to resume.")
        removable = [] if problems else self.removable
        examples = self._examples(findings)
        compare = settings.replay.compare
        return Report(
            audit_id=self.audit_id,
            app=self.app.name,
            created=datetime.now(UTC),
            valid=not problems,
            problems=problems,
            warnings=[
                *filter(None, [self.advice]),
                *cautions(corpus, findings, settings, self.arm),
            ],
            removable=removable,
            removal_checked_on=self.removal_checked_on,
            components=[
                self._result(f, examples, calls.get(name, 0)) for name, f in findings.items()
            ],
            total=self.ledger.total(),
            savings=self.ledger.of(removable),
            traces=len(corpus.by_trace),
            inputs=len(corpus.distinct),
            left_out=[
                LeftOut(trace_id=input.trace_ids[0], reason=input.problem)
                for input in corpus.distinct
                if input.problem
            ],
            replays=replays,
            new_model_calls=budget.model_calls,
            threshold=settings.rule.threshold,
            confidence=settings.rule.confidence,
            compare=compare
            if isinstance(compare, str)
            else getattr(compare, "__name__", "function"),
            proofs=self.proofs,
            greedy=any(entry.greedy for input in corpus.distinct for entry in input.entries),
            noise=self.noise,
            quality=self.arm,
            worth_trying_without=worth_trying_without(findings.values()),
            estimate=self.estimate,
            replay_arguments=self._replay_arguments(),
        )

    def _replay_arguments(self) -> list[str]:
        replay = self.settings.replay
        folders = os.pathsep.join(str(nearby(folder)) for folder in self.store.folders)
        given: list[tuple[str, object]] = [
            *(("--store", folders),) * (folders != ".tracemask"),
            *(("--answer", replay.answer),) * (replay.answer is not None),
            *(("--compare", replay.compare),) * (replay.compare != "text"),
            *(("--allow-tools", name) for name in replay.allow_tools),
            *(("--side-effects", name) for name in replay.side_effects),
            *(("--ignore", getattr(pattern, "pattern", pattern)) for pattern in replay.ignore),
        ]
        words = [self.app.target]
        for flag, value in given:
            words += [flag, value if isinstance(value, str) else target_of(value)]
        return [word for word in words if word] if all(words) else []

    def _result(
        self, finding: Finding, examples: Mapping[str, Example], calls: int
    ) -> ComponentResult:
        component = finding.component
        evidence = finding.evidence or Evidence(self.settings.rule)
        changed, tried = len(evidence.changes), evidence.tried - len(evidence.stopped)
        could_go = finding.verdict in WASTE
        return ComponentResult(
            name=finding.name,
            kind=component.kind,
            verdict=finding.verdict,
            reason=finding.reason,
            kept_because=finding.kept_because if could_go else None,
            skippable=finding.skippable,
            quality=finding.quality,
            placebo=finding.placebo,
            halves=finding.halves,
            halves_disagree=finding.halves_disagree,
            group=finding.group,
            parent=component.path[-1] if component.path else None,
            ran_on=len(component.trace_ids),
            tried=tried,
            changed=changed,
            crashed=sum(seen.trial.crashed for seen in evidence.changes),
            control_changed=evidence.control_changes,
            interval=evidence.rule.interval(changed, tried),
            new_model_calls=calls,
            cost=self.ledger.of([finding.name]),
            examples=[
                examples[seen.trial.replay_id]
                for seen in _telling(finding)
                if seen.trial.replay_id in examples
            ],
        )

    def _examples(self, findings: Mapping[str, Finding]) -> dict[str, Example]:
        trials = {
            seen.trial.replay_id: seen.trial for f in findings.values() for seen in _telling(f)
        }
        query = f"FROM masked_vs_unmasked WHERE replay_id {AMONG}"
        rows = self.store.rows(query, [",".join(trials)])
        return {
            row["replay_id"]: Example(
                trace_id=row["baseline_id"],
                replay_id=row["replay_id"],
                mask=row["condition"],
                masks={
                    n: mask.name for n, mask in trials[row["replay_id"]].condition.masks.items()
                },
                input=as_text(json.loads(row["input"]))[:_EXAMPLE_CHARACTERS],
                unmasked=row["unmasked_answer"][:_EXAMPLE_CHARACTERS],
                masked=row["masked_answer"][:_EXAMPLE_CHARACTERS],
                changed=bool(row["changed"]),
            )
            for row in rows
        }


def _telling(finding: Finding) -> list[Observation]:
    """The cases to show: clean changes first, then any."""
    seen = [*finding.rare_changes, *filter(None, [finding.group_change]), *finding.observations]
    distinct = {observation.trial.replay_id: observation for observation in seen}.values()
    answered = [observation for observation in distinct if observation.trial.changed is not None]
    answered.sort(key=lambda s: (not s.trial.changed, bool(s.control_changed), s.trial.crashed))
    return answered[:_EXAMPLES]
