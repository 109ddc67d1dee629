"""A run is one trace in the making. The interceptor asks it what to do with each call."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tracemask._tracing import conversations, ids
from tracemask._tracing.export import mirror
from tracemask._tracing.hidden_inputs import context_digest
from tracemask._tracing.sampling.sampler import Keeps
from tracemask._values.decoding import decode
from tracemask._values.encoding import encode
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span

if TYPE_CHECKING:
    from tracemask._tracing.frames import Frame

Sink = Callable[[Sequence[Span]], None]


def discard(spans: Sequence[Span]) -> None:
    """The sink of a run that is not kept."""


class ReplayStopped(Exception):
    """Raised into the app when a replay may not go on. The run remembers why, even if caught."""


class Run:
    """A recording: every call runs, and the trace goes to `sink` when its root ends."""

    replaying = False
    stopped: tuple[str, str] | None = None
    """Once a replay may not go on: its status, and why."""
    greedy = False
    """Model calls are to be made at temperature 0."""

    def __init__(self, sink: Sink, entry: object = None) -> None:
        self.trace_id = ids.trace_id()
        self.entry = entry
        self.spans: list[Span] = []
        self.root_attributes: dict[str, Any] = {}
        self.declared_conversation: str | None = None
        """The app's own `gen_ai.conversation.id`. It overrides what an adapter infers."""
        self.is_kept: Keeps | None = None
        self.tracer = None if self.replaying else mirror.tracer()
        """The app's own, which gets copies."""
        self.finished = False
        self.scratch: dict[str, Any] = {}
        """For adapters: whatever should live exactly as long as this run, such as a throwaway."""
        self._sink = sink

    def remember(self, name: str, state: object) -> None:
        """Store state that the run started from, for `recall` in its replays."""
        self.root_attributes.setdefault(Attribute.STATE + name, encode(state).text)

    def recall(self, name: str) -> Any:
        """What the recording remembered under `name`, or None."""
        text = self.root_attributes.get(Attribute.STATE + name)
        return None if text is None else decode(json.loads(text))

    def join_conversation(self, conversation: str, *, continues: bool) -> None:
        """Mark this trace as a turn. `continues`: it starts from what an earlier turn left."""
        self.root_attributes.setdefault(Attribute.CONVERSATION, conversation)
        self.root_attributes.setdefault(Attribute.CONTINUES, continues)

    def guard(self, name: str, frame: Frame) -> None:
        """Called before an outside effect that cannot be recorded. A replay may refuse it."""

    def decide(self, frame: Frame) -> None:
        """May serve the call, or ask for its output to be rewritten."""
        call = frame.call
        self.declared_conversation = self.declared_conversation or conversations.ambient()
        if call.unstored and frame.parent and (call.kind in OUTSIDE_KINDS or call.side_effects):
            context = encode(call.unstored()).text
            if digest := context_digest(context, self.trace_id):
                frame.span.attributes[Attribute.CONTEXT] = digest

    def enter_thread(self) -> None:
        """Called on each thread that is about to do some of the run's work."""

    def stop(self, why: str) -> NoReturn:
        """End a replay that can give no evidence."""
        raise ReplayStopped(why)

    def closed(self, frame: Frame) -> None:
        if frame.dissolved:
            return
        if self.finished:
            self._sink([frame.span])
            return
        self.spans.append(frame.span)
        if frame.parent is None:
            self._finish(frame.span)

    def _finish(self, root: Span) -> None:
        attributes = self.root_attributes
        if self.declared_conversation not in (None, attributes.get(Attribute.CONVERSATION)):
            attributes[Attribute.CONVERSATION] = self.declared_conversation
            attributes.pop(Attribute.CONTINUES, None)
        root.attributes.update(attributes)
        if self.is_kept and not self.is_kept(attributes.get(Attribute.CONVERSATION)):
            self._sink = discard
        self.finished = True
        self._sink(self.spans)
