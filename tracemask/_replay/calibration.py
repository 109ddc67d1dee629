"""Making a trace's baseline, by replaying it with nothing masked.

Such replays show what differs between two runs anyway, which a mask must not be blamed for. They
also show what the app needs of every replay: replies in their recorded order, or its caches off.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest

from tracemask._replay.app_caches import AppCache, CachesOff
from tracemask._replay.assessment import assess, compared_crossings
from tracemask._replay.baselines import Baseline
from tracemask._replay.cache.contexts import Contexts
from tracemask._replay.cache.finishing_order import NeedForOrder
from tracemask._replay.cache.keys import way_of
from tracemask._replay.cache.recordings import is_step, reached_by
from tracemask._replay.jobs import Job, Runtime
from tracemask._replay.trials import Turn
from tracemask_collector.spans import Attribute, Span

_EVERY_INPUT = 3
"""A step that ran in fewer traces is start-up work, which is too slow to repeat in each replay."""


class Calibrator:
    """Calibrates the traces of one app, and remembers what all of its replays need."""

    def __init__(self, replay: Callable[[Job], list[Turn]], runtime: Runtime) -> None:
        self._replay = replay
        self._runtime = runtime
        self._order = NeedForOrder()
        self._caches_off = CachesOff()
        self._suspects: dict[tuple[str, ...], list[AppCache]] = {}
        """By `_route`, for each skipped step that has been looked into."""
        self._met: Counter[tuple[str, ...]] = Counter()
        """By `_route`, the inputs that have been calibrated."""
        self._ever_replayed: set[str] = set()
        self._lock = threading.Lock()

    def prepared(self, job: Job) -> Job:
        """The job, with the reply order and the switched-off caches that the app needs so far."""
        in_order = self._order.is_needed is not False
        return replace(job, in_order=in_order, caches_off=self._caches_off)

    def calibrate(self, job: Job, *, twice: bool = False) -> tuple[list[Baseline], list[Turn]]:
        """Return new baselines for an unmasked job, and the replay that they were taken from.

        `twice` replays it once more, since in a new process the first replay fills the caches.
        """
        job = self.prepared(job)
        baselines, turns = self._settle(job)
        if twice and _are_same(turns) and self._may_have_filled_a_cache(turns):
            calibrated = list(map(_calibrated, baselines, turns))
            again = self._repeat(replace(self.prepared(job), baselines=calibrated), turns)
            if _are_same(again) and _skips(again) - _skips(turns):
                turns = again
        if self.finds_caches(job, turns if _are_same(turns) else ()):
            baselines, turns = self._settle(self.prepared(job))
        baselines = [_calibrated(*pair) for pair in zip_longest(baselines, turns)]
        if _are_same(turns):
            baselines = list(map(self._with_cached_steps, baselines, turns))
        return baselines, [replace(t, baseline=b) for t, b in zip(turns, baselines, strict=False)]

    def _may_have_filled_a_cache(self, turns: Sequence[Turn]) -> bool:
        """Whether a second replay could skip a step that these turns ran.

        A recording in this process has filled the caches already. As a small one may have lost
        that since, each step is still replayed twice on its first few inputs.
        """
        routes = {_route(span) for turn in turns for span in turn.recording.spans if is_step(span)}
        with self._lock:
            self._met.update(routes)
            is_new = any(self._met[route] <= _EVERY_INPUT for route in routes)
        is_warm = all(self._runtime.app.has_recorded(turn.recording.trace_id) for turn in turns)
        return is_new or bool(self._suspects) or not is_warm

    def _repeat(self, job: Job, first: Sequence[Turn]) -> list[Turn]:
        """Replay again, without the writes that `first` really made unless the app needs them."""
        withholding = replace(job, allows_nothing=True)
        if any(map(_has_written, first)) and _are_same(turns := self._replay(withholding)):
            return turns
        return self._replay(job)

    def _settle(self, job: Job) -> tuple[list[Baseline], list[Turn]]:
        """Replay until it is known which steps count as tools, and what the app writes."""
        baselines = list(job.baselines)
        while True:
            turns = self._in_best_order(replace(job, baselines=tuple(baselines)))
            self._ever_replayed.update(span.name for turn in turns for span in turn.spans())
            if any(turn.played.took_start_up_reply for turn in turns):
                continue  # that was right only if the app does not ask again
            is_settled = True
            for number, turn in enumerate(turns):
                baselines[number] = after = self._after(turn)
                is_settled &= after.recording.tools.keys() == turn.recording.tools.keys()
                is_settled &= after.writes.is_known or not turn.outcome
                if after.writes.crossings or turn.baseline.writes.crossings:
                    turns[number] = assess(
                        after, job.condition, turn.played, self._runtime.settings
                    )
            if is_settled:
                return baselines, turns

    def _in_best_order(self, job: Job) -> list[Turn]:
        """Replay with replies as they are asked for, and then in recorded order if that fails."""
        if self._order.is_needed or not any(each.recording.overlaps for each in job.baselines):
            return self._replay(replace(job, in_order=True))
        if _are_same(turns := self._replay(replace(job, in_order=False))):
            self._order.note(is_needed=False)
        elif _are_same(ordered := self._replay(replace(job, in_order=True))):
            self._order.note(is_needed=True)
            return ordered
        return turns

    def _after(self, turn: Turn) -> Baseline:
        """The turn's baseline, with the peers, ids, steps and writes that the turn showed."""
        baseline, spans = turn.baseline, turn.played.spans
        recording = turn.recording.with_traffic_of(spans).with_ids_and_steps_of(spans)
        writes = baseline.writes
        if turn.outcome:
            made = compared_crossings(recording, turn.played, self._runtime.settings)
            writes = writes.after(made, recording.keys)
        return replace(
            baseline,
            recording=recording,
            writes=writes,
            reached=baseline.reached | reached_by(spans),
        )

    def finds_caches(self, job: Job, turns: Sequence[Turn]) -> bool:
        """Look for caches behind the steps that `turns` skipped, and switch them off from now on.

        Return whether `job` left any of them on, and so should be replayed.
        """
        with self._lock:
            for turn in turns:
                steps = filter(is_step, turn.skipped_calls())
                if new := [step for step in steps if _route(step) not in self._suspects]:
                    suspects = self._runtime.cache_switch.suspects(turn.recording, new)
                    self._suspects.update(dict.fromkeys(map(_route, new), suspects))
                    if suspects and any(map(self._runs_for_each_input, new)):
                        self._try_suspects(job, turns, suspects)
            return self._caches_off != job.caches_off

    def _runs_for_each_input(self, step: Span) -> bool:
        outputs = self._runtime.outputs.of(step.name)
        return len({id for output in outputs for id in output.trace_ids}) >= _EVERY_INPUT

    def _try_suspects(self, job: Job, turns: Sequence[Turn], suspects: Sequence[AppCache]) -> None:
        """Switch off for good each suspect, or the fewest together, that brings a step back."""
        skipped = _skips(turns)
        calls = frozenset(call.name for turn in turns for call in turn.skipped_calls())
        job = replace(self.prepared(job), condition=job.condition.for_free())

        def plus(caches: Sequence[AppCache]) -> CachesOff:
            known = self._caches_off
            return CachesOff(tuple(dict.fromkeys((*known.caches, *caches))), known.calls | calls)

        def brings_back(caches: Sequence[AppCache]) -> Counter[str]:
            tried = self._replay(replace(job, caches_off=plus(caches)))
            # An edited app need not give the recorded outcome, and may stop at a new request.
            is_sound = tried[-1].status != "raised" if job.condition.edited else _are_same(tried)
            reached = Counter(s.name for turn in turns[: len(tried)] for s in turn.skipped_calls())
            return (skipped & reached) - _skips(tried) if is_sound else Counter()

        def keep(caches: Sequence[AppCache], back: Counter[str]) -> None:
            nonlocal skipped
            self._caches_off, skipped = plus(caches), skipped - back

        if self._caches_off.caches and (back := brings_back(())):
            keep((), back)  # a cache that is already off hid these too
        for suspect in suspects:
            if skipped and (back := brings_back([suspect])):
                keep([suspect], back)
        if skipped and suspects[1:] and (back := brings_back(needed := list(suspects))):
            for suspect in suspects:
                if brings_back(fewer := [each for each in needed if each != suspect]) == back:
                    needed = fewer
            keep(needed, back)

    def _with_cached_steps(self, baseline: Baseline, turn: Turn) -> Baseline:
        """Note the skipped steps that the app still has. Any other was deleted since recording."""
        is_same_app = self._runtime.app.has_recorded(turn.recording.trace_id)

        def is_cached(step: Span) -> bool:
            is_decorated = any(each.kind != "dict" for each in self._suspects.get(_route(step), ()))
            return is_same_app or is_decorated or step.name in self._ever_replayed

        steps = filter(is_step, turn.skipped_calls())
        return replace(baseline, cached=frozenset(s.span_id for s in steps if is_cached(s)))


def _calibrated(baseline: Baseline, turn: Turn | None) -> Baseline:
    """The baseline with what its last unmasked replay showed, if that got as far as this turn."""
    if turn is None:
        return replace(baseline, contexts=Contexts.of_replay(baseline.recording, ()))
    recording, spans = baseline.recording, turn.played.spans
    names = {span.name for span in turn.spans()}
    located = (span for span in reversed(spans) if span.attributes.get(Attribute.LOCATION))
    return replace(
        baseline,
        contexts=Contexts.of_replay(recording, turn.played.contexts),
        locations={span.name: span.attributes[Attribute.LOCATION] for span in located},
        skipped=frozenset(s.span_id for s in recording.spans if is_step(s) and s.name not in names),
    )


def _are_same(turns: Sequence[Turn]) -> bool:
    """Whether every turn gave its recorded outcome."""
    return all(turn.changed is False for turn in turns)


def _has_written(turn: Turn) -> bool:
    """Whether a known client really made a write in this turn, as `allow_tools` may let it."""
    return any(way_of(s) and s.side_effects and s.source == "ran" for s in turn.played.spans)


def _skips(turns: Sequence[Turn]) -> Counter[str]:
    """How many recorded calls of each step these turns did not make."""
    return Counter(call.name for turn in turns for call in turn.skipped_calls() if is_step(call))


def _route(step: Span) -> tuple[str, ...]:
    """A step's name, and the functions that led to it."""
    return (step.name, *step.attributes.get(Attribute.CALLERS, ()))
