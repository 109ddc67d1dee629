"""Text that a function reads besides its arguments.

A step may hand its result to a tool through a closure, `self` or a global. The tool's arguments
are then the same with the step masked, and serving the recorded reply would make the step look
dead. Numbers and lists are left out, since those are mostly counters and logs.
"""

from __future__ import annotations

import dis
import inspect
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

_MAX_KEYS = 256


def surroundings(function: Any, instance: object = None) -> dict[str, object]:
    instance = getattr(function, "__self__", None) if instance is None else instance
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function):
        return {}
    read, writes_items = _names_read(function.__code__)
    visible = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            visible[name] = cell.cell_contents
    visible = {name: value for name, value in visible.items() if name in read}
    for owner, held in [("self", instance), *visible.items()]:
        if not (inspect.ismodule(held) or callable(held)) or held is instance:
            attributes = getattr(held, "__dict__", {})
            visible |= {f"{owner}.{name}": attributes[name] for name in read & attributes.keys()}
    found: dict[str, object] = {}
    for name, value in sorted(visible.items()):
        if isinstance(value, str | bool):
            found[name] = value
        elif isinstance(value, dict) and len(value) <= _MAX_KEYS and not writes_items:
            found[name] = {k: v for k, v in list(value.items()) if isinstance(v, str | bool)}
    return found


@lru_cache(maxsize=1024)
def _names_read(code: CodeType) -> tuple[frozenset[str], bool]:
    """The names that the code reads and never assigns, and whether it assigns to any item."""
    instructions = list(dis.get_instructions(code))
    stores = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
    written = {step.argval for step in instructions if step.opname in stores}
    names = frozenset({*code.co_names, *code.co_freevars} - written)
    return names, any(step.opname == "STORE_SUBSCR" for step in instructions)
