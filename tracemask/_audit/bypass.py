"""Stages that are live, and yet could be skipped."""

from __future__ import annotations

import json

from tracemask._audit.corpus import Subject
from tracemask._audit.findings import Finding
from tracemask._audit.lab import Lab
from tracemask._audit.unusual import unusual_subjects
from tracemask._replay import trees
from tracemask._replay.masks import BYPASS, passthrough
from tracemask._replay.paraphrases import resembles


def can_bypass(lab: Lab, finding: Finding, *, edits_only: bool = False) -> bool:
    """`edits_only`: its output must also read like its input, as an editor's does."""
    first = next(lab.subjects_of(finding.component), None)
    calls = [s for r in first.recordings for s in r.by_name.get(finding.name, ())] if first else []
    if not calls or finding.component.kind in ("model", "retriever") or finding.rare_changes:
        return False
    given, returned = (json.loads(text or "null") for text in (calls[0].input, calls[0].output))
    if (passed := passthrough(given, returned)) is None or _also_routes(lab, finding.name):
        return False
    return not edits_only or resembles(trees.as_text(passed), trees.as_text(returned))


def try_bypass(lab: Lab, finding: Finding) -> None:
    """Null and drop call every reranker and editor live. Would its own input do as well?"""
    component, name = finding.component, finding.name
    if not can_bypass(lab, finding):
        return

    def disproves(subject: Subject) -> bool:
        return lab.mask(subject, {name: BYPASS}).changed is not False

    unchanged = 0
    for subject in lab.subjects_of(component):
        if lab.workers.map(disproves, [subject])[0]:
            return
        unchanged += 1
        if unchanged >= lab.rule.enough:
            break
    if any(lab.workers.map(disproves, unusual_subjects(lab, component))):
        return
    if unchanged < lab.rule.enough:
        more = lab.rule.enough - unchanged
        finding.reason += (
            f"; skipping it changed none of {unchanged}, and {more} more would settle that"
        )
        return
    finding.skippable = True
    finding.reason = (
        "live, but skipping it changes nothing: "
        f"handing on its own input changed none of {unchanged} outcomes"
    )


def _also_routes(lab: Lab, name: str) -> bool:
    """Bypassing a wrapper's body keeps its route, which skipping the component would lose."""
    outputs = (output.tree for output in lab.replayer.outputs.of(name))
    wrappers = (tree for tree in outputs if (parts := trees.declared_parts(tree)) and parts.body)
    return len({json.dumps(trees.steering(trees.empty(tree))) for tree in wrappers}) > 1
