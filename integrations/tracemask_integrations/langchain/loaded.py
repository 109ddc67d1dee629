"""Asking about a framework's objects without importing it."""

from functools import partial
from typing import Any

from tracemask.adapter import is_a, user_function

is_runnable = partial(is_a, module="langchain_core.runnables.base", name="Runnable")
is_message = partial(is_a, module="langchain_core.messages.base", name="BaseMessage")
is_tool_message = partial(is_a, module="langchain_core.messages.tool", name="ToolMessage")
is_command = partial(is_a, module="langgraph.types", name="Command")
is_graph = partial(is_a, module="langgraph.pregel.main", name="Pregel")


def function_of(runnable: object) -> Any:
    """The app's function inside a node or a lambda."""
    return user_function(getattr(runnable, "func", None)) or user_function(
        getattr(runnable, "afunc", None)
    )


def own_name(runnable: object) -> str | None:
    return getattr(runnable, "name", None)
