"""Proposals that end a loop sooner, and spare a last call that nothing reads."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from tracemask._trim.patching import literals
from tracemask._trim.patching.files import Hunk, Splice
from tracemask._trim.patching.project import Place, Project

_ORDERS = ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq | ast.NotEq
_OFFSETS = (0, 1, -1)
"""Of a bound from the rounds that it gives, as in range(1, 4) or a count of revisions."""


def shortenings(project: Project, was: int, kept: int, unread: Sequence[str]) -> Iterator[Hunk]:
    """Yield edits that leave `kept` rounds of `was`.

    `unread` names a model step that the last round is not to call, and its component.
    """
    found = [
        (hops, rank, bound, literal, offset)
        for bound in _bounds(project)
        for rank, offset in enumerate(_OFFSETS)
        for hops, literal in literals.nearest(project, [bound], was + offset)
    ]
    for *_, bound, literal, offset in sorted(found, key=lambda each: each[:2]):
        count = literals.changed(literal, was + offset, kept + offset) if kept < was else ()
        if not unread:
            yield count
        else:
            yield from ((*count, guard) for guard in _guards(project, unread, bound, count))


def _bounds(project: Project) -> Iterator[Place]:
    """Yield the ranges and the comparisons, in tried code, that may count a loop's rounds."""
    for file in project.code:
        for node in file.nodes:
            match node:
                case (
                    ast.For(iter=ast.Call(func=ast.Name(id="range")) as bound)
                    | ast.comprehension(iter=ast.Call(func=ast.Name(id="range")) as bound)
                ):
                    found: list[ast.AST] = [bound]
                case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
                    compared = (n for n in ast.walk(test) if isinstance(n, ast.Compare))
                    found = [each for each in compared if isinstance(each.ops[0], _ORDERS)]
                case _:
                    found = []
            yield from filter(project.is_tried, (Place(file, each) for each in found))


def _guards(project: Project, steps: Sequence[str], bound: Place, count: Hunk) -> Iterator[Splice]:
    """Yield early exits before a step's call, which test the loop's own bound."""
    loop = bound.file.parent(bound.node)
    own = (each for each in count if each.file is bound.file)
    start, end = bound.file.span(bound.node)
    code = bound.source
    for each in (each for each in own if start <= each.start < end):
        code = code[: each.start - start] + each.text + code[each.end - start :]
    code = f"({code})" if "\n" in code else code
    if isinstance(loop, ast.For) and isinstance(bound.node, ast.Call):
        name = bound.file.source(loop.target)
        tests = [f"{name} == {code}[-1]"]
    elif isinstance(bound.node, ast.Compare):
        goes_on = isinstance(bound.node.ops[0], ast.Lt | ast.LtE | ast.NotEq)
        tests = [f"not {code}", code] if goes_on else [code, f"not {code}"]
    else:
        return
    needed = {n.id for n in ast.walk(bound.node) if isinstance(n, ast.Name)}
    routes = (route for step in steps for route in project.routes(step))
    for file, call in dict.fromkeys(each for route in routes for each in route):
        statement, function = file.statement(call), file.function(call)
        if function is None or not project.is_tried(Place(file, call)):
            continue
        if file is bound.file and function is file.function(bound.node):
            leave = "break"
        elif _locals(bound) & needed <= _locals(Place(file, call)):
            leave = "return {}"  # a graph's node, which then changes no state
        else:
            continue
        indent = file.newline + file.indent(statement)
        for test in tests:
            guard = f"if {test}:  # the last round{indent}{file.one_indent}{leave}{indent}"
            yield file.inserting(file.span(statement)[0], guard)


def _locals(place: Place) -> set[str]:
    """The parameters and variables of the function that a node is in."""
    function = place.file.function(place.node)
    nodes = list(ast.walk(function)) if function else []
    stored = (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return {*stored, *(n.arg for n in nodes if isinstance(n, ast.arg))}
