"""`trim` on a service's own traces, with no app named."""

from pathlib import Path

import tracemask
from tracemask._apps.loading import load

SERVICE = """import tracemask

@tracemask.component
def answer(text):
    return text.upper()

@tracemask.component
def greet(name):
    return f"Hello {name}"
"""
FLOW = """from langgraph.graph import MessagesState, StateGraph

def count(state):
    return {"messages": [("ai", f"{len(state['messages'])} so far")]}

graph = StateGraph(MessagesState).add_node(count).set_entry_point("count").compile()
"""


def serve(name, *inputs):
    Path("desk.py").write_text(SERVICE)
    tracemask.instrument()
    for each in inputs:
        load(f"desk.py:{name}")(each)
    tracemask.uninstrument()


def test_the_only_entry_is_found_and_several_are_listed(cli):
    serve("answer", "a", "b")
    cli("trim --json plan.json")
    assert '"app": "desk:answer"' in Path("plan.json").read_text()
    serve("greet", "Ann")
    assert "desk.py:answer (2), desk.py:greet (1)" in " ".join(cli("trim", code=2).err.split())


def test_a_checkpointer_that_the_service_attached_is_named(cli):
    from langgraph.checkpoint.memory import InMemorySaver

    Path("flow.py").write_text(FLOW)
    graph = load("flow.py:graph")
    graph.checkpointer = InMemorySaver()
    tracemask.instrument()
    for text in ("Hello", "Again"):
        graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})
    tracemask.uninstrument()
    graph.checkpointer = None
    assert "checkpointer" in cli("trim flow.py:graph", code=2).err
    graph.checkpointer = InMemorySaver()
    cli("trim flow.py:graph")
