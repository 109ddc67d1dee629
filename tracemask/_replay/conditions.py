from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tracemask._interventions.edits import Mask

# A replay that `raised` or `looped` has an outcome: it differs. The last four give no evidence.
Status = Literal["ok", "raised", "looped", "blocked", "budget", "failed", "unmaskable"]


@dataclass(frozen=True)
class Condition:
    """What one replay does differently from its recording."""

    masks: Mapping[str, Mask] = field(default_factory=dict)
    afresh: frozenset[str] = frozenset()
    """Recorded model calls, by span id, to make again: this is the control for noise."""
    sample: int = 0
    """New calls are shared only among replays with the same number."""
    free: bool = False
    """Stop rather than make a new call."""
    watched: bool = False
    """Look for calls that write to a database or a queue, which is slow."""

    @property
    def is_unmasked(self) -> bool:
        return not self.masks and not self.afresh

    @property
    def variant(self) -> str:
        return f"{'control' if self.afresh else 'masked'} {self.sample}"

    def __str__(self) -> str:
        masks = ", ".join(f"{name}={mask.name}" for name, mask in sorted(self.masks.items()))
        return masks or ("control" if self.afresh else "unmasked")
