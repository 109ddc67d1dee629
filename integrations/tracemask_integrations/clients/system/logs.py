"""Seams for the logging handlers that send a record out of the process, at once or later."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from tracemask.adapter import (
    Seam,
    call_unwatched,
    crossing,
    intercept,
    is_replaying,
    is_user_module,
    watched_frame,
)


def _send(name: str, wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    """Describe the sending of a record as a write, which a replay withholds and compares."""
    [record] = args or kwargs.values()
    if watched_frame() is None:
        return wrapped(record)
    if _is_a_librarys(record):  # such as httpx's line for each request, which no cut need keep
        return _drop_in_replay(wrapped, handler, args, kwargs)
    try:
        message = record.getMessage()
    except Exception:  # the handler reports that, and sends nothing
        return wrapped(record)
    call = crossing("log", "write", f"send {name}", [record.name, record.levelname, message])
    call.adapter = "system"
    return intercept(call, partial(wrapped, record))


def _is_a_librarys(record: Any) -> bool:
    """Whether an installed package wrote the record, to a logger that is named after it."""
    package = record.name.partition(".")[0]
    folders = tuple(getattr(sys.modules.get(package), "__path__", ()))
    return record.pathname.startswith(folders) and not is_user_module(package)


def _drop_in_replay(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    """Drop a replay's record without comparing it. Kept, it might be sent after the replay."""
    return None if is_replaying() else call_unwatched(wrapped, *args, **kwargs)


SEAMS = [
    *(
        Seam("logging.handlers", f"{name}.emit", wrapper=partial(_send, name))
        for name in ("HTTPHandler", "SMTPHandler", "SocketHandler", "SysLogHandler")
    ),
    Seam("logging.handlers", "BufferingHandler.emit", wrapper=_drop_in_replay),
    Seam("logging.handlers", "QueueHandler.emit", wrapper=_drop_in_replay, always=True),
]
