"""Asking about the classic API's objects without importing it."""

from functools import partial
from typing import Any

from tracemask.adapter import is_a

AGENT = "autogen.agentchat.conversable_agent"
GROUP = "autogen.agentchat.groupchat"
TOOL_EXECUTOR = "_Group_Tool_Executor"

is_agent = partial(is_a, module=AGENT, name="ConversableAgent")
is_manager = partial(is_a, module=GROUP, name="GroupChatManager")


def members(agent: Any) -> list[Any]:
    """Those that `agent` manages."""
    return list(agent.groupchat.agents) if is_manager(agent) else []


def context_of(agent: Any) -> dict[str, Any]:
    """The context variables, which old versions lack."""
    return getattr(getattr(agent, "context_variables", None), "data", {})
