"""Noticing the files, databases and queues that the app's own code writes to in a replay.

No outcome includes them. Every file is seen; the rest are told by the names of the usual calls.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from tracemask._source.usercode import is_user_frame
from tracemask._tracing.runs import open_frame

_WRITES = "tracemask.writes"
_SQL_CALLS = frozenset({"execute", "executemany", "executescript", "exec_driver_sql"})
_WRITING_CALLS = frozenset(
    """
    commit save bulk_create get_or_create update_or_create upsert
    insert_one insert_many update_one update_many replace_one delete_one delete_many bulk_write
    hset setex lpush rpush xadd publish basic_publish produce delay
    to_sql to_csv to_excel to_parquet savefig
    """.split()  # noqa: SIM905
)
_CALLS = _SQL_CALLS | _WRITING_CALLS
_WRITING_SQL = re.compile(
    r"\s*((insert|replace|merge)\b.{0,12}\binto|update\s|delete\s+from)", re.I
)

_profiled: list[object] = []


class Write(NamedTuple):
    component: str | None
    """None for the app itself."""
    target: str
    """A file, or "through" and a library's function."""
    appends: bool


def writes_of(scratch: dict[str, Any]) -> set[Write]:
    found: set[Write] = scratch.setdefault(_WRITES, set())
    return found


@cache
def watch() -> None:
    """Once, since an audit hook cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__name__", "").startswith("pathlib"):
        caller = caller.f_back
    _note(caller, str(arguments[0]), appends=bool(arguments[2] & os.O_APPEND))


def _note(caller: FrameType, target: str, *, appends: bool = False) -> None:
    frame = open_frame.get()
    if frame and frame.run.replaying and not frame.is_outside and is_user_frame(caller):
        name = frame.span.name if frame.span.role == "component" else None
        writes_of(frame.run.scratch).add(Write(name, target, appends))


@contextmanager
def watching_calls() -> Iterator[None]:
    """Meanwhile, a thread that calls `watch_this_thread` runs at about half its speed."""
    _profiled.append(None)
    try:
        watch_this_thread()
        yield
    finally:
        _profiled.pop()


def watch_this_thread() -> None:
    if sys.getprofile() is None:  # or the user is profiling
        sys.setprofile(_on_call)


def _on_call(frame: FrameType, event: str, function: Any) -> None:
    if not _profiled:
        sys.setprofile(None)
    elif event == "c_call" and getattr(function, "__name__", "") in _CALLS:
        _note_call(frame, function.__qualname__)
    elif event == "call" and frame.f_code.co_name in _CALLS and not is_user_frame(frame):
        _note_call(frame.f_back, frame.f_code.co_qualname)


def _note_call(caller: FrameType | None, callee: str) -> None:
    if caller is None or not is_user_frame(caller):
        return
    # A profiler is not shown the arguments of a function in C, so the SQL is looked for nearby.
    code = caller.f_code
    nearby = [*code.co_consts, *caller.f_locals.values(), *map(caller.f_globals.get, code.co_names)]
    has_sql = any(type(text) is str and _WRITING_SQL.match(text) for text in nearby)
    if has_sql or callee.rpartition(".")[2] in _WRITING_CALLS:
        _note(caller, f"through {callee}")
