"""Asking about the classic API's objects without importing it."""

from typing import Any

from tracemask.adapter import is_a

AGENT = "autogen.agentchat.conversable_agent"
GROUP = "autogen.agentchat.groupchat"
TOOL_EXECUTOR = "_Group_Tool_Executor"


def is_agent(value: object) -> bool:
    return is_a(value, AGENT, "ConversableAgent")


def is_manager(value: object) -> bool:
    return is_a(value, GROUP, "GroupChatManager")


def members(agent: Any) -> list[Any]:
    """Those that `agent` manages."""
    return list(agent.groupchat.agents) if is_manager(agent) else []


def context_of(agent: Any) -> dict[str, Any]:
    """The context variables, which old versions lack."""
    return getattr(getattr(agent, "context_variables", None), "data", {})
