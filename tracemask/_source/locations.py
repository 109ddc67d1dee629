"""Locations in the app's own source, as "path:line".

A component is at the first of these that can be found: the `def` of its function; the line that
made its object, which is an assignment in a module or the one call of its class that spells its
name; the line that led to the call; the component around it.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from tracemask._source.usercode import callers, is_user_frame, is_user_module, user_modules

_MAX_DECORATOR_LINES = 200

started_in: ContextVar[str | None] = ContextVar("tracemask_started_in", default=None)
"""In a run of ours, the working directory. Under confinement, asking for it each time is slow."""


def user_function(*candidates: object) -> FunctionType | None:
    """The first of these that is the app's own Python function, under decorators and binding."""
    for function in candidates:
        while isinstance(function, partial):
            function = function.func
        is_bare = type(function) is FunctionType and not hasattr(function, "__wrapped__")
        if not is_bare and callable(function) and not isinstance(function, type):
            function = inspect.unwrap(function)
            function = getattr(function, "__func__", function)
            if not inspect.isroutine(function):
                function = inspect.unwrap(type(function).__call__)
        if isinstance(function, FunctionType) and _is_written_by_user(function):
            return function
    return None


def _is_written_by_user(function: FunctionType) -> bool:
    """Whether the app defines `function`.

    It goes by the globals, since a library's wrapper may have taken the name of the app's module.
    """
    return is_user_module(function.__globals__.get("__name__") or "builtins")


def defined_at(function: Callable[..., Any], trace_id: str = "") -> str:
    """Return where a function is defined. `trace_id`: the trace in which it is running, if any."""
    code = function.__code__
    folder = _directory_of(trace_id) if trace_id else _working_directory()
    return _defined_at(code.co_filename, code, folder)


@lru_cache(maxsize=256)
def _directory_of(_trace_id: str) -> str:
    """Asked once a trace. A system call for each span would keep the export's thread waiting."""
    return _working_directory()


@lru_cache(maxsize=4096)
def _defined_at(file: str, code: CodeType, working_directory: str) -> str:
    return f"{_shown(file, working_directory)}:{_def_line(file, code)}"


@lru_cache(maxsize=4096)
def _def_line(file: str, code: CodeType) -> int:
    """Return the line of the `def`. A code object's first line is that of its first decorator."""
    definition = re.compile(rf"\s*(async\s+)?def\s+{re.escape(code.co_name)}\b")
    lines = range(code.co_firstlineno, code.co_firstlineno + _MAX_DECORATOR_LINES)
    return next((n for n in lines if definition.match(linecache.getline(file, n))), lines[0])


def callers_defined_at() -> list[str]:
    """Return the locations of the app's functions that led here from the enclosing component."""
    codes = (frame.f_code for frame in callers())
    return [location(code.co_filename, _def_line(code.co_filename, code)) for code in codes]


def called_at() -> str | None:
    """Return the line of the enclosing component that led here.

    A helper's line would say less, since many components share it.
    """
    frames = list(callers())
    named = [frame for frame in frames if frame.f_code.co_name.isidentifier()]
    frame = named[-1] if named else next(iter(frames), None)
    return frame and location(frame.f_code.co_filename, frame.f_lineno)


def built_at(value: object, name: str, near: str) -> str | None:
    """Find the line that made a framework's object, which ran long before anything was patched.

    That is the assignment to a module's variable that holds it, or else the one call of its class
    that spells most of its texts, such as its name, role or description. A call that spells none
    must be in the same file as the location `near`: a library may have made this one.
    """
    fields = [getattr(value, kind, None) for kind in ("__dict__", "__pydantic_private__")]
    values = [held for each in fields if type(each) is dict for held in list(each.values())]
    texts = {name, *(held for held in values if type(held) is str)}
    classes = {cls.__name__ for cls in type(value).__mro__[:-1]}
    makers = classes | {_converter(name) for name in classes} | {"add_node", "with_config"}
    found: list[tuple[tuple[int, bool], str, int]] = []
    for module in user_modules():
        file = vars(module).get("__file__") or ""
        variables = {key for key, held in list(vars(module).items()) if held is value}
        if not variables and not any(maker in _source(file) for maker in makers):
            continue
        assignments, calls = _index(file)
        if lines := [assignments[key] for key in variables & assignments.keys()]:
            return location(file, min(lines))
        is_near = near.startswith(f"{_shown(file, str(Path.cwd()))}:")
        for callee, line, literals in calls:
            is_own_class = type(value).__name__ in callee or any(c[:3] == "as_" for c in callee)
            if callee & makers and (literals & texts or (is_own_class and is_near)):
                found.append(((len(literals & texts), is_near), file, line))
    best = [each for each in found if each[0] == max(found)[0]]
    return location(*best[0][1:]) if len(best) == 1 else None


def _converter(class_name: str) -> str:
    """Return the name of the method that makes a class: `as_query_engine` for `BaseQueryEngine`."""
    return "as" + re.sub(r"[A-Z]", r"_\g<0>", class_name.removeprefix("Base")).lower()


@lru_cache(maxsize=1024)
def _source(file: str) -> str:
    return "".join(linecache.getlines(file))


@lru_cache(maxsize=256)
def _index(file: str) -> tuple[dict[str, int], list[tuple[set[str], int, set[str]]]]:
    """The line that last assigns each name; and each call's callee, line and literal texts."""
    try:
        tree = ast.parse(_source(file))
    except (SyntaxError, ValueError):
        return {}, []
    assignments = {
        target.id: node.lineno
        for node in _module_level(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in ast.walk(node)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    }
    calls = [
        (_callee(node.func), node.func.end_lineno or node.lineno, _literals(node))
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
    ]
    return assignments, calls


def _module_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield child
            yield from _module_level(child)


def _callee(node: ast.expr) -> set[str]:
    """Return a callee's last name and, for one like `Index.from_documents`, its class."""
    if not isinstance(node, ast.Attribute):
        return {getattr(node, "id", "")}
    return {node.attr, *(_callee(node.value) if node.attr.startswith("from_") else ())}


def _literals(call: ast.Call) -> set[str]:
    """Return the string literals in a call's arguments.

    Those of the calls inside it are left out, since they make other objects.
    """
    found: set[str] = set()
    waiting: list[ast.AST] = [*call.args, *call.keywords]
    for node in waiting:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.add(node.value)
        elif not isinstance(node, ast.Call):
            waiting += ast.iter_child_nodes(node)
    return found


def raised_at(error: BaseException) -> str | None:
    """Return the innermost line of the app's own code in the traceback of `error`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    own = [(f, line) for f, line in traceback.walk_tb(error.__traceback__) if is_user_frame(f)]
    return location(own[-1][0].f_code.co_filename, own[-1][1]) if own else None


def location(file: str, line: int) -> str:
    return f"{_shown(file, _working_directory())}:{line}"


def _working_directory() -> str:
    return started_in.get() or os.getcwd()  # noqa: PTH109 (a Path costs ten times as much)


@lru_cache(maxsize=4096)
def _shown(file: str, working_directory: str) -> str:
    path = Path(working_directory, file)
    if path.is_relative_to(working_directory):
        path = path.relative_to(working_directory)
    return path.as_posix()
