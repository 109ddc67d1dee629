"""What a replay does with a known client's call: serve it, withhold it, or let it through."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable

from tracemask._replay.boundary.crossings import Crossing, split
from tracemask._replay.cache.keys import label_of, way_of
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.settings import ReplaySettings
from tracemask._tracing.runs import Frame
from tracemask._values.decoding import NotRebuildable, decode
from tracemask_collector.secrets.rules import has_stand_in
from tracemask_collector.spans import Attribute, Span

_SHORTEST_ID = 16


class Gate:
    """Serves, withholds or lets through the known clients' reads and writes in one replay."""

    def __init__(self, recording: Recording, settings: ReplaySettings) -> None:
        self._recording = recording
        self._settings = settings
        self._used: set[str] = set()
        self._reached: set[str] = set()
        """The clients through which something has really been written."""
        self._ids: dict[str, str] = {}
        """For each id that the recording made up and wrote, the one that this replay did."""
        self._by_action: dict[tuple[str, ...], list[Crossing]] = defaultdict(list)
        for span in recording.spans:
            if way_of(span) not in (None, "read", "scratch"):  # a file made and deleted again
                write = Crossing.of(span, recording.keys)
                self._by_action[write.action].append(write)

    def decide(self, frame: Frame) -> None:
        """Serve a read from the recording if possible. Withhold a write unless it is allowed.

        A read runs again if its request could not be stored, or its reply held a secret.
        """
        span = frame.span
        span.source = "ran"
        if way_of(span) == "read":
            recorded = None
            if label_of(span) not in self._reached and not frame.input_problem:
                recorded = self._same_request(span)
            if recorded and not has_stand_in(recorded.output or ""):
                self._serve(frame, recorded, "recorded")
        elif self._settings.allows(label_of(span), span):
            self._reached.add(label_of(span))
        else:
            span.source = "skipped"
            frame.answer_with(None)
            if recorded := self._nearest_write(span):
                self._serve(frame, recorded, "skipped")

    def _same_request(self, span: Span) -> Span | None:
        asked = span.input or "null"
        for recorded, own in self._ids.items():
            asked = asked.replace(own, recorded)
        key = self._recording.keys.request(span, asked)
        unused = [s for s in self._recording.replies(key) if s.span_id not in self._used]
        return min(unused, key=lambda s: (s.path != span.path, s.input != asked), default=None)

    def _nearest_write(self, span: Span) -> Span | None:
        """The recorded write most like this one, whose reply the app is given.

        Best is the same text, and then the same words with other numbers, ids or times.
        """
        write = Crossing.of(span, self._recording.keys)
        alike = [
            each
            for each in self._by_action.get(write.action, ())
            if not each.span.unreplayable and (each.span.error is None or each.words == write.words)
        ]
        if not alike:
            return self._same_request(span)
        best = min(
            alike,
            key=lambda w: (
                w.span.span_id in self._used,
                w.text != write.text,
                w.words != write.words,
            ),
        )
        if best.words == write.words:
            self._ids.update(_generated_ids(best.span, span))
        return best.span

    def _serve(self, frame: Frame, recorded: Span, source: str) -> None:
        """Answer with the recorded reply. If that cannot be rebuilt, a read runs for real."""
        raised = recorded.attributes.get(Attribute.RAISED)
        text = raised or recorded.output or "null"
        for theirs, own in self._ids.items():
            text = text.replace(theirs, own)
        try:
            decode(tree := json.loads(text), lenient=bool(raised))
        except NotRebuildable:
            return
        if raised or recorded.error is None:
            self._used.add(recorded.span_id)
            frame.span.source = source  # type: ignore[assignment]
            frame.answer_with(tree, raises=bool(raised))


def _generated_ids(recorded: Span, replayed: Span) -> Iterable[tuple[str, str]]:
    """Pairs of a long id in the recorded write, and the one in its place in the replayed write."""
    theirs, own = (split(span.input or "")[1] for span in (recorded, replayed))
    pairs = zip(theirs, own, strict=True) if len(theirs) == len(own) else ()
    return [(old, new) for old, new in pairs if old != new and len(old) == len(new) >= _SHORTEST_ID]
