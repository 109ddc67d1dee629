"""The `monitor` command."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Annotated

import typer
from typer import Option

from tracemask._audit.settings import AuditSettings
from tracemask._cli import options
from tracemask._cli.flags import Flags, with_flags
from tracemask._cli.targets import load_app
from tracemask._monitor.monitor import Monitor, logger
from tracemask._monitor.results import Round
from tracemask._monitor.settings import MonitorSettings
from tracemask._monitor.webhook import Webhook
from tracemask._options import options_of
from tracemask._replay.api import open_store
from tracemask._report.files import require_writable
from tracemask._tracing.export import destinations
from tracemask_collector.errors import UsageError
from tracemask_collector.store import interrupt_queries

_AUDITING = "answer compare prices allow_tools side_effects keep ignore workers timeout"
_TAKEN = " ".join([*options_of(MonitorSettings), _AUDITING, "threshold confidence"])


@with_flags(MonitorSettings, AuditSettings, only=_TAKEN)
def monitor(
    flags: Flags,
    target: options.Target,
    store: options.StoreFolder = None,
    app_version: Annotated[
        str | None, Option(help="The loaded app's version. Default: the one it would record.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Run one round and exit.")] = False,
    webhook: Annotated[
        str | None, Option(metavar="URL", envvar="TRACEMASK_WEBHOOK", help="Post alerts there.")
    ] = None,
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve Prometheus metrics; 0 picks a free port.")
    ] = None,
    metrics_host: Annotated[str, Option(help="Where the metrics are served.")] = "127.0.0.1",
    metrics_file: Annotated[
        Path | None, Option(metavar="FILE", help="Write the metrics there after each round.")
    ] = None,
) -> None:
    """Audit live traffic round after round, and raise an alert when a verdict changes."""
    require_writable(metrics_file)
    settings = MonitorSettings(**flags.of(MonitorSettings))
    hook = Webhook(webhook) if webhook else None
    opened = open_store(store)
    with redirect_stdout(sys.stderr):
        app = load_app(target)
        auditing = AuditSettings(**flags.of(AuditSettings))
    settings = replace(settings, version=app_version or destinations.app_version())
    _log_to_standard_error()
    watching = Monitor(app, opened, auditing, settings, hook)
    run_round = _with_metrics(watching, metrics_host, metrics_port, metrics_file)
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        redirect_stdout(nowhere),
        _stoppable() as stopped,
    ):
        if once:
            round = run_round()
            raise typer.Exit(1 if round and round.problems else 0)
        with suppress(KeyboardInterrupt):
            _repeat(run_round, settings.every, stopped)


def _repeat(run_round: Callable[[], object], pause: timedelta, stopped: Event) -> None:
    while not stopped.is_set():
        try:
            run_round()
        except Exception as error:  # a locked store or a full disk may well pass
            logger.error("The round failed: %s", error, exc_info=not isinstance(error, UsageError))
        if not stopped.is_set():
            time.sleep(pause.total_seconds())


def _with_metrics(
    watching: Monitor, host: str, port: int | None, file: Path | None
) -> Callable[[], Round | None]:
    from prometheus_client import CollectorRegistry, start_http_server, write_to_textfile

    from tracemask._monitor.metrics import Metrics

    registry = CollectorRegistry()
    registry.register(Metrics(watching))
    if port is not None:
        try:
            server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise UsageError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
        logger.info("Metrics are at http://%s:%d/metrics", host, server.server_port)

    def run_round() -> Round | None:
        round = watching.run_round()
        if file:
            try:
                write_to_textfile(str(file), registry)
            except OSError as error:
                raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
        return round

    return run_round


def _log_to_standard_error() -> None:
    """Send the monitor's log to standard error, whatever the app has done to the root logger."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.handlers, logger.propagate, logger.disabled = [handler], False, False
    logger.setLevel(logging.INFO)


@contextmanager
def _stoppable() -> Iterator[threading.Event]:
    """Make SIGTERM and SIGINT raise `KeyboardInterrupt`, and yield an event that they also set.

    The exception lets a round refund the calls it has not made. The event is needed since the app
    or a library may swallow the exception.
    """
    heard = threading.Event()

    def stop(*_: object) -> None:
        heard.set()
        interrupt_queries()  # or DuckDB would first wait for its own threads to finish
        raise KeyboardInterrupt

    with ExitStack() as undo:
        for number in (signal.SIGTERM, signal.SIGINT):
            undo.callback(signal.signal, number, signal.signal(number, stop))
        yield heard
