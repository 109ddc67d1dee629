"""The removal set: what can be deleted together, checked by masking it together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tracemask._audit.checks.groups import Joint, has_effect
from tracemask._audit.findings import Finding
from tracemask._audit.settings import AuditSettings
from tracemask._experiments.components import Ledger
from tracemask._experiments.corpus import Input
from tracemask._experiments.subsets import Names
from tracemask._replay.boundary.writes import Write
from tracemask._replay.trials import Trial
from tracemask._report.results import WASTE
from tracemask._report.wording import listing
from tracemask._values.names import matches


def hold_back(
    findings: Mapping[str, Finding], settings: AuditSettings, writes: Sequence[Write]
) -> None:
    """Note what may not be proposed for removal, whatever its verdict."""
    declared = [*settings.replay.allow_tools, *settings.replay.side_effects]
    for finding in findings.values():
        name = finding.name
        if matches(name, settings.keep):
            finding.keep("it is named in keep")
        if finding.component.is_undeclared_tool and not matches(name, declared):
            finding.keep(
                f"its side effects are unknown; if it has none, pass --allow-tools '{name}'"
            )
        for seen in finding.observations if finding.is_quiet else ():
            if tools := tools_affected(seen.input, seen.trial):
                finding.keep(_why_tools(tools))
        # What is appended to is most often a log.
        for write in writes if not matches(name, declared) else ():
            if write.component == name and not write.appends:
                remedy = f"if nothing needs that, pass --allow-tools '{name}'"
                finding.keep(f"it writes {write.target}; {remedy}")
    for finding in list(findings.values()):
        if finding.kept_because or finding.verdict == "unauditable":
            for outer in finding.component.path:
                if outer in findings:
                    findings[outer].keep(f"{finding.name} is inside it")


def tools_affected(input: Input, trial: Trial) -> list[str]:
    assert input.unmasked is not None
    before, after = input.unmasked.tools, trial.tools
    return sorted((before - after) + (after - before))


def _why_tools(tools: list[str]) -> str:
    return (
        f"masking it changes whether {listing(tools)} is called; if that has no side effects, "
        f"pass --allow-tools '{tools[0]}'"
    )


def by_cost(
    findings: Mapping[str, Finding], ledger: Ledger
) -> Callable[[Names], tuple[float, ...]]:
    """Ranks sets of components by what it costs to keep them. What must stay anyway is free."""
    order = list(findings)
    total_seconds = max(ledger.total().seconds, 1e-9)

    def rank(names: Names) -> tuple[float, ...]:
        optional = [name for name in names if _could_go(findings[name])]
        cost = ledger.of(optional)
        # Coarse, so that timing jitter does not pick between two functions that cost nothing.
        time = int(20 * cost.seconds / total_seconds) if cost.seconds > 0.25 else 0
        priced = ledger.total().dollars is not None
        unread = sum(not findings[name].content_is_read for name in names)
        return (
            (cost.dollars or 0) if priced else 0,
            cost.tokens,
            cost.model_calls,
            time,
            len(optional),
            unread,
            *sorted(map(order.index, names)),
        )

    return rank


def _could_go(finding: Finding) -> bool:
    return finding.verdict in WASTE and finding.kept_because is None


def plan(joint: Joint, cover: Names, rank: Callable[[Names], tuple[float, ...]]) -> list[str]:
    findings = joint.findings
    for name in cover:
        others = [other for other in findings[name].group if other != name]
        findings[name].keep(f"it is the cheapest to keep in its group with {listing(others)}")

    def objects(input: Input, trial: Trial) -> bool:
        return has_effect(input, trial) or bool(tools_affected(input, trial))

    while removable := [name for name, finding in findings.items() if _could_go(finding)]:
        if (found := joint.first(joint.inputs, removable, objects)) is None:
            break
        input, culprits = found
        trial = joint.trial(input, culprits)
        why = f"with the others removed too, trace {input.trace_ids[0][:8]} changed"
        if trial.changed is None:
            why = f"its removal could not be checked: {trial.reason}"
        elif tools := tools_affected(input, trial):
            why = _why_tools(tools)
        findings[min(culprits, key=lambda name: rank(frozenset([name])))].keep(why)
    return removable
