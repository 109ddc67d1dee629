"""The tests that lead to verdicts, in their order, over one set of inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tracemask._audit.checks import blind_spots, effect
from tracemask._audit.checks.fallbacks import find_fallbacks
from tracemask._audit.checks.groups import Joint, find_groups
from tracemask._audit.checks.guardrails import mind_refusals, mind_unfired
from tracemask._audit.checks.leaks import check_for_carry, check_for_leak
from tracemask._audit.checks.quality import QualityTest
from tracemask._audit.findings import Finding
from tracemask._audit.removal import plan
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.components import Component, Ledger
from tracemask._experiments.engine import Engine
from tracemask._report.results import WASTE, Proof
from tracemask._values.names import matches

_CONCLUSIVE = ("live", "redundant", "dead")


@dataclass(frozen=True)
class Examiner:
    engine: Engine
    components: Mapping[str, Component]
    proofs: Sequence[Proof]
    ledger: Ledger
    settings: AuditSettings
    enter: Callable[[str], None]
    """Told of each stage."""

    def each_alone(self) -> dict[str, Finding]:
        places = {name: place for place, name in enumerate(self.settings.queue)}
        waiting = sorted(self.components.values(), key=lambda c: places.get(c.name, -1))
        found = {f.name: f for f in self.engine.workers.side_by_side(self._alone, waiting)}
        return {name: found[name] for name in self.components}

    def _alone(self, component: Component) -> Finding:
        if why := self._why_unauditable(component):
            return Finding(component, "unauditable", why)
        if next(self.engine.inputs_of(component), None) is None:
            return Finding(component, "inconclusive", "it ran only in traces that were left out")
        self.enter(f"Masking {component.name}")
        return effect.examine(self.engine, component)

    def _why_unauditable(self, component: Component) -> str | None:
        def is_withheld(name: str) -> bool:
            is_marked = name in self.components and self.components[name].side_effects
            return is_marked or matches(name, self.settings.replay.side_effects)

        for proof in self.proofs:
            if proof.adapter in component.adapters and not proof.passed:
                return f"the {proof.adapter} adapter failed its bite-proof: {proof.failures[0]}"
        if is_withheld(component.name):
            return "it exists for its side effect, and never runs in a replay"
        outer = next(filter(is_withheld, component.path), None)
        return outer and f"it is inside {outer}, which never runs in a replay"

    def together(
        self, findings: Mapping[str, Finding], quality_test: QualityTest | None = None
    ) -> tuple[Joint, frozenset[str]]:
        """Settles every `dead`. Returns what the removal plan needs."""
        self.enter("Masking the quiet components together")
        for finding in findings.values():
            if finding.verdict == "dead":
                check_for_leak(self.engine, finding)
            if finding.verdict == "dead":
                check_for_carry(self.engine, finding)
            if quality_test and finding.is_quiet:
                quality_test.weigh(finding)
        mind_refusals(self.engine, findings)
        plan.hold_back(findings, self.settings, self.engine.corpus.writes())
        joint = Joint(self.engine, findings)
        cover = find_groups(joint, plan.by_cost(findings, self.ledger))
        for finding in findings.values():
            if finding.content_is_read and not finding.group and finding.is_quiet:
                why = f"the null mask changes the outcome, though {finding.reason}"
                finding.decide("live", why)
        self.enter("Looking for fallbacks")
        find_fallbacks(self.engine, findings)
        for finding in findings.values():
            if finding.verdict == "dead":
                mind_unfired(self.engine, finding)
            if finding.verdict == "dead":
                blind_spots.doubt_lone_turns(self.engine, finding)
        blind_spots.doubt_a_fixed_outcome(self.engine, findings.values())
        for finding in findings.values():
            if finding.verdict in WASTE:
                blind_spots.doubt_redacted(self.engine, finding)
        return joint, cover

    def replicate(self, findings: Mapping[str, Finding]) -> None:
        """Reach each verdict again on two disjoint halves of the inputs."""
        halves = []
        for engine in self.engine.halves():
            examiner = replace(
                self, engine=engine, enter=lambda stage: self.enter(f"{stage}, on a half")
            )
            halves.append(examiner.each_alone())
            examiner.together(halves[-1])
        for name, finding in findings.items():
            finding.halves = (halves[0][name].verdict, halves[1][name].verdict)
            verdicts = {finding.verdict, *finding.halves}.intersection(_CONCLUSIVE)
            finding.halves_disagree = len(verdicts) > 1
            if finding.halves_disagree:
                finding.keep("the halves of the inputs disagree about it")
