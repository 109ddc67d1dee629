"""Asking about a framework's objects without importing it."""

from typing import Any

from tracemask.adapter import is_a, user_function

_FUNCTIONS = ("func", "afunc")


def is_runnable(value: object) -> bool:
    return is_a(value, "langchain_core.runnables.base", "Runnable")


def is_message(value: object) -> bool:
    return is_a(value, "langchain_core.messages.base", "BaseMessage")


def is_tool_message(value: object) -> bool:
    return is_a(value, "langchain_core.messages.tool", "ToolMessage")


def is_command(value: object) -> bool:
    return is_a(value, "langgraph.types", "Command")


def is_graph(value: object) -> bool:
    return is_a(value, "langgraph.pregel.main", "Pregel")


def function_of(runnable: object) -> Any:
    """The app's function inside a node or a lambda."""
    return user_function(*(getattr(runnable, name, None) for name in _FUNCTIONS))


def own_name(runnable: object) -> str | None:
    return getattr(runnable, "name", None)
