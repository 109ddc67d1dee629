"""Seams for sqlite3.

Its classes are patched, since an app's connection is often older than our patches.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tracemask.adapter import (
    Seam,
    contained,
    current_frame,
    oversight,
    unreadable,
    unwatched,
    watched_frame,
)
from tracemask_integrations.clients.sql import statements
from tracemask_integrations.clients.sql.executions import Database
from tracemask_integrations.clients.sql.holding import hold, release
from tracemask_integrations.clients.sql.results import Result
from tracemask_integrations.clients.system.places import is_scratch

_ENDINGS = ("", "-journal", "-wal", "-shm")


def _files(frame: Any) -> dict[int, str | None]:
    """Return this run's map from a connection's id to its database file.

    The file is None for a database in memory that this run has made.
    """
    files: dict[int, str | None] = frame.run.scratch.setdefault("sqlite files", {})
    return files


def _connect(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> None:
    with unwatched():
        wrapped(*args, **kwargs)
    if frame := current_frame():
        _files(frame).pop(id(connection), None)
        if str(args[0] if args else kwargs["database"]) in ("", ":memory:"):
            _files(frame)[id(connection)] = None
        elif frame.run.oversight:
            _file_of(connection, frame)


def _file_of(connection: Any, frame: Any) -> str | None:
    """Return the connection's entry in `_files`. All that SQLite writes there is accounted for."""
    files = _files(frame)
    if id(connection) not in files:
        sqlite3 = sys.modules["sqlite3"]
        files[id(connection)] = ""  # if closed, or another thread's, as the app is about to hear
        with suppress(sqlite3.Error), unwatched():
            listed = sqlite3.Cursor(connection).execute("PRAGMA database_list").fetchall()
            files[id(connection)], *attached = (os.fsdecode(row[2] or "") for row in listed)
            paths = filter(None, (files[id(connection)], *attached)) if frame.run.oversight else ()
            oversight.claim(*(path + ending for path in paths for ending in _ENDINGS))
    return files[id(connection)]


def _database(connection: Any) -> Database | None:
    """Return the connection's `Database`, or None if what is done to it is harmless."""
    if (frame := watched_frame()) is None:
        if (frame := current_frame()) and frame.run.oversight:
            _file_of(connection, frame)
        return None
    file = _file_of(connection, frame)
    if file is None or (file and is_scratch(file, frame)):
        return None
    return Database.of(frame, connection, "sqlite3", f"sqlite {Path(file).name or ':memory:'}")


def _execute(method: str, wrapped: Any, cursor: Any, args: Any, kwargs: Any) -> Any:
    release(cursor)  # the app may have taken hold of this method before
    database = _database(cursor.connection) if args and isinstance(args[0], str) else None
    if database is None:
        return wrapped(*args, **kwargs)
    if method == "executemany" and len(args) == 2:
        args = (args[0], list(args[1]))
    parameters = args[1] if args[1:] else None
    times = len(parameters or ()) if method == "executemany" else 1
    execution = database.execution(args[0], parameters, times)
    effect = statements.read(args[0]).effect
    result = execution.served
    if effect in ("begin", "commit", "rollback") and _is_dry(database):
        result = Result()
    if result is not None:
        with unwatched():
            _describe(cursor, result)
    else:
        with execution.running():
            wrapped(*args, **kwargs)
            if execution.wants_result:
                execution.result = Result.of(cursor, partial(_fetch_raw, cursor))
        if (result := execution.result) is None or not result.rows:
            return cursor
    hold(cursor, result, result.description, partial(_next_row, iter(result.rows), result))
    return cursor


def _fetch_raw(cursor: Any, count: int) -> Any:
    factory, cursor.row_factory = cursor.row_factory, None
    try:
        return sys.modules["sqlite3"].Cursor.fetchmany(cursor, count)
    finally:
        cursor.row_factory = factory


def _describe(cursor: Any, result: Result) -> None:
    """Give the real cursor a served result's column names, by running a query with no rows.

    `sqlite3.Row` takes its names from the cursor in C.
    """
    names = (name.replace('"', '""') for name, _ in result.columns or ())
    columns = ", ".join(f'0 AS "{name}"' for name in names)
    sql = f"SELECT {columns} WHERE 0" if columns else ""
    sys.modules["sqlite3"].Cursor.execute(cursor, sql)


def _next_row(rows: Any, result: Result, cursor: Any) -> Any:
    row = next(rows, None)
    if row is None and not result.is_whole:
        return sys.modules["sqlite3"].Cursor.__next__(cursor)
    if row is None:
        raise StopIteration
    return cursor.row_factory(cursor, row) if cursor.row_factory else row


def _on_new_cursor(method: str, wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    """Run a connection's shortcut, such as `execute`, through a new cursor's method.

    The shortcuts on a connection do not call the cursor's methods in every version.
    """
    if _database(connection) is None:
        return wrapped(*args, **kwargs)
    cursor = sys.modules["sqlite3"].Connection.cursor(connection)
    return getattr(cursor, method)(*args, **kwargs)


def _is_dry(database: Database) -> bool:
    """Return whether this is a replay that has made no real write to the database.

    Then a transaction that is open is the real app's, and not the replay's to end.
    """
    frame = current_frame()
    return frame is not None and frame.run.replaying and not database.is_reached


def _end(method: str, wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if database := _database(connection):
        if method == "commit" or (method == "__exit__" and args[0] is None):
            with contained("a commit"):
                database.commit()
        database.has_written = False
        if _is_dry(database):
            return None
    return wrapped(*args, **kwargs)


def _in_c(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if not kwargs.get("readonly") and (database := _database(connection)):
        unreadable(database.name)
    return wrapped(*args, **kwargs)


def _backup(wrapped: Any, _source: Any, args: Any, kwargs: Any) -> Any:
    return _in_c(wrapped, args[0] if args else kwargs["target"], args, kwargs)


SEAMS = [
    Seam("sqlite3", "Connection.__init__", wrapper=_connect),
    Seam("sqlite3", "Connection.blobopen", wrapper=_in_c),
    Seam("sqlite3", "Connection.backup", wrapper=_backup),
    *(
        Seam("sqlite3", f"{cls}.{method}", wrapper=partial(wrapper, method))
        for cls, wrapper, methods in (
            ("Cursor", _execute, "execute executemany executescript"),
            ("Connection", _on_new_cursor, "execute executemany executescript"),
            ("Connection", _end, "commit rollback __exit__"),
        )
        for method in methods.split()
    ),
]
