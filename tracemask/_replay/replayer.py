"""Replaying recordings under a condition, and storing the result beside them."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tracemask._apps.calling import App
from tracemask._flow.watching import WATCH, Watch
from tracemask._interventions.edits import PARAPHRASE
from tracemask._interventions.outputs import Outputs
from tracemask._interventions.paraphrases import Paraphraser
from tracemask._llm.budget import Budget
from tracemask._replay.assessment import assess, note_service, recorded_outcome
from tracemask._replay.baselines import Baseline
from tracemask._replay.boundary.writes import ExpectedWrites
from tracemask._replay.cache.keys import way_of
from tracemask._replay.cache.own_calls import OwnCalls
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.cache.replies import Replies
from tracemask._replay.cache.shelf import Shelf
from tracemask._replay.calibration import Calibrator
from tracemask._replay.conditions import UNMASKED, Condition, Mode
from tracemask._replay.jobs import Job, Played, Runtime
from tracemask._replay.outcomes import Outcome
from tracemask._replay.play import play
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Trial, Turn
from tracemask._tracing import oversight
from tracemask._tracing.export.replays import ReplaySink, adopt_rules
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span
from tracemask_collector.texts import valid_unicode

if TYPE_CHECKING:  # a process that only replays need not load DuckDB
    from tracemask_collector.store import Store


class Replayer:
    """Makes the trials of one app. It keeps each trace's baseline, and the replies paid for."""

    def __init__(
        self,
        app: App,
        store: Store,
        settings: ReplaySettings,
        outputs: Outputs,
        budget: Budget | None = None,
        audit_id: str | None = None,
        stores_unchanged: bool = True,
    ) -> None:
        """Without `stores_unchanged`, only a replay that changed or made a new call is stored."""
        self.app = app
        self.settings = settings
        self.outputs = outputs
        self.budget = budget or Budget()
        self.own_calls = OwnCalls("paraphraser", store, self.budget)
        paraphraser = Paraphraser(self.own_calls, settings.paraphraser)
        self.app_models = paraphraser.app_models
        self._runtime = Runtime(app, settings, self.budget, outputs, paraphraser, self._store_paid)
        self._calibrator = Calibrator(self._replay, self._runtime)
        self._baselines: dict[str, Baseline] = {}
        self._paid: dict[str, Replies] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._shelf = Shelf()
        self._audit_id = audit_id
        self._stores_unchanged = stores_unchanged
        self._folder = store.folder
        self._sink = ReplaySink(store.folder)
        oversight.claim(*store.folders)

    def baseline(self, recording: Recording) -> Baseline:
        """The trace's calibrated baseline or, until it has one, what the trace alone gives."""
        adopt_rules(self._folder, recording.root)
        return self._baselines.get(recording.trace_id) or Baseline.of(recording)

    def recorded_outcome(self, recording: Recording) -> Outcome:
        return recorded_outcome(recording, self.settings)

    def calibrate(self, recordings: Sequence[Recording]) -> list[Turn]:
        """Make and keep the baselines of a conversation's traces. Return its unmasked replay."""
        with self._lock_for(recordings):
            return self._stored(self._calibrate(recordings, twice=True))

    def trial(self, recordings: Sequence[Recording], condition: Condition) -> Trial:
        """Replay one input's traces under the condition, and summarise the turns as a trial."""
        return self.summarise(self.turns(recordings, condition))

    def summarise(self, turns: Sequence[Turn]) -> Trial:
        return Trial.of(turns, self.settings)

    def turns(
        self, recordings: Sequence[Recording], condition: Condition, *, keep: bool = True
    ) -> list[Turn]:
        """Replay the turns of one conversation in order, up to the first that has no outcome."""
        with self._lock_for(recordings):
            turns = self._turns(recordings, condition)
        return self._stored(turns) if keep and condition.mode is not Mode.STUB else turns

    def watch(
        self, recordings: Sequence[Recording], condition: Condition, watch: Watch | None = None
    ) -> None:
        """Replay only so that the run can be observed, as by `watch`, and keep nothing.

        It runs in this process, wherever other replays run.
        """
        with self._lock_for(recordings):
            play(self.job(recordings, condition), self._runtime, {WATCH: watch} if watch else {})

    def flush(self) -> None:
        """Store the free replays of a session, which wait to be written in batches."""
        self._sink.flush()

    def job(self, recordings: Sequence[Recording], condition: Condition) -> Job:
        """Build the job for this replay: the baselines, the paid replies and the condition."""
        baselines = list(map(self.baseline, recordings))
        if condition.edited:  # such an app cannot show again what it used to write
            baselines = [replace(b, writes=ExpectedWrites.recorded(b.recording)) for b in baselines]
        for recording in recordings:
            if recording.trace_id not in self._paid:
                self._paid[recording.trace_id] = Replies(recording.paid_earlier)
        paid = [self._paid[recording.trace_id] for recording in recordings]
        return self._calibrator.prepared(Job(baselines, paid, condition))

    def assess(self, job: Job, played: Played) -> list[Turn]:
        """Compare what a job did with its baselines, and keep the replies that it paid for."""
        turns: list[Turn] = []
        for baseline, paid, each in zip(job.baselines, job.paid, played, strict=False):
            for span in (span for span in each.spans if span.source == "new"):
                paid.add(self._shelf.shelved(span))
            if turns and turns[-1].outcome is None:
                self._store_paid(each.spans)  # `play` cannot tell that a turn gave no answer
            else:
                note_service(self.budget, baseline.recording, each)
                turns.append(assess(baseline, job.condition, each, self.settings))
        return turns

    def _replay(self, job: Job) -> list[Turn]:
        """Play a job and assess it. A cluster's replayer plays it elsewhere."""
        return self.assess(job, play(job, self._runtime))

    def _lock_for(self, recordings: Sequence[Recording]) -> threading.Lock:
        """Held by a replay, so that two never make the same new call and store two replies."""
        return self._locks.setdefault(recordings[0].trace_id, threading.Lock())

    def _turns(self, recordings: Sequence[Recording], condition: Condition) -> list[Turn]:
        """Replay, calibrating first if the trace has no baseline and cannot do without one."""
        is_calibrated = all(recording.trace_id in self._baselines for recording in recordings)
        if not is_calibrated and condition.is_unmasked and condition.mode is not Mode.STUB:
            return self._calibrate(recordings, condition)
        if not is_calibrated:
            for recording in recordings:
                self.recorded_outcome(recording)  # a faulty `answer` raises before anything is paid
            if not condition.edited and self._must_calibrate(recordings, condition):
                self._calibrate(recordings)
        turns = self._replay(job := self.job(recordings, condition))
        if condition.edited:
            if not turns[-1].outcome or not self._calibrator.finds_caches(job, turns):
                return turns
            job = self.job(recordings, condition)
        elif turns[-1].played.needs_calibration:
            self._calibrate(recordings)
            job = self.job(recordings, condition)
        elif any(turn.differs_in_figures for turn in turns):
            # They may have drifted with nothing masked. That is learnt for this trial alone.
            baselines, _ = self._calibrator.calibrate(replace(job, condition=UNMASKED))
            job = replace(job, baselines=baselines)
        else:
            return turns
        self._store_paid([span for turn in turns for span in turn.played.spans])
        return self._replay(job)

    def _must_calibrate(self, recordings: Sequence[Recording], condition: Condition) -> bool:
        """Whether a lone replay needs something that only an unmasked one can show."""
        if PARAPHRASE in condition.edits.values() and not self._runtime.paraphraser.is_ready:
            return True
        return any(not self.baseline(r).writes.is_known or r.has_doubtful_ids() for r in recordings)

    def _calibrate(
        self,
        recordings: Sequence[Recording],
        condition: Condition = UNMASKED,
        *,
        twice: bool = False,
    ) -> list[Turn]:
        baselines, turns = self._calibrator.calibrate(self.job(recordings, condition), twice=twice)
        self._baselines.update((each.recording.trace_id, each) for each in baselines)
        return turns

    def _store_paid(self, spans: Sequence[Span]) -> None:
        """Keep what an abandoned replay paid for."""
        if new := [span for span in spans if span.source == "new"]:
            self._sink(new)

    def _stored(self, turns: list[Turn]) -> list[Turn]:
        for turn in turns:
            if not self._is_routine(turn):
                self._store(turn)
        return turns

    def _is_routine(self, turn: Turn) -> bool:
        """Whether the turn tells too little to be stored."""
        if not self._stores_unchanged and not turn.changed:
            return not any(span.source == "new" for span in turn.played.spans)
        is_check = bool(self._audit_id) and turn.condition.is_unmasked and turn.changed is False
        return is_check or (turn.condition.is_free and turn.status == "budget")

    def _store(self, turn: Turn) -> None:
        spans = turn.played.spans
        for root in (span for span in spans if span.role == "root"):
            unmasked, masked = turn.shown()
            described = {
                Attribute.AUDIT: self._audit_id,
                Attribute.CONDITION: str(turn.condition),
                Attribute.STATUS: turn.status,
                Attribute.CHANGED: turn.changed,
                Attribute.ANSWER: valid_unicode(masked),
                Attribute.BASELINE_ANSWER: valid_unicode(unmasked),
            }
            if turn.condition.resample == "all" and turn.outcome:
                described[Attribute.WRITTEN] = json.dumps(turn.outcome.written)
                described[Attribute.BASELINE_WRITTEN] = json.dumps(turn.recorded.written)
                described[Attribute.TOOL_CALLS] = json.dumps(turn.outcome.tool_calls)
            root.attributes = {key: value for key, value in described.items() if value is not None}
            root.error = turn.reason or None
        can_wait = self._audit_id and not any(span.source == "new" for span in spans)
        write = self._sink.later if can_wait else self._sink
        write(_abridged(spans) if self._audit_id and turn.changed is False else spans)


def _abridged(spans: Sequence[Span]) -> list[Span]:
    """The spans worth storing: the root, and those that were masked or really called.

    The root is given the tokens of the rest. An audit makes thousands of replays that change
    nothing, and mostly repeat their recording.
    """

    def is_kept(span: Span) -> bool:
        was_called = span.kind in OUTSIDE_KINDS and span.source in ("new", "ran", "reused")
        is_read = way_of(span) == "read"
        return span.role == "root" or span.mask is not None or (was_called and not is_read)

    rest = [span for span in spans if not is_kept(span)]
    for root in (span for span in spans if span.role == "root"):
        root.input_tokens = sum(span.input_tokens or 0 for span in rest)
        root.output_tokens = sum(span.output_tokens or 0 for span in rest)
    return list(filter(is_kept, spans))
