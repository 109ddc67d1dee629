"""Following one component's output through the code that was watched."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterator

from tracemask._flow.calls import Given
from tracemask._flow.coverage import Coverage, Function, function_of, parent_of
from tracemask._flow.marks import CARRIES, Value, either
from tracemask._flow.statements import Reader, read
from tracemask._flow.trail import Kind, Source, Trail
from tracemask._flow.watching import Scope, Watch

_ROUNDS = 3
"""A value may go through a framework's state, or a task's result, this many times."""


def follow(source: Source, unmasked: Watch, masked: Watch) -> dict[Kind, ast.AST | None]:
    """A branch that only the replays without the component took counts as tried."""
    scopes = [scope for top in unmasked.top.values() for scope in top.with_inner()]
    trail = Trail(source, Coverage(unmasked.counts, masked.counts), scopes)
    if source.by_framework:
        trail.state.marks = dict.fromkeys(source.keys, CARRIES)
    for _ in range(_ROUNDS):
        for scope in unmasked.top.values():
            if (function := unmasked.unplaced.get(source.name)) and not source.by_framework:
                earlier = trail.returned.get(function, Value())
                trail.returned[function] = either([earlier, trail.output()])
            read(trail, scope, Given(), None, untried=False)
    for reader, given in _siblings_that_never_ran(trail):
        trail.matters(reader.whole(given).mark)
    unread = [scope for scope in scopes if function_of(scope.code) is None]
    if any(source.by_framework or not _is_plain_without_source(s, source.name) for s in unread):
        trail.report("source_missing", None)
    return trail.found


def _siblings_that_never_ran(trail: Trail) -> Iterator[tuple[Reader, Given]]:
    """A node that no route reached may read the state. Those written beside this one are known."""
    name = trail.source.name
    own = next((s for s in trail.scopes if s.path[-1:] == (name,) and s.by_library), None)
    if not trail.state.marks or own is None or (function := function_of(own.code)) is None:
        return
    for sibling in getattr(parent_of(function), "body", None) or ():
        if isinstance(sibling, ast.FunctionDef | ast.AsyncFunctionDef):
            is_alike = _parameters(sibling)[:1] == _parameters(function)[:1]
            if is_alike and not any(map(trail.coverage.ran, sibling.body)):
                reader = Reader(trail, Scope(own.code, own.globals), sibling, is_own=False)
                reader.untried = sibling
                yield reader, Given(spread=[Value(dict(trail.state.marks))])


def _parameters(function: Function) -> list[str]:
    return [each.arg for each in function.args.args]


def _is_plain_without_source(scope: Scope, name: str) -> bool:
    """At a prompt there is only bytecode. That shows a result thrown away, and a straight body."""
    steps = list(dis.get_instructions(scope.code))
    if name in scope.path:
        risky = ("JUMP", "RAISE", "STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF")
        return not any(word in step.opname for step in steps for word in (*risky, "POP_TOP"))
    sites = [offset for (_, offset), names in scope.components.items() if name in names]
    following = (next(s for s in steps if s.offset > offset) for offset in sites)
    is_elsewhere = not sites and all(name not in inner.path for inner in scope.with_inner())
    return is_elsewhere or (bool(sites) and all(step.opname == "POP_TOP" for step in following))
