"""A Flow's steps. One contributes what it returns and what it changes in the state."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

from tracemask.adapter import Call, Seam, Shape, contain, current_frame, intercept
from tracemask_integrations.crewai.objects import state_of
from tracemask_integrations.crewai.situation import count_as_outcome
from tracemask_integrations.crewai.state import Snapshot

_RUNNING = "crewai.running steps"


@dataclass
class Step:
    returned: Any
    state: dict[str, Any]


class StepShape(Shape):
    def __init__(self, flow: Any, name: str, argument: Any) -> None:
        self.flow = flow
        self.overlaps = False
        """Another step ran meanwhile, so not every change in the state is this one's."""
        self._argument = argument
        self._before = Snapshot(flow.state)
        code = getattr(inspect.unwrap(flow._methods[name]), "__code__", None)
        self._mentioned = set(_words_in(code)) if code else set(state_of(flow))

    def capture(self, result: Any) -> Any:
        changes = self._changes()
        return Step(result, changes) if changes else result

    def restore(self, contribution: Any) -> Any:
        if not isinstance(contribution, Step):
            return contribution
        self._before.apply(contribution.state, self.flow.state)
        return contribution.returned

    def note_result(self, result: Any) -> Any:
        """A step that hands nothing on is there to save or send what it reads."""
        if result is None and not self._changes():
            read = {k: v for k, v in state_of(self.flow).items() if k in self._mentioned}
            if read or self._argument is not None:
                count_as_outcome("reads", [self._argument, read])
        return result

    def _changes(self) -> dict[str, Any]:
        changes = self._before.changes(self.flow.state)
        return {k: v for k, v in changes.items() if not self.overlaps or k in self._mentioned}


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str):
            yield constant


def _execute(wrapped: Any, flow: Any, args: Any, kwargs: Any) -> Any:
    if flow.is_crewai_internal:  # an agent's own loop is a Flow, and so are memory's
        return wrapped(*args, **kwargs)
    return _execute_traced(wrapped, flow, *args, **kwargs)


async def _execute_traced(
    wrapped: Any, flow: Any, name: str, method: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """CrewAI keeps the result before it returns it, so the method itself is what is replaced."""

    async def step(*args: Any, **kwargs: Any) -> Any:
        proceed = partial(_run_inside, method, args, kwargs)
        return await _traced(flow, name, args[0] if args else None, proceed)

    return await wrapped(name, step, *args, **kwargs)


async def _traced(flow: Any, name: str, argument: Any, proceed: Any) -> Any:
    parent = current_frame()
    shape = None
    try:
        # A router's label is no content: masking it would only end the flow early.
        if parent is not None and not flow._is_router(name):
            shape = StepShape(flow, name, argument)
    except Exception as fault:
        contain(fault, f"the step {name}", parent.run if parent else None)
    if parent is None or shape is None:
        return await proceed()

    async def noting() -> Any:
        return shape.note_result(await proceed())

    running: set[StepShape] = parent.run.scratch.setdefault(_RUNNING, set())
    for other in list(running):
        if other.flow is flow:
            other.overlaps = shape.overlaps = True
    running.add(shape)
    try:
        call = Call(str(name), "step", argument, shape, adapter="crewai")
        return await intercept(call, noting, "awaitable")
    finally:
        running.discard(shape)


async def _run_inside(method: Any, args: Any, kwargs: Any) -> Any:
    """As CrewAI calls a step: a plain function gets a thread."""
    if asyncio.iscoroutinefunction(method):
        result = await method(*args, **kwargs)
    else:
        result = await asyncio.to_thread(method, *args, **kwargs)
    return await result if asyncio.iscoroutine(result) else result


SEAMS = [Seam("crewai.flow.runtime", "Flow._execute_method", wrapper=_execute)]
