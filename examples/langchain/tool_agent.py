"""A shop assistant that looks orders up. It knows nothing of tracemask."""

import os

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

STATUSES = ["shipped on Monday", "still being packed", "delivered on Friday", "cancelled"]


@tool
def order_status(order_number: int) -> str:
    """Get the status of an order."""
    return f"Order {order_number} status: {STATUSES[order_number % len(STATUSES)]}."


agent = create_agent(
    ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini"), temperature=0, max_tokens=40),
    tools=[order_status],
    system_prompt="Use the tool to look the order up, then answer in one sentence.",
)
