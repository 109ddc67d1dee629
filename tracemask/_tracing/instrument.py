"""`instrument` and `uninstrument`, which turn background recording of an app on and off."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from tracemask._source.usercode import adopt_local_installs
from tracemask._tracing.context import Process
from tracemask._tracing.export.exits import before_abrupt_exit
from tracemask._tracing.export.outbox import Counts, Outbox, close_all
from tracemask._tracing.export.settings import Export
from tracemask._tracing.patching import adapters
from tracemask._tracing.runs import Run
from tracemask._tracing.sampling.sampler import Sampler
from tracemask_collector.locations import DEFAULT_STORE

if TYPE_CHECKING:
    from tracemask_collector.redaction import Rules

_outbox: Outbox | None = None
_leave_exits: Callable[[], None] | None = None


def default_store() -> str:
    return os.getenv("TRACEMASK_STORE") or DEFAULT_STORE


def instrument(
    *,
    store: str | os.PathLike[str] | None = None,
    endpoint: str | None = None,
    sample: float = 1.0,
    redact: Rules | None = None,
    version: str | None = None,
) -> Counts:
    """Record calls of components and supported frameworks, until `uninstrument`.

    Traces go to the folder `store`, or over OTLP when `endpoint` or TRACEMASK_ENDPOINT is set: to
    an http(s):// or grpc(s):// address, or with "otel" to where OTEL_EXPORTER_OTLP_* say. `sample`
    is the share of traces to keep. `redact` takes regular expressions, or a function of text, to
    apply before anything is written or sent. `version` is the app's.

    Call it before or after importing the framework. A second call replaces the settings. The
    result keeps count of the spans that were `exported` and `dropped`.
    """
    from tracemask._tracing.export.destinations import to_endpoint, to_spool
    from tracemask_collector.redaction import Redactor
    from tracemask_collector.secrets.formats import key_pattern

    global _outbox, _leave_exits
    sampler = Sampler(sample)
    redactor = None if redact is None else Redactor(redact)
    if endpoint is None and store is None:
        endpoint = os.getenv("TRACEMASK_ENDPOINT")
    outbox = Outbox(
        to_endpoint(endpoint, redactor, version)
        if endpoint
        else to_spool(store or default_store(), redactor, version)
    )
    key_pattern()  # compiled now, so that no request waits for it
    adopt_local_installs()
    adapters.install(to_replay=False)
    _leave_exits = _leave_exits or before_abrupt_exit(close_all)
    previous, _outbox = _outbox, outbox
    Process.sampler = sampler if sample < 1 else None
    Export.redactor, Export.version = redactor, version
    Process.start_run = lambda: Run(outbox.put)
    if previous is not None:
        previous.close()
    return outbox.counts


def uninstrument() -> None:
    """Stop recording, write out what is waiting, and remove every patch."""
    global _outbox, _leave_exits
    Process.start_run = Process.sampler = Export.redactor = Export.version = None
    if Run.rollout is None:  # whose cuts need the patches
        adapters.uninstall()
    if _outbox is not None:
        _outbox.close()
        _outbox = None
    if _leave_exits is not None:
        _leave_exits()
        _leave_exits = None


def flush() -> None:
    """Wait, for a limited time, until the traces finished so far have been exported."""
    if _outbox is not None:
        _outbox.flush()
