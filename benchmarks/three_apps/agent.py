"""An agent's loop, with a long policy and no cache marks. It needs its large model."""

from anthropic import Anthropic
from prompts import POLICY
from shop import TOOLS, use

client = Anthropic()


def answer(question):
    messages = [{"role": "user", "content": question}]
    for _ in range(10):
        reply = client.messages.create(
            model="claude-sonnet-4-6",
            max_tokens=1024,
            system=POLICY,
            tools=TOOLS,
            messages=messages,
        )
        [block] = reply.content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": use(block)}
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [result]})
    return "No answer."
