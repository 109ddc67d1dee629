"""Adding and deleting the items of a call, a signature, a literal or a `|` chain.

The syntax tree leaves out an item's own brackets, its comma and its comment. They are found in the
text between the nodes, where there is no string.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from tracemask._trim.patching.files import Function, Hunk, SourceFile, Splice

_NO_CODE = re.compile(r"#[^\r\n]*|\\")
_REST_OF_LINE = re.compile(r"[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")
_SPACES = re.compile(r"[ \t]*")
Range = tuple[int, int]


class Items:
    """The items of one node. Each comment stays with its own item."""

    def __init__(self, file: SourceFile, holder: ast.AST) -> None:
        self._file, self._holder = file, holder
        self._separator = "|" if isinstance(holder, ast.BinOp) else ","
        parts = sorted((file.span(first)[0], file.span(last)[1]) for first, last in _parts(holder))
        start, self._close = self._inside(parts)
        if parts and "/" in (tail := self._code(parts[-1][1], self._close)):  # ends a signature
            parts.append((at := parts[-1][1] + tail.index("/"), at + 1))
        self._ranges: list[Range] = []
        self._separators: list[int | None] = []
        """The one that follows each item."""
        for (first, last), (limit, _) in pairwise([*parts, (self._close, 0)]):
            own, found, _rest = self._code(last, limit).partition(self._separator)
            opening = self._code(start, first).lstrip()
            self._ranges.append((first - len(opening), last + len(own.rstrip())))
            self._separators.append(last + len(own) if found else None)
            start = last + len(own) + 1

    def _code(self, start: int, end: int) -> str:
        """The text between two nodes, with blanks in place of comments."""
        return _NO_CODE.sub(lambda found: " " * len(found[0]), self._file.text[start:end])

    def _inside(self, parts: Sequence[Range]) -> Range:
        """The range between the holder's brackets, or all of it if it has none."""
        file, holder = self._file, self._holder
        start, end = file.span(holder)
        if isinstance(holder, Function):
            start = file.text.index("(", start) + 1
            last = parts[-1][1] if parts else start
            tail = self._code(last, file.span(holder.returns or holder.body[0])[0])
            return start, last + re.split("->|:", tail)[0].rindex(")")
        if isinstance(holder, ast.Call):
            called = file.span(holder.func)[1]
            return called + self._code(called, end).index("(") + 1, end - 1
        if isinstance(holder, ast.Tuple) and parts:
            closing = self._code(parts[0][1], end).partition(",")[0].count(")")
            is_bare = self._code(start, parts[0][0]).count("(") == closing
        else:
            is_bare = isinstance(holder, ast.BinOp)
        return (start, end) if is_bare else (start + 1, end - 1)

    def edited(self, without: Collection[ast.AST] = (), added: Sequence[str] = ()) -> Hunk:
        """Delete the items that hold some nodes, and add others at the end."""
        starts = [self._file.span(node)[0] for node in without]
        gone = [n for n, own in enumerate(self._ranges) if any(s in range(*own) for s in starts)]
        kept = [n for n in range(len(self._ranges)) if n not in gone]
        cut = [self._ranges[n] for n in gone]
        cut += [(at, at + 1) for n in gone if (at := self._separators[n]) is not None]
        is_lone = isinstance(self._holder, ast.Tuple) and len(kept) == 1
        may_dangle = self._separator == "," and (is_lone or self._is_one_to_a_line())
        commas = []
        if kept and self._separators[-1] is None:
            at, end = self._separators[kept[-1]], self._ranges[kept[-1]][1]
            if at is not None and not may_dangle:
                cut.append((at, at + 1))
            elif at is None and may_dangle and (added or is_lone):
                commas.append(self._file.inserting(end, ","))
        new = [self._adding(kept, added)] if added else []
        return (*self._deleting(cut), *new, *commas)

    def _is_one_to_a_line(self) -> bool:
        """Whether the last item has its lines to itself."""
        if not self._ranges:
            return False
        return not self._before(self._ranges[-1][0]).strip() and self._next_line() is not None

    def _next_line(self) -> int | None:
        """The start of the line after the last item, if no code stands between them."""
        at = self._separators[-1]
        rest = _REST_OF_LINE.match(self._file.text, self._ranges[-1][1] if at is None else at + 1)
        return rest.end() if rest and rest.end() <= self._close else None

    def _before(self, offset: int) -> str:
        text = self._file.text
        return text[text.rfind("\n", 0, offset) + 1 : offset]

    def _adding(self, kept: Sequence[int], added: Sequence[str]) -> Splice:
        file = self._file
        if self._is_one_to_a_line() and (line := self._next_line()):
            indent = self._before(self._ranges[-1][0])
            return file.inserting(line, "".join(f"{indent}{a},{file.newline}" for a in added))
        if not kept:
            return file.inserting(self._close, ", ".join(added))
        start, end = self._ranges[kept[-1]]
        indent = self._before(start)
        is_inline = indent.strip() or kept[-1] + 1 < len(self._ranges)
        gap = ", " if is_inline else f",{file.newline}{indent}"
        return file.inserting(end, "".join(gap + each for each in added))

    def _deleting(self, ranges: Sequence[Range]) -> Iterator[Splice]:
        """Yield deletions of these, with the spaces or the whole lines that they leave over."""
        text, joined = self._file.text, list[Range]()
        for start, end in sorted(ranges):
            is_next = joined and _SPACES.fullmatch(text, joined[-1][1], start)
            joined.append((joined.pop()[0] if is_next else start, end))
        for start, end in joined:
            before, rest = self._before(start), _REST_OF_LINE.match(text, end)
            spaces = len(text[end:]) - len(text[end:].lstrip(" \t"))
            if rest and not before.strip():
                yield Splice(self._file, start - len(before), rest.end(), "")
            elif before.strip() and (rest or text[end + spaces] in ")]},"):
                yield Splice(self._file, start - len(before) + len(before.rstrip()), end, "")
            else:
                yield Splice(self._file, start, end + spaces, "")


def _parts(holder: ast.AST) -> list[tuple[ast.AST, ast.AST]]:
    """The first and the last node of each item."""
    if isinstance(holder, ast.Dict):
        return [(k or v, v) for k, v in zip(holder.keys, holder.values, strict=True)]
    if isinstance(holder, Function):
        given = holder.args
        placed = [*given.posonlyargs, *given.args]
        defaults = [*[None] * (len(placed) - len(given.defaults)), *given.defaults]
        pairs = zip([*placed, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True)
        starred = ((each, each) for each in (given.vararg, given.kwarg) if each)
        return [*((name, default or name) for name, default in pairs), *starred]
    if isinstance(holder, ast.Call):
        return [(each, each) for each in (*holder.args, *holder.keywords)]
    nodes = [holder.left, holder.right] if isinstance(holder, ast.BinOp) else vars(holder)["elts"]
    return [(each, each) for each in nodes]
