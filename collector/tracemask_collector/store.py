"""The DuckDB file. One process may hold it at a time, so each use opens and closes it."""

from __future__ import annotations

import copy
import dataclasses
import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
from google.protobuf.message import DecodeError

from tracemask_collector import otlp
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool, require_known_format

_COLUMNS = [field.name for field in dataclasses.fields(Span)]
_FOLD_BYTES = 32 * 2**20
_LOCK_WAIT_SECONDS = 120

# DuckDB refuses a second connection from one process if it differs in being read-only.
_in_process = threading.Lock()


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.spool = Spool(folder)
        self.folder = self.spool.store
        self._file = self.folder / "traces.duckdb"
        self._held: duckdb.DuckDBPyConnection | None = None

    def _exists(self) -> bool:
        return self._file.exists() or bool(self.spool.pending())

    def is_empty(self) -> bool:
        return not (self._exists() and self.rows("SELECT 1 FROM spans LIMIT 1"))

    def require_traces(self) -> None:
        if self.is_empty():
            raise UsageError(
                f"The store {self.folder} is empty. Record some runs first: "
                "tracemask record app.py:answer --inputs cases.jsonl"
            )

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """Run a query that only reads."""
        with nullcontext(self._held) if self._held else self.connect() as database:
            result = database.execute(query, parameters)
            columns = [column[0] for column in result.description or ()]
            return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]

    def spans(self, where: str, parameters: Sequence[object] = ()) -> list[Span]:
        """The spans that meet a SQL condition, in the order they started."""
        query = f"SELECT {', '.join(_COLUMNS)} FROM spans WHERE {where} ORDER BY start_ns"
        rows = self.rows(query, parameters)
        for row in rows:
            row.update(path=tuple(row["path"]), attributes=json.loads(row["attributes"]))
        return [Span(**row) for row in rows]

    def save_audit(self, audit_id: str, app: str, report: str) -> None:
        with self.connect(write=True) as database:
            database.execute(
                "INSERT INTO audits VALUES (?, make_timestamp(?), ?, ?)",
                [audit_id, time.time_ns() // 1000, app, report],
            )

    @contextmanager
    def held(self) -> Iterator[Store]:
        """This store, for several reads in a row. Opening the file costs more than a query."""
        view = copy.copy(self)
        with self.connect() if self._exists() else nullcontext() as view._held:
            yield view

    @contextmanager
    def connect(self, *, write: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
        """Hold the database, with the spool folded in. Never hold it across a model call."""
        with _in_process:
            if write or not self._file.exists() or self.spool.pending():
                self.spool.require_writable()
                with self._open(read_only=False) as database:
                    self._fold(database)
                    if write:
                        yield database
                        return
            with self._open(read_only=True) as database:
                yield database

    @contextmanager
    def _open(self, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._wait_for_file(read_only) as database:
            if not database.execute("FROM duckdb_tables() WHERE table_name = 'format'").fetchall():
                if read_only:
                    raise UsageError(f"{self._file} is not a tracemask store.")
                schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
                database.execute(f"BEGIN; {schema} COMMIT;")
            [(version,)] = database.execute("SELECT max(version) FROM format").fetchall()
            require_known_format(version, self.folder)
            yield database

    def _wait_for_file(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                return duckdb.connect(self._file, read_only=read_only)
            except duckdb.Error as error:
                held = "Could not set lock" in str(error) or "already open" in str(error)
                if not held or time.monotonic() > deadline:
                    raise UsageError(f"Cannot open {self._file}: {error}") from error
                time.sleep(0.02)

    def _fold(self, database: duckdb.DuckDBPyConnection) -> None:
        files: list[Path] = []
        size = 0
        for file in self.spool.pending():
            files.append(file)
            size += file.stat().st_size
            if size >= _FOLD_BYTES:
                _insert(database, files)
                files, size = [], 0
        if files:
            _insert(database, files)


def _insert(database: duckdb.DuckDBPyConnection, files: list[Path]) -> None:
    """Insert each span once, then delete its file. After a crash in between, no span is new."""
    spans: dict[tuple[str, str], Span] = {}
    for file in files:
        try:
            spans.update({(s.trace_id, s.span_id): s for s in otlp.decode(file.read_bytes())})
        except DecodeError:
            kept = file.rename(file.with_suffix(".damaged"))
            logging.getLogger("tracemask").warning("Set aside a damaged spool file: %s", kept)
    if spans:
        columns = {name: [getattr(span, name) for span in spans.values()] for name in _COLUMNS}
        columns["attributes"] = [json.dumps(value) for value in columns["attributes"]]
        database.register("batch", pyarrow.table(columns))
        database.execute(
            "INSERT INTO spans BY NAME FROM batch ANTI JOIN spans USING (trace_id, span_id)"
        )
        database.unregister("batch")
    for file in files:
        file.unlink(missing_ok=True)
