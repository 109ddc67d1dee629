"""Replaying recordings under a condition, and storing the result beside its baseline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from tracemask._apps.answers import NoSuchKey
from tracemask._apps.calling import App
from tracemask._apps.deadline import deadline
from tracemask._interventions.edits import PARAPHRASE
from tracemask._interventions.outputs import Outputs
from tracemask._interventions.paraphrases import Paraphraser
from tracemask._llm.budget import Budget
from tracemask._replay.boundary import writes
from tracemask._replay.boundary.sessions import throwaway_session
from tracemask._replay.boundary.token_caches import taking_back
from tracemask._replay.cache import misses
from tracemask._replay.cache.own_calls import OwnCalls
from tracemask._replay.cache.recordings import Recording, unrecovered_outage
from tracemask._replay.conditions import Condition, Status
from tracemask._replay.outcomes import Outcome
from tracemask._replay.run import ReplayRun
from tracemask._replay.settings import ReplaySettings
from tracemask._replay.trials import Trial, Turn, is_sampled
from tracemask._tracing.export.destinations import spool_sink
from tracemask._tracing.runs import describe_error
from tracemask._values.decoding import NotRebuildable
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span
from tracemask_collector.store import Store
from tracemask_collector.texts import valid_unicode

_MIN_SECONDS = 60.0


class Replayer:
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
        writes.watch()
        self.app = app
        self.settings = settings
        self.outputs = outputs
        self.budget = budget or Budget()
        self._audit_id = audit_id
        self._stores_unchanged = stores_unchanged
        self._own_calls = OwnCalls("paraphraser", store, self.budget)
        self._paraphraser = Paraphraser(self._own_calls, settings.paraphraser)
        self._sink = spool_sink(store.folder)

    def trial(self, recordings: Sequence[Recording], condition: Condition) -> Trial:
        return self.summarise(self.turns(recordings, condition))

    def turns(
        self, recordings: Sequence[Recording], condition: Condition, *, keep: bool = True
    ) -> list[Turn]:
        """Replay the turns of one conversation in order, up to the first that has no outcome."""
        with recordings[0].lock:
            lacks_model = PARAPHRASE in condition.edits.values() and not self._paraphraser.is_ready
            if not condition.is_unmasked and any(
                recording.unstored is None and (lacks_model or recording.has_doubtful_ids())
                for recording in recordings
            ):
                self._learn(recordings)
            turns = self._turns(recordings, condition, keep=keep)
            if turns[-1].run.needs_unmasked:
                self._learn(recordings)
                turns = self._turns(recordings, condition, keep=keep)
        return turns

    def _turns(
        self, recordings: Sequence[Recording], condition: Condition, *, keep: bool = True
    ) -> list[Turn]:
        turns: list[Turn] = []
        for turn in self._play(recordings, condition):
            turns.append(turn)
            _offer_new_calls(turn.run)
            is_routine = self._audit_id and condition.is_unmasked and turn.changed is False
            is_routine = is_routine or (condition.free and turn.status == "budget")
            if not self._stores_unchanged and not turn.changed:
                is_routine = not any(span.source == "new" for span in turn.run.spans)
            if turn.run.needs_unmasked:
                self._store_new_calls(turn.run)
            elif keep and not is_routine:
                self._store(turn)
            if turn.outcome is None:
                break
        return turns

    def _learn(self, recordings: Sequence[Recording]) -> None:
        """Replay unmasked, to see what differs from the recording even without a mask."""
        runs = [turn.run for turn in self._turns(recordings, Condition(), keep=False)]
        for recording, run in zip_longest(recordings, runs):
            recording.learn_from_unmasked(run.spans if run else (), run.unstored if run else ())

    def _store_new_calls(self, run: ReplayRun) -> None:
        """Keep what an abandoned replay paid for."""
        if new := [span for span in run.spans if span.source == "new"]:
            self._sink(new)

    def summarise(self, turns: Sequence[Turn]) -> Trial:
        decisive = next((turn for turn in turns if turn.changed), turns[-1])
        spans = [span for turn in turns for span in turn.spans()]
        missed = next((turn.run for turn in turns if turn.run.missed), None)
        return Trial(
            condition=decisive.run.condition,
            status=decisive.status,
            reason=decisive.reason,
            changed=decisive.changed,
            fired=frozenset().union(*(turn.run.fired for turn in turns)),
            altered=frozenset().union(*(turn.run.altered for turn in turns)),
            components=frozenset(span.name for span in spans if span.role == "component"),
            tools=Counter(span.name for span in spans if self.settings.is_unknown_tool(span)),
            sampled=any(map(is_sampled, spans)),
            new_model_calls=sum(s.model_calls for s in spans if s.source in ("new", "ran")),
            afresh=frozenset().union(*(turn.afresh() for turn in turns)),
            unanswered=frozenset(turns[-1].unanswered() if turns[-1].status == "budget" else ()),
            missed=missed.recording.keys.request(missed.missed)
            if missed and missed.missed
            else None,
            outcomes=[turn.outcome for turn in turns],
            replay_id=decisive.run.trace_id,
            writes=frozenset(writes.writes_of(decisive.run.scratch)),
            bill=[charge for turn in turns for charge in turn.run.bill],
            spans=[list(turn.spans()) for turn in turns if turn.run.condition.detailed],
        )

    def baseline(self, recording: Recording) -> Outcome:
        effects = recording.outermost(recording.root, self.settings.has_side_effects)
        settings = self.settings
        if recording.root.error is not None:
            settings = replace(settings, answer=None)  # there is no result to pick from
        try:
            return Outcome.of(recording.root, effects, recording.keys, settings)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"answer raised {error!r} on a recorded result.") from error

    def _play(self, recordings: Sequence[Recording], condition: Condition) -> Iterator[Turn]:
        """The only place where the app runs. A cluster's replayer runs it elsewhere."""
        scratch: dict[str, Any] = {}
        with taking_back(scratch):
            for recording in recordings:
                baseline = self.baseline(recording)
                run = self._new_run(recording, condition)
                run.scratch = scratch
                try:
                    turn = self._judge(run, baseline, execute(self.app, run, self.settings))
                except KeyboardInterrupt:
                    self._store_new_calls(run)
                    raise
                yield turn

    def _new_run(self, recording: Recording, condition: Condition) -> ReplayRun:
        return ReplayRun(
            recording,
            condition,
            self.settings,
            self.budget,
            self.outputs,
            self._paraphraser,
            self.app.entry,
        )

    def _judge(self, run: ReplayRun, baseline: Outcome, error: str | None) -> Turn:
        status, reason = self._status(run, error)
        outcome = None
        if status == "ok":
            try:
                outcome = self._outcome(run)
            except Exception as fault:
                missing = isinstance(fault, NoSuchKey)
                status, reason = "raised", "no answer" if missing else f"answer raised {fault!r}"
        changed: bool | None = True if status in ("raised", "looped") else None
        if outcome is not None:
            changed = not baseline.same_as(outcome, self.settings)
        recorded_error = run.recording.root.error
        if recorded_error is not None and changed is not None:
            changed = error != recorded_error
        elif changed is False and not baseline.is_whole and not run.condition.is_unmasked:
            status, outcome, changed = "failed", None, None
            reason = "part of the answer cannot be stored or compared; pick the rest with --answer"
        return Turn(run, status, valid_unicode(reason), baseline, outcome, changed)

    def _status(self, run: ReplayRun, error: str | None) -> tuple[Status, str]:
        made = [s for s in run.spans if s.kind in OUTSIDE_KINDS and s.source in ("new", "ran")]
        outage = unrecovered_outage(made)
        failure = f"{outage.name} is not answering ({outage.error})" if outage else None
        # A 400 may be the mask's doing, and then the other masks can still be tried.
        is_clear = not (outage.error or "").startswith("HTTP 400") if outage else not run.stopped
        if any(span.kind == "model" for span in made) and is_clear:
            self.budget.note_service(failure if outage and outage.kind == "model" else None)
        if failure:
            return "failed", failure
        if run.stopped and run.condition.is_unmasked and run.stopped[0] == "budget" and run.missed:
            return "failed", misses.explain(run.missed, run.recording)
        if run.stopped:
            return run.stopped
        # Whether the service is down or the mask gave it nonsense, nobody can tell from here.
        answered = {(span.name, span.input) for span in made if span.error is None}
        for span in made:
            if Attribute.RAISED in span.attributes and (span.name, span.input) not in answered:
                return "failed", f"a new call of {span.name} raised {span.error}"
        if error is not None:
            return "raised", f"the app raised {error[:240]}"
        return "ok", ""

    def _outcome(self, run: ReplayRun) -> Outcome:
        recording = run.recording
        root = next(span for span in run.spans if span.role == "root")
        effects = [span for span in run.spans if span.side_effects and span is not root]
        for served in run.served:
            effects += recording.outermost(served, self.settings.has_side_effects)
        return Outcome.of(root, effects, recording.keys, self.settings)

    def _store(self, turn: Turn) -> None:
        run = turn.run
        for root in (span for span in run.spans if span.role == "root"):
            unmasked, masked = turn.shown()
            described = {
                Attribute.AUDIT: self._audit_id,
                Attribute.CONDITION: str(run.condition),
                Attribute.STATUS: turn.status,
                Attribute.CHANGED: turn.changed,
                Attribute.ANSWER: valid_unicode(masked),
                Attribute.BASELINE_ANSWER: valid_unicode(unmasked),
            }
            root.attributes = {key: value for key, value in described.items() if value is not None}
            root.error = turn.reason or None
        self._sink(_abridged(run.spans) if self._audit_id and turn.changed is False else run.spans)


def execute(
    app: App, run: ReplayRun, settings: ReplaySettings, waited: Callable[[], float] = lambda: 0.0
) -> str | None:
    """Returns what the app raised, if anything. `waited`: the seconds lost to a cluster so far."""
    seconds = settings.timeout or max(_MIN_SECONDS, 20 * run.recording.root.seconds)

    def expire() -> None:
        # Waiting for a slow service says nothing about the mask.
        was_held_up = run.in_flight or waited() > seconds / 10
        run.latch("failed" if was_held_up else "looped", f"it ran for over {seconds:g} s")

    try:
        input = run.recording.input()
    except NotRebuildable as problem:
        run.latch("failed", f"its input cannot be rebuilt: {problem}")
        return None
    error = None
    watching = writes.watching_calls() if run.condition.watched else nullcontext()
    with throwaway_session(run), deadline(seconds, expire), watching:
        error = app.run(run, input)
    return None if error is None else describe_error(error)


def _offer_new_calls(run: ReplayRun) -> None:
    """Let later replays reuse its replies."""
    for span in run.spans:
        if span.source == "new":
            run.recording.add_new_call(span)


def _abridged(spans: Sequence[Span]) -> list[Span]:
    """An audit makes thousands of replays that change nothing, and mostly repeat their recording.

    What was masked or really called is kept. The root carries the tokens of the rest.
    """

    def is_kept(span: Span) -> bool:
        was_called = span.kind in OUTSIDE_KINDS and span.source in ("new", "ran", "reused")
        return span.role == "root" or span.mask is not None or was_called

    rest = [span for span in spans if not is_kept(span)]
    for root in (span for span in spans if span.role == "root"):
        root.input_tokens = sum(span.input_tokens or 0 for span in rest)
        root.output_tokens = sum(span.output_tokens or 0 for span in rest)
    return list(filter(is_kept, spans))
