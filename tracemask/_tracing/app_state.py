"""The app's state in memory: what has changed in the places that it can reach, and undoing that."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable
from types import CellType
from typing import Any

from tracemask._tracing.places import ATOMS, MISSING, MUTABLE, Places, differs, refill, value_of
from tracemask._values.encoding import is_model


class AppState:
    """A shallow copy of each of some places."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._arrays: dict[int, Any] = {}
        self.left: set[Hashable] = set()
        """The keys of the places that are not to be put back, such as those a real call changed."""

    def add(self, *roots: object) -> None:
        """Copy what these functions and values reach, unless it has been copied before."""
        self.places.add(*roots)
        for key in self.places.arrays.keys() - self._arrays.keys():
            self._arrays[key] = self.places.arrays[key].copy()

    def changed(self) -> set[Hashable]:
        """The keys of the places that differ. An object made on first use is no change."""
        places, found = self.places, set[Hashable]()
        for key, (holder, name, was) in list(places.variables.items()):
            now = value_of(holder, name)
            if now is not was and not ((was is None or was is MISSING) and not _is_data(now)):
                found.add(key)
        for key, (container, items) in list(places.containers.items()):
            if differs(container, items):
                found.add(key)
        arrays = list(self._arrays.items())
        found.update(key for key, was in arrays if not _is_same_array(places.arrays[key], was))
        return found - self.left

    def calling_out(self) -> Callable[[], None]:
        """Note that a real call begins. Call the result when it has returned.

        What changes meanwhile is another's doing, as when a server in this process logs the
        request, unless the app's code is seen to change it.
        """
        before = self.changed()
        return lambda: self.left.update(self.changed() - before - self.places.changed_by_name)

    def restore(self, keys: Collection[Hashable]) -> None:
        """Put these places back as they were."""
        for key, (holder, name, was) in list(self.places.variables.items()):
            if key in keys:
                _set(holder, name, was)
        for key, (container, items) in list(self.places.containers.items()):
            if key in keys:
                refill(container, items)
        for key, was in list(self._arrays.items()):
            if key in keys:
                _refill_array(self.places.arrays[key], was)


def _is_numpys(array: Any) -> bool:
    return not hasattr(type(array), "equals")


def _is_same_array(array: Any, was: Any) -> bool:
    if _is_numpys(array):
        return bool(array.shape == was.shape and array.tobytes() == was.tobytes())
    try:
        return bool(array.equals(was))
    except Exception:  # a cell may hold anything
        return False


def _refill_array(array: Any, was: Any) -> None:
    if _is_numpys(array):
        array[...] = was
    else:
        array.__setstate__(was.__getstate__())


def _set(holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, CellType):
        if value is not MISSING:
            holder.cell_contents = value
    elif value is MISSING:
        holder.pop(name, None)
    else:
        holder[name] = value


def _is_data(value: object) -> bool:
    cls = type(value)
    is_plain = cls in ATOMS or issubclass(cls, (*MUTABLE, tuple))
    return is_plain or dataclasses.is_dataclass(cls) or is_model(cls)
