"""Does a component matter when it alone is masked?"""

from __future__ import annotations

import json
from collections import Counter

from tracemask._audit.findings import Finding
from tracemask._experiments.components import Component
from tracemask._experiments.engine import Engine, Observation
from tracemask._experiments.evidence import Evidence, gather
from tracemask._experiments.unusual import unusual_for
from tracemask._interventions.edits import DROP, FILL, NULL, REROUTE, UNDO, Mask, undone
from tracemask._report.results import Verdict
from tracemask._report.wording import counted
from tracemask._values import content

_SCREEN_MISSES = 2
_CONFIRMATIONS = 2


def examine(engine: Engine, component: Component) -> Finding:
    screen = _screen(engine, component)
    if screen.is_noisy or (screen.is_live and _dropping_matters(engine, component, screen)):
        finding = _judge(engine, component, screen)
    else:
        removal = gather(
            engine, engine.inputs_of(component), lambda s: engine.remove(s, component.name)
        )
        finding = _judge(engine, component, removal)
        if screen.is_live and not finding.is_quiet:
            finding = _judge(engine, component, screen)
        finding.content_is_read = screen.is_live
    for check in (_try_unusual_outputs, _try_other_routes, _try_undoing):
        if finding.is_quiet:
            check(engine, finding)
    return finding


def _screen(engine: Engine, component: Component) -> Evidence:
    """The null mask, for as long as it keeps changing the outcome."""

    def misses(evidence: Evidence) -> int:
        hits = sum(not seen.trial.crashed for seen in evidence.changes)
        return evidence.tried + len(evidence.idle) - hits

    screen = gather(
        engine,
        engine.inputs_of(component),
        lambda input: engine.mask(input, {component.name: NULL}),
        until=lambda evidence: misses(evidence) >= _SCREEN_MISSES,
        pace=lambda evidence: _SCREEN_MISSES - misses(evidence),
    )
    # A crash may only mean that the mask broke a schema, which the long test works around.
    crashed = any(seen.trial.crashed for seen in screen.observations)
    return Evidence(engine.rule) if crashed else screen


def _dropping_matters(engine: Engine, component: Component, screen: Evidence) -> bool:
    """In `a or b`, a nulled `a` changes the answer, but a deleted one does not."""
    for seen in screen.changes[:_CONFIRMATIONS]:
        [trial] = engine.workers.map(lambda s: engine.remove(s, component.name), [seen.input])
        if trial.changed is not False:
            return True
    return False


def _judge(engine: Engine, component: Component, evidence: Evidence) -> Finding:
    changed, tried = len(evidence.changes), evidence.tried
    finding = Finding(component, "inconclusive", "", evidence)
    if evidence.is_live or _is_live_on_few(engine, evidence):
        finding.decide("live", _why_live(evidence))
    elif evidence.is_quiet:
        finding.decide("dead", _why_quiet(finding, evidence))
    elif not tried:
        _judge_idle(engine, finding, evidence)
    elif evidence.stopped:
        [(why, _)] = Counter(seen.trial.reason for seen in evidence.stopped).most_common(1)
        if all(seen.trial.status == "unmaskable" for seen in evidence.observations):
            finding.decide("unauditable", why)
        else:
            finding.reason = f"{len(evidence.stopped)} of {tried} replays stopped: {why}"
    elif evidence.control_changes:
        finding.reason = (
            f"masking it changed {changed} of {tried} answers, but asking the model again with "
            f"nothing masked changed {evidence.control_changes}; try --scorer, a looser "
            "--compare, or --greedy"
        )
    elif unknown := [
        s.control for s in evidence.changes if s.control and s.control.changed is None
    ]:
        finding.reason = (
            f"it changed {changed} of {tried}, but the control stopped: {unknown[0].reason}"
        )
    else:
        seen = f"{counted(changed, 'change')}" if changed else "no change"
        more = evidence.inputs_until_decision if changed else evidence.inputs_until_quiet
        finding.reason = (
            f"{seen} in {counted(tried, 'input')}; {'at least' if changed else 'about'} {more} "
            "more would settle it"
        )
    return finding


def _is_live_on_few(engine: Engine, evidence: Evidence) -> bool:
    """A tool that ran on two inputs can still be decisive. Repeats stand in for more inputs."""
    changes, rule = evidence.changes, engine.rule
    if not changes or evidence.control_changes or evidence.tried >= rule.enough:
        return False

    def suffices(count: int) -> bool:
        return rule.interval(count, evidence.tried)[0] >= rule.threshold - 1e-9

    if not suffices(len(changes)):
        return False
    return suffices(
        sum(engine.workers.map(lambda s: engine.is_repeatable(s.input, s.trial), changes))
    )


def _why_live(evidence: Evidence) -> str:
    changes = evidence.changes
    reason = f"masking it changed {len(changes)} of {counted(evidence.tried, 'outcome')}"
    if sum(seen.mask is FILL for seen in changes) * 2 > len(changes):
        reason = (
            "decisive when it fires or routes: giving it another input's output "
            f"changed {len(changes)} of {counted(evidence.tried, 'outcome')}"
        )
    if crashed := [seen.trial.reason for seen in changes if seen.trial.crashed]:
        reason += f" ({len(crashed)} by failing: {crashed[0]})"
    if evidence.control_changes:
        reason += f", against {evidence.control_changes} with nothing masked"
    return reason


def _why_quiet(finding: Finding, evidence: Evidence) -> str:
    changed, outcomes = len(evidence.changes), counted(evidence.tried, "outcome")
    if changed:
        return f"dropping it changed {changed} of {outcomes}, under {evidence.rule.threshold:.0%}"
    if finding.is_unread:
        reason = f"dropping it changed no later request and none of {outcomes}"
    else:
        reason = f"its output is read, but dropping it changed none of {outcomes}"
    if finding.mask is not DROP:
        reason += "; the code that takes its output fails without one, and must go with it"
    return reason


def _judge_idle(engine: Engine, finding: Finding, evidence: Evidence) -> None:
    outputs = [output.tree for output in engine.replayer.outputs.of(finding.name)[:2]]
    if not any(seen.trial.fired for seen in evidence.idle):
        finding.decide("unauditable", "the mask never fired: it does not run in a replay")
    elif outputs in ([], [None]):
        finding.decide("unauditable", "it returns nothing, so it exists for a side effect")
    else:
        shown = json.dumps(content.plain(outputs[0]), ensure_ascii=False)[:60]
        inputs = counted(len(evidence.idle), "input")
        finding.reason = (
            f"no mask alters its output, {shown}, on any of {inputs}; "
            "if it is a guardrail, add inputs on which it fires"
        )


def _try_unusual_outputs(engine: Engine, finding: Finding) -> None:
    inputs = unusual_for(engine, finding.component)
    trials = engine.workers.map(lambda input: engine.remove(input, finding.name), inputs)
    for input, trial in zip(inputs, trials, strict=True):
        if trial.changed is not False:
            weigh_rare_change(engine, finding, Observation(input, trial))
        if finding.verdict == "live":
            return


def weigh_rare_change(engine: Engine, finding: Finding, seen: Observation) -> None:
    """Settle what a change, or a stopped replay, on an unusual trace means."""
    trace = seen.input.trace_ids[0][:8]
    if seen.trial.changed is None:
        finding.decide(
            "inconclusive", f"it may matter in the unusual trace {trace}, but {seen.trial.reason}"
        )
        finding.rare_changes.append(seen)
        return
    finding.rare_changes.insert(0, seen)
    if engine.workers.map(lambda s: engine.is_repeatable(s.input, s.trial), [seen])[0]:
        why = f"dropping it changes the outcome of the unusual trace {trace}"
        finding.decide("live", f"decisive when it fires: {why}")
    else:
        why = f"dropping it changed the unusual trace {trace}, but not on every repeat"
        finding.decide("inconclusive", f"{why}; add more inputs like that one")


def _try_other_routes(engine: Engine, finding: Finding) -> None:
    """Masks keep what steers the app. If that part varies, it may be the component's whole job."""
    outputs = (output.tree for output in engine.replayer.outputs.of(finding.name))
    kept = map(content.empty, outputs) if finding.mask is DROP else outputs
    if len({json.dumps(content.steering(tree), sort_keys=True) for tree in kept}) < 2:
        return
    _try_also(engine, finding, REROUTE, "it steers the app: with another input's route")


def _try_undoing(engine: Engine, finding: Finding) -> None:
    """An empty or stand-in state would still lack what the component takes out of it."""
    recordings = (r for seen in finding.observations for r in seen.input.recordings)
    calls = (span for recording in recordings for span in recording.by_name.get(finding.name, ()))
    outputs = ((call, json.loads(call.output or "null")) for call in calls)
    if any(undone(call, output) != output for call, output in outputs):
        _try_also(engine, finding, UNDO, "it rewrites what it is given: with that left as it was")


def _try_also(engine: Engine, finding: Finding, mask: Mask, why: str) -> None:
    inputs = engine.inputs_of(finding.component)
    evidence = gather(engine, inputs, lambda input: engine.mask(input, {finding.name: mask}))
    if evidence.changes or evidence.stopped:
        other = _judge(engine, finding.component, evidence)
        finding.evidence = evidence
        verdict: Verdict = "live" if other.verdict == "live" else "inconclusive"
        finding.decide(verdict, f"{why}, {other.reason}")
