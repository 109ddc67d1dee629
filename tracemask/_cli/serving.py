"""The `serve` command."""

from __future__ import annotations

import logging
import os
from typing import Annotated

from typer import Option

from tracemask._cli import options, output
from tracemask._replay.api import open_store
from tracemask._values.secrets import note_environment
from tracemask_collector.errors import UsageError

_BYTES = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


def serve(
    store: options.StoreFolder = None,
    host: Annotated[
        str, Option(help="Where to listen. Beyond loopback, set TRACEMASK_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="For HTTP; 0 picks a free one.")] = 4318,
    grpc_port: Annotated[
        int | None, Option(min=0, max=65535, help="For gRPC. Default: 4317, if it is free.")
    ] = None,
    redact: options.Redact = None,
    max_age: Annotated[
        str | None, Option(metavar="AGE", help="Delete traces older than this, such as 30d.")
    ] = None,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="Delete the oldest traces past this, such as 10GB.")
    ] = None,
    max_request: Annotated[
        str, Option(metavar="SIZE", help="The largest request, after decompression.")
    ] = "64MiB",
) -> None:
    """Collect traces over OTLP, by HTTP and gRPC, and show them as web pages."""
    from tracemask._pages.routes import site
    from tracemask_collector.server.intake import Limits
    from tracemask_collector.server.retention import Retention
    from tracemask_collector.server.running import Collector

    retention = Retention(
        None if max_age is None else options.duration("--max-age", max_age),
        None if max_size is None else options.amount("--max-size", max_size, _BYTES),
    )
    limits = Limits(request_bytes=options.amount("--max-request", max_request, _BYTES))
    if limits.request_bytes > 2**30:
        raise UsageError("--max-request may be 1GiB at most.")
    redactor = options.redactor(redact)
    note_environment()
    opened = open_store(store)
    token = os.getenv("TRACEMASK_TOKEN", "").strip() or None
    hide = redactor.request if redactor else None

    def announce(http: str, grpc: str | None) -> None:
        also = f" and, by gRPC, at {grpc}" if grpc else ""
        output.note(f"Collecting into {opened.folder} at http://{http}{also}")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    pages = site(opened)
    Collector(opened, host, port, grpc_port, token, hide, retention, limits, pages).run(announce)
