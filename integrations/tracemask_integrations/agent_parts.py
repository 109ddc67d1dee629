"""Code that the OpenAI Agents SDK and Pydantic AI adapters share: agents, tools and guards.

An agent goes by its `name` or, in Pydantic AI, its variable. It lasts until it answers or hands
off.

- A dropped agent calls no model or tool, and answers with an empty value. A dropped guardrail lets
  everything pass. One that never fired is `inconclusive`.
- A replay answers at once, so an agent may outrun a guardrail that runs beside it. A harmless cut
  can then fail on an input that the guardrail refused.
- An agent's mask reaches its result, messages, session and stream. A structured output keeps its
  type.
- A served tool repeats what it changed in `context` or `deps`, if that is a dict, dataclass or
  pydantic model. `Agent.as_tool` and output functions run in every replay.
- A replay works on a copy of the session, which does not trim itself between turns. The Agents
  SDK's tracing is off. Pydantic AI's spans are marked unsampled, which a sampler such as
  `always_on` ignores.

A model that asks no known provider, such as `FunctionModel`, runs in every replay and is not
counted. A replay stops at a `ComputerTool`. Realtime and voice agents have no components, nor has
`run_stream_sync` in Pydantic AI 1.39. What runs inside `async with agent.run_stream()` counts as
that agent.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tracemask.adapter import (
    Arguments,
    Call,
    Frame,
    Parts,
    Shape,
    Snapshot,
    Write,
    active_run,
    begin,
    current_frame,
    frames_around,
    hidden_inputs,
    user_function,
    variable_holding,
)


@dataclass
class Said:
    """An agent's result: its final output, or its handoff to another agent."""

    output: Any = None
    remark: str = ""
    """What it said as it handed off."""
    handoff: list[dict[str, Any]] = field(default_factory=list)
    duties: list[str] = field(default_factory=list)
    """What would go with it, and no replay can vouch for. An agent that has any is kept."""

    @property
    def text(self) -> str:
        from pydantic_core import to_json

        if self.output is None or isinstance(self.output, str):
            return self.output or self.remark
        return to_json(self.output, fallback=str).decode()


@dataclass
class Returned:
    """A tool's result, with what it changed in the run's context."""

    result: Any
    writes: list[Write]


PARTS = {
    f"{__name__}:Said": Parts(
        content=("output", "remark"),
        requests=("handoff",),
        steering=("duties",),
        duties="duties",
        text="output",
        body="output",
    ),
    f"{__name__}:Returned": Parts(content=("result", "writes"), body="result"),
}


def is_in_loop() -> bool:
    """Return whether an event loop is running in this thread.

    If so, a run's span can begin where the app makes the coroutine, with nothing else there.
    """
    return asyncio._get_running_loop() is not None


def begin_root(adapter: str, name: str, agent: object, given: dict[str, Any]) -> Frame | None:
    """Begin the root span of an agent's run, unless the run is already inside a span.

    The first value of `given` is the input. If any other is set, the input holds all that are set.
    """
    if current_frame() is not None:
        return None
    first, *others = given.values()
    named = {key: value for key, value in given.items() if value is not None}
    input = Arguments(named) if any(each is not None for each in others) else first
    return begin(Call(name, "step", input, built=agent, entry_only=True, adapter=adapter))


def begin_agent(adapter: str, name: str, agent: object, input: object) -> Frame | None:
    # Only the framework reads a guard's decision, so the agent that makes it is part of the guard.
    is_in_guard = any(isinstance(frame.call.shape, Guard) for frame in frames_around())
    return begin(Call(name, "agent", input, built=agent, plumbing=is_in_guard, adapter=adapter))


class Guard(Shape):
    """The base class for the shape of a guardrail's result.

    Its contribution is False while it lets things pass. No mask alters that, so a guard that never
    fired gives no evidence, and is never dead.
    """


def tool_call(
    adapter: str, name: str, arguments: object, body: object, context: object
) -> Call | None:
    """Describe a call of an agent's tool, or return None outside a trace.

    `context` is the app's object for the run, which a tool may read and change.
    """
    function, frame = user_function(body), current_frame()
    if frame is None:
        return None

    def unstored() -> object:
        of_context = hidden_inputs(function, context) if context is not None else {}
        return hidden_inputs(body) | {f"context {key}": of_context[key] for key in of_context}

    shape = _ToolShape(context)
    call = Call(name, "tool", arguments, shape, unstored=unstored, adapter=adapter)
    call.function, call.bodies, call.context = function, (body,), context
    return call


class _ToolShape(Shape):
    """The shape of a tool's result, together with the tool's changes to the run's context."""

    def __init__(self, context: object) -> None:
        self._context, self._before = context, Snapshot(context)
        self._undoing: list[Write] = []

    def capture(self, result: Any) -> Any:
        changes = self._before.writes_to(Snapshot(self._context))
        if not changes or variable_holding(self._context):  # a global is no one run's to change
            return result
        self._undoing = [undoing for _, undoing in changes]
        return Returned(result, [write for write, _ in changes])

    def restore(self, contribution: Any) -> Any:
        if not isinstance(contribution, Returned):
            return contribution
        _apply(self._undoing[::-1], self._context)
        before = Snapshot(self._context)
        _apply(contribution.writes, self._context)
        undoing = [undoing for _, undoing in before.writes_to(Snapshot(self._context))]
        if run := active_run():  # the context may hold something that outlives the replay
            run.on_end.insert(0, partial(_apply, undoing[::-1], self._context))
        return contribution.result


def _apply(writes: Sequence[Write], context: object) -> None:
    for write in writes:
        with suppress(LookupError, ValueError):  # a mask took away what it would change
            write.apply(context)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(user_function(function) or function, "__name__", type(function).__name__)
