"""Seams for psycopg 3, sync and async."""

from __future__ import annotations

import inspect
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from tracemask.adapter import Seam, contained, unreadable
from tracemask_integrations.clients.drivers import upkeep
from tracemask_integrations.clients.sql import statements
from tracemask_integrations.clients.sql.executions import Database, Execution, database_for
from tracemask_integrations.clients.sql.holding import hold, release
from tracemask_integrations.clients.sql.results import Result

_UNKNOWN = Result(is_whole=False)


def _database(connection: Any) -> Database | None:
    if connection.closed:
        return None
    return database_for(connection, "psycopg", f"postgresql {connection.info.dbname}")


def _text(query: Any, cursor: Any) -> str:
    if isinstance(query, str | bytes):
        return query if isinstance(query, str) else query.decode(errors="replace")
    return str(sys.modules["psycopg.sql"].as_string(query, cursor))


def _execute(is_many: bool, wrapped: Any, cursor: Any, args: Any, kwargs: Any) -> Any:
    release(cursor)  # the app may have taken hold of this method before
    if (database := _database(cursor.connection)) is None:
        return wrapped(*args, **kwargs)
    name = "params_seq" if is_many else "params"
    given = dict(zip(("query", name), args, strict=False)) | kwargs
    if is_many:
        given[name] = list(given[name])
    query, parameters = given.pop("query"), given.pop(name, None)
    times = len(parameters) if is_many else 1
    execute = partial(wrapped, query, parameters, **given)
    returned = None if is_many else cursor

    def now() -> Any:
        execution = database.execution(_text(query, cursor), parameters, times)
        if not _serve(execution, cursor):
            with execution.running():
                if _must_guard(execution, cursor):
                    with cursor.connection.transaction(force_rollback=True):
                        cursor.connection.execute("SET TRANSACTION READ ONLY")
                        execute()
                else:
                    execute()
                _keep(execution, cursor)
        return returned

    async def later() -> Any:
        execution = database.execution(_text(query, cursor), parameters, times)
        if not _serve(execution, cursor):
            with execution.running():
                if _must_guard(execution, cursor):
                    async with cursor.connection.transaction(force_rollback=True):
                        await cursor.connection.execute("SET TRANSACTION READ ONLY")
                        await execute()
                else:
                    await execute()
                _keep(execution, cursor)
        return returned

    return later() if inspect.iscoroutinefunction(wrapped) else now()


def _must_guard(execution: Execution, cursor: Any) -> bool:
    """Return whether to run a statement in a read-only transaction, as a replay's new read is.

    A SELECT may call a function that writes, which only the server can tell.
    """
    return execution.is_new_read and cursor.connection._pipeline is None


def _keep(execution: Execution, cursor: Any) -> None:
    """Copy the cursor's result into `execution`, if it is to be recorded.

    The rows are read where libpq has them, which leaves the cursor as it was.
    """

    def peek(count: int) -> Any:
        return cursor._tx.load_rows(0, min(count, cursor.pgresult.ntuples), tuple)

    if execution.wants_result:
        execution.result = _UNKNOWN
        if cursor.connection._pipeline is None and len(cursor._results) <= 1:
            with contained("a result"):
                execution.result = Result.of(cursor, peek)


class _Column(tuple[Any, ...]):
    """An entry of a served `cursor.description`: a tuple with `name` and `type_code`."""

    name = property(lambda column: column[0])
    type_code = property(lambda column: column[1])


def _serve(execution: Execution, cursor: Any) -> bool:
    if (result := execution.served) is None:
        return False
    description = result.description and list(map(_Column, result.description))
    names = [name.encode() for name, _ in result.columns or ()]
    status = sys.modules["psycopg.pq"].ExecStatus.TUPLES_OK
    # Row factories read the names from these.
    pgresult = SimpleNamespace(status=status, nfields=len(names), fname=names.__getitem__)
    described = SimpleNamespace(pgresult=pgresult, description=description, _encoding="utf-8")
    rows = iter(result.rows)
    cursor._reset()
    hold(cursor, result, description, lambda held: held.row_factory(described)(next(rows)))
    return True


def _commit(wrapped: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    if database := _database(getattr(owner, "_conn", owner)):
        database.commit()
    return wrapped(*args, **kwargs)


def _streamed(wrapped: Any, cursor: Any, args: Any, kwargs: Any) -> Any:
    """Report a COPY or `stream` as unreadable traffic, unless it only reads.

    They are not recorded, so one that only reads runs again in a replay.
    """
    if database := _database(cursor.connection):
        sql = _text(args[0] if args else kwargs.get("statement") or kwargs["query"], cursor)
        exported = sql.lower().partition("copy")[2].partition(" to stdout")
        if exported[1]:
            sql = exported[0] if exported[0].lstrip().startswith("(") else "select"
        if statements.read(sql).effect != "read":
            unreadable(database.name)
    return wrapped(*args, **kwargs)


SEAMS = [
    *(
        upkeep("psycopg", f"{connection}.{method}")
        for connection in ("Connection", "AsyncConnection")
        for method in ("connect", "wait", "close")
    ),
    # Beneath `connect`, which the app may have taken hold of.
    replace(upkeep("psycopg.waiting", "wait_conn"), releases="psycopg<3.3.10"),
    replace(upkeep("psycopg.waiting", "wait_connect"), releases="psycopg>=3.3.10"),
    Seam("psycopg", "transaction.BaseTransaction._commit_gen", wrapper=_commit),
    Seam("psycopg", "BaseConnection._commit_gen", wrapper=_commit),
    *(
        Seam("psycopg", f"{cursor}.{method}", wrapper=wrapper)
        for cursor in ("Cursor", "AsyncCursor")
        for method, wrapper in (
            ("execute", partial(_execute, False)),
            ("executemany", partial(_execute, True)),
            ("copy", _streamed),
            ("stream", _streamed),
        )
    ),
]
