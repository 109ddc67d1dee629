"""The app's source files, parsed into scopes that say where each name is bound."""

from __future__ import annotations

import ast
import hashlib
import linecache
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from tracemask_collector.secrets.rules import is_secret_setting, without_secrets

ANY = ...
"""A key or index that the source does not spell out."""

CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "model_post_init")

Keys = tuple[Any, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_LOOPBACK_PORT = re.compile(r"(localhost|127\.0\.0\.1|\[::1\]):\d+")
_NO_MEANING = ("ctx", "kind", "type_comment")


class Binding(NamedTuple):
    """One assignment, `name[keys] = value`, written in `scope`.

    `value` may be a parameter, import or `def`.
    """

    value: ast.AST
    keys: Keys
    scope: LexicalScope


@dataclass(eq=False)
class LexicalScope:
    """A lexical scope, with the names that it binds: a module, class or function."""

    node: Any
    parent: LexicalScope | None
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)
    """Those declared `global` or `nonlocal`."""
    nodes: list[ast.AST] = field(default_factory=list)
    """All of its own, without the insides of the scopes in it."""

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def parameters(self) -> list[str]:
        """The names of the positional parameters."""
        return [each.arg for each in (*self.node.args.posonlyargs, *self.node.args.args)]

    def owner_of(self, name: str) -> LexicalScope:
        """The scope whose variable `name` is, when it is used here."""
        scope = self
        while scope.parent and (
            name not in scope.bindings
            or (scope is not self and isinstance(scope.node, ast.ClassDef))
        ):
            scope = scope.parent
        return scope

    def class_of(self, name: str) -> LexicalScope | None:
        """The class around a method, if `name` is that method's `self`."""
        owner = self.owner_of(name)
        is_method = owner.parent is not None and isinstance(owner.parent.node, ast.ClassDef)
        is_first = is_method and isinstance(owner.node, Function) and owner.parameters[:1] == [name]
        is_static = "staticmethod" in map(last_name, decorators(owner.node))
        return owner.parent if is_first and not is_static else None


class ParsedFile:
    """One parsed file, indexed by scope and by call.

    An attribute that a method sets on `self` is bound in the scope of its class.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.scopes: dict[ast.AST, LexicalScope] = {}
        self.calls: dict[str, list[tuple[ast.Call, LexicalScope]]] = defaultdict(list)
        """By the last name of what is called."""
        self.module = self._scope(tree, None)
        for scope in self.scopes.values():
            self._bind_names(scope)
        for scope in self.scopes.values():
            self._bind_members(scope)

    def functions_at(self, code: CodeType) -> list[LexicalScope]:
        """Return the scopes that define `code`: several only for lambdas on one line."""
        return [
            scope
            for node, scope in self.scopes.items()
            if isinstance(node, Function)
            and scope.name == code.co_name
            and code.co_firstlineno == min(n.lineno for n in (node, *decorators(node)))
        ]

    def classes_named(self, name: str) -> list[LexicalScope]:
        return [s for n, s in self.scopes.items() if isinstance(n, ast.ClassDef) and n.name == name]

    def _scope(self, node: Any, parent: LexicalScope | None) -> LexicalScope:
        scope = self.scopes[node] = LexicalScope(node, parent)
        if not isinstance(node, ast.Lambda) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        waiting = [each for each in ast.iter_child_nodes(node) if each not in decorators(node)]
        for each in waiting:
            scope.nodes.append(each)
            _blank_secrets(each)
            if isinstance(each, ast.Call):
                self.calls[last_name(each.func)].append((each, scope))
            if isinstance(each, Function | ast.ClassDef):
                self._scope(each, scope)
                waiting += decorators(each)
            else:
                waiting += ast.iter_child_nodes(each)
            if isinstance(each, ast.Global | ast.Nonlocal):
                scope.outer_names.update(each.names)
        return scope

    def _bind_names(self, scope: LexicalScope) -> None:
        def bind(name: str, value: ast.AST, keys: Keys = ()) -> None:
            owner = scope.owner_of(name) if name in scope.outer_names else scope
            owner.bindings.setdefault(name, []).append(Binding(value, keys, scope))

        for node in scope.nodes:
            if isinstance(node, ast.arg):
                bind(node.arg, node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                bind(node.name, node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    one = type(node)(**{**vars(node), "names": [alias]})
                    bind(alias.asname or alias.name.partition(".")[0], one)
            for target, value in assignments(node):
                if isinstance(target, ast.Name):
                    bind(target.id, value)

    def _bind_members(self, scope: LexicalScope) -> None:
        """Bind what fills in a new object, such as `config["tax"] = 1` or `config.read()`."""
        for node in scope.nodes:
            changes = [(t, value) for t, value in assignments(node) if not isinstance(t, ast.Name)]
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
                changes += [(call.func.value, call)] if isinstance(call.func, ast.Attribute) else []
            for target, value in changes:
                root, keys = path_of(target)
                if not isinstance(root, ast.Name):
                    continue
                if cls := scope.class_of(root.id):
                    if len(keys) == 1 and isinstance(node, ast.Assign | ast.AnnAssign):
                        cls.bindings.setdefault(keys[0], []).append(Binding(value, (), scope))
                elif root.id in scope.bindings:
                    scope.bindings[root.id].append(Binding(value, keys, scope))


def source_in(file: object) -> ParsedFile | None:
    """Parse a file. None if there is no such text, as for code typed at a prompt."""
    if not isinstance(file, str):
        return None
    try:
        status = Path(file).stat()
    except OSError:  # a notebook's cell is only in `linecache`
        return _parsed(file, *linecache.getlines(file))
    return _parsed(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2048)
def _parsed(file: str, *_version: object) -> ParsedFile | None:
    linecache.checkcache(file)
    text = "".join(linecache.getlines(file))
    try:
        return ParsedFile(ast.parse(text)) if text else None
    except (SyntaxError, ValueError):
        return None


def decorators(node: ast.AST) -> list[ast.expr]:
    return getattr(node, "decorator_list", [])


def body_of(node: Any) -> list[ast.AST]:
    return node.body if isinstance(node.body, list) else [node.body]


def last_name(node: ast.AST) -> str:
    """Return `c` for the expression `a.b.c` or `c`, and "" for any other kind."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target of a statement or clause, with the expression that its value comes from."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _unpacked(target, value)
        case ast.AnnAssign(value=ast.expr() as value) | ast.AugAssign(value=value):
            yield node.target, value
        case ast.NamedExpr(target, value) | ast.withitem(value, ast.expr() as target):
            yield from _unpacked(target, value)
        case ast.For(target, items) | ast.AsyncFor(target, items):
            yield from _unpacked(target, _item_of(items))
        case ast.comprehension(target, items):
            yield from _unpacked(target, _item_of(items))


def _item_of(items: ast.expr) -> ast.expr:
    """Build an expression that stands for any one item of `items`, as a loop takes them."""
    return ast.Subscript(items, ast.Slice())


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Pair each target in `a, b = ...` with its own value, or else with the whole right side."""
    if not isinstance(target, ast.Tuple | ast.List):
        yield getattr(target, "value", target) if isinstance(target, ast.Starred) else target, value
        return
    values = value.elts if isinstance(value, ast.Tuple | ast.List) else []
    for index, each in enumerate(target.elts):
        yield from _unpacked(each, values[index] if len(values) == len(target.elts) else value)


def member_of(node: ast.AST) -> tuple[ast.expr, Any] | None:
    """The owner and the key in `owner.key`, `owner[key]` or `owner.get(key)`."""
    match node:
        case ast.Attribute(owner, name):
            return owner, name
        case ast.Subscript(owner, key) | ast.Call(ast.Attribute(owner, "get"), [key, *_]):
            return owner, key.value if isinstance(key, ast.Constant) else ANY
    return None


def path_of(node: ast.AST) -> tuple[ast.AST, Keys]:
    """What a chain of members starts with, and its keys."""
    keys: Keys = ()
    while member := member_of(node):
        node, keys = member[0], (member[1], *keys)
    return node, keys


def _blank_secrets(node: ast.AST) -> None:
    """Blank the secret literals that `node` assigns or passes.

    A key that is written in the source may be rotated, and must not enter a digest.
    """
    named: list[tuple[object, ast.AST | None]] = [
        ((member_of(target) or (None, last_name(target)))[1], value)
        for target, value in assignments(node)
    ]
    match node:
        case ast.keyword(name, value) | ast.Call(args=[ast.Constant(name), value]):
            named.append((name, value))
        case ast.Dict(keys, values):
            named += zip((getattr(key, "value", None) for key in keys), values, strict=True)
        case ast.arguments():
            positional = [each.arg for each in (*node.posonlyargs, *node.args)]
            named += zip(reversed(positional), reversed(node.defaults), strict=False)
            named += zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
    for label, held in named:
        if isinstance(held, ast.Constant) and is_secret_setting(label, held.value):
            held.value = ""


def portable(text: str) -> str:
    """Return `text` without its secrets, or the port that a local server happened to get."""
    return _LOOPBACK_PORT.sub(r"\1", without_secrets(text))


def digest(text: str | bytes) -> str:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return hashlib.sha256(data).hexdigest()[:8]


@lru_cache(maxsize=8192)
def code_digest(node: ast.AST) -> str:
    """Return a digest of a syntax tree that is the same in every version of Python.

    Comments, docstrings and layout do not count.
    """
    return digest(_dump(node))


def _dump(node: object) -> str:
    """Spell a syntax tree as text, without secrets or what varies with Python's version."""
    if isinstance(node, list):
        return f"[{','.join(map(_dump, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(portable(node.value) if isinstance(node.value, str) else node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):  # Python 3.12 leaves empty pieces in a format
        fields["values"] = [each for each in node.values if getattr(each, "value", None) != ""]
    given = (f"{k}={_dump(v)}" for k, v in sorted(fields.items()) if v and k not in _NO_MEANING)
    return f"{type(node).__name__}({','.join(given)})"
