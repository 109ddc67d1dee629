"""Graph nodes and @task functions, as steps."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from tracemask.adapter import (
    Arguments,
    Call,
    Seam,
    Shape,
    active_run,
    contained,
    count_as_outcome,
    frames_around,
    intercept,
    names_its_calls,
)
from tracemask_integrations.langchain.chunks import joined
from tracemask_integrations.langchain.loaded import function_of
from tracemask_integrations.langchain.middleware import HookShape, is_builtin_hook
from tracemask_integrations.langchain.updates import UpdateShape

_ROUTERS = "langchain.routers"


def _run_task(wrapped: Any, _: None, args: Any, kwargs: Any) -> Any:
    task = args[0]
    with contained(f"the node {task.name}"):
        task = _traced(task)
    return wrapped(task, *args[1:], **kwargs)


def _traced(task: Any) -> Any:
    """Return a copy of the task with its own steps wrapped in a `Node`, if it is a component.

    A task's `proc` is the node's own steps, then those that write its result and route.
    """
    from langgraph.pregel._write import ChannelWrite

    steps = getattr(task.proc, "steps", [])
    end = next((i for i, step in enumerate(steps) if ChannelWrite.is_writer(step)), 0)
    body, writers = steps[:end], steps[end:]
    _note_routers(writers)
    if not body or _is_entrypoint(body[0]):
        return task
    proc = copy.copy(task.proc)
    proc.steps = [Node(task.name, body, writes_state=_writes_state(writers[0])), *writers]
    return dataclasses.replace(task, proc=proc)


def _is_task(step: object) -> bool:
    return getattr(step, "explode_args", False) is True


def _is_entrypoint(step: object) -> bool:
    """Return whether a step is an @entrypoint function, which is its whole graph."""
    return getattr(step, "recurse", True) is False and not _is_task(step)


def _writes_state(writer: object) -> bool:
    mappers = (getattr(entry, "mapper", None) for entry in getattr(writer, "writes", ()))
    return any(getattr(mapper, "__name__", "") == "_get_updates" for mapper in mappers)


def _note_routers(writers: list[Any]) -> None:
    for writer in writers:
        branch = getattr(getattr(writer, "func", None), "__self__", None)
        if (path := getattr(branch, "path", None)) and (run := active_run()):
            run.scratch.setdefault(_ROUTERS, {})[id(path)] = path
            if function := function_of(path):
                names_its_calls(function)


def is_router(runnable: object) -> bool:
    """Whether this decides a conditional edge of a graph in the active run."""
    run = active_run()
    return run is not None and id(runnable) in run.scratch.get(_ROUTERS, ())


class Node:
    """A traced graph node, which takes the place of the node's own steps in a task's `proc`."""

    def __init__(self, name: str, body: list[Any], *, writes_state: bool) -> None:
        self.name = name
        self.body = body
        self._writes_state = writes_state
        self._escape: tuple[object, BaseException] | None = None
        self._pause: Exception | None = None

    def invoke(self, input: Any, config: Any) -> Any:
        proceed = partial(self._invoke, input, config)
        call = self._describe(input, config)
        return self._hand_on(intercept(call, proceed))

    async def ainvoke(self, input: Any, config: Any, *, stream: bool = False) -> Any:
        proceed = partial(self._ainvoke, input, config, stream)
        call = self._describe(input, config)
        return self._hand_on(await intercept(call, proceed, "awaitable"))

    async def astream(self, input: Any, config: Any) -> AsyncIterator[Any]:
        yield await self.ainvoke(input, config, stream=True)  # the writer would join them anyway

    def _invoke(self, value: Any, config: Any) -> Any:
        from langgraph.errors import GraphInterrupt, ParentCommand

        try:
            for step in self.body:
                value = step.invoke(value, config)
        except ParentCommand as escape:
            return self._as_result(escape, config)
        except GraphInterrupt as pause:
            self._hold(pause)
            return None
        return value

    async def _ainvoke(self, value: Any, config: Any, stream: bool) -> Any:
        from langgraph.errors import GraphInterrupt, ParentCommand

        try:
            if stream:
                chunks = self.body[0].astream(value, config)
                for step in self.body[1:]:
                    chunks = step.atransform(chunks, config)
                return joined([chunk async for chunk in chunks])
            for step in self.body:
                value = await step.ainvoke(value, config)
        except ParentCommand as escape:
            return self._as_result(escape, config)
        except GraphInterrupt as pause:
            self._hold(pause)
            return None
        return value

    def _as_result(self, escape: Exception, config: Any) -> Any:
        """Turn a Command that was raised to this node into its result, and re-raise any other.

        A subgraph hands its parent a Command by raising it, which no mask would see.
        """
        from langgraph._internal._config import recast_checkpoint_ns

        command, namespace = escape.args[0], config["configurable"]["checkpoint_ns"]
        if command.graph not in (namespace, recast_checkpoint_ns(namespace), self.name):
            raise escape
        result = dataclasses.replace(command, graph=None)
        self._escape = (result, escape)
        return result

    def _hold(self, pause: Exception) -> None:
        _note_pause(pause)
        self._pause = pause

    def _hand_on(self, result: Any) -> Any:
        pause, self._pause = self._pause, None
        if pause is not None:
            raise pause
        if self._escape and result is self._escape[0]:
            raise self._escape[1]
        return result

    def _describe(self, input: Any, config: Any) -> Call | None:
        call = None
        with contained(f"the node {self.name}"):
            if _is_task(self.body[0]):
                named = {str(i): argument for i, argument in enumerate(input[0])} | input[1]
                call = Call(self.name, "step", Arguments(named), adapter="langchain")
            else:
                of_update = HookShape if is_builtin_hook(self.body[0]) else UpdateShape
                shape = of_update(input) if self._writes_state else Shape()
                call = Call(
                    self.name,
                    "step",
                    input,
                    shape,
                    _place(config),
                    target=self,
                    adapter="langchain",
                )
            call.function, call.built = function_of(self.body[0]), self.body[0]
        return call


def _place(config: Any) -> str | None:
    """Return the name of the component that runs this graph inside another, or else the agent's."""
    around = frames_around()
    if any(isinstance(frame.call.target, Node) for frame in around):
        return around[0].span.name
    name: str | None = config.get("metadata", {}).get("lc_agent_name")
    return name


SEAMS = [
    Seam("langgraph.pregel._runner", "run_with_retry", wrapper=_run_task),
    Seam("langgraph.pregel._runner", "arun_with_retry", wrapper=_run_task),
]


def _note_pause(pause: Any) -> None:
    """Count an interrupt's questions as part of the outcome, and clear the errors that it left.

    An interrupt pauses a graph by raising, which is no error but a question put to a person. Call
    this in the node, which is then to end as usual, before the pause goes on its way.
    """
    if (run := active_run()) is None:
        return
    with contained("an interrupt"):
        for span in list(run.spans):  # the tool or lambda that asked
            if span.error and span.error.startswith(f"{type(pause).__name__}: "):
                span.error = None
        count_as_outcome("langchain", "interrupt", [asked.value for asked in pause.args[0]])
