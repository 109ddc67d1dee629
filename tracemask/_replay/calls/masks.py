"""Applying a condition's interventions to the calls of one replay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from tracemask._interventions.intervention import OutputEdit, Site, Unmaskable
from tracemask._replay.cache.keys import label_of
from tracemask._replay.cache.recordings import Recording, generates
from tracemask._replay.calls import Stop
from tracemask._replay.conditions import Condition
from tracemask._replay.jobs import Runtime
from tracemask._tracing.calls import Call
from tracemask._tracing.runs import Frame
from tracemask._values.decoding import NotRebuildable, decode
from tracemask._values.encoding import Tree
from tracemask_collector.spans import Attribute, Span


class Masks:
    """Edits outputs and model requests, and notes which edits had any effect."""

    def __init__(
        self,
        condition: Condition,
        recording: Recording,
        via: set[str | None],
        runtime: Runtime,
        stop: Stop,
    ) -> None:
        """`via`: the frameworks' model calls that are known to have an HTTP call beneath them."""
        self._condition = condition
        self._recording = recording
        self._via = via
        self._runtime = runtime
        self._stop = stop
        self._calls_met: Counter[tuple[str, OutputEdit]] = Counter()
        self.fired: set[str] = set()
        self.altered: set[str] = set()
        self.acted: set[int] = set()

    def output_edits(self, frame: Frame) -> list[tuple[str, OutputEdit]]:
        """Count this call, and return the edits that its output is to get."""
        span = frame.span
        found = self._condition.output_edits(span.name, span.path if generates(span) else ())
        found = [(target, edit) for target, edit in found if edit.concerns(frame.unedited_input)]
        self._calls_met.update(found)
        due = [(t, edit) for t, edit in found if self._calls_met[t, edit] > edit.spares]
        self.fired.update(target for target, _ in due)
        return due

    def edit_output(
        self, edits: Sequence[tuple[str, OutputEdit]], frame: Frame, output: Tree
    ) -> Tree:
        """Return the output with these edits applied. Stop the replay if they cannot be."""
        keys, runtime = self._recording.keys, self._runtime
        seed = self._recording.root.input or ""
        site = Site(frame, keys.text, runtime.outputs, runtime.paraphraser, seed)
        masked = output
        try:
            for target, edit in edits:
                before, masked = masked, edit.apply(masked, site)
                if masked != before or edit.when != "after":
                    self.acted.add(self._condition.place_of(target, edit))
            decode(masked)
        except (Unmaskable, NotRebuildable) as error:
            self._stop(f"the output of {frame.span.name} cannot be masked: {error}", "unmaskable")
        if masked != output and keys.text(masked) != keys.text(output):
            self.altered.update(target for target, _ in edits)
        return masked

    def edit_request(self, call: Call, span: Span) -> None:
        """Apply the condition's edits to a model call's request. Stop if it cannot be edited.

        A framework's model that is known to make an HTTP call leaves the edits to that call.
        """
        if marking := self._condition.marking([span.name]):
            self.acted.add(self._condition.place_of(span.name, marking))
        found = self._condition.request_edits({*span.path, span.name}) if generates(span) else []
        if not found or (call.defers and call.name in self._via and not self._is_bare(span)):
            return
        changed = call.edit_request([edit.apply for _, edit in found])
        has_model_beneath = call.name in self._via or self._recording.wraps_model(label_of(span))
        if changed is None and not has_model_beneath:
            self._stop(f"the request of {span.name} cannot be edited", "unmaskable")
        span.mask = str(found[0][1])
        self.fired.update(target for target, _ in found)
        for target, edit in compress(found, changed or ()):
            self.altered.add(target)
            self.acted.add(self._condition.place_of(target, edit))

    def mark(self, frame: Frame) -> None:
        """Add the condition's cache marks to a request that is about to be really sent.

        Its span keeps the request without them, so that the reply serves either.
        """
        span = frame.span
        marking = self._condition.marking({*span.path, span.name}) if generates(span) else None
        if marking and frame.call.edit_request([marking.apply]) is not None:
            span.attributes[Attribute.MARKED] = repr(marking)

    def _is_bare(self, span: Span) -> bool:
        """Whether this step's model was recorded with no HTTP call beneath it."""
        own = self._recording.by_name.get(span.name, ())
        return any(Attribute.VIA not in each.attributes for each in own)
