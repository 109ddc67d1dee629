"""Agentchat agents whose replies come from the scripted endpoint."""

from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, MessageFilterConfig
from autogen_agentchat.agents import PerSourceFilter as Source
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

SECRET = "kumquat"


class Cast:
    """Makes agents. Each has a function from its request to its reply, or else echoes."""

    def __init__(self, model):
        self.roles = {}
        self.client = OpenAIChatCompletionClient(model="gpt-4o-mini-2024-07-18", temperature=0)
        model.script = self._reply

    def _reply(self, request):
        reply = self.roles.get(request.text.partition("\n")[0], echo)
        return reply(request) if callable(reply) else reply

    def __call__(self, name, reply=None, *, reads=None, **options):
        self.roles[name] = reply or echo
        agent = AssistantAgent(name, self.client, system_message=name, **options)
        if reads is None:
            return agent
        sources = MessageFilterConfig(per_source=[Source(source=source) for source in reads])
        return MessageFilterAgent(name, agent, sources)


def echo(request):
    return "Heard " + " | ".join(request.text.splitlines()[1:])


def lookup(query: str) -> str:
    return f"{SECRET} for {query}"


def in_turn(*agents, **options):
    if "termination_condition" not in options:
        options.setdefault("max_turns", len(agents))
    return RoundRobinGroupChat(list(agents), **options)


def graph(*edges):
    builder = DiGraphBuilder()
    for before, after, *condition in edges:
        builder.add_node(before).add_node(after).add_edge(before, after, *condition)
    return GraphFlow(builder.get_participants(), builder.build())


def told(model, text=SECRET):
    return any(text in str(request.body) for request in model.requests)
