from autogen import ConversableAgent
from autogen_agentchat.agents import AssistantAgent
from autogen_kit import in_turn, lookup
from kit import located, using

import tracemask


def test_where_agents_and_tools_are(cast, model):
    model.script = lambda request: using("lookup")(request) if "tools" in request.body else "so"
    finder = AssistantAgent("goose_finder", cast.client, tools=[lookup])
    teller = AssistantAgent(name="goose_teller", model_client=cast.client)
    tracemask.record(in_turn(finder, teller), ["why"])

    assert {name: line.split("(")[0] for name, line in located().items()} == {
        "goose_finder": "finder = AssistantAgent",
        "goose_teller": "teller = AssistantAgent",
        "lookup": "def lookup",
    }


def test_where_a_classic_agent_is():
    clerk = ConversableAgent("goose_clerk", human_input_mode="NEVER", default_auto_reply="so")
    tracemask.record(clerk, ["why"])

    assert located()["goose_clerk"].startswith("clerk = ConversableAgent(")
