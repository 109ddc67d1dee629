"""The planner and the executor in the classic API. It knows nothing of tracemask."""

import os

from autogen import AssistantAgent, GroupChat, GroupChatManager, UserProxyAgent

model = {"model": os.environ.get("MODEL", "gpt-4o-mini"), "max_tokens": 40}
llm_config = {"config_list": [model], "temperature": 0, "cache_seed": None}

user = UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)
planner = AssistantAgent(
    "planner", "Write a plan of two short steps. Do not solve the task.", llm_config
)
executor = AssistantAgent(
    "executor", "Follow the plan and give the answer in one sentence.", llm_config
)
chat = GroupChat(
    [user, planner, executor], messages=[], max_round=3, speaker_selection_method="round_robin"
)
manager = GroupChatManager(chat, llm_config=False)
