from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tracemask._compare import semantic
from tracemask._compare.comparisons import Comparison, comparison_named
from tracemask._values.names import matches
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Span

Names = str | Iterable[str]


def listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def split(names: Names | None) -> list[str]:
    """Repeated, or separated by commas."""
    texts = listed(names or ())
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


@dataclass(frozen=True)
class ReplaySettings:
    """What a replay may run, and how its outcome is read."""

    answer: str | Callable[[Any], Any] | None = None
    compare: str | Comparison = "text"
    allow_tools: Sequence[str] = ()
    side_effects: Sequence[str] = ()
    ignore: Sequence[str | re.Pattern[str]] = ()
    timeout: float | None = None
    paraphraser: str | Callable[[str], str] | None = None
    stores_unchanged: bool = True
    """False: a replay is stored only if it changed the outcome or made a new call."""

    def __post_init__(self) -> None:
        comparison_named(self.compare)
        if self.compare == "semantic":
            semantic.load_model()
        for pattern in self.ignore:
            try:
                matches_nothing = re.search(pattern, "")
            except re.error as error:
                raise UsageError(
                    f"ignore: {pattern!r} is no regular expression ({error})."
                ) from None
            if matches_nothing:
                raise UsageError(f"ignore: {pattern!r} matches empty text, so it would hide masks.")
        if self.timeout is not None and not 0 < self.timeout <= 86_400:
            raise UsageError("timeout must be more than 0 seconds, and at most a day.")

    def has_side_effects(self, span: Span) -> bool:
        if span.role == "root":
            return False
        return bool(span.side_effects) or matches(span.name, self.side_effects)

    def is_unknown_tool(self, span: Span) -> bool:
        """A tool that nobody has declared either safe to run again or a side effect."""
        return (
            span.kind == "tool"
            and span.role != "root"
            and span.side_effects is None
            and not matches(span.name, [*self.allow_tools, *self.side_effects])
        )
