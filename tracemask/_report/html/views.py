"""What the audit's template shows, worked out from the report."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

from tracemask._report import wording
from tracemask._report.documents import Intervals, Row
from tracemask._report.results import AuditResult, ComponentResult, Example, Verdict

_TONES: dict[str, Verdict] = {
    "helps": "live",
    "harms": "dead",
    "no measurable gain": "redundant",
    "unclear": "inconclusive",
}


@dataclass
class Node:
    number: int
    component: ComponentResult
    share: float
    length: float = 0
    """Of its bar, against the longest."""
    children: list[Node] = field(default_factory=list)


def diagram(report: AuditResult) -> list[Node]:
    """The components as a forest, in the order they run."""
    nodes = {
        component.name: Node(number, component, wording.share(component.cost, report.total)[0])
        for number, component in enumerate(report.components)
    }
    tops: list[Node] = []
    largest = max((node.share for node in nodes.values()), default=0) or 1
    for node in nodes.values():
        node.length = node.share / largest
        # Only an earlier one can be a parent, so components that call each other form no ring.
        parent = nodes.get(node.component.parent or "")
        (parent.children if parent and parent.number < node.number else tops).append(node)
    return tops


def first_to_read(report: AuditResult) -> str | None:
    """The costliest dead component that can go."""
    dead = [report[name] for name in report.removable if report[name].verdict == "dead"]
    return max(dead, key=lambda c: (c.cost.tokens, c.cost.seconds)).name if dead else None


def savings(report: AuditResult) -> list[tuple[str, str]]:
    saved = wording.per_thousand(report.savings, report)
    figures = [
        (f"{saved.model_calls:,}", "model calls", saved.model_calls),
        (wording.roughly(f"{saved.tokens:,}", saved.estimated), "tokens", saved.tokens),
        (wording.fee(saved), "in model fees", saved.dollars),
        (wording.duration(saved.seconds), "of work", saved.seconds),
    ]
    return [(figure, label) for figure, label, amount in figures if amount]


def change_rates(report: AuditResult) -> Intervals:
    rows = [
        Row(
            f"{wording.one_line(c.name, 27)}: {c.changed} of {c.tried}",
            c.changed / c.tried,
            c.interval,
            c.verdict,
            c.control_changed / c.tried,
        )
        for c in report.components
        if c.tried
    ]
    threshold = report.threshold
    title = "Outcomes changed by masking"
    return Intervals(title, rows, band=(0, threshold), band_label=f"under {threshold * 100:g}%")


def quality_gains(report: AuditResult) -> Intervals:
    rows = [
        Row(f"{wording.one_line(c.name, 27)}: {q.effect}", q.gain, q.interval, _TONES[q.effect])
        for c in report.components
        if (q := c.quality)
    ]
    margin = report.quality.margin * report.quality.scale if report.quality else 0
    band, title = (-margin, margin), "Score with it, less without"
    return Intervals(title, rows, band=band, band_label="no measurable gain", is_share=False)


def groups(report: AuditResult) -> list[list[str]]:
    distinct = dict.fromkeys(tuple(c.group) for c in report.components if c.group)
    return [list(group) for group in distinct if not any(set(group) < set(g) for g in distinct)]


def command(report: AuditResult, example: Example) -> str:
    if not report.replay_arguments:
        return ""
    target, *options = report.replay_arguments
    masks = [word for pair in example.masks.items() for word in ("--mask", "=".join(pair))]
    return shlex.join(["tracemask", "replay", target, example.trace_id[:12], *masks, *options])
