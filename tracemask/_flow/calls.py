"""The interpreter's rules for calls and stores, which are where a value can leave a function."""

from __future__ import annotations

import ast
import inspect
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FunctionType

from tracemask._flow.callees import (
    Effect,
    changes_its_object,
    effect_of,
    first_name,
    is_code,
    key_of,
    package_of,
)
from tracemask._flow.coverage import around, is_thrown_away, parent_of, site_of
from tracemask._flow.expressions import Expressions
from tracemask._flow.marks import ANY, CARRIES, WHOLE, Value, either, made_from, strongest
from tracemask._flow.watching import Scope, identity
from tracemask._source.usercode import is_user_module
from tracemask._values.names import matches

SPREAD = "**"
"""As a key: each of the value's own keys."""
_BRANCHING = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.For, ast.AsyncFor, ast.While)


@dataclass
class Given:
    """The abstract arguments of one call."""

    positional: Sequence[Value] = ()
    named: Mapping[str, Value] = field(default_factory=dict)
    spread: Sequence[Value] = ()
    """Values that any parameter may get, such as those of `*args` and `**kwargs`."""
    receiver: Value | None = None

    @property
    def all(self) -> list[Value]:
        return [*self.positional, *self.named.values(), *self.spread]


@dataclass
class CallSite:
    """A call site: the functions, components and services that one syntax node was seen to call."""

    scopes: list[Scope] = field(default_factory=list)
    components: list[str] = field(default_factory=list)
    around_last: Sequence[str] = ()
    goes_outside: bool = False
    asks_a_model: bool = False
    """Whether it calls a model, itself or through the app's functions."""


class Calls(Expressions):
    """The layer of the interpreter that follows marks through calls, and stores into objects."""

    marks_replies = False

    @abstractmethod
    def enter(self, scope: Scope, given: Given, *, untried: bool = False) -> Value:
        """Read a function that this one calls."""

    @cached_property
    def sites(self) -> dict[ast.AST | None, CallSite]:
        sites: dict[ast.AST | None, CallSite] = defaultdict(CallSite)
        for at, called in self.scope.inner.items():
            sites[site_of(at)].scopes += called.values()
        for at, names in self.scope.components.items():
            sites[site_of(at)].components += names
            sites[site_of(at)].around_last = self.scope.around_last.get(at, ())
        for at in self.scope.outside:
            sites[site_of(at)].goes_outside = True
        for at in self.scope.models:
            sites[site_of(at)].asks_a_model = True
        for site in sites.values():
            site.asks_a_model |= any(s.models for each in site.scopes for s in each.with_inner())
            site.goes_outside |= any(map(_wraps_a_model, site.scopes))
        return dict(sites)

    @cached_property
    def _measuring(self) -> set[ast.AST | None]:
        """The calls that were seen to go to a metrics client, and not through one to the app."""
        return set(map(site_of, self.scope.measuring)) - self.sites.keys()

    def after(self, node: ast.AST, value: Value, owner: Value | None = None) -> Value:
        if (site := self.sites.get(node)) is None:
            return value
        return self._through(node, site, Given(spread=[value], receiver=owner or value), value)

    def looked_up(self, owner: Value, index: ast.expr) -> Value:
        is_plain = parent_of(index) not in self.sites  # the app's own method may read any entry
        return super().looked_up(owner.for_entry(self.key(index)) if is_plain else owner, index)

    def call(self, node: ast.Call) -> Value:
        callee = node.func
        receiver = self.value(callee.value if isinstance(callee, ast.Attribute) else callee)
        given = self._given(node, receiver if isinstance(callee, ast.Attribute) else None)
        # The output may have chosen which function this is.
        earlier, choice = self.control, receiver.marks.get(WHOLE)
        self.control = strongest([earlier, choice if choice and choice.doubt else None])
        result = self._called(node, receiver, given)
        self.control = earlier
        return result

    def _called(self, node: ast.Call, receiver: Value, given: Given) -> Value:
        callee = node.func
        if site := self._site_of(node):
            if (
                site.goes_outside
                or site.components
                or any(self._is_it(s, node) for s in site.scopes)
            ):
                result = self._through(node, site, given, made_from([receiver, *given.all]))
                result.is_file |= self._effect(node) == "uses a file"
                return result
            called_back = self._through(node, site, Given(spread=[receiver, *given.all]), Value())
            given.spread = [*given.spread, called_back]
        elif scope := self._not_seen_here(callee):
            result = self.enter(scope, given, untried=self.untried is not None)
            return either([result, receiver]) if receiver.marks else result
        return self._of_library(node, receiver, given)

    def _effect(self, node: ast.Call) -> Effect:
        if node in self._measuring:
            return "measures"
        return effect_of(node, self.resolve(first_name(node.func)))

    def _given(self, node: ast.Call, receiver: Value | None) -> Given:
        positional = list(map(self.value, node.args))
        named = {each.arg or "**": self.value(each.value) for each in node.keywords}
        spread = [named.pop("**")] if "**" in named else []
        if any(isinstance(each, ast.Starred) for each in node.args):
            positional, spread = [], [*spread, *(value.part(None) for value in positional)]
        return Given(positional, named, spread, receiver)

    def _site_of(self, node: ast.Call) -> CallSite | None:
        """Return what this call was seen to run, if anything.

        A coroutine runs where it is awaited, and a generator where it is read, so the site of the
        `await` or the loop is moved to the call.
        """
        parent = next(around(node))
        is_read_there = isinstance(parent, ast.Await) or getattr(parent, "iter", None) is node
        if is_read_there and parent in self.sites and node not in self.sites:
            self.sites[node] = self.sites.pop(parent)
        return self._in_this_round(node, site) if (site := self.sites.get(node)) else None

    def _in_this_round(self, node: ast.Call, site: CallSite) -> CallSite:
        """`site`, without the components that it calls only for other rows of a table."""
        cells, places = self.cells(), (node, parent_of(node))
        if not cells:
            return site
        here = {
            name
            for (at, name), held in self.scope.variables_at.items()
            if site_of(at) in places
            and not any(
                identity(cell.content) not in held[variable]
                and held[variable].issubset(cell.column)
                for variable, cell in cells.items()
                if variable in held
            )
        }
        if not here:  # it never ran for this row, so nothing shows what it would call
            return site
        others, depth = set(site.components) - here, len(self.scope.path)
        return replace(
            site,
            scopes=[scope for scope in site.scopes if others.isdisjoint(scope.path[depth:])],
            components=[name for name in site.components if name in here],
        )

    def _is_it(self, scope: Scope, node: ast.Call) -> bool:
        """Whether `node` calls `scope` directly, and not through a library's function."""
        is_builtin = inspect.isbuiltin(found := self.resolve(node.func))
        is_builtin |= isinstance(found, type) and found.__module__ == "builtins"
        is_key = any(each.arg == "key" for each in node.keywords) and scope.code.co_name[0] == "<"
        return not (scope.by_library or is_builtin or is_key)

    def _not_seen_here(self, callee: ast.expr) -> Scope | None:
        """Return a scope for the app's own function that was not seen to run from this call.

        Either the call never ran, or it only made a task or a generator.
        """
        found = self.resolve(callee)
        found = inspect.unwrap(found) if inspect.isfunction(found) else None
        if not isinstance(found, FunctionType) or not is_user_module(found.__module__):
            return None
        seen = (scope for scope in self.trail.scopes if scope.code is found.__code__)
        if self.untried is None:
            return next(seen, None)
        is_component = found is not self.resolve(callee)
        return None if is_component else Scope(found.__code__, found.__globals__, self.scope.path)

    def _through(self, node: ast.AST, site: CallSite, given: Given, fallback: Value) -> Value:
        trail, name = self.trail, self.trail.source.name
        if site.goes_outside or set(site.components) - {name}:
            trail.matters(self.control)
        results = [(scope, self.enter(scope, given)) for scope in site.scopes]
        direct = [value for scope, value in results if not scope.by_library]
        if site.goes_outside:
            trail.matters(fallback.mark)
        if direct:
            result = direct[0] if len(direct) == 1 else either(direct)
        elif site.components or site.goes_outside:
            # What a model makes of its prompt, the replays have measured.
            result = Value() if site.goes_outside else either(given.all)
            # As in `asyncio.run(helper())`, where the helper's own calls are noted here too.
            awaited = [
                value for scope, value in results if scope.code.co_flags & inspect.CO_COROUTINE
            ]
            result = Value(either([result, *awaited]).marks, is_reply=True, is_computed=True)
        else:
            result = made_from([fallback, *(value for _, value in results)])
        if self.marks_replies and site.asks_a_model:
            result = either([result]).add(CARRIES)
        is_last = (
            name in (*site.components[-1:], *site.around_last) or not trail.source.by_framework
        )
        if name in site.components and (is_last or trail.source.keys):
            return either([result, trail.output()])
        return result

    def _of_library(self, node: ast.Call, receiver: Value, given: Given) -> Value:
        callee, values = node.func, given.all
        method = callee.attr if isinstance(callee, ast.Attribute) else ""
        effect, root = self._effect(node), self.resolve(first_name(callee))
        is_task = package_of(root) == "asyncio" or method in ("result", "map")
        key = key_of(node.args[0]) if node.args else None
        result = made_from([receiver, *values, *([self.trail.stray] * is_task)])
        if effect == "measures":
            self._measure(node, result, made_from(values))
            return result
        if effect == "reports" or receiver.is_quiet:
            if result.mark and not self.is_own:
                self.trail.report("is_logged", node)
            return Value(is_quiet=True)
        if effect == "tells the time":
            result.is_time = True
        elif effect == "changes its object" and isinstance(callee, ast.Attribute):
            if method == "update":
                self.store(node, callee.value, SPREAD, self._like_a_record(Value(), given))
            else:
                adds, place = method.startswith("append"), key if values[1:] else None
                is_start = method == "setdefault" and not made_from(values[1:]).is_data
                stored = made_from(values[is_start:])
                self.store(node, callee.value, place, stored, adds=adds or is_start)
        elif effect == "uses a file" or (receiver.is_file and effect == "unknown"):
            self.trail.matters(self.chosen(result).mark if self.untried else None)
            result.is_file = effect == "uses a file"
        elif effect == "unknown" or not (is_task or node in self.sites):
            self._for_its_effect(node, receiver, values, is_known=effect != "unknown")
        if method in ("get", "setdefault", "pop") and node.args:
            return either([self.looked_up(receiver, node.args[0]), *values[1:]])
        if method == "gather" and not given.spread and not self.trail.stray.marks:
            return Value({str(n): mark for n, each in enumerate(values) if (mark := each.mark)})
        name = method or getattr(callee, "id", "")
        if name == "dict" or name[:1].isupper() or name.endswith(("copy", "_dump")):
            return self._like_a_record(receiver, given)
        if method and effect == "computes" and not is_task:
            result.add(self.blend(node, values).mark)
        result.outlives = receiver.outlives and method in ("get", "values", "items")
        return result.add(self.trail.state.marks.get(key or WHOLE))

    def _measure(self, node: ast.Call, result: Value, given: Value) -> None:
        """Report a metric whose label or value, or whether it is taken, depends on the work.

        A component that only counts or times its own calls loses nothing when they end.
        """
        is_chosen = any(isinstance(each, _BRANCHING) for each in around(node))
        is_its_work = is_chosen or given.is_reply or (given.is_data and not given.is_time)
        if result.mark or self.control or (self.is_own and is_its_work):
            self.trail.report("is_measured", node)

    def _like_a_record(self, receiver: Value, given: Given) -> Value:
        parts = either([receiver, *given.positional, *given.spread])
        record = Value(parts.marks, is_time=parts.is_time, is_reply=parts.is_reply)
        for key, value in given.named.items():
            record.add(value.mark, key)
        return record

    def _for_its_effect(
        self, node: ast.Call, receiver: Value, values: list[Value], *, is_known: bool
    ) -> None:
        """Report a library call that may be made for its side effect.

        A call whose result is not used is made for what it does: to send, keep or raise.
        """
        trail, given = self.trail, made_from(each for each in values if not each.is_function)
        arguments = (*node.args, *(each.value for each in node.keywords))
        is_unused = is_thrown_away(node) or any(map(changes_its_object, arguments))
        is_class = isinstance(node.func, ast.Name) and node.func.id[:1].isupper()
        is_marked = given.mark or (WHOLE in receiver.marks and not receiver.is_function)
        if is_known:  # only to compute, so a variable for its result is merely unread
            is_to_a_file = any(each.is_file for each in values)  # which the replays compare
            if is_marked and isinstance(parent_of(node), ast.Expr) and not is_to_a_file:
                trail.report("is_handed_out", node)
        elif self.untried and not is_class:
            trail.matters(strongest([given.mark, receiver.mark, self.chosen(Value()).mark]))
        elif is_unused:
            trail.matters(self.control)
            is_statement = isinstance(parent_of(node), ast.Expr | ast.Await)
            has_work = receiver.outlives or (given.is_data and not given.is_time)
            if is_marked:
                trail.report("is_handed_out", node)
            elif self.is_own and has_work and (is_statement or given.is_reply):
                trail.report("is_handed_out" if given.is_data else "leaves_state", node)

    def store(
        self, at: ast.AST, into: ast.expr, key: str | None, value: Value, *, adds: bool = False
    ) -> None:
        """Follow a write of `value` into the object `into`, and report one that outlives the run.

        `adds`: it adds to a total or a list, which with a constant makes a count.
        """
        trail, owner = self.trail, self.value(into)
        outlives = owner.outlives or is_code(self.resolve(into))
        is_plain = not (value.is_data or value.is_reply or value.mark or self.control)
        if owner.is_quiet:
            return
        if outlives and is_plain and (adds or value.is_time):
            self._count(into, key)
            return
        value = self.chosen(value)
        if self.is_own and owner.is_given and not trail.source.by_framework:
            value = either([value]).add(CARRIES)  # its caller gets this as it does its result
        is_global = not self.holder_of(getattr(first_name(into), "id", ""))
        stored = [] if is_global else list(filter(trail.source.stores, _keys_in(at)))
        if self.is_own and stored:
            for name in stored:
                trail.state.add(value.mark or CARRIES, name)
        elif outlives and (self.is_own or value.mark):
            trail.report(
                "is_logged" if matches(store_name(at), trail.source.logs) else "leaves_state", at
            )
        # A change to a part is a change to the variable that holds it, under the outermost key.
        marks = value.marks if key == SPREAD else {key or WHOLE: value.mark}
        entries = self._entries_written(at, key)
        while isinstance(into, ast.Attribute | ast.Subscript | ast.Call):
            inner = into.func if isinstance(into, ast.Call) else into.value
            outer = (
                into.attr
                if isinstance(into, ast.Attribute)
                else key_of(getattr(into, "slice", None))
            )
            is_method = getattr(next(around(into)), "func", None) is into
            marks, into = {(None if is_method else outer) or WHOLE: value.mark}, inner
        if isinstance(into, ast.Name) and (holder := self.holder_of(into.id)):
            holder[into.id].is_data |= value.is_data
            for name, mark in marks.items():
                if mark:
                    holder[into.id].change(mark, name, entries if name else ANY)

    def _entries_written(self, at: ast.AST, key: str | None) -> frozenset[str]:
        """The one entry that a store such as `state.outputs["tone"] = ...` writes, or else `ANY`.

        A position does not count, since a list's items can move.
        """
        match at:
            case ast.Subscript(ast.Attribute(ast.Name()) | ast.Subscript(ast.Name())):
                if key and key != SPREAD and not key.isdigit() and at not in self.sites:
                    return frozenset([key])
        return ANY

    def _count(self, into: ast.expr, key: str | None) -> None:
        """Mark a global in which the component counts, so that reads of it are followed.

        The count is harmless unless other code acts on it, as a quota does.
        """
        while isinstance(into, ast.Attribute | ast.Subscript):
            key = into.attr if isinstance(into, ast.Attribute) else key_of(into.slice)
            into = into.value
        if self.is_own and isinstance(into, ast.Name) and not self.holder_of(into.id):
            self.trail.counts[into.id].add(CARRIES, key or WHOLE)


def _wraps_a_model(scope: Scope) -> bool:
    """Whether `scope` is a method of the app's own model class.

    Such a method is called by a library, asks a model, and calls `super()`.
    """
    return scope.by_library and bool(scope.models) and "__class__" in scope.code.co_freevars


def store_name(store: ast.AST) -> str:
    """Return the variable or attribute that a store assigns to, or whose method it calls."""
    match store:
        case ast.Subscript(owner) | ast.Call(ast.Attribute(owner)):
            return store_name(owner)
    return getattr(store, "attr", None) or getattr(store, "id", "")


def _keys_in(node: ast.AST) -> list[str]:
    """Return the attributes, keywords and texts that a store spells. One names its place."""
    spelt = (
        getattr(n, "attr", None) or getattr(n, "arg", None) or key_of(n) for n in ast.walk(node)
    )
    return [key for key in spelt if key]
