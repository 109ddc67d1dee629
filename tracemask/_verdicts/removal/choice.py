"""Choosing, from the verdicts, the set that can be deleted. Each step can only hold more back."""

from __future__ import annotations

from tracemask._experiments.costs import Ledger
from tracemask._experiments.subsets import NameSet
from tracemask._verdicts.checks.groups import Joint
from tracemask._verdicts.findings import Findings, with_objections
from tracemask._verdicts.removal import plan
from tracemask._verdicts.removal.rules import Rules, feeding_the_kept


def choose(ledger: Ledger, findings: Findings, joint: Joint, cover: NameSet) -> Findings:
    """Add savings and objections to the findings, so that all that `could_go` can go together.

    `joint` masks several components at once. `cover` names those that must stay, as each backs up
    others that are dead only one at a time. A deletion must pass the rules, feed no step that
    stays, hold no step that must stay, and change nothing when made with all the others.
    """
    engine = joint.engine
    rules = Rules(engine, ledger, joint.inputs)
    findings = {name: plan.priced(finding, ledger) for name, finding in findings.items()}
    open = [f for name, f in findings.items() if f.could_go and name not in cover]
    findings = with_objections(findings, [each for f in open for each in rules.check(f.masking)])
    findings = with_objections(findings, feeding_the_kept(engine, findings))
    findings = with_objections(findings, plan.held_for_their_insides(findings))
    return with_objections(
        findings, plan.settle(joint, findings, cover, plan.by_cost(findings, ledger))
    )
