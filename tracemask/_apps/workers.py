"""Running many jobs at once, with results in the order of the jobs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeVar

from tracemask._llm.faults import fell_back, is_passing, is_throttling
from tracemask._tracing.context import driving_runs
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute, Span

Job = TypeVar("Job")
Result = TypeVar("Result")
Count = int | Literal["auto"]

MOST = 32
_AT_FIRST = 8
_PAUSES = (1, 2, 4, 8, 16, 32)
"""Seconds. Together they outlast a limit that is counted by the minute."""
_SHORTER = 8
"""After a fault that is no overload, the pauses are so many times shorter."""


class Fate(NamedTuple):
    """What the providers made of a job's model calls."""

    answered: int = 0
    is_slowed: bool = False
    """One was refused for going too fast, though a retry may have got through."""
    is_lost: bool = False
    """One met a passing fault, and neither a retry nor a fallback model answered it."""


def fate_of(spans: Iterable[Span]) -> Fate:
    """The fate of the job that gave these spans."""
    every = [span for span in spans if span.kind == "model"]
    calls = [span for span in every if span.source in (None, "new", "ran")]
    failed = [c for c in calls if Attribute.OUTAGE in c.attributes or is_throttling(c.error)]
    answered = {(call.name, call.input) for call in calls if call.error is None}
    replaced = fell_back(every)
    lost = (c for c in failed if (c.name, c.input) not in answered and c.span_id not in replaced)
    return Fate(
        len(answered),
        any(is_throttling(call.error) for call in failed),
        any(is_passing(call.error) for call in lost),
    )


class Workers:
    """A pool of threads that slows down when the provider refuses calls.

    With one worker, everything runs on the calling thread, where the app expects to be.
    "auto" is one until `widen`. It then runs as many as the provider allows.
    """

    def __init__(self, count: Count) -> None:
        if count != "auto" and not (isinstance(count, int) and count >= 1):
            raise UsageError("workers must be 1 or more, or auto.")
        self.is_auto = count == "auto"
        self.count = 1 if count == "auto" else count
        self._allowed: float = self.count
        self._running = 0
        self._has_given_up = False
        self._slowed_at: float | None = None
        self._change = threading.Condition()
        self._own = threading.local()
        self._interrupted = threading.Event()

    def widen(self) -> None:
        """Go from one job at a time to many."""
        self.count, self._allowed = MOST, _AT_FIRST

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """Do the jobs. At most `count` run at once, however many threads call `map`."""

        def in_slot(job: Job) -> Result:
            with self._slot():
                return work(job)

        return self.side_by_side(in_slot, jobs)

    def side_by_side(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """Like `map`, for jobs that call `map` themselves, and so must not hold a slot."""
        jobs = list(jobs)
        if self.count == 1 or len(jobs) <= 1:
            return [work(job) for job in jobs]
        with driving_runs(), ThreadPoolExecutor(self.count, "tracemask") as pool:
            try:
                return list(pool.map(driving_runs()(work), jobs))
            except KeyboardInterrupt:
                self._interrupted.set()
                raise

    def paced(
        self,
        attempt: Callable[[], Result],
        fate: Callable[[Result], Fate],
        *,
        resumes: bool = False,
    ) -> Result:
        """Do a job, and again while it is lost to a passing fault. An overload slows the pool.

        An attempt that `resumes` keeps the answers that earlier ones got.
        """
        pauses = iter(_PAUSES)
        while True:
            started = time.monotonic()
            found = fate(result := attempt())
            self._adjust(found, started)
            if not found.is_lost or self._has_given_up:
                return result
            pauses = iter(_PAUSES) if resumes and found.answered else pauses
            if (pause := next(pauses, None)) is None:
                # Until a call is answered, or each job would wait as long.
                self._has_given_up = True
                return result
            self._stand_aside(pause if found.is_slowed else pause / _SHORTER)

    def _adjust(self, fate: Fate, started: float) -> None:
        """Set how many may run, as TCP does: up until a refusal, then halved and slowly up."""
        with self._change:
            self._has_given_up &= fate.is_lost or not fate.answered
            if not self.is_auto:
                return
            if fate.answered and not fate.is_slowed:
                step = 1 if self._slowed_at is None else 0.25 / self._allowed
                self._allowed = min(self._allowed + step, self.count)
                self._change.notify_all()
            elif fate.is_slowed and (self._slowed_at is None or started > self._slowed_at):
                self._allowed, self._slowed_at = max(self._allowed / 2, 1), time.monotonic()

    @property
    def has_given_up(self) -> bool:
        """Whether a fault has outlasted all the pauses, and no job has been answered since."""
        return self._has_given_up

    @contextmanager
    def _slot(self) -> Iterator[None]:
        self._take()
        try:
            if self._interrupted.is_set():
                raise KeyboardInterrupt
            yield
        finally:
            self._give_back()

    def _stand_aside(self, seconds: float) -> None:
        if holds_a_slot := getattr(self._own, "holds", False):
            self._give_back()
        is_interrupted = self._interrupted.wait(seconds)
        if holds_a_slot:
            self._take()
        if is_interrupted:
            raise KeyboardInterrupt

    def _take(self) -> None:
        with self._change:
            self._change.wait_for(lambda: self._running + 1 <= self._allowed)
            self._running += 1
            self._own.holds = True

    def _give_back(self) -> None:
        with self._change:
            self._running -= 1
            self._own.holds = False
            self._change.notify_all()
