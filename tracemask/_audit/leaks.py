"""Catching a mask that the app got around, through a cache or global that outlives a replay."""

from __future__ import annotations

import json
from collections.abc import Iterable

from tracemask._audit.corpus import Subject
from tracemask._audit.findings import Finding
from tracemask._audit.lab import Lab
from tracemask._replay import trees
from tracemask._replay.conditions import Condition
from tracemask._replay.recordings import Recording
from tracemask_collector.spans import OUTSIDE_KINDS

_INPUTS = 2
_MIN_LENGTH = 16


def check_for_leak(lab: Lab, finding: Finding) -> None:
    """A reply that was never fetched in the masked run must not show up in it."""
    subjects = [seen.subject for seen in finding.observations]
    if len(subjects) < 2:
        return
    for subject in subjects[:_INPUTS]:
        private = _private_texts(finding.name, subject, other=subjects[-1])
        if not private:
            continue
        turns = lab.replayer.turns(
            subject.recordings, Condition({finding.name: finding.mask}, free=True)
        )
        spans = [span for turn in turns for span in turn.run.spans]
        visible = _joined(s.output if s.role == "root" else s.input for s in spans)
        if leaked := next((text for text in private if text in visible), None):
            finding.decide(
                "inconclusive",
                f"the mask leaks: {leaked[:40]!r} reached the app with the component dropped, "
                "perhaps through a cache or a global; make that state per request",
            )
            return


def _private_texts(name: str, subject: Subject, other: Subject) -> list[str]:
    """Texts that only this component's outside calls could have supplied, on this input only."""
    own: list[str | None] = []
    public = [text for r in other.recordings for s in r.spans for text in (s.input, s.output)]
    for recording in subject.recordings:
        inside, elsewhere = _replies(recording, name)
        own += inside
        public += elsewhere
    known = _joined(public)
    return [text for text in _texts(own) if len(text) >= _MIN_LENGTH and text not in known]


def _replies(recording: Recording, name: str) -> tuple[list[str | None], list[str | None]]:
    started = min((span.start_ns for span in recording.by_name.get(name, ())), default=0)
    inside, elsewhere = [], [recording.root.input]
    for span in recording.spans:
        is_outside_call = span.kind in OUTSIDE_KINDS and span.role != "root"
        if name in (*span.path, span.name):
            elsewhere.append(span.input)
            inside += [span.output] * is_outside_call
        elif is_outside_call or span.end_ns <= started:
            elsewhere.append(span.output)
    return inside, elsewhere


def _texts(stored: Iterable[str | None]) -> list[str]:
    found = (trees.plain(trees.without_generated(json.loads(text))) for text in stored if text)
    return [node.strip() for tree in found for node in trees.nodes(tree) if isinstance(node, str)]


def _joined(stored: Iterable[str | None]) -> str:
    return "\0".join(_texts(stored))
