"""Guardrails that the usable traces cannot show: they end a run, or they never fired."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial

from tracemask._audit.findings import Finding, Findings
from tracemask._audit.objections import Objection, objection
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.subsets import NameSet, smallest_with
from tracemask._experiments.unusual import unusual_traces
from tracemask._interventions.intervention import OutputEdit, Site
from tracemask._replay.conditions import Condition
from tracemask._replay.tripwires import TRIPWIRE, tests_made
from tracemask._values import content
from tracemask._values.encoding import Tree

_FAILED_TRACES = 24


def check_refusals(engine: Engine, findings: Findings) -> Iterator[Objection]:
    """A run in which the app raised is left out, but raising may be just what a guard is for."""
    suspects = {
        name: finding
        for name, finding in findings.items()
        if finding.is_quiet or (finding.verdict == "inconclusive" and not finding.observations)
    }
    for input in _failed_inputs(engine, suspects):
        if engine.run(input, Condition()).changed is not False:
            continue  # the failure does not repeat, so it was no decision of the app's
        while True:
            present = [n for n in suspects if any(r.by_name.get(n) for r in input.recordings)]
            goes_on = partial(_goes_on, engine, input, suspects)
            if not present or not goes_on(frozenset(present)):
                break
            guards = [suspects.pop(name) for name in sorted(smallest_with(goes_on, present))]
            yield from _as_guards(engine, input, guards)
    for finding in suspects.values():
        yield from _its_own_errors(engine, finding)


def _failed_inputs(engine: Engine, suspects: Findings) -> list[Input]:
    failed = [s for s in engine.corpus.distinct if any(entry.failed for entry in s.entries)]
    if len(failed) > _FAILED_TRACES:
        odd = {id for name in suspects for id in unusual_traces(engine, name)}
        failed.sort(key=lambda input: odd.isdisjoint(input.trace_ids))
    engine.corpus.check(failed := failed[:_FAILED_TRACES] if suspects else [])
    return failed


def _goes_on(engine: Engine, input: Input, suspects: Findings, names: NameSet) -> bool:
    trial = engine.mask(input, {name: suspects[name].mask for name in names}, free=True)
    return trial.changed is not False


def _as_guards(engine: Engine, input: Input, guards: list[Finding]) -> Iterator[Objection]:
    names = [guard.name for guard in guards]
    trial = engine.mask(input, {guard.name: guard.mask for guard in guards}, free=True)
    error = (input.recordings[-1].root.error or "an error").partition(":")[0]
    found = partial(objection, trace=input.trace_ids[0], error=error)
    for name in names:
        yield objection("may_stop_runs", name, "held")
        if trial.status == "ok" and len(guards) == 1:
            yield found("stops_a_run", name, "live")
        else:
            yield found("may_stop_a_run", name, "inconclusive", guards=names)


def _its_own_errors(engine: Engine, finding: Finding) -> Iterator[Objection]:
    component, by_trace = finding.component, engine.corpus.by_trace
    ended = [id for id in component.raised_in if any(e.failed for e in by_trace[id].entries)]
    if ended and finding.is_quiet and component.kind not in ("model", "retriever"):
        yield objection("raised", finding.name, "inconclusive", traces=len(ended), trace=ended[0])


def _alarming(value: Tree) -> Tree:
    if isinstance(value, bool):
        return True
    return type(value)(10**6) if isinstance(value, int | float) else value


class _Alarm(OutputEdit):
    """Every flag set and every number high. The other masks only ever lower them."""

    def apply(self, output: Tree, site: Site) -> Tree:
        return content.edit_content(output, _alarming)


def check_unfired(engine: Engine, finding: Finding) -> Iterator[Objection]:
    """Is the app waiting for an output that this component never gave?"""
    if finding.component.kind == "retriever" or not finding.observations:
        return
    input, name = finding.observations[0].input, finding.name
    outputs = engine.replayer.outputs.of(name)
    awaited = None
    if any(content.edit_content(o.tree, _alarming) != o.tree for o in outputs[:3]):
        alarmed = engine.mask(input, {name: _Alarm(when="instead")}, free=True)
        # Merely read by a model, it would stop at a changed request, or not be read at all.
        if alarmed.changed or (alarmed.changed is None and finding.is_unread):
            awaited = "a flag or a high number"
    turns = engine.replayer.turns(
        input.recordings, Condition.of({name: TRIPWIRE}, free=True), keep=False
    )
    for label in sorted(label for turn in turns for label in tests_made(turn.run)):
        spelt = json.dumps(label.casefold(), ensure_ascii=False)[1:-1]
        was_given = any(spelt in o.text.casefold() for o in outputs) if label else len(outputs) > 1
        awaited = awaited if was_given else repr(label) if label else "another label"
    if awaited:
        yield objection("awaited_output", name, "inconclusive", awaited=awaited)
