"""Running the checks, in their order, over one set of inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tracemask._experiments.components import Component
from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import Ledger
from tracemask._experiments.engine import Engine
from tracemask._experiments.pooling import drop_in_pools
from tracemask._experiments.subsets import NameSet
from tracemask._interventions.edits import MUTE
from tracemask._interventions.intervention import Edit
from tracemask._replay.conditions import Condition
from tracemask._report.results import WASTE, Proof
from tracemask._tracing.patching.adapters import client_adapters
from tracemask._values.names import matches
from tracemask._verdicts.checks import blind_spots, effect, guardrails, leaks
from tracemask._verdicts.checks.fallbacks import UNSURE, find_fallbacks, find_read_fallbacks
from tracemask._verdicts.checks.groups import Joint, find_groups, read_for_content
from tracemask._verdicts.findings import Finding, Findings, with_objections
from tracemask._verdicts.masking import Masking
from tracemask._verdicts.objections import Objection, objection
from tracemask._verdicts.removal import plan
from tracemask._verdicts.removal.code import check_code
from tracemask._verdicts.removal.rules import Rules

Check = Callable[[Engine, Finding], Iterable[Objection]]

_CONCLUSIVE = ("live", "redundant", "dead")
_BEFORE_GROUPS: Sequence[Check] = (leaks.check_for_leak, leaks.check_for_carry)
_AFTER_GROUPS: Sequence[Check] = (blind_spots.check_lone_turns,)
"""Each is run on what is still dead."""


@dataclass(frozen=True)
class Examiner:
    """The runner of the checks on an app's components, which gathers their objections."""

    engine: Engine
    components: Mapping[str, Component]
    proofs: Sequence[Proof]
    ledger: Ledger
    keep: Sequence[str]
    """Patterns for the components that the user will not have deleted."""
    enter: Callable[[str], None]
    """Told of each stage."""
    queue: Sequence[str] = ()
    """The order in which components get at the budget, after those that it does not name."""

    def each_alone(self) -> Findings:
        """Mask each component alone, and return the findings by name."""
        places = {name: place for place, name in enumerate(self.queue)}
        waiting = sorted(self.components.values(), key=lambda c: places.get(c.name, -1))
        drop_in_pools(self.engine, [each for each in waiting if not self._obstacle(each)])
        found = {f.name: f for f in self.engine.workers.side_by_side(self._alone, waiting)}
        return {name: found[name] for name in self.components}

    def _alone(self, component: Component) -> Finding:
        if obstacle := self._obstacle(component):
            return Finding(component, (obstacle,))
        self.enter(f"Masking {component.name}")
        return effect.examine(self.engine, component)

    def _obstacle(self, component: Component) -> Objection | None:
        def is_withheld(name: str) -> bool:
            is_marked = name in self.components and self.components[name].side_effects
            return is_marked or matches(name, self.engine.replayer.settings.side_effects)

        unauditable = partial(objection, component=component.name, implies="unauditable")
        for proof in self.proofs:
            if not proof.passed and proof.adapter in (*component.adapters, *client_adapters()):
                return unauditable("proof_failed", adapter=proof.adapter, why=proof.failures[0])
        if is_withheld(component.name):
            return unauditable("side_effect")
        if outer := next(filter(is_withheld, component.path), None):
            return unauditable("inside_side_effect", outer=outer)
        if next(self.engine.inputs_of(component), None) is None:
            if component.is_cached:
                return unauditable("behind_a_cache")
            return objection("left_out", component.name, "inconclusive")
        return None

    def together(
        self,
        findings: Findings,
        weigh: Callable[[Finding], Finding] | None = None,
        breaking: Engine | None = None,
    ) -> tuple[Findings, Joint, NameSet]:
        """Run the checks that follow masking each component alone, which settle every `dead`.

        Return the findings, and what the removal plan needs: the `Joint`, and the cheapest set that
        must stay for the groups' sake. `weigh` adds a scorer's objections to a component that seems
        to do nothing. `breaking` is another engine, with which to look for fallbacks.
        """
        engine = self.engine
        self.enter("Masking the quiet components together")
        findings = self._checked(findings, _BEFORE_GROUPS)
        if weigh:
            findings = {n: weigh(f) if f.is_quiet else f for n, f in findings.items()}
        findings = with_objections(findings, guardrails.check_refusals(engine, findings))
        held = (
            each
            for finding in findings.values()
            for each in plan.hold_back(
                engine, finding.masking, self.keep, is_quiet=finding.is_quiet
            )
        )
        findings = with_objections(findings, held)
        joint = Joint(engine, findings)
        grouped, cover = find_groups(joint, findings, plan.by_cost(findings, self.ledger))
        findings = with_objections(findings, grouped)
        findings = with_objections(findings, read_for_content(findings))
        self.enter("Looking for fallbacks")
        fallbacks = list(find_fallbacks(breaking or engine, findings))
        unsure = [each for each in fallbacks if each.code in UNSURE]
        findings = with_objections(findings, (each for each in fallbacks if each not in unsure))
        self.enter("Reading the code")
        waste = [finding.masking for finding in findings.values() if finding.verdict in WASTE]
        findings = with_objections(findings, check_code(engine, waste, joint.inputs, unsure))
        read = find_read_fallbacks(engine, findings, self.components.values())
        findings = self._checked(with_objections(findings, read), _AFTER_GROUPS)
        findings = with_objections(findings, blind_spots.check_fixed_outcome(engine, findings))
        return self._checked(findings, [blind_spots.check_redacted], WASTE), joint, cover

    def objections_to(
        self, name: str, edit: Edit, inputs: Sequence[Input], findings: Findings
    ) -> list[Objection]:
        """What stands against making this edit to a component, whatever it does to the answers.

        It is tried on `inputs` as if no model heeded it, so what is left is what the code makes of
        it. `findings` say which components inside this one must stay.
        """
        engine = self.engine.stubbed()
        ran = [input for input in inputs if input.ran(name)]
        masking = Masking(self.components[name], engine.observe(ran, Condition.of({name: edit})))
        unauditable = {n: f for n, f in findings.items() if f.verdict == "unauditable"}
        everywhere = list(engine.corpus.usable(engine.corpus.distinct))
        rules = Rules(engine, self.ledger, everywhere)
        return [
            *plan.hold_back(engine, masking, self.keep, is_quiet=True),
            *(each for each in plan.held_for_their_insides(unauditable) if each.component == name),
            *(rules.check(masking) if edit == MUTE else rules.as_recorded(masking)),
            *check_code(engine, [masking], everywhere),
        ]

    def _checked(
        self, findings: Findings, checks: Iterable[Check], among: Sequence[str] = ("dead",)
    ) -> Findings:
        for check in checks:
            findings = {
                name: f.plus(check(self.engine, f)) if f.verdict in among else f
                for name, f in findings.items()
            }
        return findings

    def replicated(self, findings: Findings) -> Findings:
        """Reach each verdict again on two disjoint halves of the inputs."""

        def on_half(engine: Engine) -> Findings:
            half = replace(self, engine=engine, enter=lambda s: self.enter(f"{s}, on a half"))
            return half.together(half.each_alone())[0]

        first, second = map(on_half, self.engine.halves())
        findings = {
            name: replace(finding, halves=(first[name].verdict, second[name].verdict))
            for name, finding in findings.items()
        }
        disputed = [
            objection("halves_disagree", name, "held")
            for name, finding in findings.items()
            if len({finding.verdict, *(finding.halves or ())}.intersection(_CONCLUSIVE)) > 1
        ]
        return with_objections(findings, disputed)
