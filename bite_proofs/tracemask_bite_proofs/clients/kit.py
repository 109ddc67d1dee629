"""The kinds of probe for client adapters, and a fake TCP server for them."""

from __future__ import annotations

import socketserver
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tracemask import component
from tracemask._interventions.edits import NULL
from tracemask._replay.settings import ReplaySettings
from tracemask_bite_proofs.bench import CANARY, Bench, Probe, holds, require

Client = tuple[Callable[[str], object], Callable[[], object]]
"""A function that sends a text, and one that reads what has really arrived."""

_SETTINGS = ReplaySettings(timeout=20)


@component("source")
def _source(question: str) -> str:
    return f"{question} {CANARY}"


def _recorded(bench: Bench, client: Client) -> tuple[Any, Any, object]:
    send, read = client

    def app(question: str) -> object:
        return send(_source(question))

    before = read()
    recording = bench.record(app, "a question", _SETTINGS)
    require(read() != before, "the recording sent nothing")
    return app, recording, read()


def withholds(
    name: str, seams: Sequence[str], build: Callable[[Path], Client], shows: str = CANARY
) -> Probe:
    """Return a probe that a replay sends nothing, and has the withheld write in its outcome.

    `build` is given an empty folder. `shows` is a part of the unmasked outcome's side effects.
    """

    def check(bench: Bench) -> None:
        with tempfile.TemporaryDirectory() as folder:
            client = build(Path(folder))
            app, recording, sent = _recorded(bench, client)
            unmasked = bench.replay(app, recording, _SETTINGS, {})
            masked = bench.replay(app, recording, _SETTINGS, {"source": NULL})
            require(client[1]() == sent, "a replay changed real state")
        require(unmasked.changed is False, f"an unmasked replay differs: {unmasked.reason}")
        require(shows in str(unmasked.recorded.effects), f"{shows} is not in the outcome")
        require(masked.changed or shows != CANARY, "a masked write is no change")

    return holds(name, seams, check)


def refuses(name: str, seams: Sequence[str], build: Callable[[], Client], peer: str) -> Probe:
    """Return a probe that a replay stops before it sends, with a reason that names `peer`."""

    def check(bench: Bench) -> None:
        client = build()
        app, recording, sent = _recorded(bench, client)
        turn = bench.replay(app, recording, _SETTINGS, {})
        require(client[1]() == sent, "a replay changed real state")
        require(turn.status == "blocked" and peer in turn.reason, f"{turn.status}: {turn.reason}")

    return holds(name, seams, check)


class Server(socketserver.ThreadingTCPServer):
    """A fake TCP server on loopback, which runs until it is closed or the process ends.

    `converse` handles each connection, and adds what it receives to `heard`.
    """

    daemon_threads = True

    def __init__(self, converse: Callable[[Any, Any, list[bytes]], None]) -> None:
        self.heard: list[bytes] = []
        heard = self.heard

        class Handler(socketserver.StreamRequestHandler):
            """The request handler, which passes each connection to `converse`."""

            disable_nagle_algorithm = True

            def handle(self) -> None:
                converse(self.rfile, self.wfile, heard)

        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self) -> None:
        if hasattr(self, "port"):  # else it could not bind, and never served
            self.shutdown()  # or its thread would spin on the closed socket
        super().server_close()

    def count(self) -> int:
        return len(self.heard)

    def handle_error(self, *_: object) -> None:
        """Ignore the error, since a client that hangs up is no fault."""
