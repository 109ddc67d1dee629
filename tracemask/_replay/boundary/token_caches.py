"""Removing from the app, after a replay, the access tokens that the replay handed it.

Such a token is a stand-in for a secret, a masked value or an old token, and the app's real calls
would be refused for it. To lend one is to hand it over after taking a snapshot of the app's state.
"""

from __future__ import annotations

import datetime
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CellType, FrameType, FunctionType, SimpleNamespace
from typing import Any

from tracemask._source.usercode import is_user_frame, is_user_module
from tracemask._tracing.hidden_inputs import reachable
from tracemask._values.encoding import Tree, encode
from tracemask._values.states import Snapshot, Write
from tracemask_collector.secrets.vault import STAND_IN

_SHORTEST_TOKEN = 4
_YEAR_2001 = 10**9

_log = logging.getLogger("tracemask")
_lock = threading.Lock()
_borrowers: set[int] = set()
_due: list[_Loan] = []


def lend(scratch: dict[str, Any], entry: object, original: Tree, handed: Tree) -> None:
    """Note the app's state before it is handed a credential. Call it on the app's own stack."""
    with _lock:
        _borrowers.add(id(scratch))
        _due.append(_Loan(entry, set(_tokens(original, handed))))


@contextmanager
def taking_back(scratch: dict[str, Any]) -> Iterator[None]:
    """Remove lent tokens from the app after the `with` block.

    Replays side by side share them, so the last to end does it.
    """
    try:
        yield
    finally:
        with _lock:
            _borrowers.discard(id(scratch))
            while _due and not _borrowers:
                try:
                    _due.pop().take_back()
                except Exception:
                    _log.warning("The app may still hold a replay's token", exc_info=True)


def _tokens(original: Tree, handed: Tree) -> Iterator[str]:
    """The texts to look for in the app: each stand-in in a reply, and what was handed for it."""
    if isinstance(original, str) and (marks := STAND_IN.findall(original)):
        yield from marks
        if isinstance(handed, str) and len(handed) >= _SHORTEST_TOKEN:
            yield encode(handed).text[1:-1]
    elif isinstance(original, list | dict):
        keys = original if isinstance(original, dict) else range(len(original))
        for key in keys:
            twin = None
            with suppress(LookupError, TypeError):
                twin = handed[key]
            yield from _tokens(original[key], twin)


class _Loan:
    """Lent tokens, with a snapshot of wherever the code that asked for them could keep them."""

    def __init__(self, entry: object, tokens: set[str]) -> None:
        self._tokens = tokens
        stack = list(_stack())
        spaces = {id(f.f_globals): f.f_globals for f in stack if is_user_frame(f)}
        named = [value for space in spaces.values() for value in list(space.values())]
        functions = [f for f in (entry, *named, *reachable(entry)) if type(f) is FunctionType]
        self._cells = [cell for f in functions for cell in f.__closure__ or ()]
        # A library's credentials are `self` in one of its frames.
        self._owners = [f.f_locals["self"] for f in stack if _is_method_of_others(f)]
        self._roots = {**spaces, **{id(owner): owner for owner in self._owners}}
        asking = {frame.f_code for frame in stack}
        classes = [cls for cls in (*named, *map(type, self._owners)) if isinstance(cls, type)]
        members = [member for cls in classes for member in list(vars(cls).values())]
        self._memos = [
            value
            for value in (*named, *members, *map(_content, self._cells))
            if hasattr(type(value), "cache_clear")
            and getattr(value.__wrapped__, "__code__", None) in asking
        ]
        self._classes = [cls for cls in classes if is_user_module(cls.__module__)]
        self._before = self._snapshot()

    def _snapshot(self) -> Snapshot:
        seen: set[int] = set()

        def opens(value: Any) -> bool:
            cls = type(value)
            is_own = cls is SimpleNamespace or is_user_module(cls.__module__)
            is_wanted = (is_own or id(value) in self._roots) and not isinstance(value, type)
            if not is_wanted or id(value) in seen or hasattr(cls, "__del__"):
                return False
            seen.add(id(value))
            return hasattr(value, "__dict__")

        state = self._roots | {
            "cells": dict(enumerate(map(_content, self._cells))),
            "classes": {n: dict(vars(cls)) for n, cls in enumerate(self._classes)},
            "environment": os.environ.copy(),
        }
        return Snapshot(state, opens)

    def take_back(self) -> None:
        """Undo each write of the token, and of the time of expiry that was put beside it."""
        for memo in self._memos:
            memo.cache_clear()
        now = self._snapshot()
        changes = [pair for pair in self._before.writes_to(now) if pair[0].how == "set"]
        tainted = [write for write, _ in changes if self._holds_token(write.value)]
        for write, undo in changes:
            is_beside = any(write.path[:-1] == other.path[:-1] for other in tainted)
            if any(write is other for other in tainted) or (is_beside and _is_time(write.value)):
                self._undo(undo, now.value)

    def _undo(self, undo: Write, state: Any) -> None:
        """Cells, classes and the environment were copied into the state, not put in it."""
        is_gone = undo.how == "delete"
        match undo.path:
            case ["cells", number]:
                self._cells[number].cell_contents = undo.value
            case ["classes", number, name]:
                cls = self._classes[number]
                delattr(cls, name) if is_gone else setattr(cls, name, undo.value)
            case ["environment", name]:
                os.environ.pop(name) if is_gone else os.environ.update({name: undo.value})
            case _:
                undo.apply(state)

    def _holds_token(self, value: object) -> bool:
        text = encode(value).text
        return any(token in text for token in self._tokens)


def _stack() -> Iterator[FrameType]:
    """The current frames, up to where the replay called the app."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") != "tracemask._apps.calling":
        yield frame
        frame = frame.f_back


def _is_method_of_others(frame: FrameType) -> bool:
    """Whether the frame is a method's, outside tracemask, wrapt and the standard library."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_ours = package.startswith(("tracemask", "wrapt")) or package in sys.stdlib_module_names
    return not is_ours and "self" in frame.f_locals


def _content(cell: CellType) -> Any:
    """The value in a closure's cell, or None if it has none yet."""
    with suppress(ValueError):  # not yet assigned
        return cell.cell_contents
    return None


def _is_time(value: object) -> bool:
    """Whether the value could mark a token's expiry: a timestamp, a float, a date or a flag."""
    is_stamp = isinstance(value, int) and value > _YEAR_2001
    return is_stamp or isinstance(value, float | bool | datetime.date)
