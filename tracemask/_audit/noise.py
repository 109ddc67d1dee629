"""How often the app changes its answer with nothing masked, and what to do about it."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from tracemask._audit.corpus import Subject
from tracemask._audit.lab import Lab
from tracemask._audit.settings import AuditSettings
from tracemask._replay.conditions import Condition
from tracemask._report.results import Noise
from tracemask_collector.spans import Attribute, Span

INPUTS = 8
_STEADY_AFTER = 3
_BUDGET_SHARE = 0.25


def _generating(subject: Subject) -> Iterator[Span]:
    for recording in subject.recordings:
        for span in recording.spans:
            operation = span.attributes.get(Attribute.OPERATION)
            if span.model_calls and operation not in ("embeddings", "rerank"):
                yield span


def temperatures(subjects: Iterable[Subject]) -> set[float | None]:
    """Those of the recorded requests. None where one names none, and so may sample."""
    requests = (json.loads(span.input or "null") for s in subjects for span in _generating(s))
    given = (r.get("temperature") if isinstance(r, dict) else None for r in requests)
    return {value if isinstance(value, int | float) else None for value in given}


def measure(lab: Lab, unread: Collection[str]) -> Noise | None:
    """Make the model calls of a few inputs again, but for those that nothing reads."""
    budget, changes = lab.replayer.budget, list[bool]()
    limit = math.inf if budget.limit is None else _BUDGET_SHARE * budget.limit
    for subject in islice(lab.corpus.usable(lab.corpus.distinct), INPUTS):
        calls = [s for s in _generating(subject) if {*s.path, s.name}.isdisjoint(unread)]
        afresh = frozenset(span.span_id for span in calls)
        control = Condition(afresh=afresh, free=budget.spent + len(calls) > limit)
        if calls and (changed := lab.run(subject, control).changed) is not None:
            changes.append(changed)
        if len(changes) == _STEADY_AFTER and not any(changes):
            break
    return Noise(changed=sum(changes), tried=len(changes)) if changes else None


def advice(finding: str, settings: AuditSettings, has_expected: bool) -> str:
    remedies = []
    if settings.scorer is None:
        scorer = "expected" if has_expected else "judge"
        remedies.append(f"--scorer {scorer} tells which components improve the answer")
    if settings.replay.compare in ("exact", "text"):
        remedies.append("--compare semantic overlooks wording")
    if not settings.greedy:
        remedies.append("--greedy records and replays at temperature 0")
    return " ".join(
        [
            f"{finding}, so a change alone says little about a component that a model reads.",
            *(f"{remedy}." for remedy in remedies),
        ]
    )
