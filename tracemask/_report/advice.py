"""What an audit advises, row by row: what to do, what to try, and what is held back."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tracemask._report import wording
from tracemask._report.documents import Advice, AdviceList, Flow, FlowNode
from tracemask._report.results import AuditResult, ComponentResult, Example

_FIGURES = ("Saves", "Per 1,000 requests")


def to_do(report: AuditResult) -> AdviceList:
    def edit(component: ComponentResult) -> str:
        if component.name in report.removable:
            return "Delete it" if report.rehearsal else "Confirm it with `tracemask audit`"
        return f"Call it only where it is read, at {wording.place_of_reader(component)}"

    chosen = _dearest_first(report, [*report.removable, *report.deferrable])
    rows = [_row(report, each, edit(each), saves=True) for each in chosen]
    check = wording.removal_check(report, wording.listing(report.removable))
    return AdviceList("What to do", rows, _FIGURES, check if report.removable else "")


def to_try(report: AuditResult) -> AdviceList:
    skippable = [each.name for each in report.components if each.skippable]
    rows = [
        _row(report, each, "Skip it, and hand on its input", saves=True, mask="bypass")
        if each.skippable
        else _row(report, each, "Try the app without it", saves=True)
        for each in _dearest_first(report, [*skippable, *report.worth_trying_without])
    ]
    remark = "These have less evidence. Make one edit at a time, and run `tracemask verify`."
    return AdviceList("Worth trying", rows, _FIGURES, remark)


def held_back(report: AuditResult) -> AdviceList:
    advised = {*report.removable, *report.deferrable, *report.worth_trying_without}
    held = [c.name for c in report.components if c.verdict != "live" and c.name not in advised]
    rows = [_row(report, each, "Keep it for now") for each in _dearest_first(report, held)]
    return AdviceList("Held back", rows, remark="These may be waste, but that is not shown.")


def command(report: AuditResult, example: Example) -> str:
    return replay_command(report.replay_arguments, example.trace_id, example.masks)


def flow(report: AuditResult) -> Flow:
    going = {*report.removable, *report.deferrable}
    around: dict[str, list[str]] = {}
    saved: dict[str, float] = defaultdict(float)
    for component in report.components:
        name, parent = component.name, component.parent
        around[name] = [*around[parent], parent] if parent in around else []
        if not going.isdisjoint(around[name]):
            saved[name] = _share(report, component)
        elif name in going:
            for each in (*around[name], name):
                saved[each] += _share(report, component)
    steps = [
        FlowNode(c.name, c.parent, _share(report, c), saved[c.name], c.verdict, _marks(report, c))
        for c in report.components
    ]
    return Flow(wording.share(report.total, report.total)[1], steps)


def _share(report: AuditResult, component: ComponentResult) -> float:
    return wording.share(component.cost, report.total)[0]


def _marks(report: AuditResult, component: ComponentResult) -> list[str]:
    applies = {
        "remove": component.name in report.removable,
        "defer": component.name in report.deferrable,
        "try without": component.name in report.worth_trying_without,
        "can be skipped": component.skippable,
        "keep": component.may_be_a_guard,
    }
    return [mark for mark in applies if applies[mark]]


def _dearest_first(report: AuditResult, names: list[str]) -> list[ComponentResult]:
    chosen = (component for component in report.components if component.name in names)
    return sorted(chosen, key=lambda c: -wording.share(c.saving or c.cost, report.total)[0])


def _row(
    report: AuditResult, component: ComponentResult, edit: str, saves: bool = False, mask: str = ""
) -> Advice:
    saved = component.saving or component.cost
    share, measure = wording.share(saved, report.total)
    thousand = wording.per_thousand(saved, report)
    at_most = "up to " * (component.name in report.deferrable)
    figures = (f"{at_most}{share:.0%} of {measure}", wording.amount(thousand)) if saves else ()
    why = component.reason if saves else wording.explanation(component)
    next_step = "" if saves else component.next_step or ""
    # An edit is borne out by a replay in which nothing changed, and a doubt by one that did.
    examples = sorted(component.examples, key=lambda example: saves and example.changed)
    if mask:
        examples = [each.model_copy(update={"masks": {component.name: mask}}) for each in examples]
    if saves and component.verdict == "redundant":
        why = f"on these inputs {wording.listing(_others(component))} did the same job"
    return Advice(
        component.name,
        component.location,
        edit,
        figures,
        why.replace(f"; {next_step}", "") if next_step else why,
        next_step,
        command(report, examples[0]) if examples else "",
    )


def _others(component: ComponentResult) -> list[str]:
    return [name for name in component.group if name != component.name] or ["another component"]


def replay_command(arguments: Sequence[str], trace_id: str, masks: Mapping[str, str]) -> str:
    """Return the `tracemask replay` command that applies these masks to one trace.

    `arguments` are the app and its options. Without them there is no command, and the text is
    empty.
    """
    if not arguments:
        return ""
    target, *options = arguments
    masked = [word for pair in masks.items() for word in ("--mask", "=".join(pair))]
    return shlex.join(["tracemask", "replay", target, trace_id[:12], *masked, *options])
