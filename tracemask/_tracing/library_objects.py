"""Copies of the libraries' objects that the app's code changes, such as a shelf or a workbook.

Such an object may be saved by a later real run, or at exit, with whatever a replay left in it. It
is copied and put back whole or not at all, as half of a structure may not fit the other half.
"""

from __future__ import annotations

import io
import logging
import os
import socket
import threading
from asyncio import AbstractEventLoop
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from tracemask._tracing.places import ATOMS, MISSING, MUTABLE, differs, items_of, refill

_MOST_PARTS = 500_000
_LIVE = (socket.socket, threading.Thread, threading.Condition, AbstractEventLoop)
"""An object that holds one of these keeps in step with something outside it, so it has no copy."""
_NO_DATA = (type, ModuleType, FunctionType, logging.Logger, logging.Handler)


class ObjectCopy:
    """The containers, attributes and slots of an object and of all that it holds."""

    def __init__(self) -> None:
        self._containers: list[tuple[Any, list[Any]]] = []
        self._slots: list[tuple[MemberDescriptorType, object, object]] = []
        self._files: list[tuple[io.IOBase, object]] = []

    @classmethod
    def of(cls, root: object) -> ObjectCopy | None:
        """Copy an object, unless it is live or too large."""
        made = cls()
        for count, part in enumerate(_parts_of(root)):
            kind: Any = type(part)
            if issubclass(kind, _LIVE) or count > _MOST_PARTS:
                return None
            if issubclass(kind, io.IOBase):
                made._files.append((part, _state_of(part)))
            elif issubclass(kind, MUTABLE):
                made._containers.append((part, items_of(part)))
            made._slots += ((slot, part, _read(slot, part)) for slot in _slots_of(kind))
        return made

    def restore(self) -> None:
        """Put the object back, unless a file that it holds open was really written."""
        if any(_state_of(file) != was for file, was in self._files):
            return
        for container, items in self._containers:
            if differs(container, items):
                refill(container, items)
        for slot, part, was in self._slots:
            if _read(slot, part) is not was:
                slot.__delete__(part) if was is MISSING else slot.__set__(part, was)


def is_live(root: object) -> bool:
    """Whether an object is or holds a connection, a thread or an event loop."""
    return any(issubclass(type(part), _LIVE) for part in islice(_parts_of(root), _MOST_PARTS))


def _parts_of(root: object) -> Iterator[Any]:
    """Yield an object and all that it holds, nearest first. Files are not looked into."""
    seen, waiting = set[int](), [root]
    for part in waiting:
        kind: Any = type(part)
        if kind in ATOMS or id(part) in seen or issubclass(kind, _NO_DATA):
            continue
        seen.add(id(part))
        yield part
        if not issubclass(kind, io.IOBase):
            if issubclass(kind, (*MUTABLE, tuple, frozenset)):
                waiting += items_of(part)
            with suppress(AttributeError):
                waiting.append(object.__getattribute__(part, "__dict__"))
            waiting += (_read(slot, part) for slot in _slots_of(kind))


@cache
def _slots_of(cls: type) -> list[MemberDescriptorType]:
    owners = (vars(each) for each in cls.__mro__ if "__slots__" in vars(each))
    return [each for own in owners for each in own.values() if type(each) is MemberDescriptorType]


def _read(slot: MemberDescriptorType, part: object) -> object:
    try:
        return slot.__get__(part)
    except AttributeError:
        return MISSING


def _state_of(file: io.IOBase) -> object:
    """What changes when a file is written, on disk or in memory."""
    with suppress(OSError, ValueError):
        if isinstance(file, io.BytesIO | io.StringIO):
            return file.getvalue()
        file.flush()
        status = os.fstat(file.fileno())
        return status.st_size, status.st_mtime_ns
    return None
