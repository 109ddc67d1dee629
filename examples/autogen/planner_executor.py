"""A planner and an executor who take one turn each. It knows nothing of tracemask."""

import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

client = OpenAIChatCompletionClient(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    temperature=0,
    max_tokens=40,
    model_info={
        "family": "unknown",
        "function_calling": False,
        "json_output": False,
        "structured_output": False,
        "vision": False,
    },
)

planner = AssistantAgent(
    "planner", client, system_message="Write a plan of two short steps. Do not solve the task."
)
executor = AssistantAgent(
    "executor", client, system_message="Follow the plan and give the answer in one sentence."
)
team = RoundRobinGroupChat([planner, executor], max_turns=2)
