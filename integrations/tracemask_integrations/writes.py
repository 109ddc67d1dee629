"""What a step did to a shared state, as writes that can be undone and masked."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tracemask.adapter import Parts, is_user_module
from tracemask_integrations.common import is_gap

_MAX_DEPTH = 8


@dataclass
class Write:
    path: list[Any]
    value: Any = None
    how: Literal["set", "delete", "extend", "retract"] = "set"


PARTS = {f"{__name__}:Write": Parts(content=("value",))}


def members(value: Any) -> dict[Any, Any] | None:
    """The parts of a container or of the app's own object. None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    cls = type(value)
    is_record = hasattr(cls, "model_fields") or hasattr(cls, "__dataclass_fields__")
    is_users = is_record and any(is_user_module(base.__module__) for base in cls.__mro__)
    if hasattr(cls, "__del__"):
        return None  # a snapshot's copy would release what the original holds
    if is_users or cls.__name__ == "DictState":  # LlamaIndex's state, where the app declares none
        return {key: held for each in _namespaces(value) for key, held in each.items()} or None
    return None


def _namespaces(record: object) -> list[dict[str, Any]]:
    names = ("__dict__", "__pydantic_private__", "__pydantic_extra__")
    return [getattr(record, name, None) or {} for name in names]


def _holding(owner: Any, key: Any) -> Any:
    if isinstance(owner, dict | list):
        return owner
    return next((held for held in _namespaces(owner) if key in held), vars(owner))


def snapshot(value: Any, depth: int = 0) -> Any:
    """A copy of the structure alone: state may hold an index or a client."""
    parts = members(value) if depth < _MAX_DEPTH else None
    if parts is None:
        return set(value) if type(value) is set else value
    clone = copy.copy(value)
    for key, part in parts.items():
        _holding(clone, key)[key] = snapshot(part, depth + 1)
    return clone


def differences(old: Any, new: Any) -> list[tuple[Write, Write]]:
    """The writes that lead from one snapshot to another, each with the one that would undo it."""
    return list(_differences([], old, new))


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


def is_same(one: Any, other: Any, depth: int = 0) -> bool:
    """By members, since a snapshot's copy need not equal its original."""
    if one is other or type(one) is not type(other):
        return one is other
    mine, theirs = members(one), members(other)
    if mine is not None and theirs is not None and depth < _MAX_DEPTH:
        return mine.keys() == theirs.keys() and all(
            is_same(held, theirs[key], depth + 1) for key, held in mine.items()
        )
    try:
        return bool(one == other)
    except ValueError:  # arrays
        return False


def filling_gaps(state: Any, writes: list[Write]) -> list[Write]:
    """Those that add to `state`, and take nothing from it."""

    def fills(write: Write) -> bool:
        old = state
        for step in write.path:
            old = (members(old) or {}).get(step)
        return write.how == "extend" or (write.how == "set" and is_gap(old, write.value))

    return list(filter(fills, writes))


def apply(state: Any, write: Write) -> None:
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
            items = holder[key]
            for item in write.value:
                del items[max(n for n, held in enumerate(items) if is_same(held, item))]
