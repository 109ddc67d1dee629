"""Noticing the files that the app's own code writes in a replay. No outcome includes them."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any, NamedTuple

from tracemask._tracing.context import open_frame
from tracemask._tracing.usercode import is_user_frame

_WRITES = "tracemask.writes"


class Write(NamedTuple):
    component: str | None
    """None for the app itself."""
    file: str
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
    frame = open_frame.get()
    if frame is None or not frame.run.replaying or frame.is_outside:
        return
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__name__", "").startswith("pathlib"):
        caller = caller.f_back
    if is_user_frame(caller):
        name = frame.span.name if frame.span.role == "component" else None
        appends = bool(arguments[2] & os.O_APPEND)
        writes_of(frame.run.scratch).add(Write(name, str(arguments[0]), appends))
