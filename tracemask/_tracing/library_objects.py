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
from contextlib import suppress
from functools import cache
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
        made, seen, waiting = cls(), set[int](), [root]
        for part in waiting:
            if type(part) in ATOMS or id(part) in seen or issubclass(type(part), _NO_DATA):
                continue
            if issubclass(type(part), _LIVE) or len(seen) > _MOST_PARTS:
                return None
            seen.add(id(part))
            waiting += made._add(part)
        return made

    def _add(self, part: Any) -> list[object]:
        """Copy one part, and return those that it holds."""
        cls: Any = type(part)
        held = []
        if issubclass(cls, io.IOBase):
            self._files.append((part, _state_of(part)))
            return []
        if issubclass(cls, (*MUTABLE, tuple, frozenset)):
            held = items_of(part)
            if issubclass(cls, MUTABLE):
                self._containers.append((part, held.copy()))
        with suppress(AttributeError):
            held.append(object.__getattribute__(part, "__dict__"))
        for slot in _slots_of(cls):
            held.append(value := _read(slot, part))
            self._slots.append((slot, part, value))
        return held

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
