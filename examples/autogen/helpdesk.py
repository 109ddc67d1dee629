"""A help desk that has grown. It knows nothing of tracemask.

Nobody reads the critic, the office notes have no bearing on an order, and the tidier hands on
questions that were fine as they came.
"""

import os
from itertools import pairwise

from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
)
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_core.memory import ListMemory, MemoryContent
from autogen_ext.models.openai import OpenAIChatCompletionClient

STATUSES = ["shipped on Monday", "still being packed", "delivered on Friday", "cancelled"]

client = OpenAIChatCompletionClient(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    temperature=0,
    model_info={
        "family": "unknown",
        "function_calling": True,
        "json_output": False,
        "structured_output": False,
        "vision": False,
        "multiple_system_messages": True,
    },
)


def order_status(order_number: int) -> str:
    """Get the status of an order."""
    return f"Order {order_number} was {STATUSES[order_number % len(STATUSES)]}."


def reading(source: str, name: str, instruction: str, **options) -> MessageFilterAgent:
    agent = AssistantAgent(name, client, system_message=instruction, **options)
    return MessageFilterAgent(
        name, agent, MessageFilterConfig(per_source=[PerSourceFilter(source=source)])
    )


office_notes = ListMemory(
    "office_notes", [MemoryContent(content="The canteen closes at two.", mime_type="text/plain")]
)
agents = [
    reading("user", "tidier", "Tidy the spelling of the question. Reply with it alone."),
    reading("tidier", "clerk", "Look the order up.", tools=[order_status]),
    reading("clerk", "critic", "Criticise this finding in one sentence."),
    reading("clerk", "writer", "Tell the customer this in one sentence.", memory=[office_notes]),
]

graph = DiGraphBuilder()
for agent in agents:
    graph.add_node(agent)
for before, after in pairwise(agents):
    graph.add_edge(before, after)
team = GraphFlow(agents, graph.build())
