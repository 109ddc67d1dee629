"""Seams, made as they are needed, for the app's lasting objects from libraries in C or Rust.

Such an object may keep what it is given in memory, as an index or a buffered writer does, so no
witness sees the write. But a call whose result is thrown away is made only for its effect.
"""

from __future__ import annotations

import sys
from functools import cache, partial
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

from tracemask._source.usercode import is_user_frame, is_user_module
from tracemask._tracing.crossings import is_harmless, unreadable
from tracemask._tracing.hidden_inputs import statements_in
from tracemask._tracing.patching import adapters
from tracemask._tracing.patching.seams import Patches
from tracemask._tracing.places import Places
from tracemask._tracing.runs import open_frame

_HEAP_TYPE = 1 << 9
_DEEPEST_WRAPPING = 2
_ARRAYS = {"numpy", "pandas"}
"""Their objects are part of the app's state, which is put back."""

_sites: dict[tuple[type, str], set[tuple[int, str, int]]] = {}
"""For each method with a seam: the object's id, and the file and line, of each such statement."""
apps_whose_steps_hand_over: set[int] = set()
"""The ids of the apps in which a step has run such a statement, which a thread in C may finish."""


def watch_objects_of(function: Any, patches: Patches) -> None:
    """Put a seam on each method that the function, or a helper, calls only for its effect."""
    patches.scanned.add(function)
    places = Places(items=0)
    places.add(function)
    for code in places.codes:
        for receiver, method, line in statements_in(code):
            for held in places.values_named(receiver):
                _watch(patches, held, method, code, line)


def _watch(patches: Patches, held: object, method: str, code: CodeType, line: int) -> None:
    owner = next((cls for cls in type(held).__mro__ if method in vars(cls)), None)
    if owner is not None and _is_native(held, owner):
        sites = _sites.setdefault((owner, method), set())
        sites.add((id(held), code.co_filename, line))
        patches.wrap_once(owner, method, partial(_call, sites))


def _call(sites: set[tuple[int, str, int]], wrapped: Any, own: Any, args: Any, kwargs: Any) -> Any:
    caller: Any = sys._getframe(1)
    while caller.f_globals.get("__name__", "").startswith(("wrapt", "tracemask")) and caller.f_back:
        caller = caller.f_back
    if is_user_frame(caller) and (id(own), caller.f_code.co_filename, caller.f_lineno) in sites:
        if (frame := open_frame.get()) and frame.records and frame.component.parent:
            apps_whose_steps_hand_over.add(id(frame.run.entry))
        unreadable(f"object {type(own).__name__}")
    return wrapped(*args, **kwargs)


def _is_native(held: object, owner: type) -> bool:
    """Whether it is, or wraps, an object of an extension that no adapter knows.

    `owner` is the class whose method is called. A compiled one may name a module that does not
    exist, or be the base of a class of the app's.
    """
    module = str(type(held).__module__)
    if is_user_module(module):
        module = str(owner.__module__)
        if is_user_module(module) and not _is_of_an_extension(owner):
            return False
    if isinstance(held, type | ModuleType) or is_harmless(module):
        return False
    if module.partition(".")[0] in _known_packages():
        return False
    parts = [held]
    for _ in range(_DEEPEST_WRAPPING):
        owners = (part for part in parts if not isinstance(part, type | ModuleType))
        parts = [*parts, *(each for p in owners for each in getattr(p, "__dict__", {}).values())]
    return any(_is_of_an_extension(cls) for part in parts for cls in type(part).__mro__)


@cache
def _known_packages() -> frozenset[str]:
    """Python's own, those that an adapter has seams in, and those whose objects are put back."""
    seams = (seam for adapter in adapters.adapters().values() for seam in adapter.seams)
    patched = {seam.module.partition(".")[0] for seam in seams}
    return (sys.stdlib_module_names | patched | _ARRAYS) - {"builtins"}


def _is_of_an_extension(cls: type) -> bool:
    """Whether a class is compiled, and not one of Python's own. Rust's may claim to be built in."""
    package = str(cls.__module__).partition(".")[0]
    is_pythons = package in sys.stdlib_module_names and (
        package != "builtins" or not cls.__flags__ & _HEAP_TYPE
    )
    new = vars(cls).get("__new__")  # a class written in Python has none, or a static method
    is_compiled = type(new) is BuiltinFunctionType or not cls.__flags__ & _HEAP_TYPE
    is_swigs = cls.__name__ == "SwigPyObject"  # which cannot be told from a built-in class
    return is_swigs or (is_compiled and not is_pythons and package not in _ARRAYS)
