"""Stored replies, looked up by their request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracemask._interventions.outputs import Output, Outputs
from tracemask._replay.cache.keys import Keys, label_of
from tracemask_collector.secrets.vault import VAULT
from tracemask_collector.spans import Attribute, Span


class Replies:
    """An index of calls by request: a trace's recorded ones, or those that its trials paid for."""

    def __init__(self, calls: Iterable[Span] = ()) -> None:
        self._calls: list[Span] = []
        self._children: dict[str | None, list[Span]] = defaultdict(list)
        self.via: set[str | None] = set()
        """The frameworks' model calls that reached their provider through one of these."""
        self._by_request: dict[tuple[str | None, str], list[Span]] = {}
        self._indexed = 0
        self._indexed_with: tuple[Keys, int] | None = None
        for call in calls:
            self.add(call)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replies, (self._calls,)

    def plus(self, calls: Iterable[Span]) -> Replies:
        """A new index, of these calls too."""
        return Replies([*self._calls, *calls])

    def add(self, call: Span) -> None:
        self._calls.append(call)
        self._children[call.parent_id].append(call)
        self.via.add(call.attributes.get(Attribute.VIA))

    def to(self, request: str, keys: Keys, variant: str | None = None) -> Sequence[Span]:
        """Look up the replies to a request, given as `keys.request` spells it.

        `variant` is the label of the replays that paid for them. A recorded reply has none.
        """
        # Keys hide every secret that the process knows, so a new one changes their spelling.
        if self._indexed_with != (now := (keys, VAULT.additions)):
            self._by_request, self._indexed, self._indexed_with = {}, 0, now
        for call in self._calls[self._indexed :]:
            own = call.attributes[Attribute.VARIANT] if call.baseline_id else None
            self._by_request.setdefault((own, keys.request(call)), []).append(call)
            self._indexed += 1
        return self._by_request.get((variant, request), ())

    def descendants(self, call: Span) -> Iterator[Span]:
        for child in self._children.get(call.span_id, ()):
            yield child
            yield from self.descendants(child)


class OtherTraces:
    """Replies that another trace recorded, for a request that the app makes once and remembers."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._found: dict[tuple[str, str, int], Output | None] = {}

    def reply_to(self, call: Span) -> tuple[Output | None, bool]:
        """The latest reply to this very request, and whether this process has asked before."""
        request = (call.kind, label_of(call), hash(call.input))
        if not (is_repeat := request in self._found):
            self._found[request] = self._outputs.reply_to(call)
        return self._found[request], is_repeat
