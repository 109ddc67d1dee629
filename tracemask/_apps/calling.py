"""Calling an app of any kind: plain, async, a generator or a framework's object."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from tracemask._apps.deadline import Abort, free_loop
from tracemask._source.locations import started_in, user_function
from tracemask._source.usercode import adopt, adopt_local_installs, span_entry
from tracemask._tracing import web_responses
from tracemask._tracing.calls import Call, parameters_of
from tracemask._tracing.context import active_run, as_root
from tracemask._tracing.interceptor import app_name, identity
from tracemask._tracing.patching import adapters
from tracemask._tracing.runs import Frame, Run
from tracemask._values.parts import Arguments, parts_of
from tracemask_collector.errors import UsageError
from tracemask_collector.spans import Attribute

_recorded_by: dict[str, int] = {}
"""For each trace that this process recorded, the fingerprint of its app."""


class App:
    """The user's app, whatever its kind, as something that can be run on one input."""

    def __init__(self, target: Any, name: str | None = None) -> None:
        adapters.prepare()
        adopt_local_installs()
        self.given, self._folder = target, str(Path.cwd())
        self.entry = identity(target)
        runners = (a.runner(target) for a in adapters.adapters().values() if a.runner)
        self._function: Callable[..., Any] = next(filter(None, runners), target)
        if not callable(self._function):
            raise UsageError(
                f"A {type(target).__name__} cannot be run as an app. Give a function of one "
                "input, or an object of a supported framework."
            )
        is_on_the_loop = inspect.iscoroutinefunction(self._function)  # whose thread has room
        self._runner = _run_inside if is_on_the_loop else partial(_with_room, _run_inside)
        own_name = getattr(target, "__name__", None) or getattr(target, "name", None)
        self.root_name = own_name if isinstance(own_name, str) else type(target).__name__
        self.name = app_name(target) or name or self.root_name
        self.target = target_of(self.entry)
        """How a command line would name it, if it can."""
        self.after_replays = ExitStack()
        """Closing it puts back what replays have left in the app's memory."""
        if inspect.isfunction(self.entry):
            adopt(self.entry.__module__)

    @property
    def _fingerprint(self) -> int:
        return hash((id(self.entry), getattr(self.entry, "__code__", None)))

    def has_recorded(self, trace_id: str) -> bool:
        """Whether this very object made that trace, in this process."""
        return _recorded_by.get(trace_id) == self._fingerprint

    def call(self, input: Any = None) -> Call:
        """The description of a call of the app, for its root span."""
        entry = self.entry
        function = user_function(entry)
        return Call(self.root_name, "step", input, built=entry, function=function, bodies=(entry,))

    def run(self, run: Run, input: Any) -> BaseException | None:
        """Run on `input` under a new root span. Returns what the app raised, if anything."""
        if not run.replaying:
            _recorded_by[run.trace_id] = self._fingerprint
        run.is_ours = run.root_attributes[Attribute.WATCHED] = True
        folder = started_in.set(self._folder)
        root = Frame(self.call(input), run, None)
        try:
            with as_root(root), root:
                result = self._runner(self._function, input, root)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            root.fail(error)
            return error
        finally:
            started_in.reset(folder)
        root.finish(result)
        return None


def target_of(function: object) -> str | None:
    """As in app.py:answer, for a function at the top of a file."""
    if not inspect.isfunction(function) or not function.__qualname__.isidentifier():
        return None
    file = Path(function.__code__.co_filename)
    return f"{nearby(file)}:{function.__name__}" if file.is_file() else None


def nearby(path: Path) -> Path:
    """Relative if it is under this folder, so that it holds in another checkout."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def app_of(target: Any) -> App:
    return target if isinstance(target, App) else App(target)


def _with_room(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with room on the interpreter's stack for all that it calls.

    CPython keeps frames in blocks of 16 KiB. A loop that calls across the end of one maps and
    unmaps the next each time round, which is slow under confinement. A large frame gets a block
    of twice its size, and leaves the rest.
    """
    return function(*arguments)


_with_room.__code__ = _with_room.__code__.replace(co_stacksize=2**15)


@span_entry
def _run_inside(function: Callable[..., Any], input: Any, root: Frame) -> Any:
    root.run.enter_thread()
    if isinstance(input, Arguments):
        result = _call_with(function, dict(input.named))
    else:
        result = function(input)
    result = settled(result)
    if (parts := parts_of(type(result))) and parts.read:
        return settled(parts.read(result))
    if web_responses.is_streamed(result):
        result = web_responses.body_of(root, result)
    if inspect.isasyncgen(result):
        root.form = "async_stream"
        return wait_for(_drain(result))
    if inspect.isgenerator(result):
        root.form = "stream"
        return list(result)
    return result


def _call_with(function: Callable[..., Any], named: dict[str, Any]) -> Any:
    rest = named.pop("*", ())
    positional = [
        named.pop(parameter.name)
        for parameter in parameters_of(function)
        if parameter.name in named
        and parameter.kind
        <= (parameter.POSITIONAL_OR_KEYWORD if rest else parameter.POSITIONAL_ONLY)
    ]
    return function(*positional, *rest, **named)


async def _drain(stream: Any) -> list[Any]:
    return [chunk async for chunk in stream]


def settled(result: Any) -> Any:
    """The result of a user's function, awaited if the function was async."""
    return wait_for(result) if inspect.isawaitable(result) else result


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Await from synchronous code, even where a loop is already running, as in a notebook."""

    outcome: list[Any] = []
    tasks: list[asyncio.Task[None]] = []
    done = threading.Lock()
    done.acquire()

    async def settle() -> None:
        try:
            if run := active_run():
                run.enter_thread()
            outcome[:] = await awaitable, None
        except BaseException as error:  # a SystemExit would otherwise stop the shared loop
            outcome[:] = None, error
        done.release()

    with _loop_lock:
        loop, thread = _event_loop()
    # `run_coroutine_threadsafe` takes more turns of the loop, each a stop for the supervisor.
    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(settle())))
    try:
        while not done.acquire(timeout=0.25):
            pass  # in short waits, so that a deadline can interrupt this thread
    except Abort:
        if not free_loop(loop, thread):
            _event_loop.cache_clear()
        raise
    finally:
        if not outcome:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
    result, error = outcome
    if error is not None:
        raise error
    return result


_loop_lock = threading.Lock()


@cache
def _event_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One loop for every run, since async clients bind their connections to the first they meet."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(
        target=_with_room, args=[loop.run_forever], name="tracemask-loop", daemon=True
    )
    thread.start()
    return loop, thread


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_event_loop.cache_clear)
