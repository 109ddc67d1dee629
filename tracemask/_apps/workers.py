"""Running many jobs at once, with results in the order of the jobs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tracemask_collector.errors import UsageError

Job = TypeVar("Job")
Result = TypeVar("Result")


class Workers:
    """With one worker, everything runs on the calling thread, where the app expects to be."""

    def __init__(self, count: int) -> None:
        if count < 1:
            raise UsageError("workers must be 1 or more.")
        self.count = count
        self._slots = threading.Semaphore(count)
        self._interrupted = threading.Event()

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """At most `count` of these run at once, however many threads call `map`."""

        def in_slot(job: Job) -> Result:
            with self._slots:
                if self._interrupted.is_set():
                    raise KeyboardInterrupt
                return work(job)

        return self.side_by_side(in_slot, jobs)

    def side_by_side(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """For jobs that call `map` themselves, and so must not hold a slot."""
        jobs = list(jobs)
        if self.count == 1 or len(jobs) <= 1:
            return [work(job) for job in jobs]
        with ThreadPoolExecutor(self.count, thread_name_prefix="tracemask") as pool:
            try:
                return list(pool.map(work, jobs))
            except KeyboardInterrupt:
                self._interrupted.set()
                raise
