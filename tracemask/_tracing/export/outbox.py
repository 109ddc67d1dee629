"""A bounded queue between the app and the export, so that no request waits for a write."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from tracemask._source.untraced import is_untraced
from tracemask._tracing.export.exits import is_killed_unwarned
from tracemask._tracing.sampling.sampler import chance
from tracemask_collector.spans import Span

_MAX_SPANS = 20_000
_MAX_CHARACTERS = 64 * 2**20
_BATCH_SPANS = 500
_LARGEST_BATCH = 2000
"""Of a backlog. In a busy process, each system call of an export waits for the interpreter."""
_BATCH_CHARACTERS = 2 * 2**20
_INTERVAL_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 30.0
_MAX_ASKED_PAUSE_SECONDS = 3600.0
_WARNING_SECONDS = 60.0

_log = logging.getLogger("tracemask")


@dataclass
class Counts:
    """The numbers of spans that this process has exported and dropped so far.

    Those that sampling left out are in neither number.
    """

    exported: int = 0
    dropped: int = 0


class Busy(ConnectionError):
    """A failure to send, after which nothing may be sent for `seconds`."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class PartlyRejected(ValueError):
    """The destination took a batch, except for so many `spans`."""

    def __init__(self, reason: str, spans: int) -> None:
        super().__init__(reason)
        self.spans = spans


class Destination(NamedTuple):
    """A place to export to, as the functions that encode a batch and send it."""

    encode: Callable[[Sequence[Span]], Any]
    send: Callable[[Any], None]
    """After an `OSError` the same batch is sent again. After any other error it is dropped."""
    patience: float
    """The seconds that a flush waits for it."""


class _Trace(NamedTuple):
    """A queued trace, with its size in characters."""

    spans: Sequence[Span]
    characters: int


class Outbox:
    """A bounded queue of finished traces, which a background thread exports in batches.

    Traces are queued, sent and dropped whole. Only its own thread does any input or output.
    """

    def __init__(self, destination: Destination) -> None:
        self.counts = Counts()
        self._destination = destination
        self._closed = False
        self.reset()
        _outboxes.add(self)

    def reset(self) -> None:
        """Start empty and without a thread, as a forked child must."""
        self.counts.exported = self.counts.dropped = 0
        self._changed = threading.Condition()
        self._waiting: deque[_Trace] = deque()  # a trace stays here until it has been sent
        self._spans = self._characters = 0
        self._queued = self._settled = self._awaited = 0  # running numbers of traces
        self._attempts = self._last_failed = 0
        self._overdue = 0  # the last trace that a flush gave up waiting for
        self._busy_until = 0.0  # by the monotonic clock
        self._has_thread = False
        self._process: int | None = None  # the one that has the thread
        self._trouble = "the export cannot keep up"
        self._reporting = threading.Lock()  # apart, so that no request waits for a log handler
        self._reported = 0
        self._quiet_until = 0.0

    def put(self, spans: Sequence[Span]) -> None:
        """Queue a trace's spans for export, or drop them if the queue is full."""
        trace = _Trace(spans, sum(map(_characters, spans)))
        with self._changed:
            if self._spans >= _MAX_SPANS or self._characters >= _MAX_CHARACTERS:
                self.counts.dropped += len(spans)
                return
            was_due = self._is_due()
            self._waiting.append(trace)
            self._queued += 1
            self._spans += len(spans)
            self._characters += trace.characters
            if not self._has_thread:
                self._start()
            elif not was_due and self._is_due():
                self._changed.notify_all()
        # While the destination is in trouble, waiting for it would only slow each task.
        if is_killed_unwarned() and self._overdue <= self._settled:
            self.flush()

    def flush(self) -> None:
        """Wait until what is queued now has been sent, a new attempt fails, or patience ends."""
        with self._changed:
            awaited = self._awaited = self._queued
            attempts = self._attempts
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: (
                    self._settled >= awaited
                    or self._last_failed > attempts
                    or not self._has_thread
                    or self._busy_for() > self._destination.patience
                ),
                self._destination.patience,
            )
            self._overdue = awaited

    def close(self) -> None:
        """Flush, and drop what is left. A trace that ends later gets one attempt to be sent."""
        if self._process not in (None, os.getpid()):  # forked from C, with the parent's queue
            return
        self._closed = True
        self.flush()
        with self._changed:
            self.counts.dropped += self._spans
            self._settle(len(self._waiting))
        self._report(now=True)

    def _start(self) -> None:
        with suppress(RuntimeError):  # out of threads, or shutting down: `close` counts the loss
            threading.Thread(target=self._work, name="tracemask", daemon=True).start()
            self._has_thread, self._process = True, os.getpid()

    def _is_due(self) -> bool:
        return self._spans >= _BATCH_SPANS or self._characters >= _BATCH_CHARACTERS

    def _is_hurried(self) -> bool:
        return self._closed or self._awaited > self._settled

    def _busy_for(self) -> float:
        return self._busy_until - time.monotonic()

    def _work(self) -> None:
        is_untraced.set(True)  # a redact function may itself call a model
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._is_due() or self._is_hurried(), _INTERVAL_SECONDS
                )
                if self._closed and not self._waiting:
                    self._has_thread = False
                    return
                batch, end = self._next_batch()
            if batch:
                self._export(batch, end)
            self._report(now=self._closed and not self._waiting)

    def _next_batch(self) -> tuple[list[Span], int]:
        """The oldest traces' spans, and the running number of the last."""
        batch: list[Span] = []
        characters, end = 0, self._settled
        for trace in list(islice(self._waiting, _LARGEST_BATCH)):
            characters += trace.characters
            if batch and (len(batch) >= _LARGEST_BATCH or characters > _BATCH_CHARACTERS):
                break
            batch += trace.spans
            end += 1
        return batch, end

    def _export(self, batch: list[Span], end: int) -> None:
        lost = len(batch)
        try:
            if self._insist(self._destination.encode(batch), end):
                lost = 0
        except PartlyRejected as error:
            self._trouble, lost = str(error), min(error.spans, lost)
        except Exception as error:
            self._trouble = str(error)
        with self._changed:
            if end <= self._settled:  # `close` has given up on it
                return
            self.counts.exported += len(batch) - lost
            self.counts.dropped += lost
            self._settle(end - self._settled)

    def _insist(self, payload: object, end: int) -> bool:
        """Send, pausing longer after each failure, until it works or the outbox is closed."""
        pause = _INTERVAL_SECONDS
        while True:
            with self._changed:
                # Not even a flush cuts short a pause that the destination asked for.
                while (seconds := self._busy_for()) > 0:
                    is_hopeless = self._closed and seconds > self._destination.patience
                    if is_hopeless or end <= self._settled:
                        return False
                    self._changed.wait(seconds)
                self._attempts += 1
                is_last = self._closed
            try:
                self._destination.send(payload)
            except OSError as error:
                self._trouble = str(error)
                if isinstance(error, Busy):
                    asked = min(error.seconds, _MAX_ASKED_PAUSE_SECONDS)
                    self._busy_until = time.monotonic() + asked
            else:
                if self.counts.dropped == self._reported:  # or the next warning needs the cause
                    self._trouble = "the export cannot keep up"
                return True
            if is_last:
                return False
            self._report()
            with self._changed:
                self._last_failed, self._awaited = self._attempts, self._settled
                self._changed.notify_all()
                self._changed.wait_for(self._is_hurried, pause * chance.uniform(0.5, 1))
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def _settle(self, traces: int) -> None:
        for _ in range(traces):
            trace = self._waiting.popleft()
            self._spans -= len(trace.spans)
            self._characters -= trace.characters
        self._settled += traces
        self._changed.notify_all()

    def _report(self, *, now: bool = False) -> None:
        with self._reporting:
            lost = self.counts.dropped - self._reported
            if lost and (now or time.monotonic() >= self._quiet_until):
                self._reported += lost
                self._quiet_until = time.monotonic() + _WARNING_SECONDS
                _log.warning("tracemask lost %d spans: %s", lost, self._trouble)


def _characters(span: Span) -> int:
    """Return the length of a span's texts, as an estimate of its size."""
    size = len(span.input or "") + len(span.output or "") + len(span.error or "")
    for value in span.attributes.values():
        size += len(value) if type(value) is str else 0
    return size


_outboxes: weakref.WeakSet[Outbox] = weakref.WeakSet()


@atexit.register
def close_all() -> None:
    for outbox in list(_outboxes):
        outbox.close()


def _reset_all() -> None:
    for outbox in _outboxes:
        outbox.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
