"""Recording everything that an app does, in the background."""

from __future__ import annotations

import atexit
import os

from tracemask._tracing import adapters
from tracemask._tracing.context import Process
from tracemask._tracing.outbox import Outbox
from tracemask._tracing.runs import Run

_outbox: Outbox | None = None


def default_store() -> str:
    return os.getenv("TRACEMASK_STORE") or ".tracemask"


def instrument(*, store: str | os.PathLike[str] | None = None, endpoint: str | None = None) -> None:
    """Record every call of a component or a supported framework, until `uninstrument`.

    Traces go to the folder `store`, or over OTLP/HTTP when `endpoint` or TRACEMASK_ENDPOINT is
    set. Call it before or after importing the framework. A second call replaces the settings.
    """
    from tracemask._tracing.export import endpoint_sink, spool_sink

    global _outbox
    if endpoint is None and store is None:
        endpoint = os.getenv("TRACEMASK_ENDPOINT")
    outbox = Outbox(endpoint_sink(endpoint) if endpoint else spool_sink(store or default_store()))
    adapters.install()
    previous, _outbox = _outbox, outbox
    Process.start_run = lambda: Run(outbox.put)
    if previous is not None:
        previous.close()


def uninstrument() -> None:
    """Stop recording, write out what is waiting, and remove every patch."""
    global _outbox
    Process.start_run = None
    adapters.uninstall()
    if _outbox is not None:
        _outbox.close()
        _outbox = None


@atexit.register
def flush() -> None:
    if _outbox is not None:
        _outbox.flush()


def _reset_in_child() -> None:
    if _outbox is not None:
        _outbox.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
