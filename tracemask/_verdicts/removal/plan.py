"""The removal set: what can be deleted together, checked by masking it together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tracemask._experiments.corpus import Input
from tracemask._experiments.costs import Ledger
from tracemask._experiments.engine import Engine
from tracemask._experiments.subsets import NameSet
from tracemask._replay.trials import Trial
from tracemask._report.results import WASTE
from tracemask._values.names import matches
from tracemask._verdicts.checks.groups import Joint, has_effect, tools_affected
from tracemask._verdicts.checks.skipping import costs_more
from tracemask._verdicts.findings import Finding, Findings
from tracemask._verdicts.masking import Masking
from tracemask._verdicts.objections import Objection, objection


def hold_back(
    engine: Engine, masking: Masking, keep: Sequence[str], *, is_quiet: bool
) -> Iterator[Objection]:
    """Object to deleting a component that the user keeps, or that is or steers an unknown tool.

    `is_quiet`: its masks changed no outcome, so that nothing else has noticed such a tool.
    """
    name, settings = masking.name, engine.replayer.settings
    is_declared = matches(name, [*settings.allow_tools, *settings.side_effects])
    if matches(name, keep):
        yield objection("named_in_keep", name, "held")
    if (masking.component.is_undeclared_tool or name in engine.corpus.tools()) and not is_declared:
        yield objection("unknown_tool", name, "held")
    seen = masking.observations if is_quiet else ()
    if tools := next(filter(None, (tools_affected(s.input, s.trial) for s in seen)), None):
        yield objection("changes_tool_calls", name, "held", tools=tools)


def held_for_their_insides(findings: Findings) -> Iterator[Objection]:
    """Object to deleting a component that contains one which is held or unauditable."""
    for inner in findings.values():
        if inner.holds or inner.verdict == "unauditable":
            for outer in inner.component.path:
                yield objection("holds_a_kept_one", outer, "held", inner=inner.name)


def priced(finding: Finding, ledger: Ledger) -> Finding:
    """Return the finding with what dropping the component alone would save, if it is waste."""
    if finding.verdict not in WASTE:
        return finding
    saving = ledger.saving([finding.component], finding.observations)
    return replace(finding, saving=saving).plus(costs_more(ledger, finding.name, saving))


def by_cost(findings: Findings, ledger: Ledger) -> Callable[[NameSet], tuple[float, ...]]:
    """Ranks sets of components by what it costs to keep them. What must stay anyway is free."""
    order = list(findings)
    total_seconds = max(ledger.total().seconds, 1e-9)

    def rank(names: NameSet) -> tuple[float, ...]:
        optional = [name for name in names if findings[name].could_go]
        cost = ledger.of(optional)
        # Coarse, so that timing jitter does not pick between two functions that cost nothing.
        time = int(20 * cost.seconds / total_seconds) if cost.seconds > 0.25 else 0
        is_priced = ledger.total().dollars is not None
        unread = sum(not findings[name].content_is_read for name in names)
        return (
            (cost.dollars or 0) if is_priced else 0,
            cost.tokens,
            cost.model_calls,
            time,
            len(optional),
            unread,
            *sorted(map(order.index, names)),
        )

    return rank


def settle(
    joint: Joint, findings: Findings, cover: NameSet, rank: Callable[[NameSet], tuple[float, ...]]
) -> Iterator[Objection]:
    """Hold back components until the rest, masked together, change nothing."""
    for name in cover:
        others = [other for other in findings[name].group if other != name]
        yield objection("cheapest_of_group", name, "held", others=others)

    def objects(input: Input, trial: Trial) -> bool:
        return has_effect(input, trial) or bool(tools_affected(input, trial))

    removable = [name for name, f in findings.items() if f.could_go and name not in cover]
    while removable and (found := joint.first(joint.inputs, removable, objects)):
        input, culprits = found
        trial = joint.trial(input, culprits)
        removable.remove(name := min(culprits, key=lambda name: rank(frozenset([name]))))
        if trial.changed is None:
            yield objection("removal_unchecked", name, "held", why=trial.reason)
        elif tools := tools_affected(input, trial):
            yield objection("changes_tool_calls", name, "held", tools=tools)
        else:
            yield objection("changes_with_the_rest", name, "held", trace=input.trace_ids[0])
