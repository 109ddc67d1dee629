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
from functools import cache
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

_in_process = threading.Lock()  # the engine has one store attached at a time


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    """Kept, since starting DuckDB costs several times as much as attaching a file to it."""
    # With a name it knows of the files that other connections in this process hold.
    return duckdb.connect(":memory:tracemask")


def _before_fork() -> None:
    """A child that inherited the engine would wait at exit for threads that it does not have."""
    _in_process.acquire()
    if _engine.cache_info().currsize:
        _engine().close()
        _engine.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_in_process.release, after_in_child=_in_process.release
    )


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
        """This store, for several reads in a row. It opens the file once."""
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

    def _create(self) -> None:
        """Under another name first: DuckDB makes a file before it locks it or writes its header."""
        draft = self.folder / "spool" / f"{os.urandom(8).hex()}.part"
        schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
        try:
            with _attached(draft, read_only=False) as database:
                database.execute(f"BEGIN; {schema} COMMIT;")
            try:
                os.link(draft, self._file)  # unlike a rename, it leaves another process's in place
            except OSError:
                if not self._file.exists():  # a file system without links
                    draft.rename(self._file)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _open(self, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        if not self._file.exists():
            self._create()
        with _attached(self._file, read_only=read_only) as database:
            try:
                [(version,)] = database.execute("SELECT max(version) FROM format").fetchall()
            except duckdb.CatalogException:
                raise UsageError(f"{self._file} is not a tracemask store.") from None
            require_known_format(version, self.folder)
            yield database

    def _fold(self, database: duckdb.DuckDBPyConnection) -> None:
        files: list[Path] = []
        size = 0
        for file in self.spool.pending():
            files.append(file)
            size += file.stat().st_size
            if size >= _FOLD_BYTES:
                _fold_files(database, files)
                files, size = [], 0
        if files:
            _fold_files(database, files)


@contextmanager
def _attached(file: Path, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        _wait_to_attach(file, read_only)
        with _engine().cursor() as database:
            database.execute("USE store")
            yield database
    finally:
        _engine().execute("DETACH DATABASE IF EXISTS store")


def _wait_to_attach(file: Path, read_only: bool) -> None:
    path = str(file).replace("'", "''")
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            _engine().execute(f"ATTACH '{path}' AS store (TYPE duckdb, READ_ONLY {read_only})")
            return
        except duckdb.Error as error:
            held = "Could not set lock" in str(error) or "already open" in str(error)
            if not held or time.monotonic() > deadline:
                raise UsageError(f"Cannot open {file}: {error}") from error
            time.sleep(0.02)


def _fold_files(database: duckdb.DuckDBPyConnection, files: list[Path]) -> None:
    """Insert each span once, then delete its file. After a crash in between, no span is new."""
    try:
        _insert(database, [span for file in files for span in otlp.decode(file.read_bytes())])
    except (DecodeError, OverflowError, duckdb.ConversionException):
        if len(files) == 1:
            kept = files[0].rename(files[0].with_suffix(".damaged"))
            logging.getLogger("tracemask").warning("Set aside a damaged spool file: %s", kept)
        else:
            _fold_files(database, files[: len(files) // 2])
            _fold_files(database, files[len(files) // 2 :])
    else:
        for file in files:
            file.unlink(missing_ok=True)


def _insert(database: duckdb.DuckDBPyConnection, spans: list[Span]) -> None:
    distinct = {(span.trace_id, span.span_id): span for span in spans}.values()
    if not distinct:
        return
    columns = {name: [getattr(span, name) for span in distinct] for name in _COLUMNS}
    columns["attributes"] = [json.dumps(value) for value in columns["attributes"]]
    database.register("batch", pyarrow.table(columns))
    database.execute(
        "INSERT INTO spans BY NAME FROM batch ANTI JOIN spans USING (trace_id, span_id)"
    )
    database.unregister("batch")
