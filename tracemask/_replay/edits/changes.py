"""Finding which code, settings and files behind a served call have changed since recording."""

from __future__ import annotations

import ast
import sys
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tracemask._replay.cache.recordings import Recording
from tracemask._replay.edits.state import Mutations
from tracemask._source.digests import source_digest
from tracemask._source.untraced import untraced
from tracemask._source.usercode import user_modules
from tracemask._tracing.calls import Call
from tracemask._tracing.reach import digests
from tracemask._tracing.reach.files import changed_files
from tracemask._tracing.reach.origins import LoadedScope, imported, module_site
from tracemask._tracing.reach.values import has_type
from tracemask._tracing.reach.walk import Reach, ReachedPart
from tracemask._tracing.runs import Frame
from tracemask_collector.spans import Attribute, Span

# Where Python gets what differs between two processes: the clock, chance, the process itself and
# the ports that it is given. Each matches any part of a dotted name, as in `numpy.random.rand`.
_NONDETERMINISTIC = frozenset(
    """
    time now utcnow today random secrets uuid urandom tempfile
    id hash getpid getppid threading platform socket socketserver server
    """.split()  # noqa: SIM905
)


class AppChange(NamedTuple):
    """How all the code and settings that the app can reach differ from a recording's."""

    is_none: bool
    lost_functions: frozenset[str]
    """The names of those that it could reach then, and cannot now."""


class Changes:
    """Compares the app as it is now with its recordings. One serves a whole `verify`."""

    def __init__(self, entry: object) -> None:
        self._entry = entry
        self._known: dict[tuple[object, ...], tuple[list[str], object]] = {}
        self._of_app: dict[str, AppChange] = {}
        self._mutations: dict[tuple[object, ...], tuple[list[LoadedScope], Mutations]] = {}
        self._lock = threading.RLock()
        digests.forget()

    def since(self, recorded: Span, call: Call) -> list[str]:
        """The functions, classes, settings and files behind the call that changed, by name."""
        stored = recorded.attributes.get(Attribute.REACH)
        if stored is None:
            return _own_change(recorded, call)
        objects = digests.identity_of(call)
        key = (stored, *map(id, objects))
        with self._lock, untraced():
            if key not in self._known:
                self._known[key] = (sorted(set(self._changed(stored, call))), objects)
        return [*self._known[key][0], *changed_files(recorded, call)]

    def of_app(self, root: Span, call: Call) -> AppChange | None:
        """How the app differs from the one that recorded `root`. None if the trace cannot tell."""
        stored = root.attributes.get(Attribute.REACH, "")
        if stored not in self._of_app and (before := digests.parsed(stored)):
            now = digests.reach_of(call, imports=before).entries
            lost = _function_names(before) - _function_names(now)
            self._of_app[stored] = AppChange(not (lost or self.since(root, call)), lost)
        return self._of_app.get(stored)

    def _changed(self, stored: str, call: Call) -> Iterator[str]:
        """The names whose digests differ. One that only one side has shows in what refers to it."""
        before = digests.parsed(stored)
        reach = digests.reach_of(call, imports=before)
        for label, now in reach.entries.items():
            was, origin = before.get(label, (now.digest, ""))
            if was != now.digest and (origin != now.origin or not self._varies(now, reach)):
                name = label.partition(" #")[0]
                yield (
                    call.name if name == "def" else name.removeprefix("def ").removeprefix("class ")
                )

    def _varies(self, entry: ReachedPart, reach: Reach) -> bool:
        """Whether the same source may give it another value."""
        if entry.place is None or entry.contents is None:
            return False
        modules, mutations = self._mutations_around(reach)
        if mutations.change(entry.place, entry.contents):
            return True
        used = entry.place.origins(modules).libraries
        has_hash_order = {"set", "frozenset"} & used and "sorted" not in used
        if has_hash_order and not has_type(entry.place.value, set, frozenset, int, float):
            return True
        return any(_NONDETERMINISTIC.intersection(name.split(".")) for name in used)

    def _mutations_around(self, reach: Reach) -> tuple[list[LoadedScope], Mutations]:
        """The app's modules, and what they change."""
        spaces = [each.namespace for each in reach.functions]
        spaces.append(getattr(self._entry, "__globals__", {}))
        tools = frozenset(each.scope for each in reach.functions)
        if (key := (tools, *map(id, spaces))) not in self._mutations:
            modules = _modules_around(spaces)
            # A notebook's cells are not its module's file.
            modules += [each for each in reach.functions if not module_site(each.namespace)]
            self._mutations[key] = modules, Mutations(modules, self._entry, tools)
        return self._mutations[key]


class UntriedEdits:
    """Collects the changes to the app that one replay never ran: it served or withheld them."""

    def __init__(self, recording: Recording, changes: Changes | None) -> None:
        """`changes`: None unless the app has been edited."""
        self._recording = recording
        self._changes = changes
        self.tools: set[str] = set()
        self.names: set[str] = set()

    def reached_by(self, frame: Frame, recorded: Span | None = None) -> list[str]:
        """The names of what this call can reach that has changed since it was recorded.

        Without `recorded`, it goes by the first recorded call of its component.
        """
        recorded = recorded or next(iter(self._recording.by_name.get(frame.span.name, ())), None)
        return self._changes.since(recorded, frame.call) if self._changes and recorded else []

    def note(self, frame: Frame, recorded: Span | None) -> None:
        """Note a served or withheld call, if anything that it can reach has changed."""
        if edits := self.reached_by(frame, recorded):
            self.tools.add(frame.span.name)
            self.names.update(edits)


def _function_names(labels: Iterable[str]) -> frozenset[str]:
    """The bare names of the functions among a reach's labels, such as `f` for "def Class.f #2"."""
    names = (label.split()[1] for label in labels if label.startswith("def "))
    return frozenset(name.rpartition(".")[2] for name in names)


def _own_change(recorded: Span, call: Call) -> list[str]:
    """The tool's name if its own function changed, for a trace that holds no other digest."""
    was = recorded.attributes.get(Attribute.CODE)
    now = source_digest(call.function.__code__) if was and call.function else None
    return [call.name] if now and now != was else []


def _modules_around(namespaces: Iterable[Mapping[str, Any]]) -> list[LoadedScope]:
    """The app around a tool: these modules, those that import them, and all that they import."""
    given = {id(each): each for each in namespaces}
    modules = {id(module): module for module in user_modules()}
    every = {id(vars(module)): vars(module) for module in modules.values()} | given
    sites = {key: site for key, each in every.items() if (site := module_site(each))}
    imports = {key: set(_imports_of(site, modules)) for key, site in sites.items()}
    found = set(given)
    while importers := {key for key in imports.keys() - found if imports[key] & found}:
        found |= importers
    while more := {each for key in found for each in imports.get(key, ())} - found:
        found |= more
    return [site for key, site in sites.items() if key in found]


def _imports_of(module: LoadedScope, own: Container[int]) -> Iterator[int]:
    """The ids of the namespaces of the app's modules that it imports. `own`: those modules' ids."""
    for scope in module.source.scopes.values():
        for node, _, _ in (each for bindings in scope.bindings.values() for each in bindings):
            if isinstance(node, ast.Import | ast.ImportFrom):
                with suppress(ImportError):  # a relative import outside a package
                    name, keys = imported(node, module)
                    for each in (name, ".".join((name, *keys)), node.names[0].name):
                        if id(sys.modules.get(each)) in own:
                            yield id(vars(sys.modules[each]))
