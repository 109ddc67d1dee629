"""Running the app on a job. Every replay comes through here, in whichever process."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from tracemask._apps.deadline import within
from tracemask._replay.boundary.sessions import throwaway_session
from tracemask._replay.boundary.token_caches import taking_back
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.jobs import Job, Played, PlayedTurn, Runtime
from tracemask._replay.run import ReplayRun, refusal_of
from tracemask._source.locations import raised_at
from tracemask._tracing import background, oversight
from tracemask._tracing.runs import describe_error
from tracemask._values.decoding import NotRebuildable
from tracemask_collector.errors import UsageError

_MIN_SECONDS = 60.0
_TIMES_THE_RECORDING = 20


def play(job: Job, runtime: Runtime, scratch: dict[str, Any] | None = None) -> Played:
    """Run the job's turns in order, and change nothing in the job. The turns share `scratch`."""
    if runtime.breach:
        raise UsageError(runtime.breach)
    scratch = scratch or {}
    runtime = runtime.allowing_nothing() if job.allows_nothing else runtime
    played: list[PlayedTurn] = []
    with _leaving_nothing(job, runtime, scratch):
        for turn, baseline in enumerate(job.baselines):
            run = ReplayRun(job, turn, runtime)
            run.scratch = scratch
            try:
                error, place = _run_app(run, baseline.recording, runtime)
            except KeyboardInterrupt:
                runtime.on_interrupt([*(s for each in played for s in each.spans), *run.spans])
                raise
            played.append(replace(run.result(error), raised_at=place))
            if runtime.breach:
                runtime.on_interrupt([span for each in played for span in each.spans])
                raise UsageError(runtime.breach)
            if run.stopped or error is not None:
                break
    return played


@contextmanager
def _leaving_nothing(job: Job, runtime: Runtime, scratch: dict[str, Any]) -> Iterator[None]:
    """Switch the job's caches off for the block, and undo what it does to the app's memory."""
    app, is_watched = runtime.app, not oversight.is_paused()
    with ExitStack() as stack:
        if is_watched:
            runtime.lasting_memory.hold_until(app.after_replays, app.entry)
            stack.enter_context(runtime.lasting_memory.restored(app.entry))
        stack.enter_context(runtime.cache_switch.off(job.caches_off.caches))
        stack.enter_context(taking_back(scratch))
        if is_watched and job.condition.interventions:
            stack.enter_context(runtime.memory.restored(app.entry))
        yield


def _run_app(
    run: ReplayRun, recording: Recording, runtime: Runtime
) -> tuple[str | None, str | None]:
    """Call the app on the recorded input, within a time limit. Return what it raised, and where."""
    usual = max(_MIN_SECONDS, _TIMES_THE_RECORDING * recording.root.seconds)
    seconds, waited_before = runtime.settings.timeout or usual, runtime.waited()

    def expire() -> list[threading.Thread]:
        # Waiting for a slow service says nothing about the mask.
        was_held_up = run.is_calling_out or runtime.waited() - waited_before > seconds / 10
        run.latch("failed" if was_held_up else "looped", f"it ran for over {seconds:g} s")
        return [work.thread for work in run.background if work.thread and not work.done.is_set()]

    if recording.why_outdated:
        run.latch("failed", recording.why_outdated)
        return None, None
    if peer := recording.unseen_peer:
        run.latch("blocked", refusal_of(recording.root, peer))
        return None, None
    try:
        input = recording.input()
    except NotRebuildable as problem:
        run.latch("failed", f"its input cannot be rebuilt: {problem}")
        return None, None
    with throwaway_session(run, recording.root), run.overseen([*runtime.settings.allow_tools]):
        error = within(seconds, lambda: runtime.app.run(run, input), expire)
        background.wait_for(run.background)
    run.end()
    if error is None:
        return None, None
    return describe_error(error), raised_at(error)
