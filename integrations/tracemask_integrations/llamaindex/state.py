"""A workflow's state, as the writes that each step or tool made to it."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tracemask.adapter import is_user_module
from tracemask_integrations.llamaindex.loaded import is_a

_MAX_DEPTH = 8


@dataclass
class Write:
    path: list[Any]
    value: Any = None
    how: Literal["set", "delete", "extend", "retract"] = "set"


class State:
    """Steps run side by side, so a change is put down to whichever is running when it shows."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._seen = _copy(self.now)

    @property
    def now(self) -> Any:
        return self._store._memory_storage.load_sync().data

    def changes(self) -> list[tuple[Write, Write]]:
        """Each write since the last call, with the one that would undo it."""
        with self._lock:
            seen, self._seen = self._seen, _copy(self.now)
            return list(_differences([], seen, self._seen))

    def apply(self, writes: list[Write]) -> None:
        with self._lock:
            for write in writes:
                _apply(self.now, write)
                _apply(self._seen, _copy_of(write))


def entries_of(store: Any) -> dict[Any, Any]:
    """A state's top-level keys and values, where the store is in memory."""
    if not is_a(store, "InMemoryStateStore"):
        return {}
    entries = members(store._memory_storage.load_sync().data) or {}
    return members(entries["_data"]) or {} if "_data" in entries else entries


def members(value: Any) -> dict[Any, Any] | None:
    """The parts of a container or of the app's own object. None for anything else."""
    if isinstance(value, dict):
        return {key: held for key, held in value.items() if not is_a(held, "BaseMemory")}
    if isinstance(value, list):
        return dict(enumerate(value))
    cls = type(value)
    is_record = hasattr(cls, "model_fields") or hasattr(cls, "__dataclass_fields__")
    if is_record and (cls.__name__ == "DictState" or is_user_module(cls.__module__)):
        return getattr(value, "__dict__", {}) | _private(value) or None
    return None


def _private(value: object) -> dict[str, Any]:
    return getattr(value, "__pydantic_private__", None) or {}


def _holding(owner: Any, key: Any) -> Any:
    if isinstance(owner, dict | list):
        return owner
    return _private(owner) if key in _private(owner) else vars(owner)


def _copy(value: Any, depth: int = 0) -> Any:
    """Of the structure alone: state may hold an index or a client."""
    parts = members(value) if depth < _MAX_DEPTH else None
    if parts is None:
        return set(value) if type(value) is set else value
    clone = copy.copy(value)
    for key, part in parts.items():
        _holding(clone, key)[key] = _copy(part, depth + 1)
    return clone


def _copy_of(write: Write) -> Write:
    return Write(write.path, _copy(write.value), write.how)


def _differences(path: list[Any], old: Any, new: Any) -> Iterator[tuple[Write, Write]]:
    if old is new:
        return
    before, after = members(old), members(new)
    is_list = isinstance(new, list)
    if before is None or after is None or type(old) is not type(new):
        if not is_same(old, new):
            yield Write(path, new), Write(path, old)
    elif is_list and not is_same(old, new[: len(old)]):
        yield Write(path, new), Write(path, old)
    elif is_list:
        if added := new[len(old) :]:
            yield Write(path, added, "extend"), Write(path, added, "retract")
    else:
        for key in {**before, **after}:
            at = [*path, key]
            if key not in before:
                yield Write(at, after[key]), Write(at, how="delete")
            elif key not in after:
                yield Write(at, how="delete"), Write(at, before[key])
            else:
                yield from _differences(at, before[key], after[key])


def is_same(one: Any, other: Any) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except ValueError:  # arrays
        return False


def _apply(state: Any, write: Write) -> None:
    *way, key = write.path
    for step in way:
        state = _holding(state, step)[step]
    holder = _holding(state, key)
    match write.how:
        case "set":
            holder[key] = write.value
        case "delete":
            holder.pop(key, None)
        case "extend":
            holder[key].extend(write.value)
        case "retract":
            for item in write.value:
                del holder[key][-1 - holder[key][::-1].index(item)]
