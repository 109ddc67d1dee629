"""A function's hidden inputs: what it reads besides its arguments.

A step may hand its result to a tool through a closure, `self` or a global. The tool's arguments are
then the same with the step masked, and serving the recorded reply would make the step look dead.
What the function itself writes is left out, since that is mostly counters, logs and caches.
"""

from __future__ import annotations

import dataclasses
import dis
import enum
import hashlib
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice, pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tracemask._source.usercode import is_user_module
from tracemask._values.encoding import is_model
from tracemask_collector.secrets.digests import is_guessable
from tracemask_collector.secrets.rules import is_secret_setting
from tracemask_collector.secrets.vault import VAULT

_MAX_FUNCTIONS = 16
_MAX_VALUES = 1_000
_MAX_DEPTH = 4

_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF")
_CONSTANTS = ("LOAD_CONST", "LOAD_COMMON_CONSTANT")
_MUTATORS = ("append", "appendleft", "extend", "insert", "add", "update", "setdefault")
_CONSUMERS = ("pop", "popleft")
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_DATA = (str, int, float, enum.Enum, *_CONTAINERS)


class _Names(NamedTuple):
    """The names and string constants in a function's bytecode, grouped by how it uses them."""

    read: frozenset[str]
    written: frozenset[str]
    """Variables, attributes and constant keys that are assigned."""
    changed: frozenset[str]
    """Containers that are changed in place."""
    constants: frozenset[str]


def reachable(function: Any, instance: object = None) -> list[object]:
    """List the values that `function` or its helpers name, such as globals and attributes.

    An adapter picks its framework's objects from them.
    """
    return [value for _, value in sorted(_explore(function, instance)[1].items())]


def written_dicts(function: Any) -> list[dict[Any, Any]]:
    """The dicts that `function` or its helpers add to."""
    functions, visible = _explore(function, None)
    changed = {name for each in functions for name in _names_in(each.__code__).changed}
    return [
        value
        for path, value in visible.items()
        if isinstance(value, dict)
        and (path.rpartition(".")[2] in changed or isinstance(value, defaultdict))
    ]


def names_read_by(code: CodeType) -> frozenset[str]:
    """The globals and attributes that the code names."""
    return _names_in(code).read


def texts_in(code: CodeType) -> frozenset[str]:
    """The string constants that the code loads."""
    return _names_in(code).constants


def names_changed_in_place_by(code: CodeType) -> frozenset[str]:
    return _names_in(code).changed


@lru_cache(maxsize=1024)
def names_changed_by(code: CodeType) -> frozenset[str]:
    """The variables and attributes that the code assigns, or changes in place."""
    names = _names_in(code)
    return names.written | names.changed


def _explore(function: Any, instance: object) -> tuple[list[FunctionType], dict[str, object]]:
    """The function with the app's helpers that it calls, and what they can see, by path."""
    instance = getattr(function, "__self__", None) if instance is None else instance
    entry = _plain_function(function)
    functions = [entry] if entry else []
    visible: dict[str, object] = {}
    for current in functions:
        for name, value in _reachable(current, instance):
            visible[name] = value
            helper = _plain_function(value)
            is_new = helper not in functions and len(functions) < _MAX_FUNCTIONS
            if helper and is_new and is_user_module(helper.__module__):
                functions.append(helper)
    return functions, visible


def hidden_inputs(function: Any, instance: object = None) -> dict[str, object]:
    """Return a snapshot of the plain data that a function reads besides its arguments.

    The keys are paths, such as `self.notes`.
    """
    functions, visible = _explore(function, instance)
    if not functions:
        return {}
    names = _merged(*(_names_in(each.__code__) for each in functions))
    found: dict[str, object] = {}
    for path, value in sorted(visible.items()):
        name = path.rpartition(".")[2]
        if name in names.written or not isinstance(value, _DATA):
            continue
        if name not in names.changed:
            found[path] = _Snapshot().of(_unguessable(name, value))
        elif isinstance(value, dict):
            keys = sorted((names.constants - names.written - names.changed) & value.keys())
            found[path] = _Snapshot().of({key: value[key] for key in keys})
    return found


def _unguessable(name: object, value: object) -> object:
    """Return a setting, or the stand-in of a secret that a context's digest would give away."""
    if type(value) is str and is_secret_setting(name, value) and is_guessable(value):
        return VAULT.stand_in(value)
    return value


def context_digest(context: str, salt: str) -> str:
    """Return a digest of a call's hidden inputs, or "" if there are none.

    It is short and salted, since they may hold a credential.
    """
    if context in ("{}", "null"):
        return ""
    return hashlib.sha256((salt + context).encode(errors="replace")).hexdigest()[:8]


def _plain_function(value: object) -> FunctionType | None:
    """Return the Python function under a method, property or decorator, if there is one."""
    if isinstance(value, property):
        value = value.fget
    if not inspect.isroutine(value):
        return None
    function = inspect.unwrap(getattr(value, "__func__", value))
    return function if isinstance(function, FunctionType) else None


def _reachable(function: FunctionType, instance: object) -> Iterator[tuple[str, object]]:
    """The globals and closure variables that `function` names, and the attributes it names."""
    read = _names_in(function.__code__).read
    level = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            level[name] = cell.cell_contents
    if instance is not None:
        level["self"] = instance
    for _ in range(_MAX_DEPTH):
        yield from sorted(level.items())
        level = {
            f"{owner}.{name}": attributes[name]
            for owner, held in level.items()
            for attributes in namespaces(held, is_instance=held is instance)
            for name in read & attributes.keys()
        }


def namespaces(
    held: object, *, is_instance: bool, is_own: Callable[[str], bool] = is_user_module
) -> list[Mapping[str, object]]:
    """Where the attributes of one of the app's own objects are, the overriding ones last."""
    cls: Any = held if issubclass(type(held), type) else type(held)
    if type(held) is ModuleType:
        return [vars(held)] if is_own(held.__name__) else []
    bases = [base for base in reversed(inspect.getmro(cls)) if is_own(base.__module__)]
    if not (bases or is_instance or cls.__name__ in ("SimpleNamespace", "Namespace", "_local")):
        return []
    return [*map(vars, bases), getattr(held, "__dict__", {})]


class _Snapshot:
    """A copier of the plain data in a value. It stops at a limit, since it runs at every call."""

    def __init__(self) -> None:
        self._left = _MAX_VALUES

    def of(self, value: Any, depth: int = 0) -> object:
        """Return a copy of the value's plain data as nested lists, with None for anything else."""
        self._left -= 1
        if isinstance(value, str | int | float | enum.Enum):
            return value
        if dataclasses.is_dataclass(type(value)) or is_model(type(value)):
            value = getattr(value, "__dict__", {})
        if depth >= _MAX_DEPTH or not isinstance(value, _CONTAINERS):
            return None
        items: Iterable[Any] = value
        if isinstance(value, dict):
            items = ((key, _unguessable(key, item)) for key, item in value.items())
        if isinstance(value, set | frozenset):
            items = sorted(filter(lambda item: isinstance(item, str | int), value), key=str)
        below = depth + (not isinstance(value, dict))  # a dict's pairs are a level of their own
        taken = list(islice(items, max(self._left, 0)))
        return [len(value), *(self.of(item, below) for item in taken if self._left > 0)]


@lru_cache(maxsize=1024)
def _merged(*all_names: _Names) -> _Names:
    return _Names(*(frozenset().union(*sets) for sets in zip(*all_names, strict=True)))


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> _Names:
    """Collect the names that some bytecode and its nested functions read, assign and change."""
    steps = list(dis.get_instructions(code))
    written = {step.argval for step in steps if step.opname in _STORES}
    changed: set[str] = set()
    for index, step in enumerate(steps):
        if step.opname in ("STORE_SUBSCR", "STORE_SLICE"):
            target = [each for each in steps[:index] if _is_within(each, step)]
            written.update(_texts(target))
            changed.update(_container(target, step))
        elif step.opname in _LOADS[2:] and step.argval in _MUTATORS + _CONSUMERS:
            target = [each for each in steps[:index] if _is_within(each, step)]
            changed.update(_texts(target), _container(target, step))
    own = _Names(
        frozenset(code.co_names), frozenset(written), frozenset(changed), frozenset(_texts(steps))
    )
    inner = [_names_in(const) for const in code.co_consts if isinstance(const, CodeType)]
    return _merged(own, *inner)


class Statement(NamedTuple):
    """A call of a method whose result is thrown away, or an assignment to an item."""

    receiver: str
    """The global, closure variable or attribute that holds the object."""
    method: str
    line: int


@lru_cache(maxsize=1024)
def statements_in(code: CodeType) -> list[Statement]:
    """The statements that hand an object data only for the effect.

    One is left out if the code also uses what that object returns, as after a cursor's `execute`.
    """
    steps = list(dis.get_instructions(code))
    found, asked = [], set()
    for index, (step, following) in enumerate(pairwise(steps)):
        is_store = step.opname == "STORE_SUBSCR"
        if is_store or step.opname in _CALLS:
            inside = [each for each in steps[:index] if _is_within(each, step)]
            chain = [s for s in inside if s.opname in _LOADS and _extent(s)[0] == _extent(step)[0]]
            names = [each.argval for each in chain] + ["__setitem__"] * is_store
            is_for_effect = is_store or following.opname == "POP_TOP"
            has_data = is_store or any(
                s.opname.startswith(_VARIABLES) and _extent(s)[0] != _extent(step)[0]
                for s in inside
            )
            if len(names) > 1 and not is_for_effect:
                asked.add(names[-2])
            elif len(names) > 1 and has_data:
                found.append(Statement(names[-2], names[-1], _extent(step)[0][0]))
    inner = (
        s for const in code.co_consts if isinstance(const, CodeType) for s in statements_in(const)
    )
    return [*(each for each in found if each.receiver not in asked), *inner]


@lru_cache(maxsize=1024)
def called_for_effect_by(code: CodeType) -> frozenset[str]:
    """The names of the functions and methods whose results the code throws away."""
    steps = list(dis.get_instructions(code))
    found: set[str] = set()
    for index, (step, following) in enumerate(pairwise(steps)):
        if step.opname in _CALLS and following.opname == "POP_TOP":
            found.update(_container([s for s in steps[:index] if _is_within(s, step)], step))
    inner = (called_for_effect_by(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(found).union(*inner)


def _texts(steps: list[dis.Instruction]) -> list[str]:
    """Return the string constants that these instructions load."""
    return [s.argval for s in steps if s.opname in _CONSTANTS and isinstance(s.argval, str)]


def _container(target: list[dis.Instruction], whole: dis.Instruction) -> list[str]:
    """The last name in the chain that an expression starts with: `log` in `self.log[key]`."""
    start = _extent(whole)[0]
    return [s.argval for s in target if s.opname in _LOADS and _extent(s)[0] == start][-1:]


def _is_within(step: dis.Instruction, whole: dis.Instruction) -> bool:
    """Whether one instruction's source text lies inside another's."""
    (start, end), (whole_start, whole_end) = _extent(step), _extent(whole)
    return whole_start <= start and end <= whole_end


def _extent(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the line and column at which an instruction's source text starts, and ends."""
    line, end_line, column, end_column = (n or 0 for n in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)
