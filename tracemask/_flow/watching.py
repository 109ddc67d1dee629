"""A tracer for the app's own code, which notes each instruction, and who called whom from where.

Python's tracing hook is used since it alone, in 3.11, sees the branches within one line.
"""

from __future__ import annotations

import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from tracemask._flow import stepping
from tracemask._flow.callees import is_for_metrics
from tracemask._source.usercode import is_user_frame, is_user_module
from tracemask._tracing.runs import Frame, Run, open_frame
from tracemask_collector.spans import OUTSIDE_KINDS

Instruction = tuple[CodeType, int]
FileCode = tuple[str, CodeType]
"""Code with its file's name. Alike functions on one line of two files have equal code objects."""
Argument = tuple[CodeType, str, str]
"""A function, a parameter, and a field of it or ""."""

WATCH = "tracemask.watch"
"""Its key in a run's scratch."""

_INSTRUCTIONS_PER_FUNCTION = 20_000
"""In one replay. A loop that runs longer has taken the branches that it is going to."""
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_ANNOTATIONS = ("__annotate__", "<generic parameters of ")
"""How the names begin of the functions that Python compiles a definition's types to."""
_ENDINGS = (StopIteration, StopAsyncIteration, GeneratorExit)
_SEE_THROUGH = ("tracemask", "wrapt")


@dataclass(eq=False)
class Scope:
    """A node of the call tree: all the calls of one function from one place."""

    code: CodeType
    globals: dict[str, Any]
    path: tuple[str, ...] = ()
    """The components that it ran in."""
    by_library: bool = True
    parent: Scope | None = None
    inner: dict[Instruction, dict[object, Scope]] = field(default_factory=lambda: defaultdict(dict))
    components: dict[Instruction, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Those that each instruction led to, the latest last."""
    variables_at: dict[tuple[Instruction, str], dict[str, set[int]]] = field(default_factory=dict)
    """For each call of a component, the `identity` of all that each local variable held then."""
    closure: dict[str, object] | None = None
    """The free variables that were the same object in every call."""
    around_last: dict[Instruction, tuple[str, ...]] = field(default_factory=dict)
    """The components that the latest is inside."""
    outside: set[Instruction] = field(default_factory=set)
    """Those that led to a model, a tool or a retriever."""
    models: set[Instruction] = field(default_factory=set)
    measuring: set[Instruction] = field(default_factory=set)
    """Those that called a metrics client."""
    raised: Counter[Instruction] = field(default_factory=Counter)
    results: set[object] = field(default_factory=set)
    """Enough of what it returned to tell whether that ever varied."""

    def note_closure(self, frame: FrameType) -> None:
        names = self.code.co_freevars if self.closure is None else self.closure
        now = frame.f_locals if names else {}
        earlier = now if self.closure is None else self.closure
        self.closure = {n: now[n] for n in names if n in now and now[n] is earlier[n]}

    def with_inner(self) -> Iterator[Scope]:
        yield self
        for called in self.inner.values():
            for scope in called.values():
                yield from scope.with_inner() if scope.parent is self else ()


class Watch:
    """The call tree and instruction counts gathered from any number of replays, run in turn."""

    def __init__(self) -> None:
        self.top: dict[object, Scope] = {}
        """Functions with none of the app's above them: its entry, and threads and tasks."""
        self.counts: dict[FileCode, Counter[int]] = defaultdict(Counter)
        """How often the instruction at each offset ran."""
        self.unplaced: dict[str, str] = {}
        """Components that began in a thread or a task of their own, with their function's name."""
        self.given: set[tuple[Argument, str]] = set()
        """What libraries passed to the app's functions in the last replay."""
        self.wired: set[FunctionType | str] = set()
        """The functions in the app's graphs and chains, and the keys that their templates read."""
        self._fingerprint: Callable[[object], str] | None = None
        self._spent: Counter[FileCode] = Counter()
        self._definers: dict[FileCode, Scope] = {}

    @contextmanager
    def replay(self, fingerprint: Callable[[object], str] | None = None) -> Iterator[None]:
        self.given, self._spent, self._fingerprint = set(), Counter(), fingerprint
        earlier = sys.gettrace()
        _open.append(self)
        sys.settrace(_on_call)
        try:
            yield
        finally:
            _open.remove(self)
            sys.settrace(earlier)
            if not _open:
                stepping.stop_all()

    def attach(self) -> None:
        """Start tracing this thread. The hook removes itself when no replay is watched."""
        if sys.gettrace() is None:
            sys.settrace(_on_call)

    def note(self, call: Frame) -> None:
        for list_wired in call.run.wired:
            self.wired.update(list_wired())
        call.run.wired.clear()
        caller, _ = _caller(sys._getframe(1))
        if caller is None:
            self.unplaced[call.span.name] = getattr(call.call.function, "__name__", "")
            return
        scope, site = caller.f_trace.scope, (caller.f_code, caller.f_lasti)  # type: ignore[union-attr]
        if call.span.kind in OUTSIDE_KINDS:
            scope.outside.add(site)
        if call.span.kind == "model":
            scope.models.add(site)
        if call.span.role == "component":
            names = scope.components[site]
            names[:] = [*(name for name in names if name != call.span.name), call.span.name]
            scope.around_last[site] = call.span.path
            held = scope.variables_at.setdefault((site, call.span.name), defaultdict(set))
            for name, value in list(caller.f_locals.items()):
                held[name].add(identity(value))

    def enter(self, frame: FrameType, within: Frame) -> _Tracer | None:
        code = frame.f_code
        if isinstance(frame.f_trace, _Tracer):  # a generator or a coroutine goes on
            frame.f_trace.resume(frame)
            return frame.f_trace
        key = file, _ = code.co_filename, code
        if code.co_name in _COMPREHENSIONS:
            scope = self._definers.get(key)
        else:
            scope = self._scope(frame, within)
            scope.note_closure(frame)
            self._definers.update({(file, inner): scope for inner in _comprehensions_in(code)})
            if self._fingerprint and scope.by_library:
                self.given.update(_arguments(frame, self._fingerprint))
        if scope is None:
            return None
        frame.f_trace_lines = False
        is_counted = self._spent[key] < _INSTRUCTIONS_PER_FUNCTION
        tracer = _Tracer(scope, key, self.counts[key], self._spent, is_counted)
        tracer.resume(frame)
        return tracer

    def _scope(self, frame: FrameType, within: Frame) -> Scope:
        code, span = frame.f_code, within.span
        path = (*span.path, span.name) if span.role == "component" else span.path
        caller, by_library = _caller(frame.f_back)
        parent: Scope | None = caller and caller.f_trace.scope  # type: ignore[union-attr]
        known = parent.inner[caller.f_code, caller.f_lasti] if caller and parent else self.top
        key = code.co_filename, code, path
        if key not in known:
            above = parent
            while above and above.code is not code:
                above = above.parent
            is_recursion = above and above.path[-1:] == path[-1:]
            new = Scope(code, frame.f_globals, path, by_library, parent)
            known[key] = above if above and is_recursion else new
        return known[key]


_open: list[Watch] = []


def identity(value: object) -> int:
    """A number that tells a table's entries apart, without keeping them or running their code."""
    return hash(value) if type(value) in (str, int) else id(value)


def watch_of(run: Run) -> Watch | None:
    watch: Watch | None = run.scratch.get(WATCH)
    return watch if watch in _open else None


def _on_call(frame: FrameType, _event: str, _argument: object) -> Any:
    if not _open:
        sys.settrace(None)
    elif is_user_frame(frame) and _is_written_function(frame):
        within = open_frame.get()
        if within and within.records and (watch := watch_of(within.run)):
            return watch.enter(frame, within)
    elif _is_for_metrics(str(frame.f_globals.get("__name__", ""))):
        caller, by_library = _caller(frame.f_back)
        if caller and not by_library:
            caller.f_trace.scope.measuring.add((caller.f_code, caller.f_lasti))  # type: ignore[union-attr]
    return None


@lru_cache(maxsize=4096)
def _is_for_metrics(module: str) -> bool:
    """Whether it is a metrics client, or the seam that a replay calls in the client's place."""
    return is_for_metrics(module)


def _is_written_function(frame: FrameType) -> bool:
    """Whether `frame` runs a function that somebody wrote.

    A module's body is none, nor is a function that Python, a dataclass or a named tuple made.
    """
    code, module = frame.f_code, frame.f_globals.get("__name__", "builtins")
    if code.co_name.startswith(_ANNOTATIONS):
        return False
    is_made = code.co_filename.startswith("<") and (
        code.co_name.startswith("__")
        or module.startswith("namedtuple_")
        or not is_user_module(module)
    )
    return bool(code.co_flags & inspect.CO_NEWLOCALS) and not is_made


@dataclass(eq=False, slots=True)
class _Tracer:
    """The trace function of one frame, which counts instructions and notes errors and results."""

    scope: Scope
    key: FileCode
    counts: Counter[int]
    spent: Counter[FileCode]
    is_counted: bool
    last: int = -1

    def resume(self, frame: FrameType) -> None:
        if self.is_counted:
            stepping.start(frame)
        else:
            stepping.stop(frame)
            stepping.rest(frame.f_code)

    def __call__(self, frame: FrameType, event: str, result: Any) -> _Tracer:
        code, offset = frame.f_code, frame.f_lasti
        if event == "opcode":
            self.spent[self.key] += 1
            # Only between two rounds of a loop, so that a test and its arms are counted alike.
            if offset < self.last and self.spent[self.key] > _INSTRUCTIONS_PER_FUNCTION:
                self.is_counted = False
                self.resume(frame)
            else:
                self.counts[offset] += 1
            self.last = offset
        elif event == "exception" and not issubclass(result[0], _ENDINGS):
            self.scope.raised[code, offset] += 1
        elif event == "return":  # or a yield
            stepping.stop(frame)
            if code is self.scope.code and len(self.scope.results) < 2:
                self.scope.results.add(result if type(result) in (str, bool, int) else object())
        return self


def _caller(frame: FrameType | None) -> tuple[FrameType | None, bool]:
    """The nearest watched frame, and whether a library's code lies between."""
    by_library = False
    while frame is not None and not isinstance(frame.f_trace, _Tracer):
        by_library |= not frame.f_globals.get("__name__", "").startswith(_SEE_THROUGH)
        frame = frame.f_back
    return frame, by_library or frame is None


@lru_cache(maxsize=4096)
def _comprehensions_in(code: CodeType) -> list[CodeType]:
    own = [c for c in code.co_consts if isinstance(c, CodeType) and c.co_name in _COMPREHENSIONS]
    return [*own, *(inner for each in own for inner in _comprehensions_in(each))]


def _arguments(
    frame: FrameType, fingerprint: Callable[[object], str]
) -> Iterator[tuple[Argument, str]]:
    code = frame.f_code
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        value = frame.f_locals.get(name)
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
        for key, held in (fields or {"": value}).items() if name != "self" else ():
            if not str(key).startswith("_"):
                yield (code, name, str(key)), fingerprint(held)
