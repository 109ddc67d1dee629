from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from tracemask_collector.errors import UsageError


@dataclass(frozen=True)
class MonitorSettings:
    version: str | None = None
    """That of the loaded app. Traces of any other are skipped."""
    calls_per_hour: int = 100
    window: timedelta = timedelta(hours=24)
    idle: timedelta = timedelta(minutes=10)
    """How long a conversation's first turn waits for a second."""
    max_traces: int = 5000
    """Per round. A conversation counts as one."""
    share_step: float = 0.05
    """The least move of the dead share that is worth an alert."""

    def __post_init__(self) -> None:
        if self.idle >= self.window:
            raise UsageError("--idle must be shorter than --window.")
        if self.window > timedelta(days=3650):
            raise UsageError("--window may be ten years at most.")
        if not 0 < self.share_step <= 1:
            raise UsageError("--share-step is a share of the cost, such as 0.05.")
