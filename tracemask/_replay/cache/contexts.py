"""Checking whether a mask changed a call's context.

A call's context is what it can see beside its stored request: headers, closures and `self`. If a
mask changes it, the recorded reply to the same request is not the right one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NoReturn

from tracemask._replay.cache.keys import Keys, label_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition
from tracemask._tracing.hidden_inputs import context_digest
from tracemask._tracing.runs import Frame
from tracemask._values.encoding import encode
from tracemask_collector.spans import Attribute, Span


class Contexts:
    """Digests of the contexts in which one run made its calls."""

    def __init__(self, keys: Keys, calls: Iterable[tuple[Span, str]]) -> None:
        self._by_callee: dict[str, set[str]] = {}
        self._by_request: dict[str, Counter[str]] = {}
        for span, digest in calls:
            self._by_callee.setdefault(label_of(span), set()).add(digest)
            self._by_request.setdefault(keys.request(span), Counter())[digest] += 1

    @classmethod
    def of_replay(cls, recording: Recording, calls: Iterable[tuple[Span, str]]) -> Contexts:
        """Digest the contexts of an unmasked replay. `calls`: each with its context's text."""
        keys = recording.keys
        return cls(keys, ((span, keys.context(text, recording.trace_id)) for span, text in calls))

    def knows(self, span: Span) -> bool:
        """Whether that run called the same client, model or function."""
        return label_of(span) in self._by_callee

    def differs(self, span: Span, request: str, digest: str, repeat: int) -> bool:
        """Whether the call's context differs from those that the run had for it.

        `repeat` counts this request in this context. False if the run never had this callee.
        """
        if not self.knows(span):
            return False
        digests = self._by_request.get(request)
        if digests is None or repeat > digests.total():
            return digest not in self._by_callee[label_of(span)]
        return repeat > digests[digest]


class ContextCheck:
    """Compares the context of each call in one replay with what it is when nothing is masked."""

    def __init__(
        self,
        recording: Recording,
        unmasked: Contexts | None,
        condition: Condition,
        stop: Callable[[str], NoReturn],
    ) -> None:
        self._recording = recording
        self._unmasked = unmasked
        self._condition = condition
        self._stop = stop
        self._repeats: Counter[tuple[str, str, str]] = Counter()
        self.seen: list[tuple[Span, str]] = []
        """In an unmasked replay, each call with the text of its context."""
        self.needs_calibration = False
        """It stopped at a context that only an unmasked replay can tell from a mask's effect."""

    @cached_property
    def _recorded(self) -> Contexts:
        calls = self._recording.outside_calls()
        digests = ((span, span.attributes.get(Attribute.CONTEXT, "")) for span in calls)
        return Contexts(self._recording.keys, digests)

    def difference(self, frame: Frame) -> str:
        """Return a suffix for the call's variant if a mask may have changed its context, or "".

        With a suffix, no reply given in another context is served. It also puts the context's
        digest on the span, and stops a replay that needs calibration to tell.
        """
        span, recording, is_edited = frame.span, self._recording, self._condition.edited
        if frame.call.unstored is None:
            return ""
        context = encode(frame.call.unstored()).text
        if exact := context_digest(context, recording.trace_id):
            span.attributes[Attribute.CONTEXT] = exact
        if self._condition.is_unmasked:
            self.seen.append((span, context))
            return ""
        request = recording.keys.request(span)
        canonical = recording.keys.context(context, recording.trace_id)
        if is_edited and (span.kind != "model" or span.adapter == "http"):
            # No unmasked replay can show what else has changed since, such as an API key.
            host = span.attributes.get(Attribute.HOST)
            hosts = {each.attributes.get(Attribute.HOST) for each in recording.replies(request)}
            return f" {host}" if hosts and host not in hosts else ""

        def differs_from(known: Contexts, source: str, digest: str) -> bool:
            self._repeats[source, request, digest] += 1
            return known.differs(span, request, digest, self._repeats[source, request, digest])

        if self._unmasked is not None and self._unmasked.knows(span):
            differs = differs_from(self._unmasked, "replayed", canonical)
        elif self._unmasked is not None and span.kind == "model":
            differs = False  # it is inside a served call, and a key or host may differ since
        else:
            differs = differs_from(self._recorded, "recorded", exact)
        if differs and self._unmasked is None and not is_edited:
            self.needs_calibration = True
            self._stop(f"{span.name} has another context than it was recorded in")
        return f" {canonical}" if differs else ""
