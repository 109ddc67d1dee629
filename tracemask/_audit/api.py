"""`tracemask.audit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tracemask._apps.calling import app_of
from tracemask._apps.cases import as_cases
from tracemask._audit.audit import Audit
from tracemask._audit.settings import AuditSettings
from tracemask._compare.comparisons import Comparison
from tracemask._compare.scoring import Scorer
from tracemask._experiments.statistics import Rule
from tracemask._replay.api import StorePath, open_store
from tracemask._replay.processes.messages import Remote
from tracemask._replay.processes.naming import importable_name
from tracemask._replay.settings import Names, ReplaySettings, listed
from tracemask._report.results import Report


def audit(
    app: Any,
    inputs: Iterable[Any] | None = None,
    *,
    store: StorePath = None,
    answer: str | Callable[[Any], Any] | None = None,
    compare: str | Comparison = "text",
    scorer: Scorer | None = None,
    budget: int | None = None,
    allow_tools: Names = (),
    side_effects: Names = (),
    keep: Names = (),
    ignore: Names = (),
    workers: int = 1,
    threshold: float = 0.05,
    confidence: float = 0.95,
    timeout: float | None = None,
    prices: Mapping[str, Sequence[float]] | None = None,
    margin: float = 0.1,
    greedy: bool = False,
    placebo: bool = False,
    paraphraser: str | Callable[[str], str] | None = None,
    replicate: bool = False,
    dry_run: bool = False,
    scheduler: str | None = None,
) -> Report:
    """Find which components of `app` are live, redundant or dead.

    It records those of `inputs` that have no trace which still replays, then audits their traces.
    Without `inputs` it audits all the app's stored traces. docs/options.md lists the keywords.
    """
    settings = AuditSettings(
        ReplaySettings(
            answer,
            compare,
            listed(allow_tools),
            listed(side_effects),
            listed(ignore),
            timeout,
            paraphraser,
        ),
        Rule(threshold, confidence),
        budget,
        listed(keep),
        workers,
        prices or {},
        scorer=scorer,
        margin=margin,
        greedy=greedy,
        placebo=placebo,
        replicate=replicate,
        dry_run=dry_run,
        remote=None if scheduler is None else Remote(scheduler, importable_name(app)),
    )
    cases = None if inputs is None else as_cases(inputs)
    return Audit(app_of(app), open_store(store), settings).run(cases)
