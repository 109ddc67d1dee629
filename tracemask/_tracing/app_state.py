"""The app's state in memory: the variables and containers that its code can change.

It is found by following the names in a function's code, so data that no function names, such as
a scripted model's log, is no part of it.
"""

from __future__ import annotations

import copy
import dataclasses
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import is_
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tracemask._source.usercode import is_user_module
from tracemask._tracing.hidden_inputs import (
    names_changed_by,
    names_changed_in_place_by,
    names_read_by,
    namespaces,
)
from tracemask._values.encoding import is_model

_PER_CONTAINER = 16
"""A container costs about as much to copy as this many items."""
_MISSING: Any = object()
_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_ADDERS = ("append", "extend", "add", "put")
_MUTABLE = (dict, list, set, deque, bytearray)

component_kinds: weakref.WeakKeyDictionary[FunctionType, str] = weakref.WeakKeyDictionary()
"""The functions that `@component` has wrapped."""


class AppState:
    """A shallow copy of each variable and container that some functions can reach."""

    def __init__(
        self, skips: Iterable[str] = (), *, items: int = 4000, in_libraries: bool = False
    ) -> None:
        """`skips`: the kinds of component that are not followed.

        `items`: how many to copy, nearest first, beyond the containers that are changed by name.
        `in_libraries`: the public containers of a library's objects count too.
        """
        self._skips, self._in_libraries = set(skips), in_libraries
        self._seen: dict[int, object] = {}
        self._variables: dict[Hashable, tuple[Any, str, Any]] = {}
        self._copies: dict[int, tuple[Any, list[Any]]] = {}
        self._namespaces: list[Mapping[str, Any]] = []
        """Those of the app's objects, classes and modules."""
        self._classes: set[object] = set()
        self._scanned = (0, 0)
        self._left: set[Hashable] = set()
        self._arrays: list[tuple[Any, Any]] = []
        """Those that the code is seen to change, with their copies. They are never compared."""
        self._names: set[str] = set()
        self._changed_names: set[str] = set()
        self._changed_in_place: set[str] = set()
        self._items_left = items
        self.is_whole = True
        self.codes: set[CodeType] = set()
        """Those of the app's functions that were followed."""
        self._waiting: deque[tuple[Any, bool]] = deque()

    def add(self, *roots: object) -> None:
        """Copy what these functions and values reach, unless it has been copied before."""
        self._waiting += [(r, isinstance(r, _MUTABLE)) for r in roots if id(r) not in self._seen]
        self._walk()

    def add_running(self, code: CodeType, globals: dict[str, Any], locals: Iterable[Any]) -> None:
        """As `add`, for a function that is running."""
        self._read(code, globals)
        self.add(*locals)

    @property
    def places(self) -> set[Hashable]:
        """A key for each variable and container."""
        return {*self._variables, *self._copies}

    @property
    def places_changed_by_name(self) -> set[Hashable]:
        """The keys of those that the code is seen to assign, or to change in place."""
        changed: set[Hashable] = set()
        for key, (_, name, value) in list(self._variables.items()):
            if name in self._changed_names:
                changed.add(id(value) if name in self._changed_in_place else key)
        methods = (each for each in list(self._seen.values()) if type(each) is BuiltinMethodType)
        return changed | {id(m.__self__) for m in methods if m.__name__.startswith(_ADDERS)}

    def values_named(self, name: str) -> list[Any]:
        return [value for _, own, value in self._variables.values() if own == name]

    def instances_of(self, *classes: type) -> set[Hashable]:
        """The keys of the objects within reach that are of these classes."""
        return {key for key, each in self._seen.items() if issubclass(type(each), classes)}

    def is_changed(self) -> bool:
        return (
            bool(self._arrays) or any(self._changed_variables()) or any(self._changed_containers())
        )

    def calling_out(self) -> Callable[[], None]:
        """Note that a real call begins. Call the result when it has returned.

        What changes meanwhile is another's doing, as when a server in this process logs the
        request, unless the app's code is seen to change it.
        """
        before = self._changed_places()
        return lambda: self._left.update(
            self._changed_places() - before - self.places_changed_by_name
        )

    def _changed_places(self) -> set[Hashable]:
        variables = ((id(holder), name) for holder, name, _ in self._changed_variables())
        return {*variables, *(id(container) for container, _ in self._changed_containers())}

    def restore(self) -> None:
        """Undo every change but the making of an object on first use, such as a client."""
        for holder, name, was in list(self._changed_variables()):
            _set(holder, name, was)
        for array, was in self._arrays:
            if type(array).__module__.startswith("numpy"):
                array[...] = was
            else:
                array.__setstate__(was.__getstate__())
        for container, items in list(self._changed_containers()):
            container.clear()
            if isinstance(container, dict):
                for key, value in zip(
                    items[: len(items) // 2], items[len(items) // 2 :], strict=True
                ):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(items)

    def _changed_variables(self) -> Iterable[tuple[Any, str, Any]]:
        for key, (holder, name, was) in list(self._variables.items()):
            now = was if key in self._left else _get(holder, name)
            if now is not was and not ((was is None or was is _MISSING) and not _is_data(now)):
                yield holder, name, was

    def _changed_containers(self) -> Iterable[tuple[Any, list[Any]]]:
        for key, (container, was) in list(self._copies.items()):
            now = was if key in self._left else _items(container)
            if len(now) != len(was) or not all(map(is_, now, was)):
                yield container, was

    def _walk(self) -> None:
        while self._waiting:
            while self._waiting:
                value, is_near = self._waiting.popleft()
                if type(value) not in _ATOMS and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(value, is_near)
            # A method that has just been found may name more attributes of an earlier object.
            names, done = self._scanned
            self._scanned = len(self._names), len(self._namespaces)
            for namespace in self._namespaces[done if names == len(self._names) else 0 :]:
                assigned = self._changed_names if isinstance(namespace, dict) else ()
                for name in self._names.intersection(namespace).union(assigned):
                    self._note(namespace, name)

    def _visit(self, value: Any, is_near: bool) -> None:
        cls = type(value)
        if cls is FunctionType:
            self._visit_function(value)
        elif cls is MethodType:
            self._waiting += [(value.__func__, True), (value.__self__, True)]
        elif cls is BuiltinMethodType:  # such as a list's `append`
            self._waiting.append((value.__self__, True))
        elif cls is partial:
            self._waiting += ((each, True) for each in (value.func, *value.args, value.keywords))
        elif cls is property:
            self._waiting += [(value.fget, True), (value.fset, True)]
        elif issubclass(cls, (*_MUTABLE, tuple, frozenset)):
            self._visit_container(value, is_near)
        elif found := namespaces(value, is_instance=False):
            if self._can_afford(1, is_near):
                is_known = cls in self._classes and cls is not type
                self._namespaces += found[-1:] if is_known else found
                self._classes.add(cls)
        elif cls.__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(cls, "__array__"):
            # Such as a DataFrame, which may be changed through an attribute like `loc`.
            indexers = (getattr(cls, name, None) for name in self._changed_names)
            is_changed = is_near or any(isinstance(each, property) for each in indexers)
            is_writable = getattr(value.flags, "writeable", True) if hasattr(cls, "flags") else True
            if is_changed and is_writable and getattr(value, "_mmap", None) is None and value.ndim:
                self._arrays.append((value, copy.deepcopy(value)))
        elif cls is not ModuleType:
            with suppress(Exception):  # a library's object may raise at any look
                self._waiting.append((getattr(value, "__wrapped__", None), True))
                own = vars(value).items() if self._in_libraries and cls is not type else ()
                for name, held in list(own):
                    if issubclass(type(held), _MUTABLE) and not name.startswith("_"):
                        self._copies.setdefault(id(held), (held, _items(held)))

    def _visit_function(self, function: FunctionType) -> None:
        if component_kinds.get(function) in self._skips and len(self._seen) > 1:
            return
        self._waiting.append((getattr(function, "__wrapped__", None), True))
        if is_user_module(function.__globals__.get("__name__", "")):
            self._read(function.__code__, function.__globals__)
            for name, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            ):
                self._note(cell, name)
            self._waiting += ((each, True) for each in function.__defaults__ or ())

    def _read(self, code: CodeType, globals: dict[str, Any]) -> None:
        names, changed = names_read_by(code), names_changed_by(code)
        self.codes.add(code)
        self._names |= names
        self._changed_names |= changed
        self._changed_in_place |= names_changed_in_place_by(code)
        for name in names:
            if name in globals or name in changed:
                self._note(globals, name)

    def _note(self, holder: Any, name: str) -> None:
        if (key := (id(holder), name)) not in self._variables:
            value = _get(holder, name)
            if isinstance(holder, dict | CellType):  # a class's own attributes are only followed
                self._variables[key] = (holder, name, value)
            self._waiting.append((value, name in self._changed_names))

    def _visit_container(self, container: Any, is_near: bool) -> None:
        is_whole = self._can_afford(len(container), is_near=False)
        items = _items(container) if is_whole or is_near else None
        if items is not None and isinstance(container, _MUTABLE):
            self._copies[id(container)] = (container, items)
        if items and is_whole:
            self._waiting += ((each, False) for each in items if type(each) not in _ATOMS)

    def _can_afford(self, items: int, is_near: bool) -> bool:
        if items > self._items_left and not is_near:
            self.is_whole = False
            return False
        self._items_left -= items + _PER_CONTAINER
        return True


def _items(container: Any) -> list[Any]:
    """A container's items, and for a dict, its keys and then its values. No app's code runs."""
    if isinstance(container, dict):
        plain = dict(dict.items(container))
        return [*plain, *plain.values()]
    return list(container)


def _get(holder: Mapping[str, Any] | CellType, name: str) -> Any:
    if not isinstance(holder, CellType):
        return holder.get(name, _MISSING)
    try:
        return holder.cell_contents
    except ValueError:
        return _MISSING


def _set(holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, CellType):
        if value is not _MISSING:
            holder.cell_contents = value
    elif value is _MISSING:
        holder.pop(name, None)
    else:
        holder[name] = value


def _is_data(value: object) -> bool:
    cls = type(value)
    is_plain = cls in _ATOMS or issubclass(cls, (*_MUTABLE, tuple))
    return is_plain or dataclasses.is_dataclass(cls) or is_model(cls)
