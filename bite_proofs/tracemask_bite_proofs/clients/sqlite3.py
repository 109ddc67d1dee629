"""The bite-proof of the sqlite3 adapter."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tracemask._replay.settings import ReplaySettings
from tracemask_bite_proofs.bench import Bench, Probe, holds, require
from tracemask_bite_proofs.clients.kit import Client, refuses, withholds

_INSERT = "INSERT INTO notes VALUES (?)"


def _notes(use: Callable[[Any, str], object], _: Path | None = None) -> Client:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript("CREATE TABLE notes (text); INSERT INTO notes VALUES (zeroblob(1))")

    def send(text: str) -> None:
        use(database, text)

    return send, lambda: database.execute("SELECT * FROM notes").fetchall()


def _in_a_block(database: Any, text: str) -> None:
    with database:
        database.execute(_INSERT, [text])


def _to_a_blob(database: Any, _: str) -> None:
    with database.blobopen("notes", "text", 1) as blob:
        blob[0] += 1


def _over_a_backup(database: Any, _: str) -> None:
    with closing(sqlite3.connect(":memory:")) as newer:
        database.backup(newer)
        newer.executescript("INSERT INTO notes VALUES (1)")
        newer.backup(database)


def _scratch_is_written(bench: Bench) -> None:
    def app(_: str) -> Any:
        with closing(sqlite3.connect(":memory:")) as database:
            return database.execute("CREATE TABLE notes (text)").rowcount

    recording = bench.record(app, "a question", ReplaySettings())
    require(not recording.reached, "a database that the run made counts as outside")


def _rollback_spares_the_app(bench: Bench) -> None:
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE notes (text)")

    def app(_: str) -> None:
        database.rollback()

    recording = bench.record(app, "a question", ReplaySettings())
    database.execute(_INSERT, ["pending"])
    bench.replay(app, recording, ReplaySettings(), {})
    require(database.in_transaction, "a replay rolled back what the app had written")


def probes() -> Iterator[Probe]:
    uses: dict[str, Callable[[Any, str], object]] = {
        "execute": lambda on, text: on.execute(_INSERT, [text]),
        "executemany": lambda on, text: on.executemany(_INSERT, iter([[text]])),
        "executescript": lambda on, text: on.executescript(f"INSERT INTO notes VALUES ('{text}')"),
    }
    for method, use in uses.items():
        seams = [f"sqlite3:{cls}.{method}" for cls in ("Connection", "Cursor")]
        yield withholds(method, seams, partial(_notes, use))
    commit = partial(_notes, lambda on, text: (on.execute(_INSERT, [text]), on.commit()))
    yield withholds("commit", ["sqlite3:Connection.commit"], commit, "COMMIT")
    yield withholds("with", ["sqlite3:Connection.__exit__"], partial(_notes, _in_a_block), "COMMIT")
    yield holds("rollback", ["sqlite3:Connection.rollback"], _rollback_spares_the_app)
    yield holds("a database in memory", ["sqlite3:Connection.__init__"], _scratch_is_written)
    for method, use in (("blobopen", _to_a_blob), ("backup", _over_a_backup)):
        yield refuses(method, [f"sqlite3:Connection.{method}"], partial(_notes, use), "sqlite")
