"""Replays in a new process on this machine, in which the app has not yet run."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from tracemask._replay.app_caches import CachesOff
from tracemask._replay.baselines import Baseline
from tracemask._replay.cache.recordings import Recording
from tracemask._replay.conditions import Condition
from tracemask._replay.jobs import Job
from tracemask._replay.processes.connection import setup_for
from tracemask._replay.processes.messages import Assignment
from tracemask._replay.processes.relay import HostProcess
from tracemask._replay.processes.replayer import ReplayDesk
from tracemask._replay.replayer import Replayer
from tracemask._replay.trials import Trial
from tracemask_collector.spans import Span


class CannotStart(Exception):
    """The app cannot run in a new process. The message says why, after "the app"."""


class FreshProcess:
    """Runs trials in a new process, which lasts as long as the `with`. They are not stored."""

    def __init__(
        self,
        replayer: Replayer,
        target: str,
        environment: Mapping[str, str],
        copies: Mapping[str, str] | None = None,
    ) -> None:
        """`copies`: as in `Setup`."""
        self._replayer = replayer
        setup = setup_for(target, replayer.settings, environment, is_cold=True)
        self._setup = replace(setup, copies=copies or {})

    def __enter__(self) -> Self:
        self._host = HostProcess(is_silent=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._host.end()

    def trial(
        self,
        recordings: Sequence[Recording],
        condition: Condition,
        replies: Sequence[Sequence[Span]] = (),
    ) -> Trial:
        """Replay one input in the new process, and assess it here. Raises `CannotStart`.

        `replies` are, for each turn, further ones to serve as if they had been paid for.
        """
        replayer, host = self._replayer, self._host
        job = replayer.job(recordings, condition)
        if any(replies):
            job = replace(job, paid=[a.plus(b) for a, b in zip(job.paid, replies, strict=True)])
        desk = ReplayDesk(replayer, job)
        try:
            host.send(None, pickle.dumps((self._setup, pickle.dumps(Assignment(_cold(job))))))
            kind, body = host.receive()
            while isinstance(kind, int):
                question, arguments = pickle.loads(body)
                # It has this machine's code, and its replays are assessed below.
                is_check = question.startswith("check_")
                host.send(kind, pickle.dumps(is_check or getattr(desk, question)(*arguments)))
                kind, body = host.receive()
        except (EOFError, OSError, pickle.PickleError) as error:
            raise CannotStart("ends a new process") from error
        if kind != "done":
            raise CannotStart(f"cannot be started afresh, as {body.decode().partition(': ')[2]}")
        return replayer.summarise(replayer.assess(job, pickle.loads(body)))


def _cold(job: Job) -> Job:
    """The job with the app's caches left on, and without the ids that only this process repeats."""
    recordings = (Recording(b.recording.spans, b.recording.settings) for b in job.baselines)
    return replace(job, baselines=list(map(Baseline.of, recordings)), caches_off=CachesOff())
