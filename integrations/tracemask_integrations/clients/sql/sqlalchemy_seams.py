"""Seams for SQLAlchemy on any driver, which pass its statements through a proxy cursor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from tracemask.adapter import Seam
from tracemask_integrations.clients.drivers import upkeep
from tracemask_integrations.clients.sql.executions import Database, Execution, database_for
from tracemask_integrations.clients.sql.results import Fetching, Result


def _database(connection: Any) -> Database | None:
    if connection.dialect.driver == "pysqlite":
        return None  # sqlite3's seams know more about the database
    name = (connection.engine.url.database or ":memory:").rpartition("/")[2]
    return database_for(connection, "sqlalchemy", f"{connection.dialect.name} {name}")


class _Cursor(Fetching):
    """A proxy for the driver's cursor that intercepts its statements.

    It hands out the rows that it holds, and then those that the driver's cursor has left.
    """

    def __init__(self, cursor: Any, database: Database, context: Any) -> None:
        self._cursor, self._database, self._context = cursor, database, context
        self._served: Result | None = None
        self._held: Iterator[Any] = iter(())

    def __getattr__(self, name: str) -> Any:
        if self._served is not None and name in ("description", "rowcount", "lastrowid"):
            return getattr(self._served, name)
        return getattr(self._cursor, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._cursor, name, value)

    def _rows(self) -> Iterator[Any]:
        return self._held if self._served else chain(self._held, iter(self._cursor.fetchone, None))

    def fetchmany(self, size: int | None = None) -> list[Any]:
        rows = list(islice(self._held, size := size or self.arraysize))
        is_enough = self._served or len(rows) == size
        return rows if is_enough else [*rows, *self._cursor.fetchmany(size - len(rows))]

    def fetchall(self) -> list[Any]:
        return [*self._held, *(() if self._served else self._cursor.fetchall())]

    def execute(self, sql: Any, *args: Any, **kwargs: Any) -> None:
        self._run(self._cursor.execute, sql, args, kwargs, 1)

    def executemany(self, sql: Any, *args: Any, **kwargs: Any) -> None:
        self._run(self._cursor.executemany, sql, args, kwargs, len(args[0]))

    def _run(self, execute: Any, sql: Any, args: Any, kwargs: Any, times: int) -> None:
        text = sql.decode(errors="replace") if isinstance(sql, bytes) else sql
        execution = self._database.execution(text, args[0] if args else None, times)
        self._served = execution.served
        self._held = iter(self._served.rows if self._served else ())
        if self._served:
            return
        with execution.running(), self._read_only(execution):
            execute(sql, *args, **kwargs)
            if self._context._is_server_side:
                execution.result = Result(is_whole=False)
            elif execution.wants_result:
                execution.result = Result.of(self._cursor, self._cursor.fetchmany)
                self._held = iter(execution.result.rows)

    @contextmanager
    def _read_only(self, execution: Execution) -> Iterator[None]:
        """Make a replay's new read on PostgreSQL run read-only, and roll it back afterwards.

        A SELECT may call a function that writes, which only the server can tell.
        """
        context = self._context
        is_postgresql = context.dialect.name == "postgresql"
        if not (execution.is_new_read and is_postgresql) or context._is_server_side:
            yield
            return
        is_alone = getattr(context._dbapi_connection.dbapi_connection, "autocommit", False)
        start = ["BEGIN" if is_alone else "SAVEPOINT tracemask", "SET TRANSACTION READ ONLY"]
        end = ["ROLLBACK"] if is_alone else ["ROLLBACK TO tracemask", "RELEASE tracemask"]
        other = context._dbapi_connection.cursor()
        for sql in start:
            other.execute(sql)
        try:
            yield
        finally:
            for sql in end:
                other.execute(sql)
            other.close()


def _create_cursor(wrapped: Any, context: Any, args: Any, kwargs: Any) -> Any:
    cursor = wrapped(*args, **kwargs)
    database = _database(context.root_connection)
    return cursor if database is None else _Cursor(cursor, database, context)


def _commit(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if database := _database(connection):
        database.commit()
    return wrapped(*args, **kwargs)


_UPKEEP = ("connect", "initialize", "do_begin", "do_commit", "do_rollback", "do_ping", "do_close")

SEAMS = [
    *(
        upkeep("sqlalchemy.engine.default", f"DefaultDialect.{method}", subclasses=True)
        for method in _UPKEEP
    ),
    Seam(
        "sqlalchemy.engine.default",
        "DefaultExecutionContext.create_cursor",
        wrapper=_create_cursor,
        subclasses=True,
    ),
    Seam("sqlalchemy.engine.base", "Connection._commit_impl", wrapper=_commit),
]
