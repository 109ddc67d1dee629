"""The options of a replay, and what they say about each call.

A known client is a database, file or service client whose reads and writes an adapter describes. A
peer is the other end of traffic that cannot be recorded.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracemask._compare import semantic
from tracemask._compare.comparisons import Comparison, comparison_named
from tracemask._llm.budget import Budget
from tracemask._llm.hosted import CONVERSATION
from tracemask._options import Names, option, options_of, settle_lists
from tracemask._values.names import allows, matches
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute, Span


def targets(write: Span) -> list[str]:
    """The names by which `logs` may refer to a write: its file, its table or its key."""
    request = json.loads(write.input or "null") if Attribute.CROSSING in write.attributes else None
    return _targets_in(request)


def _targets_in(request: Any) -> list[str]:
    """The possible targets in a write's request: all after its verb, and the first two words."""
    verb, _, rest = (request[0] if isinstance(request, list) else "").partition(" ")
    return [rest, *re.findall(r"[^\s(\"'`]+", rest)[:2]] if verb else []


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    """What a replay may run and spend, and how its outcome is read."""

    answer: str | Callable[[Any], Any] | None = option(
        None,
        "function",
        "A key such as choices.0.text, or a function. Default: the last message, or all.",
    )
    compare: str | Comparison = option(
        "text",
        "function",
        "exact, text, span, number, list, json, semantic or a function.",
        see="answers.md#your-own-comparison",
    )
    budget: int | None = option(None, int, "The most new model and retriever calls in replays.")
    max_spend: float | None = option(
        None, float, "Stop before spending more.", metavar="DOLLARS", see="#spending"
    )
    prices: Mapping[str, Sequence[float]] | None = option(
        None,
        "prices",
        "By model, dollars per million tokens: input, output, then cache reads and writes.",
        see="providers.md#the-bill",
    )
    allow_tools: Names = option((), "names", "Tools, clients or peers that are safe to use again.")
    side_effects: Names = option((), "names", "Components that a replay must never run.")
    logs: Names = option(
        (),
        "names",
        "Files, tables or variables that only keep a record, and may differ.",
        see="boundary.md#known-clients",
    )
    ignore: Names = option(
        (), "patterns", "Text that may differ between runs, such as a date.", metavar="REGEX"
    )
    timeout: float | None = option(
        None,
        float,
        "The longest that a replay may take. Default: 60 s, or 20 times the recording.",
        metavar="SECONDS",
    )
    paraphraser: str | Callable[[str], str] | None = option(
        None, "model or function", "A model or a function. Default: the model that wrote the text."
    )

    def __post_init__(self) -> None:
        settle_lists(self)
        for name, limit in (("budget", self.budget), ("max_spend", self.max_spend)):
            if limit is not None and not limit >= 0:
                raise UsageError(f"{name} must be 0 or more.")
        for model, rates in (self.prices or {}).items():
            if not (2 <= len(rates) <= 5 and all(rate >= 0 for rate in rates)):
                raise UsageError(f"prices: {model} takes two to five rates, none below 0.")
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

    def without_functions(self) -> ReplaySettings:
        """A copy for another process, without `compare` or any of the user's functions.

        That process compares nothing, and lacks those functions.
        """
        given = {n: getattr(self, n) for n in options_of(ReplaySettings) if n != "compare"}
        return ReplaySettings(**{n: value for n, value in given.items() if not callable(value)})

    def new_budget(self) -> Budget:
        return Budget(self.budget, self.max_spend, self.prices)

    def _allows_hosted(self, span: Span) -> bool:
        """Whether all that a model call does on the provider's side is allowed.

        A kept conversation never is: its earlier turns would be the recording's.
        """
        names = span.attributes.get(Attribute.HOSTED, ())
        is_allowed = all(matches(name, self.allow_tools) for name in names)
        return bool(names) and is_allowed and CONVERSATION not in names

    def allows(self, peer: str, span: Span) -> bool:
        """Whether a replay may really reach `peer` from within `span`."""
        return allows(peer, self.allow_tools) or self.allows_all_of(span)

    def allows_all_of(self, span: Span) -> bool:
        """Whether the span is, or is inside, a component that is allowed by name."""
        own = [span.name] if span.role == "component" else []
        return any(matches(name, self.allow_tools) for name in (*span.path, *own))

    def compares(self, write: Span) -> bool:
        """Whether what a known client writes is part of the outcome."""
        client = str(write.attributes.get(Attribute.LABEL, write.name))
        if self.allows(client, write) or any(matches(n, self.side_effects) for n in write.path):
            return False
        return not (
            self.logs and any(matches(name, self.logs) for name in (client, *targets(write)))
        )

    def still_compared(self, written: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Filter writes that were stored under other settings to those that these ones compare."""

        def is_compared(target: str, request: Any) -> bool:
            client, is_crossing, _ = target.partition(": ")
            names = [client, *_targets_in(request)] if is_crossing else []
            is_allowed = is_crossing and matches(client, self.allow_tools)
            return not (is_allowed or any(matches(name, self.logs) for name in names))

        return [(target, request) for target, request in written if is_compared(target, request)]

    def has_side_effects(self, span: Span) -> bool:
        """Whether the call was declared a side effect. Known clients are left to the boundary."""
        if span.role == "root" or Attribute.CROSSING in span.attributes:
            return False
        is_declared = bool(span.side_effects) and not self._allows_hosted(span)
        return is_declared or matches(span.name, self.side_effects)

    def is_unknown_tool(self, span: Span) -> bool:
        """A tool that nobody has declared either safe to run again or a side effect."""
        return (
            span.kind == "tool"
            and span.role != "root"
            and span.side_effects is None
            and not matches(span.name, [*self.allow_tools, *self.side_effects])
        )
