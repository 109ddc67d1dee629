"""The one place where a call is recorded, served or masked, whatever its framework."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Generator
from functools import cached_property
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from tracemask._source.untraced import is_untraced
from tracemask._source.usercode import span_entry, stable_module_name
from tracemask._tracing import web_responses
from tracemask._tracing.calls import Call, Form
from tracemask._tracing.context import Process, current_frame, is_unsampled
from tracemask._tracing.naming import new_span
from tracemask._tracing.runs import Frame, Run, SilentRun, contain, discard, open_frame
from tracemask._tracing.sampling import conversations
from tracemask._tracing.sampling.sampler import Keeps
from tracemask._tracing.streams import relay, relay_async, serve_chunks
from tracemask_collector.spans import Attribute, Span


class Placeholder(Frame):
    """A frame for an outermost call that is not recorded. It holds sampling's choice.

    With `is_kept`, a trace may start inside it. Without, none does.
    """

    records = served = dissolved = buffered = False
    parent = replaces = rewrite = _mirror = None

    def __init__(self, call: Call, is_kept: Keeps | None = None) -> None:
        self.call = call
        self.is_kept = is_kept
        self.is_wanted = is_kept is not None
        self._tokens = []

    # Made only for an adapter that asks.
    @cached_property
    def run(self) -> Run:  # type: ignore[override]
        """A run whose spans are thrown away."""
        return Run(discard)

    @cached_property
    def span(self) -> Span:  # type: ignore[override]
        return new_span(self.call, self.run.trace_id, None, None)

    def finish(self, result: Any, *, partial: bool = False) -> Any:
        """Hand the result on, and record nothing."""
        return result

    def fail(self, error: BaseException, *, outage: bool = False) -> None:
        """Ignore the error, as there is no span to end."""


def is_tracing() -> bool:
    """Whether calls made here are traced. If not, a seam can return before describing its call."""
    frame = open_frame.get()
    is_wanted = bool(Process.start_run or Run.rollout) if frame is None else frame.is_wanted
    if not is_wanted and not (Process.exclusive and current_frame()):
        return False
    return not is_untraced.get()


def identity(target: object) -> object:
    """The function under any decorators and binding, or the object itself."""
    if inspect.isroutine(target):
        target = inspect.unwrap(target)
    return getattr(target, "__func__", target)


def app_name(target: object) -> str | None:
    """Return "module:function" as the name of an app, or None if it is not a function."""
    function = identity(target)
    if not inspect.isfunction(function):
        return None
    module = stable_module_name(function.__module__).rpartition(".")[2]
    return f"{module}:{function.__name__}"


def begin(call: Call | None, form: Form = "value") -> Frame | None:
    """Open a span for `call`. None means that the call should simply run."""
    return _begin(call, current_frame(), form) if call else None


def _begin(call: Call, parent: Frame | None, form: Form) -> Frame | None:
    """Open a frame under `parent`, or as a new trace's root, and have its run decide the call.

    None means that the call should simply run.
    """
    run = None
    if parent is not None:
        run = parent.run
        is_app = run.entry is not None and parent.parent is None
        if call.entry_only or (is_app and identity(call.target) is run.entry):
            return None
    try:
        if run is None:
            start_run = Process.start_run or (SilentRun if Run.rollout else None)
            if start_run is None or call.plumbing or is_unsampled():
                return None
            if (run := _sampled_run(call, start_run)) is None:
                return Placeholder(call)
            run.root_attributes[Attribute.APP] = app_name(call.target) or call.name
        frame = Frame(call, run, parent, form)
        frame.decide()
    except Exception as fault:
        contain(fault, call.name, run)
        return None
    return frame


def _sampled_run(call: Call, start_run: Callable[[], Run]) -> Run | None:
    """Start a run for a root call, or return None if sampling leaves the call out."""
    if Process.sampler is None:
        return start_run()
    chosen = open_frame.get()
    is_kept = (
        chosen.is_kept
        if isinstance(chosen, Placeholder)
        else Process.sampler.choose(call.name, conversations.ambient())
    )
    if is_kept is None:
        return SilentRun() if Run.rollout else None
    run = start_run()
    run.is_kept = is_kept
    run.root_attributes[Attribute.SAMPLED] = Process.sampler.rate
    return run


def intercept(call: Call | None, proceed: Callable[[], Any], form: Form = "value") -> Any:
    """Do with `call` what the active run wants. `proceed` runs the real thing.

    `form` is what `proceed` returns. For the lazy forms, the span opens on first use, under the
    span that is open now.
    """
    if call is None:
        return proceed()
    parent = current_frame()
    if form == "awaitable":
        return _await(call, parent, proceed)
    if form == "stream":
        return _stream(call, parent, proceed)
    if form == "async_stream":
        return relay_async(lambda: _begin(call, parent or current_frame(), form), proceed)
    frame = _begin(call, parent, form)
    return proceed() if frame is None else run_in(frame, proceed)


def run_in(frame: Frame, proceed: Callable[[], Any]) -> Any:
    """Serve the frame's call or run `proceed` inside it, and end the span with the result.

    If the result is a coroutine or a generator, the span ends when that does.
    """
    if frame.served:
        return _serve_in_recorded_form(frame)
    result = _run_inside(frame, proceed)
    # A plain function may return something lazy; its work belongs to the span too.
    if type(result) is CoroutineType:
        frame.form = "awaitable"
        return _run_inside_async(frame, lambda: result)
    if type(result) is GeneratorType:
        frame.form = "stream"
        return relay(frame, lambda: result, is_started=result.gi_suspended)
    if type(result) is AsyncGeneratorType:
        frame.form = "async_stream"
        return relay_async(lambda: frame, lambda: result)
    return _finish(frame, result)


def _serve_in_recorded_form(frame: Frame) -> Any:
    """Serve a call as what its caller expects: a value, an awaitable or a stream."""
    if frame.form == "awaitable":
        return _run_inside_async(frame, frame.serve)
    if frame.form == "stream":
        return serve_chunks(frame)
    if frame.form == "async_stream":
        return relay_async(lambda: frame, frame.serve)
    return frame.serve()


@span_entry
def _run_inside(frame: Frame, proceed: Callable[[], Any]) -> Any:
    try:
        with frame:
            return proceed()
    except BaseException as error:
        frame.fail(error)
        raise


@span_entry
async def _run_inside_async(frame: Frame, proceed: Callable[[], Awaitable[Any]]) -> Any:
    """Serve the call, or else await it inside its frame. Then end its span."""
    if frame.served:
        return await frame.serve_async()
    try:
        with frame:
            result = await proceed()
    except BaseException as error:
        frame.fail(error)
        raise
    return _finish(frame, result)


def _finish(frame: Frame, result: Any) -> Any:
    """End the span, or leave a root open until its streamed web response has been read."""
    if frame.parent is None and web_responses.is_streamed(result):
        return web_responses.ending_with_its_body(frame, result)
    return frame.finish(result)


async def _await(call: Call, parent: Frame | None, proceed: Callable[[], Awaitable[Any]]) -> Any:
    """Intercept an async call. Its span opens when it is awaited."""
    frame = _begin(call, parent or current_frame(), "awaitable")
    return await (proceed() if frame is None else _run_inside_async(frame, proceed))


def _stream(
    call: Call, parent: Frame | None, proceed: Callable[[], Generator[Any, Any, Any]]
) -> Generator[Any, Any, Any]:
    """Intercept a generator's call. Its span opens when the first chunk is read."""
    frame = _begin(call, parent or current_frame(), "stream")
    return (yield from proceed() if frame is None else relay(frame, proceed))
