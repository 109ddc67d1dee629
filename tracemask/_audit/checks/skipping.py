"""Stages that are live, and yet could be skipped."""

from __future__ import annotations

import json

from tracemask._audit.findings import Finding
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._experiments.unusual import unusual_for
from tracemask._interventions.edits import BYPASS, passthrough
from tracemask._interventions.paraphrases import resembles
from tracemask._values import content


def can_bypass(engine: Engine, finding: Finding, *, edits_only: bool = False) -> bool:
    """`edits_only`: its output must also read like its input, as an editor's does."""
    first = next(engine.inputs_of(finding.component), None)
    calls = [s for r in first.recordings for s in r.by_name.get(finding.name, ())] if first else []
    if not calls or finding.component.kind in ("model", "retriever") or finding.rare_changes:
        return False
    given, returned = (json.loads(text or "null") for text in (calls[0].input, calls[0].output))
    if (passed := passthrough(given, returned)) is None or _also_routes(engine, finding.name):
        return False
    return not edits_only or resembles(content.as_text(passed), content.as_text(returned))


def try_bypass(engine: Engine, finding: Finding) -> None:
    """Null and drop call every reranker and editor live. Would its own input do as well?"""
    component, name = finding.component, finding.name
    if not can_bypass(engine, finding):
        return

    def disproves(input: Input) -> bool:
        return engine.mask(input, {name: BYPASS}).changed is not False

    unchanged = 0
    for input in engine.inputs_of(component):
        if engine.workers.map(disproves, [input])[0]:
            return
        unchanged += 1
        if unchanged >= engine.rule.enough:
            break
    if any(engine.workers.map(disproves, unusual_for(engine, component))):
        return
    if unchanged < engine.rule.enough:
        more = engine.rule.enough - unchanged
        finding.reason += (
            f"; skipping it changed none of {unchanged}, and {more} more would settle that"
        )
        return
    finding.skippable = True
    finding.reason = (
        "live, but skipping it changes nothing: "
        f"handing on its own input changed none of {unchanged} outcomes"
    )


def _also_routes(engine: Engine, name: str) -> bool:
    """Bypassing a wrapper's body keeps its route, which skipping the component would lose."""
    outputs = (output.tree for output in engine.replayer.outputs.of(name))
    wrappers = (tree for tree in outputs if (parts := content.declared_parts(tree)) and parts.body)
    return len({json.dumps(content.steering(content.empty(tree))) for tree in wrappers}) > 1
