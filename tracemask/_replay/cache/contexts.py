"""Whether a call's unstored context (headers, closures, `self`) is what it was without a mask."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from tracemask._replay.cache.keys import Keys, label_of
from tracemask_collector.spans import Span


class Contexts:
    """Digests of the contexts in which one run made its calls."""

    def __init__(self, keys: Keys, calls: Iterable[tuple[Span, str]]) -> None:
        self._by_callee: dict[str, set[str]] = defaultdict(set)
        self._by_request: dict[str, Counter[str]] = defaultdict(Counter)
        for span, digest in calls:
            self._by_callee[label_of(span)].add(digest)
            self._by_request[keys.request(span)][digest] += 1

    def knows(self, span: Span) -> bool:
        return label_of(span) in self._by_callee

    def is_novel(self, span: Span, request: str, digest: str, repeat: int) -> bool:
        """`repeat`: how often this run has now made the request in this context."""
        if not self.knows(span):
            return False
        digests = self._by_request.get(request)
        if digests is None or repeat > digests.total():
            return digest not in self._by_callee[label_of(span)]
        return repeat > digests[digest]
