"""The app's own caches, which keep a replay from running steps that the recording ran.

A suspect is any decorator on, or dict written by, a function that led to a skipped step.
Calibration tries the suspects, and keeps those whose absence brings the step back. None of the
ways to switch one off touches a file or a server, whatever stands behind the cache.

Around each replay:

- `functools.lru_cache` or `cache`: It is cleared, and stays empty afterwards.
- A dict that the function writes: It is emptied, and then gets its entries back.
- Any other decorator, such as `st.cache_data`: It is bypassed, so its store is never touched.

Such replays run one at a time in each process. An input that hit the cache when recorded gets the
reply of the input that filled it, at no cost.

A step that nothing brings back, or that ran in fewer than three traces, is `unauditable`. Its
recorded cost stays in the bill.
"""

from __future__ import annotations

import functools
import gc
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from tracemask._replay.cache.recordings import Recording
from tracemask._source.locations import defined_at, user_function
from tracemask._source.usercode import is_user_module, stable_module_name, user_modules
from tracemask._tracing.hidden_inputs import written_dicts
from tracemask_collector.spans import Attribute, Span

_LRU_CACHE = type(functools.cache(len))
_one_at_a_time = threading.RLock()
"""Replays side by side would fill each other's caches with masked values."""


class AppCache(NamedTuple):
    """One cache, named so that any process with the app can find it."""

    kind: Literal["lru_cache", "dict", "decorator"]
    """The first is cleared, the second is emptied and refilled, and the third is bypassed."""
    function: str
    number: int = 0
    """Which of the dicts that the function writes."""


class CachesOff(NamedTuple):
    """The caches to switch off in a replay, and the names of the calls behind them."""

    caches: tuple[AppCache, ...] = ()
    calls: frozenset[str] = frozenset()


class CacheSwitch:
    """Finds the app's caches in this process, and switches them off around a replay."""

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = {}
        self._wrappers: dict[str, list[Any]] = {}
        self._instances: list[Any] = []

    def suspects(self, recording: Recording, skipped: Sequence[Span]) -> list[AppCache]:
        """The possible caches that could have kept these recorded steps from running."""
        parents = (recording.by_id.get(span.parent_id or "", span) for span in skipped)
        places = {span.attributes.get(Attribute.LOCATION) for span in (*skipped, *parents)}
        places.update(place for s in skipped for place in s.attributes.get(Attribute.CALLERS, ()))
        steps = (span for span in recording.spans if span.role == "component")
        components = {span.attributes.get(Attribute.LOCATION) for span in steps}
        with _one_at_a_time:
            self._scan()
            found: list[AppCache] = []
            for name, functions in self._functions.items():
                if own := places.intersection(map(defined_at, functions)):
                    found += self._suspects_at(name, is_component=bool(own & components))
        return sorted(found, key=lambda cache: cache.kind, reverse=True)

    def _suspects_at(self, name: str, *, is_component: bool) -> Iterator[AppCache]:
        wrappers = self._wrappers.get(name, ())
        if any(type(each) is _LRU_CACHE for each in wrappers):
            yield AppCache("lru_cache", name)
        count = max(map(len, self._dicts(name)), default=0)
        yield from (AppCache("dict", name, number) for number in range(count))
        # A framework's decorator may be what makes it a tool, which would really run without it.
        if any(map(_is_foreign, wrappers)) and (not is_component or any(map(_is_ours, wrappers))):
            yield AppCache("decorator", name)

    @contextmanager
    def off(self, caches: Collection[AppCache]) -> Iterator[None]:
        """Switch these caches off for the `with` block.

        They start empty, and keep nothing afterwards, as it may be a masked value.
        """
        with ExitStack() as undo:
            if caches:
                undo.enter_context(_one_at_a_time)
            if any(cache.function not in self._functions for cache in caches):
                self._scan()
            for cache in caches:
                self._switch_off(cache, undo)
            yield

    def _switch_off(self, cache: AppCache, undo: ExitStack) -> None:
        if cache.kind == "dict":
            for dicts in self._dicts(cache.function):
                for held in dicts[cache.number : cache.number + 1]:
                    undo.callback(_refill, held, list(held.items()))
                    held.clear()
        for wrapper in self._wrappers.get(cache.function, ()):
            if cache.kind == "lru_cache" and type(wrapper) is _LRU_CACHE:
                undo.callback(wrapper.cache_clear)
                wrapper.cache_clear()
            elif cache.kind == "decorator" and _is_foreign(wrapper):
                for rebind in list(self._references_to(wrapper, cache.function)):
                    undo.callback(rebind, wrapper)
                    rebind(wrapper.__wrapped__)

    def _dicts(self, name: str) -> Iterator[list[dict[Any, Any]]]:
        """The dicts that each function of this name writes. A method's are its instance's."""
        for function in self._functions.get(name, ()):
            owner = function.__qualname__.rpartition(".")[0]
            instances = [
                each
                for each in self._instances
                if any(cls.__qualname__ == owner for cls in type(each).__mro__)
            ]
            methods = [MethodType(function, each) for each in instances]
            yield from map(written_dicts, methods) if methods else [written_dicts(function)]

    def _references_to(self, wrapper: Any, name: str) -> Iterator[Callable[[Any], None]]:
        """A setter for each global, class attribute and closure variable that holds `wrapper`."""
        for owner in (*user_modules(), *{c for i in self._instances for c in type(i).__mro__}):
            keys = (key for key, value in list(vars(owner).items()) if value is wrapper)
            yield from (functools.partial(setattr, owner, key) for key in keys)
        functions = (each for named in self._functions.values() for each in named)
        for function in (*functions, *self._wrappers[name]):
            for cell in function.__closure__ or () if type(function) is FunctionType else ():
                with suppress(ValueError):  # not yet assigned
                    if cell.cell_contents is wrapper:
                        yield functools.partial(setattr, cell, "cell_contents")

    def _scan(self) -> None:
        """Search the heap, since a framework's object may be all that holds a function."""
        self._functions, self._wrappers, self._instances = defaultdict(list), defaultdict(list), []
        is_own_module = functools.cache(is_user_module)
        for each in gc.get_objects():
            with suppress(Exception):  # anything may be there, such as a dead proxy
                if is_own_module(type(each).__module__):
                    self._instances.append(each)
                if not callable(each) or issubclass(type(each), type | MethodType):
                    continue
                if "__wrapped__" in object.__getattribute__(each, "__dict__"):
                    if function := user_function(each):
                        self._wrappers[_name_of(function)].append(each)
                elif type(each) is FunctionType and user_function(each):
                    self._functions[_name_of(each)].append(each)


def _name_of(function: FunctionType) -> str:
    """The function's module and qualified name, spelt the same in every process."""
    return f"{stable_module_name(function.__module__)}.{function.__qualname__}"


def _is_ours(wrapper: Any) -> bool:
    """Whether the wrapper comes from tracemask, or from wrapt, with which tracemask patches."""
    is_function = type(wrapper) is FunctionType
    module = wrapper.__globals__.get("__name__", "") if is_function else type(wrapper).__module__
    return str(module).startswith(("tracemask", "wrapt", "_wrappers"))


def _is_foreign(wrapper: Any) -> bool:
    """Whether it is a decorator that we know nothing about, and so might be a cache."""
    return type(wrapper) not in (_LRU_CACHE, staticmethod, classmethod) and not _is_ours(wrapper)


def _refill(held: dict[Any, Any], items: Sequence[tuple[Any, Any]]) -> None:
    """Put a dict back to exactly these items, in place."""
    held.clear()
    for key, value in items:
        held[key] = value
