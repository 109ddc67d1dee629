"""Proposals that change the settings of one step's requests, such as its model."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tracemask._trim.patching import literals
from tracemask._trim.patching.files import Function, Hunk, SourceFile, Splice
from tracemask._trim.patching.items import Items
from tracemask._trim.patching.literals import spelt
from tracemask._trim.patching.project import Place, Project, Route, assigned_by

_MODEL_KEYS = ("model", "model_name", "model_id", "modelId")
_PROMPT_KEYS = ("messages", "input", "contents", "prompt")
_OVERRIDES = "overrides"


class Change(NamedTuple):
    """A top-level key of a request, with its values. None is no value."""

    key: str
    old: Any
    new: Any

    def written(self, old: str | None) -> str | None:
        """The new value as code, given the old code. None if that cannot be written."""
        if self.key != "system":
            return spelt(self.new)
        if old is None or not isinstance(self.old, str) or len(self.new) != 1:
            return None
        return spelt([self.new[0] | {"text": "\0"}]).replace(spelt("\0"), old)


def changes_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    keys = dict.fromkeys([*old, *new])
    return [Change(k, old.get(k), new.get(k)) for k in keys if old.get(k) != new.get(k)]


def proposals(project: Project, step: str, changes: Sequence[Change]) -> Iterator[Hunk]:
    """Yield ways to make these changes for one step alone, the smallest first."""
    routes = project.routes(step)
    calls = [call for route in routes for call in reversed(route)]
    if any(change.key in _PROMPT_KEYS for change in changes):
        return
    [first, *rest] = changes
    if not rest and isinstance(first.old, str) and isinstance(first.new, str):
        yield from literals.changing(project, calls, first.old, first.new)
    holders = [each for call in dict.fromkeys(calls) for each in _holders(call)]
    yield from filter(None, (_set_in(each, changes) for each in holders if project.is_tried(each)))
    for depth in range(max(map(len, routes), default=0) - 1):
        ways = [_through_helpers(project, route[-depth - 2 :], changes) for route in routes]
        if all(ways):
            yield tuple(splice for way in ways for splice in way)
    yield from _in_clients(project, changes)


def _entries(holder: Place) -> dict[str, ast.expr]:
    """The keywords of a call, or the keys of a dict, each with its value."""
    node = holder.node
    if isinstance(node, ast.Call):
        return {each.arg: each.value for each in node.keywords if each.arg}
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _holders(call: Place) -> Iterator[Place]:
    """Yield the calls and dicts, in the function that makes this call, that spell a request."""
    file = call.file
    for node in ast.walk(file.function(call.node) or call.node):
        keys = _entries(Place(file, node)).keys()
        if not (
            keys.isdisjoint(_MODEL_KEYS)
            or (keys.isdisjoint(_PROMPT_KEYS) and node is not call.node)
        ):
            yield Place(file, node)


def _set_in(holder: Place, changes: Sequence[Change]) -> Hunk | None:
    """Set, add and delete the keywords of a call or the keys of a dict."""
    file, entries = holder.file, _entries(holder)
    splices, gone, added = [], [], []
    for change in changes:
        names = _MODEL_KEYS if change.key == "model" else (change.key,)
        key = next((name for name in names if name in entries), None)
        code = change.written(file.source(entries[key]) if key else None)
        if change.new is None and key:
            gone.append(entries[key])
        elif code is None:
            return None
        elif key:
            splices.append(file.replacing(entries[key], code))
        elif change.new is not None:
            is_call = isinstance(holder.node, ast.Call)
            added.append(f"{change.key}={code}" if is_call else f"{spelt(change.key)}: {code}")
    return (*splices, *Items(*holder).edited(gone, added))


def _through_helpers(project: Project, route: Route, changes: Sequence[Change]) -> Hunk:
    """Pass the settings from the route's first call, down the helpers that other steps share.

    A helper that lacks a parameter for one gets it, with a default that changes nothing.
    """
    use, *inner = route
    if (
        not inner
        or any(c.new is None or c.key == "system" for c in changes)
        or not project.is_tried(use)
    ):
        return ()
    splices = list(_set_in(use, changes) or ())
    for call in inner:
        if (function := call.file.function(call.node)) is None:
            return ()
        named = {each.arg for each in (*function.args.args, *function.args.kwonlyargs)}
        lacking = [change for change in changes if change.key not in named]
        if function.args.kwarg or not lacking:
            continue
        holder = next(_holders(call), call) if call is inner[-1] else call
        splices += _taking(call.file, function, holder, lacking)
    return tuple(splices)


def _taking(
    file: SourceFile, function: Function, holder: Place, changes: Sequence[Change]
) -> Iterator[Splice]:
    """Give a function the parameters for these settings, and hand them to `holder`."""
    entries, parameters = _entries(holder), []
    for change in changes:
        if isinstance(holder.node, ast.Call) and change.key in entries:
            value = entries[change.key]
            parameters.append(f"{change.key}={file.source(value)}")
            yield file.replacing(value, change.key)
    if len(parameters) < len(changes):
        parameters.append(f"**{_OVERRIDES}")
        yield from Items(*holder).edited(added=parameters[-1:])
    yield from Items(file, function).edited(added=parameters)


def _in_clients(project: Project, changes: Sequence[Change]) -> Iterator[Hunk]:
    """Yield changes to each framework client that names a model, or to a copy of it for one use."""
    for file in project.code:
        for node in file.nodes:
            client, keys = Place(file, node), _entries(Place(file, node)).keys()
            if (
                not isinstance(node, ast.Call)
                or keys.isdisjoint(_MODEL_KEYS)
                or not keys.isdisjoint(_PROMPT_KEYS)
            ):
                continue
            if not (hunk := _set_in(client, changes)):
                continue
            if project.is_tried(client):
                yield hunk
            statement = file.statement(node)
            if vars(statement).get("value") is node and len(names := assigned_by(statement)) == 1:
                yield from _own_copies(project, client, hunk, names[0], changes)


def _own_copies(
    project: Project, client: Place, hunk: Hunk, name: str, changes: Sequence[Change]
) -> Iterator[Hunk]:
    file, uses = client.file, [use for use in project.reads(name) if use.file is client.file]
    start, code = file.span(client.node)[0], client.source
    for each in sorted(hunk, key=lambda splice: -splice.start):
        code = code[: each.start - start] + each.text + code[each.end - start :]
    said = str(changes[0].new).rpartition("/")[2]
    copy = "_".join([name, *"".join(c if c.isalnum() else " " for c in said).split()[-3:]])
    for use in uses if len(project.reads(name)) > 1 else ():
        if project.is_tried(use) and isinstance(use.node, ast.Name):
            yield (
                file.replacing(use.node, copy),
                file.after_statement(file.statement(client.node), f"{copy} = {code}"),
            )
