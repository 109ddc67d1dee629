"""The interception of an SQL statement, which all the drivers share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tracemask.adapter import (
    Frame,
    begin,
    contained,
    crossing,
    inside,
    oversight,
    unwatched,
    watched_frame,
)
from tracemask_integrations.clients.contents import may_hold_secrets, plain, wants_reads
from tracemask_integrations.clients.sql import statements
from tracemask_integrations.clients.sql.results import Result, ResultShape


@dataclass
class Database:
    """The state of one database connection within one run."""

    adapter: str
    name: str
    has_written: bool = False
    """Since it last committed."""
    is_reached: bool = False
    """A write has really been made."""
    ids: Iterator[int] = field(default_factory=lambda: count(1))

    @classmethod
    def of(cls, frame: Frame, connection: object, adapter: str, name: str) -> Database:
        # By id: a reference would keep a dropped connection open, with its locks.
        known: dict[object, Database] = frame.run.scratch.setdefault("databases", {})
        return known.setdefault((id(connection), name), cls(adapter, name))

    def execution(self, sql: str, parameters: Any, times: int = 1) -> Execution:
        """Intercept a statement, and return the `Execution` that says whether to run or serve it.

        `times` is how many sets of parameters there are.
        """
        # SQLite's seams claim its files by name.
        driver = (
            nullcontext() if self.adapter == "sqlite3" else oversight.permitted(oversight.CLIENT)
        )
        execution = Execution(driver=driver)
        with contained("an SQL statement"), unwatched():
            statement = statements.read(sql)
            effect = statement.effect
            if effect in ("commit", "rollback") and self.has_written:
                self.has_written, effect = "savepoint" in sql.lower(), "write"
            elif effect in ("write", "setup"):
                self.has_written = True
            if effect not in ("write", "setup") and not (effect == "read" and wants_reads()):
                return execution
            content = [*statement.texts, parameters] if statement.texts else parameters
            content = plain(content, hidden=may_hold_secrets(statement.form))
            call = crossing(self.name, effect, statement.form, content, statement.tables)
            call.adapter, call.shape = self.adapter, ResultShape()
            frame = execution.frame = begin(call)
            if frame is not None and frame.run.replaying:
                execution.is_new_read = effect == "read" and not frame.served
                self.is_reached |= effect != "read" and not frame.served
        if execution.frame is not None and execution.frame.served:
            result = execution.frame.serve() or Result.standing_in(statement, times, self.ids)
            # What ends a transaction must also end the one that this replay's reads are in.
            is_end = statement.effect in ("commit", "rollback")
            return Execution(served=None if is_end else result, driver=driver)
        return execution

    def commit(self) -> None:
        """Intercept a commit, since whether writes are committed is part of the outcome.

        The caller still makes the call.
        """
        with self.execution("COMMIT", None).running():
            pass


@dataclass
class Execution:
    """One execution of a statement, either served or still to be run.

    Hand out `served` if there is one. Otherwise execute inside `running`, and set `result`.
    """

    frame: Frame | None = None
    served: Result | None = None
    result: Result | None = None
    is_new_read: bool = False
    driver: AbstractContextManager[None] = field(default_factory=nullcontext)
    """The context in which the driver's own traffic is accounted for."""

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.frame is None:
            with unwatched(), self.driver:
                yield
            return
        with inside(self.frame), self.driver:
            yield
        self.frame.finish(self.result or Result())

    @property
    def wants_result(self) -> bool:
        return self.frame is not None and not self.frame.run.replaying


def database_for(connection: object, adapter: str, name: str) -> Database | None:
    frame = watched_frame()
    return Database.of(frame, connection, adapter, name) if frame else None
