"""A classic AutoGen chat gets the same results and provider calls with and without us."""

import asyncio

import pytest
from autogen import ConversableAgent, register_function
from kit import using


@pytest.mark.parametrize("method", ["initiate_chat", "a_initiate_chat"])
def test_a_chat_with_a_tool(method, model, unchanged):
    def app(seen):
        def lookup(query: str) -> str:
            seen.append(f"looked up {query}")
            return f"facts on {query}"

        config = {"config_list": [{"model": "gpt-4o-mini", "api_key": "k", "base_url": model.url}]}
        helper = ConversableAgent("helper", llm_config=config, human_input_mode="NEVER")
        user = ConversableAgent("user", llm_config=False, human_input_mode="NEVER")
        register_function(lookup, caller=helper, executor=user, description="Look something up.")
        chat = getattr(user, method)(helper, message="tides", max_turns=2, silent=True)
        return (asyncio.run(chat) if method.startswith("a_") else chat).chat_history

    model.script = using("lookup")
    assert {"helper", "lookup"} <= {span.name for span in unchanged(app)}
