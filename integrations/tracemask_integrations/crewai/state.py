"""What a step changed in a Flow's state, and making such a change again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

_MAX_DEPTH = 8


@dataclass
class Appended:
    items: list[Any]


@dataclass
class Updated:
    members: dict[Any, Any]


def _members(value: Any) -> dict[Any, Any] | None:
    return dict(value) if isinstance(value, dict | BaseModel) else None


class Snapshot:
    """A value, with what its lists, dicts and models held when it was taken."""

    def __init__(self, value: Any, depth: int = 0) -> None:
        self._value = value
        held = dict(enumerate(value)) if isinstance(value, list) else _members(value)
        self._held = {
            key: Snapshot(item, depth + 1)
            for key, item in (held or {}).items()
            if depth < _MAX_DEPTH
        }
        self._size = len(held or ())

    def changes(self, now: Any) -> dict[Any, Any]:
        """The members of a dict or model that differ, each reduced to its new part."""
        return {
            key: self._held[key]._change(value) if key in self._held else value
            for key, value in dict(now).items()
            if key not in self._held or not self._held[key]._equals(value)
        }

    def apply(self, changes: dict[Any, Any], target: Any) -> None:
        for key, change in changes.items():
            before, value = self._held.get(key) or Snapshot(None), change
            current = dict(target).get(key)
            if isinstance(change, Appended):
                value = [*(current or [])[: before._size], *change.items]
            elif isinstance(change, Updated):
                value = {} if current is None else current
                before.apply(change.members, value)
            # Not setattr, since a masked value need not pass a model's validators.
            (target if isinstance(target, dict) else vars(target))[key] = value

    def _change(self, now: Any) -> Any:
        if self._size and type(now) is type(self._value):
            if isinstance(now, list) and len(now) > self._size and self._equals(now[: self._size]):
                return Appended(now[self._size :])
            if (
                now is self._value
                and (members := _members(now))
                and self._held.keys() <= {*members}
            ):
                return Updated(self.changes(now))
        return now

    def _equals(self, now: Any) -> bool:
        if type(now) is not type(self._value):
            return False
        held = dict(enumerate(now)) if isinstance(now, list) else _members(now)
        if held is None:
            return now is self._value or (isinstance(now, str | int | float) and now == self._value)
        return len(held) == self._size and all(
            key in held and before._equals(held[key]) for key, before in self._held.items()
        )
