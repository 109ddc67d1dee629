"""The digests of what a call can reach, as a span stores them, cached for each function."""

from __future__ import annotations

import json
import sys
import weakref
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import MethodType
from typing import NamedTuple

from tracemask._source.untraced import untraced
from tracemask._source.usercode import forget_modules
from tracemask._tracing.calls import Call
from tracemask._tracing.reach.values import Contents
from tracemask._tracing.reach.walk import Reach

_LARGE = 100
_MAX_LARGE = 16


class Digests(NamedTuple):
    """A call's reach as JSON, with the modules whose import would put it out of date."""

    text: str
    unloaded: Collection[str]
    watchers: list[object]
    """Weak references, which drop this from the cache when the objects in its key go."""

    @property
    def is_stale(self) -> bool:
        """Whether a module that the walk could not look into has been imported since."""
        return any(module in sys.modules for module in self.unloaded)


_digests: dict[tuple[object, ...], Digests] = {}
_large: dict[int, tuple[object, Contents]] = {}
"""So that a tool that is made anew for each request does not digest the same table each time."""


def forget() -> None:
    """Clear the cached digests, since a test or a notebook may have changed a setting."""
    _digests.clear()
    _large.clear()
    forget_modules()


def bodies_of(call: Call) -> tuple[object, ...]:
    """Return the callables that run unless the call is served."""
    return call.bodies or ((call.function,) if call.function else ())


def reach_of(call: Call, imports: Collection[str] = ()) -> Reach:
    """Walk the code and settings that a call can use. `imports` are as for `Reach`."""
    with untraced():
        return Reach(bodies_of(call), call.context, imports, _contents_of)


def identity_of(call: Call) -> list[object]:
    """Return the objects that a call's reach depends on.

    A bound method is split into function and instance, since it is a new object at each look-up.
    """
    found = [] if call.context is None else [call.context]
    for body in bodies_of(call):
        is_bound = isinstance(body, MethodType)
        found += [body.__func__, body.__self__] if is_bound else [body]  # type: ignore[attr-defined]
    return found


def digests_of(call: Call) -> Digests:
    """Return the digests of what a call can reach, from the cache unless they are stale."""
    objects = identity_of(call)
    key = tuple(map(id, objects))
    if (known := _digests.get(key)) and not known.is_stale:
        return known
    reach = reach_of(call)
    found = Digests(serialised(reach), reach.unloaded, [])
    with suppress(TypeError):  # an object without weak references is looked at each time
        found.watchers.extend(weakref.ref(o, lambda _: _digests.pop(key, None)) for o in objects)
        _digests[key] = found
    return found


def serialised(reach: Reach) -> str:
    """Return a reach's digests as JSON, or "" if it has none."""
    entries = {label: each.digest + each.origin for label, each in reach.entries.items()}
    return json.dumps(entries, separators=(",", ":")) if entries else ""


def parsed(text: str) -> Mapping[str, tuple[str, str]]:
    """Parse stored digests into a map from each label to its digest and its origin's digest.

    The map is empty if an exporter has cut the text short.
    """
    try:
        return {label: (both[:8], both[8:]) for label, both in json.loads(text).items()}
    except ValueError:
        return {}


def _contents_of(value: object) -> Contents:
    """Digest a value, reusing the result if it is one of the last few large ones."""
    known = _large.pop(id(value), None)
    contents = known[1] if known else Contents(value)
    if contents.size > _LARGE:
        _large[id(value)] = (value, contents)
        for oldest in list(_large)[:-_MAX_LARGE]:
            _large.pop(oldest, None)
    return contents
