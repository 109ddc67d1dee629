"""Turning findings into the report."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tracemask._apps.calling import App
from tracemask._audit.cautions import cautions
from tracemask._audit.quality import worth_trying_without
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.corpus import Corpus
from tracemask._experiments.costs import Ledger, spent_from
from tracemask._experiments.engine import Observation
from tracemask._experiments.evidence import Evidence
from tracemask._llm.budget import Budget
from tracemask._report import reasons
from tracemask._report.differences import condensed
from tracemask._report.report import Report
from tracemask._report.results import (
    GUARD_CODE,
    WASTE,
    ComponentResult,
    Cost,
    Estimate,
    Example,
    LeftOut,
    Noise,
    ObjectionResult,
    Proof,
    QualityArm,
)
from tracemask._values.content import as_text
from tracemask._verdicts.findings import Finding
from tracemask._verdicts.objections import Objection, objection, sentences
from tracemask_collector.store import AMONG, Store

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 4000


@dataclass
class Summary:
    """The results of an audit as they are gathered, from which its report is built."""

    audit_id: str
    app: App
    store: Store
    settings: AuditSettings
    corpus: Corpus
    ledger: Ledger
    proofs: list[Proof]
    replay_arguments: list[str]
    removable: list[str] = field(default_factory=list)
    removal_checked_on: int = 0
    findings: Mapping[str, Finding] = field(default_factory=dict)
    noise: Noise | None = None
    savings: Cost = field(default_factory=Cost)
    rehearsal: Sequence[Objection] | None = None
    """Why it could not start cold. None if there was none."""
    advice: Sequence[Objection] = ()
    arm: QualityArm | None = None
    estimate: Estimate | None = None

    def report(self, replays: int, budget: Budget, calls: Mapping[str, int]) -> Report:
        corpus, settings, findings = self.corpus, self.settings, self.findings
        if self.arm and self.arm.void:
            findings = {name: replace(f, quality=None) for name, f in findings.items()}
        warnings = [*self.advice, *cautions(corpus, findings, settings, self.arm)]
        if budget.out_of_money:
            warnings.append(objection("out_of_money", None, "note", why=budget.out_of_money))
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
        compare = settings.compare
        return Report(
            audit_id=self.audit_id,
            app=self.app.name,
            created=datetime.now(UTC),
            valid=not problems,
            problems=problems,
            warnings=sentences(warnings),
            objections=[_shown(warning) for warning in warnings],
            removable=removable,
            removal_checked_on=self.removal_checked_on,
            components=[
                self._result(f, examples, calls.get(name, 0)) for name, f in findings.items()
            ],
            total=self.ledger.total(),
            savings=Cost() if problems else self.savings,
            spent=spent_from(budget),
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
            rehearsal=None
            if self.rehearsal is None
            else "this process"
            if self.rehearsal
            else "fresh process",
            notes=sentences(self.rehearsal or ()),
            deferrable=[]
            if problems
            else [name for name, f in findings.items() if f.is_deferrable],
            estimate=self.estimate,
            replay_arguments=self.replay_arguments,
        )

    def _result(
        self, finding: Finding, examples: Mapping[str, Example], calls: int
    ) -> ComponentResult:
        component = finding.component
        evidence = finding.evidence or Evidence(self.settings.rule)
        changed, tried = len(evidence.changes), evidence.tried - len(evidence.stopped)
        said = [each for each in finding.objections if each.implies != "held"]
        held = [each for each in finding.objections if each.implies == "held"]
        held.sort(key=lambda each: each.code != GUARD_CODE)
        # The doubt about a guard, or else the first objection to removal, as it was last counted.
        kept = [each for each in held if each.code == held[0].code and finding.verdict in WASTE]
        deciding = [each for each in said if each.implies == finding.verdict][-1]
        open = kept[-1] if kept else deciding
        return ComponentResult(
            name=finding.name,
            kind=component.kind,
            verdict=finding.verdict,
            code=deciding.code,
            reason=sentences(said)[-1],
            location=component.location,
            objections=[
                _shown(o, component.location) for o in finding.objections if o.implies != "dead"
            ],
            saving=finding.saving,
            kept_because=sentences(kept)[-1] if kept else None,
            next_step=reasons.next_step(open.code, open.facts, finding.name),
            skippable=finding.has("can_be_skipped"),
            quality=finding.quality,
            placebo=finding.placebo,
            halves=finding.halves,
            halves_disagree=finding.has("halves_disagree"),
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
                    n: str(mask) for n, mask in trials[row["replay_id"]].condition.edits.items()
                },
                input=as_text(json.loads(row["input"]))[:_EXAMPLE_CHARACTERS],
                unmasked=unmasked,
                masked=masked,
                changed=bool(row["changed"]),
            )
            for row in rows
            for unmasked, masked in [
                condensed(row["unmasked_answer"], row["masked_answer"], _EXAMPLE_CHARACTERS)
            ]
        }


def _shown(found: Objection, location: str | None = None) -> ObjectionResult:
    return ObjectionResult(
        code=found.code,
        implies=found.implies,
        location=found.location or location,
        facts=dict(found.facts),
    )


def _telling(finding: Finding) -> list[Observation]:
    """Return the trials to show as examples: clean changes first, then any."""
    seen = [*finding.rare_changes, *(o.example for o in finding.objections if o.example)]
    seen += finding.observations
    distinct = {observation.trial.replay_id: observation for observation in seen}.values()
    answered = [observation for observation in distinct if observation.trial.changed is not None]
    answered.sort(key=lambda s: (not s.trial.changed, bool(s.control_changed), s.trial.crashed))
    return answered[:_EXAMPLES]
