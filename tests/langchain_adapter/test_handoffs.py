"""A tool that hands over returns the history, in which each run's tool calls have new ids."""

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

import tracemask


def asks(name, id):
    call = {"name": name, "args": {}, "id": id}
    return AIMessage([{"type": "tool_use", "name": name, "input": {}, "id": id}], tool_calls=[call])


@pytest.mark.parametrize("form", [ToolMessage, lambda **fields: {"role": "tool", **fields}])
def test_a_served_handoff_names_the_calls_of_this_run(form, capsys):
    ran, prefix = [], "recorded"

    @tool
    def to_billing(runtime: ToolRuntime) -> Command:
        """Hand over."""
        ran.append(runtime.tool_call_id)
        done = form(content="Handed over", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], done]}
        return Command(graph=Command.PARENT, goto="billing", update=update)

    def route(state):
        first = [asks("look_up", f"{prefix}_1"), ToolMessage("Found", tool_call_id=f"{prefix}_1")]
        return {"messages": [*first, asks("to_billing", f"{prefix}_2")]}

    def billing(state):
        _, first, found, second, done = state["messages"]
        pairs = (first, found), (second, done)
        print(*((m.tool_calls[0]["id"], m.content[0]["id"], r.tool_call_id) for m, r in pairs))
        return {"messages": [AIMessage("Paid")]}

    desk = StateGraph(MessagesState).add_sequence([route, ("tools", ToolNode([to_billing]))])
    team = StateGraph(MessagesState).add_node("desk", desk.add_edge(START, "route").compile())
    team = team.add_node(billing).add_edge(START, "desk").compile()

    def app(question):
        return team.invoke({"messages": [HumanMessage(question)]})["messages"][-1].content

    [trace] = tracemask.record(app, ["Is it paid?"])
    prefix = "new"
    replay = tracemask.replay(app, trace)

    assert (replay.status, replay.changed, ran) == ("ok", False, ["recorded_2"])
    assert capsys.readouterr().out.endswith(f"{('new_1',) * 3} {('new_2',) * 3}\n")
