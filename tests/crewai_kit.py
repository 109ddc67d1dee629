"""Small CrewAI apps for the tests. Their local model repeats its prompt."""

from tracemask_bite_proofs.crewai.kit import (
    Echo,
    LightFlow,
    Records,
    Shelf,
    agent,
    crew,
    knowledge,
    memory,
    task,
)

__all__ = [
    "Echo",
    "LightFlow",
    "Records",
    "Says",
    "Shelf",
    "agent",
    "crew",
    "knowledge",
    "memory",
    "saying",
    "task",
]


class Says(Echo):
    """A local model whose reply is a function of everything that it was told."""

    def __init__(self, reply):
        super().__init__()
        self._reply = reply

    def call(self, messages, *_, **__):
        told = messages if isinstance(messages, str) else "\n".join(m["content"] for m in messages)
        reply = self._reply(told) if callable(self._reply) else self._reply
        return reply if "Action:" in reply else f"Final Answer: {reply}"


def saying(reply, role="Worker", **options):
    return agent(role, llm=Says(reply), **options)
