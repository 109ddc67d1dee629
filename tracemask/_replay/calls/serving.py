"""Answering the calls of one replay from stored replies."""

from __future__ import annotations

import json
import time

from tracemask._replay.cache.failures import is_failure
from tracemask._replay.cache.finishing_order import FinishingOrder
from tracemask._replay.cache.recordings import generates
from tracemask._replay.calls import Stop
from tracemask._replay.calls.bill import ReplayBill
from tracemask._replay.conditions import Mode
from tracemask._replay.jobs import Job, Runtime
from tracemask._tracing.runs import Frame
from tracemask_collector.secrets.rules import has_stand_in
from tracemask_collector.spans import Attribute, Span

_OVERLAP_NS = 50_000_000


class StoredAnswers:
    """Picks the stored reply to each call, uses it once, and bills it as it was billed then."""

    def __init__(self, job: Job, turn: int, runtime: Runtime, stop: Stop, bill: ReplayBill) -> None:
        self._recording = recording = job.baselines[turn].recording
        self._paid = job.paid[turn]
        self._condition = job.condition
        self._cached_calls = job.caches_off.calls
        self._runtime = runtime
        self._stop = stop
        self._used: set[str] = set()
        self._delayed: dict[Frame, Span] = {}
        self._order = None
        if job.in_order and recording.overlaps:
            self._order = FinishingOrder(recording.served_calls(), list(job.condition.edits))
        self._bill = bill
        self.took_start_up_reply = False

    def is_recorded(self, span: Span) -> bool:
        """Whether the recording holds this request, used or not."""
        return bool(self._recording.replies(self._recording.keys.request(span)))

    def take(self, frame: Frame, variant: str | None = None) -> Span | None:
        """Use up a reply to this request: a recorded one or, given a `variant`, a paid one.

        It prefers a reply that was made at the same place in the app.
        """
        span, recording = frame.span, self._recording
        request = recording.keys.request(span)
        if variant is None:
            replies = recording.replies(request)
        else:
            replies = self._paid.to(request, recording.keys, variant)
        context = span.attributes.get(Attribute.CONTEXT)
        unused = [reply for reply in replies if reply.span_id not in self._used]
        if unused[1:]:
            unused.sort(
                key=lambda r: (
                    r.name != span.name,
                    r.path != span.path,
                    r.input != span.input,
                    r.attributes.get(Attribute.CONTEXT) != context,
                )
            )
        shape = frame.call.shape
        sound = (r for r in unused if r.span_id in recording.fell_back or not is_failure(r, shape))
        if (reply := next(sound, None)) is None:
            return None
        if not self._runtime.settings.has_side_effects(span) and self._must_run(reply):
            return None
        self._used.add(reply.span_id)
        return reply

    def _inside(self, reply: Span) -> list[Span]:
        return list((self._paid if reply.baseline_id else self._recording).descendants(reply))

    def _must_run(self, reply: Span) -> bool:
        """Whether the condition resamples this call, or edits something inside it."""
        condition, inside = self._condition, self._inside(reply)
        is_second_answer = condition.resample == "all" and not reply.baseline_id
        if is_second_answer and not self._runtime.settings.is_unknown_tool(reply):
            return any(map(generates, [reply, *inside]))
        return condition.is_control_for(reply.span_id) or any(
            inner.name in condition.edits
            or condition.is_control_for(inner.span_id)
            or (generates(inner) and condition.request_edits({*inner.path, reply.name}))
            or (generates(inner) and condition.output_edits(inner.name, inner.path))
            for inner in inside
        )

    def serve(self, frame: Frame, reply: Span) -> None:
        """Answer the call with what `reply` returned or raised."""
        span, attributes = frame.span, reply.attributes
        if self._order or self._condition.mode is Mode.OVERLAP:
            self._delayed[frame] = reply
        if frame.form == "value":
            frame.form = attributes.get(Attribute.FORM, "value")
        if attributes.get(Attribute.PARTIAL) and frame.rewrite is None:
            span.attributes[Attribute.PARTIAL] = True
        if Attribute.ONLY_READ in attributes:
            span.attributes[Attribute.ONLY_READ] = True
        if Attribute.RAISED in attributes:
            frame.answer_with(json.loads(attributes[Attribute.RAISED]), raises=True)
        elif reply.error is not None and reply.span_id not in self._recording.fell_back:
            self._stop(f"{span.name} was cut short when recorded ({reply.error})")
        else:
            frame.answer_with(
                json.loads(attributes.get(Attribute.UNMASKED) or reply.output or "null")
            )
        billed = [reply, *self._inside(reply)]
        self._bill.add(billed)
        for counted in billed:
            if counted.input_tokens is not None or counted.output_tokens is not None:
                span.input_tokens = (span.input_tokens or 0) + (counted.input_tokens or 0)
                span.output_tokens = (span.output_tokens or 0) + (counted.output_tokens or 0)

    def serve_nearest(self, frame: Frame, *, whole: bool = False) -> bool:
        """Serve what the component returned for the nearest call, in this trace or another.

        Return whether there was one. `whole` passes over outputs that were not stored in full.
        """
        span = frame.span
        usable = [
            recorded
            for recorded in self._recording.by_name.get(span.name, ())
            if recorded.error is None and not (whole and recorded.unreplayable)
        ]
        if usable:
            nearest = min(usable, key=lambda s: (s.span_id in self._used, s.input != span.input))
            self._used.add(nearest.span_id)
            _answer(frame, nearest.output, nearest.attributes.get(Attribute.FORM))
            return True
        others = (o for o in self._runtime.outputs.of(span.name) if '"$":"opaque"' not in o.text)
        if other := next(others, None):
            _answer(frame, other.text, other.form)
        return other is not None

    def serve_from_other_trace(self, frame: Frame) -> bool:
        """Serve a request that the app had cached when this trace was recorded, free of charge.

        Return whether it was served. A start-up request is served once a process, as the app then
        remembers the reply. But we empty the caches that hide steps, and take tokens back, so those
        requests are served each time.
        """
        span = frame.span
        is_cached = span.name in self._cached_calls
        is_start_up = self._condition.is_unmasked or self._runtime.settings.is_unknown_tool(span)
        if not (is_cached or is_start_up) or self.is_recorded(span):
            return False
        reply, is_repeat = self._runtime.other_traces.reply_to(span)
        if reply is None:
            return False
        if not (is_cached or (span.kind != "model" and has_stand_in(reply.text))):
            if is_repeat:
                return False
            self.took_start_up_reply = True
        span.source = "recorded"
        _answer(frame, reply.text, reply.form)
        return True

    def note_miss(self, span: Span) -> None:
        """Stop holding later replies back for the recorded call that this new request replaces."""
        if self._order:
            self._order.pass_over(span.name)

    def is_early(self, frame: Frame, *, is_stopped: bool) -> bool:
        """Whether a served call must still wait before it returns."""
        if (reply := self._delayed.get(frame)) is None:
            return False
        has_just_begun = time.time_ns() - frame.span.start_ns < _OVERLAP_NS
        if self._condition.mode is Mode.OVERLAP and has_just_begun:
            return True
        return bool(self._order and not is_stopped and self._order.is_early(reply))


def _answer(frame: Frame, output: str | None, form: str | None) -> None:
    """Answer the call with a stored output, in the form in which it came, such as a stream."""
    frame.answer_with(json.loads(output or "null"))
    if frame.form == "value" and form:
        frame.form = form  # type: ignore[assignment]
