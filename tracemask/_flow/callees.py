"""The known effects of library functions. One that is not known may do anything."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal

from tracemask._source.usercode import is_user_module

Effect = Literal[
    "computes",
    "tells the time",
    "reports",
    "measures",
    "changes its object",
    "uses a file",
    "unknown",
]

_COMPUTING = "builtins json re math statistics string textwrap collections itertools functools "
_COMPUTING += (
    "asyncio operator copy dataclasses typing decimal hashlib random uuid html unicodedata"
)
_REPORTING = "logging warnings pprint traceback tempfile opentelemetry loguru structlog rich"
_BY_PACKAGE: dict[str, Effect] = {
    **dict.fromkeys(_COMPUTING.split(), "computes"),
    **dict.fromkeys(_REPORTING.split(), "reports"),
    **dict.fromkeys(("time", "datetime"), "tells the time"),
}
_BUILTINS: dict[str, Effect] = {
    "print": "reports",
    "open": "uses a file",
    **dict.fromkeys(("exec", "eval", "input", "setattr", "exit", "quit"), "unknown"),
}
_CHANGING = "append appendleft extend insert add update setdefault pop popleft remove discard "
_CHANGING += "clear sort reverse put put_nowait set"
_BY_METHOD: dict[str, Effect] = {
    **{name: "computes" for cls in (str, list, dict, set, re.Match) for name in dir(cls)},
    **dict.fromkeys(_CHANGING.split(), "changes its object"),
    **dict.fromkeys(("open", "write_text", "write_bytes"), "uses a file"),
    **dict.fromkeys(("result", "cancel"), "computes"),
}
_LOGGING = ("log", "debug", "info", "warning", "error", "exception", "critical")

_METRICS = re.compile(r"metric|statsd|prometheus")
_CONSOLE = ("sys.stdout", "sys.stderr")

UNKNOWN = object()


def resolved(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """The object behind a global's name, or behind `module.name`."""
    if isinstance(node, ast.Name):
        return names.get(node.id, vars(builtins).get(node.id, UNKNOWN))
    if isinstance(node, ast.Attribute) and isinstance(
        owner := resolved(node.value, names), ModuleType
    ):
        return vars(owner).get(node.attr, UNKNOWN)
    return UNKNOWN


def is_code(found: object) -> bool:
    return isinstance(found, ModuleType | type) or inspect.isroutine(found)


def effect_of(call: ast.Call, root: object) -> Effect:
    """Classify what a call of a library's function does.

    `root` is what the first name of the callee stands for, if it is a global.
    """
    callee = call.func
    files = (ast.unparse(each.value) for each in call.keywords if each.arg == "file")
    if root is print and any(file not in _CONSOLE for file in files):
        return "unknown"
    name = callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")
    if isinstance(root, type) and issubclass(root, BaseException):
        return "computes"
    if name == "sleep" or ast.unparse(callee).startswith(_CONSOLE):
        return "reports"
    if is_for_metrics(module_of(root)):
        return "measures"
    package = package_of(root)
    if package in ("builtins", "io") and name in _BUILTINS:
        return _BUILTINS[name]
    if (effect := _BY_PACKAGE.get(package)) and (is_code(root) or effect == "reports"):
        return effect
    if isinstance(callee, ast.Attribute) and not isinstance(root, ModuleType):
        return "reports" if name in _LOGGING else _BY_METHOD.get(name, "unknown")
    return "unknown"


def changes_its_object(node: ast.AST) -> bool:
    """Whether it is a method such as `results.append`."""
    return isinstance(node, ast.Attribute) and _BY_METHOD.get(node.attr) == "changes its object"


def is_for_metrics(module: str) -> bool:
    """Whether a library's module keeps or sends metrics, going by its name."""
    return _METRICS.search(module) is not None and not is_user_module(module)


def package_of(found: Any) -> str:
    return module_of(found).partition(".")[0].lstrip("_")


def module_of(found: Any) -> str:
    if found is UNKNOWN:
        return ""
    if isinstance(found, ModuleType):
        return found.__name__
    owner = found if is_code(found) else type(found)
    return str(getattr(owner, "__module__", None) or "")


def first_name(node: ast.expr) -> ast.expr:
    """Return the expression that a chain starts with: `a` in `a.b["c"].d()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Await):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def key_of(node: ast.AST | None) -> str | None:
    """Return a constant key, or a position from the start, as text. None for any other node."""
    is_key = isinstance(node, ast.Constant) and isinstance(node.value, str | int)
    return str(node.value) if is_key and isinstance(node, ast.Constant) else None
