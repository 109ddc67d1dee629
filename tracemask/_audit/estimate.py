"""What the rest of an audit would cost, from where its free replays stopped.

It counts every later model call as new, so it runs high for parallel branches.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean

from tracemask._audit import placebo, quality
from tracemask._audit.settings import AuditSettings
from tracemask._experiments import judge_gate
from tracemask._experiments.costs import cost_of
from tracemask._experiments.engine import Engine, Observation
from tracemask._llm.bills import Prices, charges_of
from tracemask._report.results import Cost, Estimate
from tracemask._verdicts.findings import Finding

_CONFIRMING_DROPS = 2
_HELPS_AFTER = 8


def estimate(
    engine: Engine,
    findings: Iterable[Finding],
    settings: AuditSettings,
    unrecorded: int,
    each: Cost,
) -> Estimate:
    """Estimate the model calls and dollars that the rest of the audit would take.

    It counts every later model call as new, so it runs high for an app with branches. `each` is the
    mean cost of a trace, and `unrecorded` the number of inputs that still need one.
    """
    rule, inputs = engine.rule, len(engine.corpus.distinct) + unrecorded
    until_live = min(rule.inputs_until_live(0, 0, 0), inputs)
    if_live = until_live + _CONFIRMING_DROPS + placebo.INPUTS * settings.placebo
    if_quiet = min(rule.enough * (1 + settings.replicate), inputs) + _CONFIRMING_DROPS
    if settings.scorer is not None:
        if_live += _HELPS_AFTER
        if_quiet = min(quality.MAX_INPUTS, inputs) + _CONFIRMING_DROPS
    later = {
        finding.name: _later_calls(stopped, settings.prices or {})
        for finding in findings
        if (stopped := [seen for seen in finding.observations if seen.trial.status == "budget"])
    }
    # Controls share their replies, so those of the earliest component pay for all.
    controls = max(later.values(), key=lambda cost: cost[0], default=(0.0, 0.0))
    fixed = [(until_live, controls), (unrecorded, (each.model_calls, each.dollars))]
    own_calls = placebo.INPUTS * settings.placebo
    gate_calls = judge_gate.ANSWERS * (1 + len(judge_gate.DAMAGE)) * settings.has_judge

    def total(replays: int) -> Cost:
        terms = [*fixed, *((replays, cost) for cost in later.values())]
        calls = sum(times * calls for times, (calls, _) in terms)
        calls += gate_calls + len(later) * (own_calls + 2 * replays * settings.has_judge)
        priced = [times * dollars for times, (_, dollars) in terms if dollars is not None]
        is_priced = len(priced) == len(terms) and not settings.has_judge
        return Cost(model_calls=round(calls), dollars=sum(priced) if is_priced else None)

    return Estimate(
        unsettled=list(later),
        unrecorded=unrecorded,
        if_live=total(if_live),
        if_quiet=total(max(if_quiet, if_live)),
    )


def _later_calls(stopped: Sequence[Observation], prices: Prices) -> tuple[float, float | None]:
    """The mean calls and dollars that one masked replay would spend."""
    spans = [
        span
        for seen in stopped
        for recording in seen.input.recordings
        for span in recording.spans
        if span.span_id in seen.trial.unanswered
    ]
    dollars = cost_of(charges_of(spans), prices).dollars
    calls = fmean(len(seen.trial.unanswered) for seen in stopped)
    return calls, dollars and dollars / len(stopped)
