"""An agentchat team gets the same results, provider calls and chunk order with and without us."""

import asyncio

import pytest
from autogen_agentchat.teams import SelectorGroupChat
from autogen_kit import Cast, in_turn, lookup
from kit import using


def said(event):
    return type(event).__name__, getattr(event, "source", None), getattr(event, "content", None)


@pytest.mark.parametrize("streams", [False, True])
def test_a_team_with_a_tool(streams, model, unchanged):
    async def run(seen):
        cast = Cast(model)
        options = {"model_client_stream": streams, "reflect_on_tool_use": True}
        team = in_turn(cast("finder", using("lookup"), tools=[lookup], **options), cast("writer"))
        for task in ("tides", "moons"):
            seen += [said(event) async for event in team.run_stream(task=task)]

    recorded = unchanged(lambda seen: asyncio.run(run(seen)))
    assert {"finder", "lookup", "writer"} <= {span.name for span in recorded}


def test_a_team_with_a_selector(model, unchanged):
    async def run():
        cast = Cast(model)
        cast.roles["Pick"] = "critic"
        members = [cast("writer"), cast("critic")]
        team = SelectorGroupChat(
            members, cast.client, max_turns=1, selector_prompt="Pick\n{history}"
        )
        return [said(message) for message in (await team.run(task="tides")).messages]

    assert "critic" in {span.name for span in unchanged(lambda _: asyncio.run(run()))}
