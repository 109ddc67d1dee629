"""A team or an agent as an app. Each run starts from no history, and leaves none."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from tracemask.adapter import active_run, is_a
from tracemask_integrations.autogen.agentchat.loaded import (
    is_agent,
    is_agent_tool,
    is_context,
    is_team,
)
from tracemask_integrations.autogen.agentchat.results import TeamResult
from tracemask_integrations.autogen.agentchat.teams import STATE

_locks: WeakKeyDictionary[Any, asyncio.Lock] = WeakKeyDictionary()


def runner(app: Any) -> Callable[..., Any] | None:
    if not (is_team(app) or is_agent(app)):
        return None

    async def run(task: Any) -> TeamResult:
        trace = active_run()
        assert trace is not None
        async with _fresh(app) as team:
            if recorded := trace.recall(STATE):
                # A later turn of a conversation starts from what this replay's last turn left.
                await team.load_state(trace.scratch.get(STATE, recorded))
            result = await team.run(task=task)
            if recorded:
                trace.scratch[STATE] = await team.save_state()
        return TeamResult.of(app, result)

    return run


@asynccontextmanager
async def _fresh(app: Any) -> AsyncIterator[Any]:
    """A copy of `app`. If it has parts of the app's own making, those parts, one run at a time."""
    copier = _Copier(_holds_history)
    team = copier.copy(app)
    if all(map(_is_copyable, copier.originals)):
        await _clear(copier.copies.values())
        yield team
        return
    # Such a part may share its state with a global or a tool, which a copy would be cut off from.
    parts = [part for part in copier.originals if not is_team(part)]
    async with _locks.setdefault(app, asyncio.Lock()):
        saved = [(agent, await agent.save_state()) for agent in filter(is_agent, parts)]
        try:
            await _reset([agent for agent, _ in saved])
            await _clear(parts)
            yield _Copier(is_team).copy(app)
        finally:
            for agent, state in saved:
                await agent.load_state(state)


async def _reset(agents: list[Any]) -> None:
    from autogen_core import CancellationToken

    for agent in agents:
        await agent.on_reset(CancellationToken())


async def _clear(parts: Any) -> None:
    for part in parts:
        if is_context(part):
            part._messages = list(part._initial_messages or ())
        elif _is_condition(part):
            await part.reset()


def _is_condition(value: object) -> bool:
    return is_a(value, "autogen_agentchat.base", "TerminationCondition")


def _holds_history(value: object) -> bool:
    kinds = (is_team, is_agent, is_context, _is_condition, is_agent_tool)
    is_workbench = is_a(value, "autogen_core.tools", "StaticWorkbench")
    return is_workbench or any(is_kind(value) for is_kind in kinds)


def _is_copyable(part: object) -> bool:
    cls = type(part)
    is_stock = cls.__module__.startswith(("autogen_agentchat.", "autogen_core."))
    return is_stock and cls.__name__ != "ExternalTermination"


class _Copier:
    """Copies the objects that `wanted` picks, and shares the rest: clients, tools, memories."""

    def __init__(self, wanted: Callable[[object], bool]) -> None:
        self._wanted = wanted
        self.originals: list[Any] = []
        self.copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.copy, value))
        if not self._wanted(value):
            return value
        if id(value) not in self.copies:
            self.originals.append(value)
            twin = self.copies[id(value)] = copy.copy(value)
            vars(twin).update({name: self.copy(held) for name, held in vars(value).items()})
            if is_team(twin):
                _give_own_runtime(twin)
        return self.copies[id(value)]


def _give_own_runtime(team: Any) -> None:
    from autogen_core import SingleThreadedAgentRuntime

    team._runtime = SingleThreadedAgentRuntime(ignore_unhandled_exceptions=False)
    team._output_message_queue = asyncio.Queue()
    team._embedded_runtime = True
    team._initialized = team._is_running = False
