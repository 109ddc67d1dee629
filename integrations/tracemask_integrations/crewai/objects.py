"""Asking about CrewAI's objects without importing it."""

from __future__ import annotations

import sys
from typing import Any


def is_a(value: object, module: str, name: str) -> bool:
    cls = getattr(sys.modules.get(f"crewai.{module}"), name, None)
    return cls is not None and isinstance(value, cls)


def is_crew(value: object) -> bool:
    return is_a(value, "crew", "Crew")


def is_task(value: object) -> bool:
    return is_a(value, "task", "Task")


def is_flow(value: object) -> bool:
    return is_a(value, "flow.runtime", "Flow")


def role_of(agent: Any) -> str:
    """As the user wrote it, before any input was filled in."""
    return " ".join((agent._original_role or agent.role).split())


def agents_of(crew: Any) -> list[Any]:
    every = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in every if agent is not None}.values())


def state_of(flow: Any) -> dict[str, Any]:
    return {key: value for key, value in dict(flow.state).items() if key != "id"}
