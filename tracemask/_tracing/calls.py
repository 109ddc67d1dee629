"""The description of a call that an adapter hands to the interceptor."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tracemask._llm.bills import Usage
from tracemask._llm.request import EditFunction, ModelRequest, NotEditable
from tracemask._llm.speakers import Ask
from tracemask_collector.spans import Kind

Form = Literal["value", "awaitable", "stream", "async_stream"]
Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]


def form_of(function: object) -> Form:
    """How a function gives its result: at once, when awaited, or as a stream."""
    if inspect.iscoroutinefunction(function):
        return "awaitable"
    if inspect.isasyncgenfunction(function):
        return "async_stream"
    return "stream" if inspect.isgeneratorfunction(function) else "value"


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return a function's signature, allowing for undefined names in its annotations.

    From Python 3.14 an annotation may name what is not defined yet, or never is.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(_signature(function).parameters.values())
    except ValueError:  # many a function written in C has no signature
        return []


class Shape:
    """A converter between a framework's result and its contribution, the part stored and masked.

    For a stream, the result is the list of its chunks.
    """

    stop_words: Collection[str] = ()
    """Words that steer the framework. Masked text keeps those that the original had."""

    def capture(self, result: Any) -> Any:
        """Return the contribution, which is stored and masked. It must leave `result` untouched."""
        return result

    def restore(self, contribution: Any) -> Any:
        """The result to hand on for a recorded or masked contribution."""
        return contribution

    def filling_gaps(self, contribution: Any) -> Any:
        """Keep only those state updates of a contribution whose keys are still unset.

        A deleted step's placeholder keeps the app running with them. If it overwrote or removed a
        value in the app's state, it would still do the step's work.
        """
        return contribution

    def usage(self, contribution: Any) -> Usage | None:
        """The tokens that a model call was billed for."""
        return None

    def outage(self, contribution: Any) -> str | None:
        """What went wrong, if this is a service's failure and says nothing about the request."""
        return None

    def is_error(self, contribution: Any) -> bool:
        """Whether asking again might get a better reply, so that no later replay is given this."""
        return self.outage(contribution) is not None


PLAIN = Shape()


@dataclass(slots=True)
class Call:
    """An adapter's description of one call of a component."""

    name: str
    """The user's own name for it; the same in every process."""
    kind: Kind
    input: Any
    """For a model, tool or retriever: everything that its reply depends on."""
    shape: Shape = PLAIN
    place: str | None = None
    """Put before the name, to tell apart components that share one."""
    anonymous: bool = False
    """The name is only a class's or model's, so the enclosing component or call site is added."""
    side_effects: bool | None = None
    """True: never run in a replay. False: safe to run again. None: unknown."""
    target: object = None
    """The function or object called. If it is the app under audit, it is the root."""
    entry_only: bool = False
    """A span only as the root of a trace: a whole graph, chain or crew."""
    plumbing: bool = False
    """Served at replay like its kind, but given no verdict: a memory store's read, say."""
    defers: bool = False
    """A framework's model: if it makes an HTTP model call, that call takes this span's place."""
    model: str | None = None
    unstored: Callable[[], object] | None = None
    """What else the reply depends on but may not be stored, such as headers."""
    ask: Ask | None = None
    """For a model: sends a prompt of ours to the same endpoint, for a judge or a paraphrase."""
    attributes: Mapping[str, Any] | None = None
    adapter: str = "component"
    """Filled in by `Seam`."""
    function: Callable[..., Any] | None = None
    """The app's own Python function that does the work, if there is one. See `user_function`."""
    built: object = None
    """The object that the app made for this component, where that is not `target`."""
    edit: Callable[[EditFunction], Call | None] | None = None
    """For a model: edits what will be sent, and describes that. None if nothing changed."""
    bodies: tuple[object, ...] = ()
    """What runs unless the call is served, still bound and decorated. By default, `function`."""
    context: object = None
    """The app's object that the framework passes to `bodies`, such as a run's dependencies."""
    is_remote: bool = False
    """For a tool: it is a request to another service, which no confinement can make harmless."""
    peer: str | None = None
    """If an unmasked replay finds the call unrecorded, it is unreadable traffic to this peer."""
    is_edited: bool = False
    on_answer: Callable[[bool, bool], bool] | None = None
    """For a request that a plan edited. Told if that failed, and if the fault may pass, it says
    whether to send the app's own."""

    def edit_request(self, edits: Sequence[EditFunction]) -> list[bool] | None:
        """Make these edits, in turn, to the request that a model is about to be sent.

        Return whether each changed it. None means that the request cannot be read, or that the
        edits cannot be written, and it stays as it was.
        """
        changed: list[bool] = []

        def in_turn(request: ModelRequest) -> ModelRequest:
            for edit in edits:
                before, request = request, edit(request)
                changed.append(request != before)
            return request

        if self.edit is None:
            return None
        try:
            edited = self.edit(in_turn)
        except NotEditable:
            return None
        if edited is not None:
            self.input, self.model, self.is_edited = edited.input, edited.model, True
            self.edit, self.target = edited.edit, edited.target
        return changed
