"""A value that was made from an earlier one, reduced to the part that is new."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from tracemask_integrations.common import is_gap
from tracemask_integrations.langchain.messages import messages_in
from tracemask_integrations.langchain.snapshots import Snapshot, members, refill


@dataclass
class Change:
    value: Any
    how: Literal["append", "merge", "replace"]
    in_place: bool = False
    """The component changed the object that it was given."""
    returned: bool = True


def change_from(before: Snapshot, after: Any) -> Change:
    held = before.held or {}
    if isinstance(after, list) and isinstance(before.value, list):
        if len(after) >= len(held) and all(old.equals(after[i]) for i, old in held.items()):
            return Change(after[len(held) :], "append")
    elif isinstance(after, dict) and isinstance(before.value, dict) and held.keys() <= after.keys():
        new = {k: v for k, v in after.items() if k not in held or not held[k].equals(v)}
        return Change(new, "merge")
    return Change(after, "replace")


def new_part(before: Snapshot, after: Any) -> Any:
    """`after` itself, unless it carries on what `before` held."""
    change = change_from(before, after)
    keeps_some = change.how != "replace" and len(change.value) < len(after)
    return change if keeps_some else after


def edit_of(before: Snapshot, *, returned: bool) -> Change:
    return replace(change_from(before, before.value), in_place=True, returned=returned)


def filling_gaps(changes: dict[Any, Any], before: dict[Any, Snapshot]) -> dict[Any, Any]:
    """The changes, by key, that add to what was there and take nothing from it."""

    filling = {}
    for key, change in changes.items():
        old = before.get(key) or Snapshot(None)
        if isinstance(change, Change) and change.how == "merge":
            filling[key] = replace(change, value=filling_gaps(change.value, old.held or {}))
        elif isinstance(change, Change):
            if change.how == "append" or is_gap(old.value, change.value):
                filling[key] = change
        elif is_gap(old.value, change) or messages_in(change):  # a reducer appends messages
            filling[key] = change
    return filling


def applied(change: Any, before: Any) -> Any:
    """The inverse of `new_part` and `edit_of`."""
    if not isinstance(change, Change):
        return change
    after = change.value
    if change.how == "append":
        after = [*(before or ()), *after]
    elif change.how == "merge":
        after = {**(before or {}), **after}
    if not change.in_place or members(before) is None:
        return after
    refill(before, members(after) or {})
    return before
