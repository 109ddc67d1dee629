"""The app's files as text, and edits to them that keep every other character as it was."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BOM = "\ufeff"


class Splice(NamedTuple):
    """New text for a range of a file's characters."""

    file: SourceFile
    start: int
    end: int
    text: str


Hunk = tuple[Splice, ...]
"""The splices that together make one cut. The first is the one that a report points at."""


class SourceFile:
    """One file of code, settings or prompts."""

    def __init__(self, path: Path, name: str) -> None:
        """Raises `OSError` or `ValueError` if it cannot be read as UTF-8."""
        self.path, self.name = path, name
        """The name is its path from the working directory."""
        self.text = path.read_bytes().decode()
        self.newline = "\r\n" if "\r\n" in self.text else "\n"

    @cached_property
    def tree(self) -> ast.Module | None:
        """Its syntax, if it is valid Python."""
        try:
            return ast.parse(self.text.removeprefix(_BOM)) if self.path.suffix == ".py" else None
        except (SyntaxError, ValueError):
            return None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree)) if self.tree else []

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE.findall(self.text.removeprefix(_BOM))

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(map(len, self._lines), initial=int(self.text.startswith(_BOM))))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the node and all that hold it, the innermost first."""
        found: ast.AST | None = node
        while found is not None:
            yield found
            found = self.parent(found)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.around(node) if isinstance(each, ast.stmt))

    def function(self, node: ast.AST) -> Function | None:
        """The function in whose body or defaults a node stands."""
        holders = (each for each in self.around(node) if each is not node)
        return next((each for each in holders if isinstance(each, Function)), None)

    def span(self, node: ast.AST) -> tuple[int, int]:
        """Where a node starts and ends in `text`."""
        start, end = (
            self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())
            for line, column in (
                (vars(node)["lineno"], vars(node)["col_offset"]),
                (vars(node)["end_lineno"], vars(node)["end_col_offset"]),
            )
        )
        return start, end

    def source(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def indent(self, statement: ast.stmt) -> str:
        line = self._lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    @cached_property
    def one_indent(self) -> str:
        """The white space by which it indents a block."""
        indents = (self.indent(node) for node in self.nodes if isinstance(node, ast.stmt))
        return next(filter(None, indents), "    ")

    def replacing(self, node: ast.AST, text: str) -> Splice:
        return Splice(self, *self.span(node), text)

    def inserting(self, offset: int, text: str) -> Splice:
        return Splice(self, offset, offset, text)

    def after_statement(self, statement: ast.stmt, text: str) -> Splice:
        """Add a statement on the line after this one, which may end in a comment."""
        last = statement.end_lineno or statement.lineno
        end = self._starts[last - 1] + len(self._lines[last - 1].rstrip("\r\n"))
        return self.inserting(end, self.newline + self.indent(statement) + text)

    def without_statement(self, statement: ast.stmt) -> Splice:
        """Delete a statement with its lines, or put `pass` where its block needs one."""
        blocks = (vars(self._parents[statement]).get(k) for k in ("body", "orelse", "finalbody"))
        [block] = (each for each in blocks if isinstance(each, list) and statement in each)
        lines = {
            n for each in block if each is not statement for n in (each.lineno, each.end_lineno)
        }
        start, first, last = self.span(statement)[0], statement.lineno, statement.end_lineno or 0
        is_alone = not self.text[self._starts[first - 1] : start].strip() and last not in lines
        if len(block) == 1 or not is_alone:
            return self.replacing(statement, "pass")
        return Splice(self, self._starts[first - 1], self._starts[last], "")


def edited(splices: Iterable[Splice]) -> dict[SourceFile, str] | None:
    """The new text of each file that these change, or None if two of them overlap."""
    distinct = list(dict.fromkeys(splices))
    texts = {}
    for file in dict.fromkeys(each.file for each in distinct):
        own = sorted((s for s in distinct if s.file is file), key=lambda s: (s.start, s.end))
        if any(one.end > other.start for one, other in pairwise(own)):
            return None
        ends = [0, *(each.end for each in own)]
        parts = (file.text[end : s.start] + s.text for end, s in zip(ends, own, strict=False))
        texts[file] = "".join(parts) + file.text[ends[-1] :]
    return texts


def unified(splices: Iterable[Splice]) -> str:
    """The splices as a patch that `git apply` takes in the working directory."""
    lines = []
    for file, text in sorted((edited(splices) or {}).items(), key=lambda each: each[0].name):
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", each) for each in (file.text, text))
        # A tab ends a name that has spaces in it.
        before, after = (f"{side}/{file.name}" + "\t" * (" " in file.name) for side in "ab")
        for line in difflib.unified_diff(old, new, before, after):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
