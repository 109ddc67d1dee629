"""A bounded queue between the app and the export, so that no request waits for a write."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Sequence

from tracemask._tracing.runs import Sink
from tracemask_collector.spans import Span

_MAX_WAITING_SPANS = 20_000
_BATCH_SPANS = 1_000
_INTERVAL_SECONDS = 2.0

_log = logging.getLogger("tracemask")


class Outbox:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._closed = False
        self.reset()

    def reset(self) -> None:
        """Start empty and without a thread, as a forked child must."""
        self._waiting: list[Span] = []
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def put(self, spans: Sequence[Span]) -> None:
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING_SPANS:
                raise BufferError("traces are being dropped, as the export cannot keep up")
            self._waiting += spans
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="tracemask", daemon=True)
                self._thread.start()
                self._flush_when_worker_ends()
            if len(self._waiting) >= _BATCH_SPANS:
                self._wake.set()
        if self._closed:  # a run that began before the settings were replaced
            self.flush()

    def _flush_when_worker_ends(self) -> None:
        """A process that `multiprocessing` started ends without running `atexit`."""
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing and multiprocessing.parent_process():
            multiprocessing.util.Finalize(None, self.flush, exitpriority=0)

    def flush(self) -> None:
        with self._flushing:
            with self._lock:
                batch, self._waiting = self._waiting, []
            try:
                if batch:
                    self._sink(batch)
            except Exception as error:
                _log.warning("tracemask lost %d spans: %s", len(batch), error)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.flush()

    def _work(self) -> None:
        while not self._closed:
            self._wake.wait(_INTERVAL_SECONDS)
            self._wake.clear()
            self.flush()
