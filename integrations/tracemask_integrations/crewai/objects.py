"""Asking about CrewAI's objects without importing it."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracemask.adapter import is_a

is_crew = partial(is_a, module="crewai.crew", name="Crew")
is_task = partial(is_a, module="crewai.task", name="Task")
is_flow = partial(is_a, module="crewai.flow.runtime", name="Flow")


def role_of(agent: Any) -> str:
    """As the user wrote it, before any input was filled in."""
    return " ".join((agent._original_role or agent.role).split())


def agents_of(crew: Any) -> list[Any]:
    every = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in every if agent is not None}.values())


def state_of(flow: Any) -> dict[str, Any]:
    return {key: value for key, value in dict(flow.state).items() if key != "id"}
