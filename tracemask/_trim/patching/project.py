"""The app's source as a whole: where its steps are called, and what untried code could read."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tracemask._source.usercode import user_modules
from tracemask._trim.patching.files import Function, Hunk, SourceFile
from tracemask._trim.patching.footprints import Footprints, Position

_SETTINGS_AND_PROMPTS = (
    ".txt",
    ".md",
    ".yaml",
    ".yml",
    ".toml",
    ".json",
    ".ini",
    ".j2",
    ".jinja",
    ".jinja2",
)
_MOST_FILES = 2000
_MOST_BYTES = 500_000


class Place(NamedTuple):
    """A syntax node, with its file."""

    file: SourceFile
    node: ast.AST

    @property
    def source(self) -> str:
        return self.file.source(self.node)


Route = list[Place]
"""The calls that lead to a step, the outermost first."""


class Project:
    """The files under the working directory that the app imports, or may read."""

    def __init__(self, footprints: Footprints) -> None:
        self._footprints, root = footprints, Path.cwd().resolve()
        modules = (
            Path(file).resolve() for m in user_modules() if (file := vars(m).get("__file__"))
        )
        self._files: dict[str, SourceFile] = {}
        for path in dict.fromkeys([*modules, *_other_files(root)]):
            with suppress(OSError, ValueError):  # outside the folder, or no text
                self._files[str(path)] = SourceFile(path, path.relative_to(root).as_posix())
        self.code = [file for file in self._files.values() if file.tree]
        self.data = [file for file in self._files.values() if file.path.suffix != ".py"]
        self._ran = {os.path.realpath(file): lines for file, lines in footprints.lines.items()}
        self._reads: dict[str, list[Place]] = defaultdict(list)
        for file in self.code:
            for node in file.nodes:
                if name := name_read_by(node):
                    self._reads[name].append(Place(file, node))

    def reads(self, name: str) -> list[Place]:
        """Wherever a variable, an attribute or a key of this name is read."""
        return self._reads.get(name, [])

    def literals(self, text: str) -> list[Place]:
        """Wherever the code spells just this text."""
        return [Place(f, n) for f in self.code for n in f.nodes if vars(n).get("value") == text]

    def routes(self, step: str) -> list[Route]:
        """The ways by which replays reached a step, as far as they are in this project."""
        found = (
            [*filter(None, map(self._call_at, each))]
            for each in self._footprints.stacks.get(step, ())
        )
        return [route for route in found if route]

    def goes_through(self, step: str, package: str) -> bool:
        """Whether a library's code was on the way to a step."""
        return package in self._footprints.packages.get(step, ())

    def _call_at(self, position: Position) -> Place | None:
        if (file := self._files.get(position.file)) is None:
            return None
        ending = (
            n for n in file.nodes if isinstance(n, ast.Call) and n.end_lineno == position.line
        )
        return next((Place(file, n) for n in ending if n.end_col_offset == position.column), None)

    def body(self, step: str) -> Place | None:
        """The function that a component is."""
        path, line = self._footprints.bodies.get(step, ("", 0))
        file = self._files.get(path)
        for node in file.nodes if file else ():
            if (
                file
                and isinstance(node, Function)
                and line in (n.lineno for n in (node, *node.decorator_list))
            ):
                return Place(file, node)
        return None

    def statement_at(self, location: str | None) -> Place | None:
        """The innermost statement at a "path:line"."""
        path, _, line = (location or "").rpartition(":")
        if not line.isdecimal() or (file := self._files.get(os.path.realpath(path))) is None:
            return None
        holding = (
            n
            for n in file.nodes
            if isinstance(n, ast.stmt) and n.lineno <= int(line) <= (n.end_lineno or 0)
        )
        return next((Place(file, node) for node in reversed(list(holding))), None)

    def is_tried(self, place: Place, seen: frozenset[ast.AST] = frozenset()) -> bool:
        """Whether the replays ran all the code that would feel a change to this node.

        What it is assigned to, and the function that it is in, must be used only by such code too.
        """
        file, node = place
        if node in seen:
            return True
        function, statement = file.function(node), file.statement(node)
        if function is None or statement is function:
            names = [function.name] if function else assigned_by(statement)
        else:
            ran = self._ran.get(str(file.path), set())
            has_run = ran.intersection(range(statement.lineno, _last_own_line(statement) + 1))
            if not has_run and not self._runs_only_at_import(Place(file, function)):
                return False
            is_step = (str(file.path), _first_line(function)) in self._footprints.bodies.values()
            names = [] if is_step else [function.name]
        readers = (each for name in names for each in self._readers(name))
        return all(self.is_tried(each, seen | {node}) for each in readers)

    def _readers(self, name: str) -> list[Place]:
        """Wherever a function, or a variable of a module or a class, may be read."""
        return [each for each in self.reads(name) if not (_starts_the_app(each) or _is_local(each))]

    def _runs_only_at_import(self, function: Place, seen: frozenset[ast.AST] = frozenset()) -> bool:
        """Whether a function is only ever called by a module's own code, which no replay shows."""

        def is_such_a_call(use: Place) -> bool:
            file, node = use
            is_later = any(isinstance(n, ast.Lambda | ast.GeneratorExp) for n in file.around(node))
            if is_later or vars(file.parent(node)).get("func") is not node:
                return False
            caller = file.function(node)
            return not caller or self._runs_only_at_import(Place(file, caller), seen | {defined})

        defined = function.node
        if defined in seen or vars(defined)["decorator_list"]:  # a decorator may keep it for later
            return False
        uses = self._readers(vars(defined)["name"])
        return bool(uses) and all(map(is_such_a_call, uses))

    def is_on_the_way(self, hunk: Hunk, step: str) -> bool:
        """Whether a hunk starts in one of the functions that lead to a step."""
        calls = (call for route in self.routes(step) for call in route if call.file is hunk[0].file)
        functions = ((file, file.function(node) or node) for file, node in calls)
        return any(hunk[0].start in range(*file.span(function)) for file, function in functions)

    def is_key_tried(self, key: str) -> bool:
        """Whether only tried code reads a settings file's key by name."""
        return all(self.is_tried(each) for each in self.reads(key))


def name_read_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
            return name
        case ast.Subscript(slice=ast.Constant(value=str() as key), ctx=ast.Load()):
            return key
        case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str() as key), *_]):
            return key
    return None


def assigned_by(statement: ast.AST) -> list[str]:
    """The variables that a statement assigns."""
    return [each.id for each in _targets(statement)]


def _targets(statement: ast.AST) -> list[ast.Name]:
    targets = vars(statement).get("targets") or [vars(statement).get("target")]
    return [n for each in targets if each for n in ast.walk(each) if isinstance(n, ast.Name)]


def _is_local(read: Place) -> bool:
    """Whether a name is a parameter or a variable of the function that reads it."""
    file, node = read
    function = file.function(node)
    if function is None or file.statement(node) is function or not isinstance(node, ast.Name):
        return False
    own = [each for each in ast.walk(function) if file.function(each) is function]
    if any(isinstance(each, ast.Global) and node.id in each.names for each in own):
        return False
    parameters = (each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg))
    statements = (each for each in own if isinstance(each, ast.Assign | ast.AnnAssign | ast.For))
    targets = (n for each in statements for n in _targets(each) if isinstance(n.ctx, ast.Store))
    return node.id in {*parameters, *(each.id for each in targets)}


def _starts_the_app(place: Place) -> bool:
    """Whether a use is under `if __name__ == "__main__"`, which only runs the app as tried."""
    tests = (each.test for each in place.file.around(place.node) if isinstance(each, ast.If))
    return any("__name__" in place.file.source(test) for test in tests)


def _last_own_line(statement: ast.stmt) -> int:
    """The last line of a statement, or of its header if it has a body."""
    body = vars(statement).get("body")
    return max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or 0


def _first_line(function: Function) -> int:
    return min(each.lineno for each in (function, *function.decorator_list))


def _other_files(root: Path) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for folder, inner, names in os.walk(root):
            inner[:] = sorted(n for n in inner if n[0] != "." and not _is_environment(folder, n))
            yield from (Path(folder, name) for name in sorted(names))

    for file in islice(walk(), _MOST_FILES):
        is_plain = file.suffix in _SETTINGS_AND_PROMPTS and file.is_file() and not file.is_symlink()
        if is_plain and file.stat().st_size <= _MOST_BYTES:
            yield file


def _is_environment(folder: str, name: str) -> bool:
    return name == "node_modules" or Path(folder, name, "pyvenv.cfg").exists()
