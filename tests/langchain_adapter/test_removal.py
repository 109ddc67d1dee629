"""The rules for a removal, where a framework carries the output from one function to the next."""

from typing import TypedDict

import pytest
from kit import FEW, audited
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langchain_kit import Parrot
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command


class State(TypedDict, total=False):
    question: str
    review: str
    blocked: bool
    answer: str


def review(state):
    return {"review": f"Fine: {state['question']}"}


def write(state):
    return {"answer": f"About {state['question']}"}


def refuse(state):
    return {"answer": "No."}


def holds(first=review, route=None, other=refuse):
    builder = StateGraph(State).add_node("first", first).add_node(write).add_node("other", other)
    builder.add_edge(START, "first").add_conditional_edges("first", route or (lambda _: "write"))
    graph = builder.compile()
    report = audited(lambda question: graph.invoke({"question": question})["answer"])
    codes = [each.code for each in report["first"].objections if each.implies == "held"]
    assert ("first" in report.removable) == (not codes)
    return codes


def test_a_node_that_nothing_reads_can_go():
    assert holds(route=lambda state: "other" if "rare" in state["question"] else "write") == []


@pytest.mark.parametrize(
    "route",
    [
        lambda state: "other" if "bad" in state.get("review", "") else "write",
        lambda state: ("write", "other")[state.get("review", "").startswith("bad")],
    ],
)
def test_a_node_that_a_route_tests(route):
    assert "decides_untried_branch" in holds(route=route)


def test_a_node_with_a_route_or_a_key_that_it_never_used():
    def routing(state):
        return Command(update=review(state), goto=END if "bad" in state["question"] else "write")

    def overwriting(state):
        return {"blocked": True} if "bad" in state["question"] else review(state)

    assert holds(routing) == holds(overwriting) == ["has_untried_code"]


def test_a_global_is_not_the_graphs_state_though_it_has_the_same_key():
    latest = {}

    def keeping(state):
        latest["review"] = state["question"].upper()
        return {"review": latest["review"]}

    assert holds(keeping) == ["leaves_state"]


def test_a_node_that_streams():
    def streaming(state):
        get_stream_writer()(update := review(state))
        return update

    assert holds(streaming) == ["is_handed_out"]


class Escalation:
    def __call__(self, given):
        return {"answer": given["review"]}


@pytest.mark.parametrize(
    ("reader", "code"),
    [
        (lambda state: {"answer": state["review"]}, "read_by_untried_code"),
        (Escalation(), "read_by_untried_code"),
        (
            PromptTemplate.from_template("{review}") | RunnableLambda(refuse),
            "read_by_untried_template",
        ),
    ],
)
def test_a_node_whose_reader_no_route_reached(reader, code):
    def route(state):
        return "other" if "rare" in state["question"] else "write"

    assert holds(review, route, reader) == [code]


def test_a_node_that_rewrites_a_key_and_has_never_changed_it():
    def scrubbing(state):
        return {"review": "Scrubbed.", "question": state["question"].replace("pin", "***")}

    def copying(state):
        return {"review": "Copied.", "question": state["question"]}

    assert (holds(scrubbing), holds(copying)) == (["has_untried_code"], [])


def test_a_flag_that_routes_a_graph_which_is_the_app():
    def flag(state):
        return {"review": state["question"].upper(), "blocked": "bad" in state["question"]}

    builder = StateGraph(State).add_node(flag).add_node(write).add_node(refuse)
    ways = {True: "refuse", False: "write"}
    builder.add_conditional_edges("flag", lambda state: state.get("blocked", False), ways)
    graph = builder.add_edge(START, "flag").compile()

    assert audited(graph, [{"question": q} for q in FEW], answer="answer").removable == []


def test_a_chains_step_that_a_branch_tests():
    moderate = RunnableLambda(lambda given: f"safe: {given['q']}", name="moderate")
    branch = RunnableBranch(
        (lambda given: "unsafe" in given["verdict"], lambda _: "No."), lambda given: given["q"]
    )
    chain = RunnablePassthrough.assign(verdict=moderate) | branch

    assert audited(lambda question: chain.invoke({"q": question})).removable == []


class Chat(MessagesState):
    note: str


@pytest.mark.parametrize("is_read", [True, False])
def test_what_a_checkpoint_keeps_counts_only_if_the_next_turn_reads_it(is_read):
    def reading(state):
        earlier = state.get("note", "")
        return {"messages": [Parrot().invoke(earlier + state["messages"][-1].content)]}

    def ignoring(state):
        return {"messages": [Parrot().invoke(state["messages"][-1].content)]}

    def note(state):
        return {"note": f"Asked: {state['messages'][0].content}"}

    reply = ("reply", reading if is_read else ignoring)
    builder = StateGraph(Chat).add_sequence([reply, note]).add_edge(START, "reply")
    graph = builder.compile(checkpointer=InMemorySaver())

    report = audited(graph, answer=lambda state: state["messages"][-1].content)

    assert report.removable == ([] if is_read else ["note"])
    assert not is_read or "the next turn" in report["note"].kept_because


@pytest.mark.parametrize(("answer", "removable"), [(None, []), ("messages.1.content", ["note"])])
def test_a_part_of_the_result_stays_unless_the_user_named_the_answer(answer, removable):
    def reply(state):
        return {"messages": [("ai", f"About {state['messages'][0].content}")]}

    def note(state):
        return {"note": "See page 3."}

    graph = StateGraph(Chat).add_sequence([reply, note]).add_edge(START, "reply").compile()

    assert audited(graph, answer=answer).removable == removable
