"""Seeing, and undoing, what a component changed in its input in place."""

from __future__ import annotations

import dataclasses
from collections import deque
from typing import Any

from tracemask.adapter import is_user_module
from tracemask_integrations.langchain.loaded import is_message, is_runnable

_MAX_DEPTH = 12
_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})


def members(value: Any) -> dict[Any, Any] | None:
    """What a container or data object holds, by key, index or attribute. None for the rest."""
    if type(value) in _ATOMS:
        return None
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | set | deque):
        return dict(enumerate(value))
    if callable(value) or is_runnable(value) or not hasattr(value, "__dict__"):
        is_slotted = dataclasses.is_dataclass(value) and not isinstance(value, type)
        fields = dataclasses.fields(value) if is_slotted else None
        return None if fields is None else {f.name: getattr(value, f.name) for f in fields}
    if is_message(value):  # LangGraph fills in ids whenever it meets a message
        return {name: held for name, held in vars(value).items() if name != "id"}
    is_data = hasattr(value, "__pydantic_fields_set__") or dataclasses.is_dataclass(value)
    return dict(vars(value)) if is_data or is_user_module(type(value).__module__) else None


def refill(target: Any, held: dict[Any, Any]) -> None:
    """Make `target` hold what `members` returned."""
    if isinstance(target, dict):
        target.clear()
        target.update(held)
    elif isinstance(target, set):
        target.clear()
        target.update(held.values())
    elif isinstance(target, list | deque):
        target.clear()
        target.extend(held.values())
    elif not isinstance(target, tuple):
        for name in (members(target) or {}).keys() - held.keys():
            object.__delattr__(target, name)
        for name, value in held.items():
            object.__setattr__(target, name, value)


class Snapshot:
    """Holds references, not copies, so it works on values that cannot be copied or compared."""

    __slots__ = ("held", "value")

    def __init__(self, value: Any, around: tuple[int, ...] = ()) -> None:
        self.value = value
        self.held: dict[Any, Snapshot] | None = None
        if type(value) in _ATOMS:
            return
        inside = members(value)
        if inside is not None and len(around) < _MAX_DEPTH and id(value) not in around:
            around = (*around, id(value))
            self.held = {key: Snapshot(member, around) for key, member in inside.items()}

    def is_intact(self) -> bool:
        return self.held is None or (
            self._holds_the_same() and all(inner.is_intact() for inner in self.held.values())
        )

    def _holds_the_same(self) -> bool:
        now, then = members(self.value) or {}, self.held or {}
        return now.keys() == then.keys() and all(now[key] is then[key].value for key in now)

    def equals(self, other: Any) -> bool:
        """Whether `other` is what the value was when the snapshot was taken."""
        if self.held is None and other is self.value:
            return True
        if not self.is_intact():
            return False
        try:
            return other is self.value or bool(
                type(other) is type(self.value) and other == self.value
            )
        except Exception:  # arrays have no single truth value
            return False

    def roll_back(self) -> None:
        if self.held is None:
            return
        if not self._holds_the_same():
            refill(self.value, {key: inner.value for key, inner in self.held.items()})
        for inner in self.held.values():
            inner.roll_back()
