from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tracemask._compare.judge import Judge
from tracemask._compare.scoring import Scorer
from tracemask._experiments.statistics import Rule
from tracemask._replay.processes.messages import Remote
from tracemask._replay.settings import ReplaySettings
from tracemask_collector.errors import UsageError


@dataclass(frozen=True)
class AuditSettings:
    replay: ReplaySettings = field(default_factory=ReplaySettings)
    rule: Rule = field(default_factory=Rule)
    budget: int | None = None
    keep: Sequence[str] = ()
    workers: int = 1
    prices: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Per model, dollars per million input and output tokens."""
    queue: Sequence[str] = field(default=(), kw_only=True)
    """The order in which components get at the budget, after those that it does not name."""
    scorer: Scorer | None = None
    margin: float = 0.1
    """The share of the scorer's scale within which a difference is no measurable gain."""
    greedy: bool = False
    placebo: bool = False
    replicate: bool = False
    dry_run: bool = False
    remote: Remote | None = None
    """Where the replays run, if not in this process."""

    def __post_init__(self) -> None:
        if not 0 < self.margin < 1:
            raise UsageError("margin is a share of the scorer's scale, such as 0.1.")

    @property
    def has_judge(self) -> bool:
        return self.scorer == "judge" or isinstance(self.scorer, Judge)
