"""Proposals that delete, replace, move or shorten the call of a step."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tracemask._trim.patching.files import Function, Hunk, Splice
from tracemask._trim.patching.items import Items
from tracemask._trim.patching.project import Place, Project, assigned_by, name_read_by

_LISTS = ast.List | ast.Tuple | ast.Set


def _uses(project: Project, step: str) -> Iterator[list[Place]]:
    """Yield the calls that lead to a step on all its routes, the nearest to the step first."""
    routes = project.routes(step)
    for depth in range(1, min(map(len, routes), default=0) + 1):
        calls = [_awaited(each) for each in dict.fromkeys(route[-depth] for route in routes)]
        if all(map(project.is_tried, calls)):
            yield calls


def _awaited(call: Place) -> Place:
    parent = call.file.parent(call.node)
    return Place(call.file, parent) if isinstance(parent, ast.Await) else call


def _outermost_first(project: Project, step: str) -> list[list[Place]]:
    """A component is its own call. A bare model call is best deleted with the helpers around it."""
    uses = list(_uses(project, step))
    return uses[:1] if project.body(step) else uses[::-1]


def removals(project: Project, step: str, location: str | None, empty: str) -> Iterator[Hunk]:
    """Yield ways to delete a step. `empty` is code for what it returned when it was masked."""
    for calls in _outermost_first(project, step):
        if all(map(_is_a_statement_of_its_own, calls)):
            yield tuple(file.without_statement(file.statement(node)) for file, node in calls)
        yield tuple(file.replacing(node, empty) for file, node in calls)
    yield from _out_of_lists(project, step, location)
    yield from _out_by_name(project, step)
    yield from _returning(project, step, lambda _: [empty])


def _is_a_statement_of_its_own(call: Place) -> bool:
    """Whether a call's result is dropped, or assigned to variables that nothing reads."""
    statement, function = call.file.statement(call.node), call.file.function(call.node)
    if not isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign) or function is None:
        return False
    read = {name_read_by(node) for node in ast.walk(function)}
    targets = [*vars(statement).get("targets", ()), *filter(None, [vars(statement).get("target")])]
    is_plain = all(isinstance(each, ast.Name) for each in targets)
    return statement.value is call.node and is_plain and read.isdisjoint(assigned_by(statement))


def skips(project: Project, step: str, location: str | None) -> Iterator[Hunk]:
    """Yield ways to hand on a step's input."""
    for calls in _outermost_first(project, step):
        arguments = [_arguments(each) for each in calls]
        for given in zip(*arguments, strict=False):
            yield tuple(_in_place_of(call, each) for call, each in zip(calls, given, strict=True))
    yield from _out_of_lists(project, step, location)
    yield from _out_by_name(project, step)
    yield from _returning(
        project, step, lambda function: [*(a.arg for a in function.args.args), "{}"]
    )


def without_models(project: Project, models: Sequence[str], *, hands_on: bool) -> Iterator[Hunk]:
    """Yield ways to keep a step, as a graph may need it, without the call of its model.

    In place of the reply's text stands nothing or, with `hands_on`, a value from the prompt.
    """
    for [call, *others] in (calls for model in models for calls in _uses(project, model)):
        file, function = call.file, call.file.function(call.node)
        if others or function is None:
            continue
        whole, statement = _with_its_parts(call), file.statement(call.node)
        uses, gone = [whole], []
        if vars(statement).get("value") is whole.node and (names := assigned_by(statement)):
            reads = (n for n in ast.walk(function) if isinstance(n, ast.Name))
            uses = [_with_its_parts(Place(file, n)) for n in reads if name_read_by(n) in names]
            gone = [file.without_statement(statement)]
        filled = (n.value for n in ast.walk(function) if isinstance(n, ast.FormattedValue))
        for code in [_bracketed(Place(file, each)) for each in filled] if hands_on else ['""']:
            yield (*gone, *(file.replacing(use.node, code) for use in uses))


def _with_its_parts(value: Place) -> Place:
    """A value with the attributes and items that are taken of it, as in `reply.choices[0].text`."""
    file, node = value
    while (
        isinstance(outer := file.parent(node), ast.Attribute | ast.Subscript)
        and outer.value is node
        and not (isinstance(call := file.parent(outer), ast.Call) and call.func is outer)
    ):
        node = outer
    return Place(file, node)


def _arguments(call: Place) -> list[ast.expr]:
    node = call.node.value if isinstance(call.node, ast.Await) else call.node
    return (
        [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []
    )


def _in_place_of(call: Place, argument: ast.expr) -> Splice:
    file, statement, code = call.file, call.file.statement(call.node), call.file.source(argument)
    if vars(statement).get("value") is call.node and assigned_by(statement) == [code]:
        return file.without_statement(statement)
    return file.replacing(call.node, _bracketed(Place(file, argument)))


def _returning(
    project: Project, step: str, values: Callable[[Function], Sequence[str]]
) -> Iterator[Hunk]:
    """Yield replacements for the body of a function that a framework calls, such as a node's."""
    if (body := project.body(step)) and isinstance(function := body.node, Function):
        first = function.body[bool(ast.get_docstring(function)) and len(function.body) > 1]
        start, end = body.file.span(first)[0], body.file.span(function.body[-1])[1]
        yield from ((Splice(body.file, start, end, f"return {each}"),) for each in values(function))


def _out_of_lists(project: Project, step: str, location: str | None) -> Iterator[Hunk]:
    """Yield deletions of a framework's object from the lists and the `|` chains that hold it."""
    if (made := project.statement_at(location)) is None:
        return
    names = [*assigned_by(made.node), vars(made.node).get("name"), step.rpartition("/")[2]]
    line = int(str(location).rpartition(":")[2])
    inline = (n for n in ast.walk(made.node) if isinstance(n, ast.Call) and n.lineno == line)
    groups = [project.reads(name) for name in dict.fromkeys(names) if name]
    for group in [*groups, *([Place(made.file, node)] for node in inline)]:
        hunks = [*filter(None, (without_element(e) for e in group if project.is_tried(e)))]
        yield from dict.fromkeys([sum(hunks, ()), *hunks] if hunks else ())


def _out_by_name(project: Project, step: str) -> Iterator[Hunk]:
    """Yield deletions of a list's element that gives a step its name.

    Where others name the step, as their source, they get another name from that element instead.
    """
    mentions = project.literals(step.rpartition("/")[2])
    for file, node in mentions if all(map(project.is_tried, mentions)) else ():
        if (element := _element_around(Place(file, node))) is None:
            continue
        inside = list(ast.walk(element.node))
        others = [each for each in mentions if each.node not in inside]
        texts = (n for n in inside if isinstance(n, ast.Constant) and isinstance(n.value, str))
        for name in (n for n in texts if others and n is not node and str(n.value).isidentifier()):
            renamed = (each.file.replacing(each.node, file.source(name)) for each in others)
            yield (*without_element(element), *renamed)
        if not others:
            yield without_element(element)


def _element_around(place: Place) -> Place | None:
    """The innermost element of a list or a `|` chain that holds a node."""
    around = (Place(place.file, each) for each in place.file.around(place.node))
    return next(filter(without_element, around), None)


def without_element(element: Place) -> Hunk:
    """Delete a node from the list or the `|` chain that it stands in, if it is in one."""
    file, node = element
    holder = file.parent(node)
    if isinstance(holder, ast.Call) and holder.func is node:
        return without_element(Place(file, holder))
    is_chain = isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.BitOr)
    if holder and (is_chain or isinstance(holder, _LISTS)):
        return Items(file, holder).edited([node])
    return ()


def without_tool(project: Project, name: str) -> Iterator[Hunk]:
    """Yield deletions of a tool, given as a function or as a schema, from a list of tools."""
    for mention in (*project.reads(name), *project.literals(name)):
        if project.is_tried(mention) and (element := _element_around(mention)):
            yield without_element(element)


def deferrals(project: Project, step: str) -> Iterator[Hunk]:
    """Yield moves of `x = step(...)` to the one place that reads `x`."""
    for [call, *others] in _outermost_first(project, step):
        file, statement = call.file, call.file.statement(call.node)
        function, names = file.function(call.node), assigned_by(statement)
        if (
            others
            or function is None
            or len(names) != 1
            or vars(statement).get("value") is not call.node
        ):
            continue
        reads = [
            n for n in ast.walk(function) if isinstance(n, ast.Name) and name_read_by(n) in names
        ]
        if not reads or not _may_move(function, statement, reads):
            continue
        first = min(map(file.statement, reads), key=lambda each: each.lineno)
        gone = file.without_statement(statement)
        if len(reads) == 1:
            yield file.replacing(reads[0], _bracketed(call)), gone
        elif all(file.parent(first) in {*file.around(each)} for each in reads):
            code = textwrap.dedent(file.indent(statement) + file.source(statement))
            moved = textwrap.indent(code, file.indent(first)).lstrip()
            yield (
                file.inserting(file.span(first)[0], moved + file.newline + file.indent(first)),
                gone,
            )


def _may_move(function: Function, statement: ast.stmt, reads: Sequence[ast.Name]) -> bool:
    """Whether the statement would do the same, once, if it stood where its variable is read."""
    used = {name_read_by(node) for node in ast.walk(statement)} | {*assigned_by(statement)}
    later = range((statement.end_lineno or 0) + 1, max(each.lineno for each in reads) + 1)
    for node in ast.walk(function):
        is_rebound = (
            isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in used
        )
        repeats = isinstance(
            node, ast.For | ast.AsyncFor | ast.While | ast.Lambda | Function | ast.comprehension
        )
        inside = set(ast.walk(node)) if repeats else set()
        if (is_rebound and vars(node)["lineno"] in later) or (
            inside & set(reads) and statement not in inside
        ):
            return False
    return True


def slices(project: Project, step: str, count: int) -> Iterator[Hunk]:
    """Yield ways to keep the start of what a step returns: where it is called, or returns."""
    for calls in list(_uses(project, step))[:1]:
        yield tuple(
            each.file.replacing(each.node, f"{_bracketed(each)}[:{count}]") for each in calls
        )
    if body := project.body(step):
        returned = (n.value for n in ast.walk(body.node) if isinstance(n, ast.Return) and n.value)
        if values := [Place(body.file, each) for each in returned]:
            yield tuple(
                each.file.replacing(each.node, f"{_bracketed(each)}[:{count}]") for each in values
            )


def appending(project: Project, step: str, code: str) -> Iterator[Hunk]:
    """Yield ways to add a text to an argument of a call that leads to a step."""
    for calls in list(_uses(project, step))[::-1]:
        texts = ([t for each in _arguments(call) for t in _first_text(each)] for call in calls)
        for given in zip(*texts, strict=False):
            arguments = (Place(call.file, each) for call, each in zip(calls, given, strict=True))
            yield tuple(
                each.file.replacing(each.node, f"{_bracketed(each)} + {code}") for each in arguments
            )


def _first_text(argument: ast.expr) -> list[ast.expr]:
    """What may be an argument's text: itself or, in a list of messages, that of the first."""
    match argument:
        case ast.List(elts=[ast.Dict(keys=keys, values=values), *_]):
            pairs = zip(keys, values, strict=True)
            return [value for key, value in pairs if key and vars(key).get("value") == "content"]
        case ast.List(elts=[ast.Call(args=given, keywords=named), *_]):
            return [*given[-1:], *(each.value for each in named if each.arg == "content")]
        case ast.List(elts=[ast.Tuple(elts=[_, text]), *_]):
            return [text]
        case ast.List() | ast.Dict() | ast.Constant(value=int() | float() | None):
            return []
    return [argument]


def _bracketed(value: Place) -> str:
    """A value's code, in brackets unless it is one operand wherever it is put."""
    whole = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant | ast.JoinedStr
    is_whole = isinstance(value.node, whole | ast.List | ast.ListComp)
    with suppress(SyntaxError):  # its lines are joined only by the brackets around it
        if is_whole and ast.parse(value.source, mode="eval"):
            return value.source
    return f"({value.source})"
