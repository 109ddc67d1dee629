"""The places in memory that the app's code can change: variables, containers and arrays.

They are found by following the names in a function's code, so data that no function names, such as
a scripted model's log, is in none of them.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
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

MISSING: Any = object()
ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
MUTABLE = (dict, list, set, deque, bytearray)
_PER_CONTAINER = 16
"""A container costs about as much to copy as this many items."""
_ADDERS = ("append", "extend", "add", "put")

component_kinds: weakref.WeakKeyDictionary[FunctionType, str] = weakref.WeakKeyDictionary()
"""The functions that `@component` has wrapped."""


class Places:
    """The places that some functions can reach.

    A variable's key is its holder's id with its name. A container's or an array's is its id.
    """

    def __init__(
        self, skips: Iterable[str] = (), *, items: int = 4000, library: str | None = None
    ) -> None:
        """`skips`: the kinds of component that are not followed.

        `items`: how many to follow, nearest first, beyond the containers that are changed by name.
        `library`: a package to follow like the app's own code. With one, even "", the public
        containers of any library's objects count too.
        """
        self._skips, self._items_left, self._library = set(skips), items, library
        self.variables: dict[Hashable, tuple[Any, str, Any]] = {}
        """Each with its holder, its name, and its value when it was found."""
        self.containers: dict[int, tuple[Any, list[Any]]] = {}
        """Each with its items when it was found."""
        self.arrays: dict[int, Any] = {}
        """Those that the code is seen to change."""
        self.codes: set[CodeType] = set()
        """Those of the functions that were followed."""
        self.is_whole = True
        self._seen: dict[int, object] = {}
        self._waiting: deque[tuple[Any, bool]] = deque()
        self._namespaces: list[Mapping[str, Any]] = []
        """Those of the app's objects, classes and modules."""
        self._classes: set[object] = set()
        self._scanned = (0, 0)
        self._names: set[str] = set()
        self._changed_names: set[str] = set()
        self._changed_in_place: set[str] = set()

    def add(self, *roots: object) -> None:
        """Find what these functions and values reach."""
        self._waiting += [(r, isinstance(r, MUTABLE)) for r in roots if id(r) not in self._seen]
        self._walk()

    def add_running(self, code: CodeType, globals: dict[str, Any], locals: Iterable[Any]) -> None:
        """As `add`, for a function that is running."""
        self._read(code, globals)
        self.add(*locals)

    @property
    def keys(self) -> set[Hashable]:
        return {*self.variables, *self.containers}

    @property
    def changed_by_name(self) -> set[Hashable]:
        """The keys of those that the code is seen to assign, or to change in place."""
        changed: set[Hashable] = set(self.arrays)
        for key, (_, name, value) in list(self.variables.items()):
            if name in self._changed_names:
                changed.add(id(value) if name in self._changed_in_place else key)
        methods = (each for each in list(self._seen.values()) if type(each) is BuiltinMethodType)
        return changed | {id(m.__self__) for m in methods if m.__name__.startswith(_ADDERS)}

    def values_named(self, name: str) -> list[Any]:
        return [value for _, own, value in self.variables.values() if own == name]

    def instances_of(self, *classes: type) -> set[Hashable]:
        """The keys of the objects within reach that are of these classes."""
        return {key for key, each in self._seen.items() if issubclass(type(each), classes)}

    def follows(self, module: str) -> bool:
        """Whether the code and the objects of this module are followed."""
        return is_user_module(module) or module.partition(".")[0] == self._library

    def _walk(self) -> None:
        while self._waiting:
            while self._waiting:
                value, is_near = self._waiting.popleft()
                if type(value) not in ATOMS and (key := id(value)) not in self._seen:
                    self._seen[key] = value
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
        elif issubclass(cls, (*MUTABLE, tuple, frozenset)):
            self._visit_container(value, is_near)
        elif found := namespaces(value, is_instance=False, is_own=self.follows):
            if self._can_afford(1, is_near):
                is_known = cls in self._classes and cls is not type
                self._namespaces += found[-1:] if is_known else found
                if is_model(cls):
                    self._namespaces += filter(None, [getattr(value, "__pydantic_private__", None)])
                self._classes.add(cls)
        elif cls.__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(cls, "__array__"):
            # Such as a DataFrame, which may be changed through an attribute like `loc`.
            indexers = (getattr(cls, name, None) for name in self._changed_names)
            is_changed = is_near or any(isinstance(each, property) for each in indexers)
            is_writable = getattr(value.flags, "writeable", True) if hasattr(cls, "flags") else True
            if is_changed and is_writable and getattr(value, "_mmap", None) is None and value.ndim:
                self.arrays[id(value)] = value
        elif cls is not ModuleType:
            with suppress(Exception):  # a library's object may raise at any look
                self._waiting.append((getattr(value, "__wrapped__", None), True))
                own = vars(value).items() if self._library is not None and cls is not type else ()
                for name, held in list(own):
                    if issubclass(type(held), MUTABLE) and not name.startswith("_"):
                        self.containers.setdefault(id(held), (held, items_of(held)))

    def _visit_function(self, function: FunctionType) -> None:
        if component_kinds.get(function) in self._skips and len(self._seen) > 1:
            return
        self._waiting.append((getattr(function, "__wrapped__", None), True))
        if self.follows(function.__globals__.get("__name__", "")):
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
        if (key := (id(holder), name)) not in self.variables:
            value = value_of(holder, name)
            if isinstance(holder, dict | CellType):  # a class's own attributes are only followed
                self.variables[key] = (holder, name, value)
            self._waiting.append((value, name in self._changed_names))

    def _visit_container(self, container: Any, is_near: bool) -> None:
        is_whole = self._can_afford(len(container), is_near=False)
        items = items_of(container) if is_whole or is_near else None
        if items is not None and isinstance(container, MUTABLE):
            self.containers[id(container)] = (container, items)
        if items and is_whole:
            self._waiting += ((each, False) for each in items if type(each) not in ATOMS)

    def _can_afford(self, items: int, is_near: bool) -> bool:
        if items > self._items_left and not is_near:
            self.is_whole = False
            return False
        self._items_left -= items + _PER_CONTAINER
        return True


def items_of(container: Any) -> list[Any]:
    """A container's items, and for a dict, its keys and then its values. No app's code runs."""
    if isinstance(container, dict):
        plain = dict(dict.items(container))
        return [*plain, *plain.values()]
    return list(container)


def differs(container: Any, items: list[Any]) -> bool:
    """Whether a container no longer holds the very objects that `items_of` gave."""
    now = items_of(container)
    return len(now) != len(items) or not all(map(is_, now, items))


def refill(container: Any, items: list[Any]) -> None:
    """Make a container hold again what `items_of` gave."""
    container.clear()
    if isinstance(container, dict):
        half = len(items) // 2
        for key, value in zip(items[:half], items[half:], strict=True):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


def value_of(holder: Mapping[str, Any] | CellType, name: str) -> Any:
    if not isinstance(holder, CellType):
        return holder.get(name, MISSING)
    try:
        return holder.cell_contents
    except ValueError:
        return MISSING
