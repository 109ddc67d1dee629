"""Asking about agentchat's objects without importing it."""

from tracemask.adapter import is_a

AGENT = "autogen_agentchat.agents._base_chat_agent"
TEAM = "autogen_agentchat.teams._group_chat._base_group_chat"


def is_agent(value: object) -> bool:
    return is_a(value, AGENT, "BaseChatAgent")


def is_team(value: object) -> bool:
    return is_a(value, TEAM, "BaseGroupChat")


def is_context(value: object) -> bool:
    return is_a(value, "autogen_core.model_context", "ChatCompletionContext")


def is_response(value: object) -> bool:
    return is_a(value, "autogen_agentchat.base", "Response")


def is_message(value: object, name: str = "BaseChatMessage") -> bool:
    return is_a(value, "autogen_agentchat.messages", name)


def is_agent_tool(value: object) -> bool:
    """An AgentTool or a TeamTool."""
    return is_a(value, "autogen_agentchat.tools._task_runner_tool", "TaskRunnerTool")
