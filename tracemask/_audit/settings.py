from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracemask._audit.statistics import Rule
from tracemask._replay.settings import ReplaySettings


@dataclass(frozen=True)
class AuditSettings:
    replay: ReplaySettings = field(default_factory=ReplaySettings)
    rule: Rule = field(default_factory=Rule)
    budget: int | None = None
    keep: Sequence[str] = ()
    workers: int = 1
    prices: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Per model, dollars per million input and output tokens."""
