"""The settings in a live value, read without running the app's code.

A *record* is an instance of one of the app's own classes, or a namespace. In names, *user* means
defined by the app, and not by a library.
"""

from __future__ import annotations

import datetime
import enum
import inspect
import os
import re
import sys
from argparse import Namespace
from collections import ChainMap, UserDict, deque
from collections.abc import Mapping
from configparser import RawConfigParser, SectionProxy
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from string import Template
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from uuid import UUID

from tracemask._source.usercode import is_user_module
from tracemask._tracing.reach.origins import class_sites
from tracemask._tracing.reach.syntax import digest, portable
from tracemask_collector.secrets.rules import is_secret_setting
from tracemask_collector.secrets.vault import VAULT

MISSING: Any = object()
MAPPINGS = (dict, MappingProxyType, ChainMap, UserDict, RawConfigParser, SectionProxy)

_MAX_ITEMS = 200_000
_MAX_DEPTH = 24
_NUMBERS = (int, float, complex, type(None))
_PRINTED = (Decimal, Fraction, range, datetime.date, datetime.time, datetime.timedelta, UUID)
_NAMESPACES = (SimpleNamespace, Namespace)
_WRAPPED = ("__wrapped__", "__func__", "func", "fget", "fset")


def has_type(value: object, *classes: Any) -> bool:
    """Whether the real type of `value` is one of `classes`, or a subclass.

    Unlike `isinstance`, it does not believe a proxy, nor make a lazy one load.
    """
    return issubclass(type(value), classes)


def is_user_class(cls: type) -> bool:
    return bool(user_bases(cls))


def user_bases(cls: type) -> list[type]:
    """Those of the class and its bases that the app defines. A C type may name no real module."""
    return [
        base
        for base in cls.__mro__
        if type(module := base.__module__) is str
        and is_user_module(module)
        and (module in sys.modules or any(map(is_user_function, vars(base).values())))
    ]


def is_user_function(value: object) -> bool:
    """Whether `value` is a function that the app defines.

    It goes by the globals, since a library's wrapper may have taken the name of the app's module.
    """
    return type(value) is FunctionType and is_user_module(
        value.__globals__.get("__name__") or "builtins"
    )


def is_record(value: object) -> bool:
    """Whether `value` is an object whose attributes the app names: of its class, or a namespace."""
    if has_type(value, type, enum.Enum, ModuleType):
        return False
    return is_user_class(type(value)) or type(value) in _NAMESPACES


def is_secret(name: object, value: object) -> bool:
    """Whether a setting is a credential, by its name or its value, to leave out of digests."""
    is_known = type(value) is str and VAULT.hide(value) != value and " " not in value
    return is_secret_setting(name, value) or (is_known and portable(str(value)) == value)


def is_secret_name(name: str) -> bool:
    """Whether an API key would count as a secret under this name.

    This is for a variable that may be unset, or a file that may hold more than the key.
    """
    return is_secret_setting(name, "a1" * 16)


def attributes_of(value: object) -> dict[str, Any]:
    """Return the attributes that the object itself holds, in its dicts, slots or tuple fields."""
    found: dict[str, Any] = {}
    for space in ("__dict__", "__pydantic_extra__", "__pydantic_private__"):
        with suppress(AttributeError, TypeError):
            found.update(object.__getattribute__(value, space))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    if has_type(value, tuple):
        found.update(zip(getattr(type(value), "_fields", ()), value, strict=False))  # type: ignore[call-overload]
    return found


def fields_of(record: object) -> dict[str, Any]:
    """Return a record's attributes, without a library base's own and what a property has cached."""
    cls = type(record)
    own = user_bases(cls)
    declared = {name for site in class_sites(cls) for name in site.scope.bindings}
    declared.update(name for base in own for name in getattr(base, "__annotations__", ()))
    has_library_state = any(
        "__init__" in vars(base) for base in cls.__mro__[:-1] if own and base not in own
    )
    return {
        name: held
        for name, held in sorted(attributes_of(record).items())
        if (name in declared or not has_library_state)
        and not is_computed(inspect.getattr_static(cls, name, None))
    }


def is_computed(class_attribute: object) -> bool:
    """Whether a class's attribute is a method or a property, and not stored data."""
    return bool(wrapped_by(class_attribute)) or type(class_attribute) is FunctionType


def wrapped_by(wrapper: object) -> list[object]:
    """What a library's decorator, `partial` or descriptor calls."""
    cls = type(wrapper)
    if not (callable(wrapper) or hasattr(cls, "__get__")) or has_type(wrapper, type):
        return []
    if is_user_function(wrapper) or is_user_class(cls):
        return []
    found = []
    for name in _WRAPPED:
        with suppress(AttributeError):
            found.append(object.__getattribute__(wrapper, name))
    if cls is FunctionType:
        cells = [held for _, held in closure_of(wrapper) if is_user_function(held)]  # type: ignore[arg-type]
        found += [*cells, *vars(wrapper).get("registry", {}).values()]
    return list({id(each): each for each in found if callable(each)}.values())


def wraps_user_function(value: object, depth: int = 0) -> bool:
    """Whether `value` is one of the app's functions, bare or under a library's wrappers."""
    inner = wrapped_by(value) if depth < _MAX_DEPTH else []
    return is_user_function(value) or any(wraps_user_function(each, depth + 1) for each in inner)


def defaults_of(function: FunctionType) -> list[tuple[str, object]]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return [*positional, *(function.__kwdefaults__ or {}).items()]


def closure_of(function: FunctionType) -> list[tuple[str, object]]:
    found = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found.append((name, cell.cell_contents))
    return found


class Contents:
    """A digest of a value, the same in any process, and what else was found inside it."""

    def __init__(self, value: object) -> None:
        self.code: dict[int, object] = {}
        """The app's functions, classes and modules, by id."""
        self.mutable: dict[int, object] = {}
        """The containers and records, by id."""
        self.is_whole = True
        """False if the digest leaves out a part, such as a client or a path on this machine."""
        self.size = 0
        try:
            self.digest = digest(self._text(value, ()))
        except Exception:  # it raises at a look, or another thread is changing it
            self.digest = digest(self._left_out())

    def _text(self, value: Any, around: tuple[int, ...]) -> str:
        self.size += 1
        if type(value) in _NUMBERS or type(value) in (bool, bytes):
            return hex(value) if type(value) is int else repr(value)
        if type(value) is str or has_type(value, PurePath):
            return self._of_text(str(value))
        if id(value) in around:
            return "cycle"
        if self.size > _MAX_ITEMS or len(around) > _MAX_DEPTH:
            return self._left_out()
        inner = partial(self._text, around=(*around, id(value)))
        cls = type(value)
        if has_type(value, type, ModuleType) or is_user_function(value):
            self.code[id(value)] = value
            return "module" if has_type(value, ModuleType) else str(value.__qualname__)
        if is_user_class(cls):
            self.code[id(cls)] = cls
        if has_type(value, enum.Enum):
            return f"{value.name}={inner(value.value)}"
        if has_type(value, *_PRINTED, *_NUMBERS):
            return str(value)
        if has_type(value, re.Pattern):
            return inner((value.pattern, int(value.flags)))
        if has_type(value, Template):
            return inner(value.template)
        if has_type(value, set, frozenset):
            self.mutable[id(value)] = value
            return f"{{{','.join(sorted(map(inner, list(value))))}}}"
        if has_type(value, list, tuple, deque):
            self.mutable[id(value)] = value
            return f"[{','.join(map(inner, islice(value, _MAX_ITEMS)))}]"
        if has_type(value, *MAPPINGS) or is_record(value):
            self.mutable[id(value)] = value
            members: Mapping[Any, Any] = value if has_type(value, *MAPPINGS) else fields_of(value)
            pairs = [(k, v) for k, v in list(members.items()) if not is_secret(k, v)]
            name = cls.__name__ if is_record(value) else ""
            return f"{name}({','.join(f'{inner(k)}:{inner(v)}' for k, v in pairs)})"
        return self._of_library_object(value, inner)

    def _of_library_object(self, value: Any, inner: partial[str]) -> str:
        if has_type(value, partial):
            return inner((value.func, value.args, value.keywords))
        if type(value) is MethodType:
            return inner((value.__func__, value.__self__))
        if wrapped := wrapped_by(value):
            return ",".join(map(inner, wrapped))
        if type(value) in (FunctionType, BuiltinFunctionType) and "<" not in value.__qualname__:
            owner = getattr(value, "__self__", None)
            is_bound = owner is not None and not has_type(owner, type, ModuleType)
            return f"{value.__name__}{inner(owner) if is_bound else ''}"
        if hasattr(type(value), "__array__"):
            self.mutable[id(value)] = value
            with suppress(Exception):  # it may be on another device
                if value.size <= _MAX_ITEMS:
                    return inner(value.__array__().tolist())
        return self._left_out()

    def _of_text(self, text: str) -> str:
        path = text.partition(":///")[2] if ":///" in text else text
        if os.path.isabs(path) and path[1:] and os.path.isdir(Path(*Path(path).parts[:2])):  # noqa: PTH112, PTH117
            return self._left_out()
        return ascii(portable(text))

    def _left_out(self) -> str:
        self.is_whole = False
        return "?"
