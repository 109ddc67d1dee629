"""The kind of run that answers calls from a recording, and masks some of them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import NoReturn

from tracemask._apps.deadline import Abort
from tracemask._confinement.threads import Permit
from tracemask._confinement.witness import Report
from tracemask._flow.watching import watch_of
from tracemask._interventions.edits import RAISE
from tracemask._interventions.intervention import OutputEdit
from tracemask._replay.boundary import token_caches
from tracemask._replay.boundary.gate import Gate
from tracemask._replay.cache.contexts import ContextCheck
from tracemask._replay.cache.keys import label_of, way_of
from tracemask._replay.calls.bill import ReplayBill
from tracemask._replay.calls.masks import Masks
from tracemask._replay.calls.nested import NestedRequests
from tracemask._replay.calls.new_calls import NewCalls, refusal_of_tool
from tracemask._replay.calls.serving import StoredAnswers
from tracemask._replay.conditions import Mode, Status
from tracemask._replay.edits.changes import UntriedEdits
from tracemask._replay.jobs import Job, PlayedTurn, Runtime
from tracemask._tracing import oversight
from tracemask._tracing.app_state import AppState
from tracemask._tracing.calls import Call
from tracemask._tracing.overseen import MEMORY, OverseenRun
from tracemask._tracing.runs import Frame, ReplayStopped
from tracemask._tracing.tool_watch import ToolWatch
from tracemask._values.encoding import Tree
from tracemask._values.names import matches
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span

# An ordinary exception lets frameworks unwind cleanly. One that swallows this many gets `Abort`.
_PATIENCE = 50
_LEAST_CALLS_ALLOWED = 200
_TIMES_THE_RECORDING = 10


def refusal_of(span: Span, peer: str) -> str:
    """Why a replay of `span` may not reach `peer`, and what the user can do about it."""
    why = f"{span.name} would repeat its traffic to {peer}, which cannot be recorded"
    flag = f"if that is safe, pass --allow-tools '{peer}'"
    if span.role == "root":
        return f"{why}; {flag}, and if not, move it into a component"
    return f"{why}; {flag}, and if not, --side-effects '{span.name}'"


@cache
def _warn_of_refusal(peer: str) -> None:
    logging.getLogger("tracemask").warning(
        "A replay's write to %s was refused. Its client may fail from now on, or still hold what "
        "it was to write: restart this process before you use that client for real.",
        peer,
    )


class ReplayRun(OverseenRun):
    """One turn of a job while the app runs. It hands each call to the part that deals with it."""

    replaying = True
    stopped: tuple[Status, str] | None = None

    def __init__(self, job: Job, turn: int, runtime: Runtime) -> None:
        super().__init__(self._keep_late, runtime.app.entry)
        baseline, condition = job.baselines[turn], job.condition
        recording = baseline.recording
        root = recording.root.attributes
        self.greedy = bool(root.get(Attribute.GREEDY))
        self.wants_plan = condition.edited
        had_plan = root.get(Attribute.PLAN_ARM) == "applied"
        self.needs_plan = condition.with_plan or (had_plan and not condition.edited)
        self.root_attributes = {k: v for k, v in root.items() if k.startswith(Attribute.STATE)}
        self._recording, self._condition, self._runtime = recording, condition, runtime
        self._has_caches_off = bool(job.caches_off.caches)
        self._via = recording.via | job.paid[turn].via

        self._gate = Gate(recording, runtime.settings)
        self._nested = NestedRequests(recording, runtime.settings, self.stop)
        self._masks = Masks(condition, recording, self._via, runtime, self.stop)
        self._contexts = ContextCheck(recording, baseline.contexts, condition, self.stop)
        self._bill = ReplayBill(condition)
        self._stored = StoredAnswers(job, turn, runtime, self.stop, self._bill)
        self._new = NewCalls(recording, condition, runtime, self.stop, self._bill)
        self._edits = UntriedEdits(recording, runtime.changes if condition.edited else None)

        self._lock = threading.RLock()
        self._served: list[str] = []
        self._missed: Span | None = None
        self._refusals = 0
        self._calls_left = max(_LEAST_CALLS_ALLOWED, _TIMES_THE_RECORDING * len(recording.spans))

    def result(self, error: str | None) -> PlayedTurn:
        """The finished run as data, without the app's objects. `error`: what the app raised."""
        return PlayedTurn(
            trace_id=self.trace_id,
            spans=list(self.spans),
            error=error,
            stopped=self.stopped,
            refusals=self._refusals,
            background_tasks=len(self.background),
            missed=self._missed,
            served=list(self._served),
            bill=list(self._bill.charges),
            fired=frozenset(self._masks.fired),
            altered=frozenset(self._masks.altered),
            acted=frozenset(self._masks.acted),
            edited_tools=frozenset(self._edits.tools),
            untried_edits=frozenset(self._edits.names),
            contexts=list(self._contexts.seen),
            needs_calibration=self._contexts.needs_calibration,
            took_start_up_reply=self._stored.took_start_up_reply,
        )

    @property
    def is_calling_out(self) -> bool:
        """Whether a new call has yet to return."""
        return bool(self._new.in_flight)

    def latch(self, status: Status, why: str) -> None:
        """Mark the replay as stopped, without raising.

        Only the first reason is kept, since frameworks swallow exceptions.
        """
        self.stopped = self.stopped or (status, why)

    def stop(self, why: str, status: Status = "failed") -> NoReturn:
        """Mark the replay as stopped, and raise into the app to end it."""
        self.latch(status, why)
        self._refusals += 1
        raise Abort if self._refusals > _PATIENCE else ReplayStopped(f"tracemask: {why}")

    def allows(self, peer: str, frame: Frame) -> bool:
        return self._runtime.settings.allows(peer, frame.span)

    def guard(self, name: str, frame: Frame) -> None:
        """Stop the replay before traffic that cannot be recorded, unless it is allowed."""
        super().guard(name, frame)
        outside = frame.outside_call
        is_a_read = outside is not None and outside.call.kind != "tool" and name != "file"
        if not is_a_read and not self.allows(name, frame):
            self.stop(refusal_of((outside or frame.component).span, name), "blocked")

    def note_unseen(self, report: Report, frame: Frame) -> None:
        """End the replay, whose write was refused. If it was made, end all replays."""
        super().note_unseen(report, frame)
        peer = report.peer
        why = refusal_of((frame.outside_call or frame.component).span, peer)
        self.latch("blocked", why)
        if report.is_judged:
            _warn_of_refusal(peer.rpartition("/")[0] or peer)
        else:
            self._runtime.breach = f"A replay wrote to {peer}, and so no more are made: {why}."

    def starting(self, frame: Frame) -> None:
        if not frame.is_outside:
            call = frame.call
            if not self._has_caches_off:  # or they would be put back as they are now
                self._runtime.lasting_memory.keep_once(call.name, call.function, *call.bodies)
            if self._condition.interventions or self._condition.with_plan:
                self._runtime.memory.keep(call.function, *call.bodies)
        super().starting(frame)

    def kept_states(self) -> list[AppState]:
        state = self._runtime.memory.state or self._runtime.lasting_memory.state
        return [*super().kept_states(), *filter(None, [state])]

    def left_tool(self, frame: Frame, watch: ToolWatch) -> None:
        """End the replay if a tool that ran unasked may have acted, and that is not compared."""
        super().left_tool(frame, watch)
        span = frame.span
        has_changed = MEMORY in span.attributes.get(Attribute.PEERS, ())
        marks = (Attribute.ONLY_READ, Attribute.PEERS)  # a peer that it reached was allowed
        is_explained = frame in self._have_acted or not span.attributes.keys().isdisjoint(marks)
        if self._runtime.settings.is_unknown_tool(span) and (has_changed or not is_explained):
            watch.state.restore(watch.state.changed())
            span.source = "ran"
            self.latch("blocked", refusal_of_tool(span))

    def permit_for(self, frame: Frame) -> Permit | None:
        is_allowed = frame.parent is not None and self._runtime.settings.allows_all_of(frame.span)
        return oversight.ANYTHING if is_allowed else super().permit_for(frame)

    def end(self) -> None:
        """Close the run after its background work. Later work is still withheld, but unseen."""
        for callback in self.on_end:
            callback()
        self.is_over = True

    def _keep_late(self, spans: Sequence[Span]) -> None:
        """The run's sink. It collects the spans of background work that ends after the root."""
        if spans is not self.spans and not self.is_over:
            self.spans += spans

    def is_early(self, frame: Frame) -> bool:
        return self._stored.is_early(frame, is_stopped=bool(self.stopped))

    def enter_thread(self) -> None:
        super().enter_thread()
        self._runtime.memory.note_thread()
        self._runtime.lasting_memory.note_thread()
        if watch := watch_of(self):
            watch.attach()

    def lend(self, original: Tree, handed: Tree) -> None:
        """Note that the app is about to get a credential, so that it can be removed afterwards."""
        token_caches.lend(self.scratch, self.entry, original, handed)

    def closed(self, frame: Frame) -> None:
        """Tie a finished call's span to the recording, and pay for the call if it was new."""
        frame.span.baseline_id = self._recording.trace_id
        with self._lock:
            self._new.end(frame)
            super().closed(frame)

    def edit_request(self, call: Call, span: Span) -> None:
        with self._lock:
            self._masks.edit_request(call, span)

    def decide(self, frame: Frame) -> None:
        """Choose whether a call that is about to start is masked, served, withheld or run."""
        self.enter_thread()
        if watch := watch_of(self):
            watch.note(frame)
        with self._lock:
            if Attribute.NESTED in frame.span.attributes:
                self._nested.decide(frame)
                return
            if way_of(frame.span):
                self._gate.decide(frame)
                return
            if self.stopped:
                self.stop(self.stopped[1])
            self._calls_left -= 1
            if self._calls_left < 0:
                self.stop("the app kept calling its components", "looped")
            self._decide(frame)

    def _decide(self, frame: Frame) -> None:
        """Mask the call. Then withhold a side effect, answer an outside call, or let a step run."""
        span, call = frame.span, frame.call
        span.source = "ran"
        if span.name in self._recording.tools:
            span.kind = call.kind = "tool"
        elif span.side_effects is None and self._recording.has_read_only_hint(span.name):
            span.side_effects = False
        if call.ask is not None:
            self._runtime.paraphraser.app_models.meet(span, call.ask)
        has_http_beneath = call.defers and call.name in self._via and not call.is_edited
        if has_http_beneath and not self._stored.is_recorded(span):
            return  # the HTTP call beneath it will be served and masked
        if edits := self._masks.output_edits(frame):
            span.mask = ", ".join(str(edit) for _, edit in edits)
            frame.rewrite = partial(self._masks.edit_output, edits, frame)
            if edits[0][1].when != "after" and self._skip(frame, *edits[0]):
                return
        if frame.replaces and frame.replaces.call.is_edited:
            span.mask = span.mask or frame.replaces.span.mask
        if self._runtime.settings.has_side_effects(span):
            self._withhold(frame)
        elif span.kind in OUTSIDE_KINDS:
            span.side_effects = span.side_effects and None  # a hosted tool that is allowed
            if not (self._condition.edited and self._reruns_to_verify(span)):
                self._answer(frame)

    def _skip(self, frame: Frame, target: str, edit: OutputEdit) -> bool:
        """Serve a masked output without executing. False if nothing shows what shape it has."""
        if edit == RAISE:
            frame.answer_with(self._masks.edit_output([(target, edit)], frame, None), raises=True)
        elif not self._stored.serve_nearest(frame):
            return False
        frame.span.source = "skipped"
        frame.only_fills_gaps = edit.when == "in gaps"
        if frame.span.side_effects:
            frame.span.side_effects = None  # deleted, it has none, and the outcome lacks them
        return True

    def _withhold(self, frame: Frame) -> None:
        """Answer a side effect without running it. Its arguments become part of the outcome."""
        frame.span.side_effects = True
        frame.span.source = "skipped"
        if difference := self._contexts.difference(frame):
            frame.span.attributes[Attribute.VARIANT] = difference
        recorded = self._stored.take(frame)
        self._edits.note(frame, recorded)
        if recorded:
            self._stored.serve(frame, recorded)
        elif not self._stored.serve_nearest(frame, whole=True):
            frame.answer_with(None)

    def _reruns_to_verify(self, span: Span) -> bool:
        """Whether the call is safe and free to run, so that no stored reply need hide an edit."""
        if span.kind == "model":
            return self._recording.wraps_model(label_of(span))
        return not self._runtime.settings.is_unknown_tool(span)

    def _answer(self, frame: Frame) -> None:
        """Answer from the recording, another trace or an earlier trial, or else by the mode."""
        span, stored = frame.span, self._stored
        difference = self._contexts.difference(frame)
        is_allowed = span.kind == "model" and matches(span.name, self._runtime.settings.allow_tools)
        if is_allowed and self._edits.reached_by(frame):
            difference += f" {self.trace_id}"  # no stored reply is the edited function's
        variant = self._condition.variant + difference
        if not frame.input_problem:
            if not difference and (recorded := stored.take(frame)):
                if not self._new.renews_token(span, recorded):
                    self._edits.note(frame, recorded)
                    span.source = "recorded"
                    self._served.append(recorded.span_id)
                    stored.serve(frame, recorded)
                return
            if stored.serve_from_other_trace(frame):
                return
            stored.note_miss(span)
            self._missed = self._missed or span
            if not self._condition.is_unmasked and (paid := stored.take(frame, variant)):
                span.source = "reused"
                stored.serve(frame, paid)
                return
        self._missed = self._missed or span
        if frame.call.peer and frame.parent and self._condition.is_unmasked:
            self.guard(frame.call.peer, frame.parent)
            return
        if self._condition.mode is not Mode.STUB:
            self._new.begin(frame, variant, is_confined=self.is_confined)
            self._masks.mark(frame)
            return
        span.source = "skipped"
        if not stored.serve_nearest(frame):
            self.stop(f"{span.name} is new")
