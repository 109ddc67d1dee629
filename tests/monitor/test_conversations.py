"""The summariser's output is read only in the next turn."""

from datetime import timedelta

import pytest
from kit import QUICK
from langchain_kit import line
from langgraph.checkpoint.memory import InMemorySaver

import tracemask


@pytest.fixture
def chat():
    def writer(state):
        return {"answer": f"{state['question']} after {state.get('note')}"}

    def summariser(state):
        return {"note": state["question"]}

    def tagger(state):
        return {"notes": [state["question"]]}

    graph = line(writer, summariser, tagger, checkpointer=InMemorySaver())

    def app(turn):
        config = {"configurable": {"thread_id": turn["user"]}}
        return graph.invoke({"question": turn["text"]}, config)["answer"]

    return app


def turns(number, users=range(6)):
    return [{"user": f"user {user}", "text": f"turn {number} of {user}"} for user in users]


RIGHT = {"writer": "live", "summariser": "live", "tagger": "dead"}


def test_a_conversation_across_the_windows_edge_is_audited_whole(site, chat):
    site.serve(chat, turns(1, range(8)))
    site.wait(hours=30)
    site.serve(chat, turns(2))

    round = site.monitor(chat).run_round()

    assert (round.traces, round.verdicts) == (12, RIGHT)


def test_a_first_turn_waits_for_the_second(site, chat):
    monitor = site.monitor(chat, idle=timedelta(minutes=10))
    site.serve(chat, turns(1))
    site.wait(minutes=9)
    assert monitor.run_round() is None

    site.serve(chat, turns(2))

    assert monitor.run_round().verdicts == RIGHT


def test_turns_cut_off_by_a_deploy_clear_nobody(site, chat):
    site.serve(chat, turns(1))
    site.serve(chat, turns(2), "2")
    site.wait(hours=1)
    assert site.monitor(chat).run_round() is None
    monitor = site.monitor(chat, "2")

    cut = monitor.run_round()
    assert (cut.traces, cut.verdicts["summariser"]) == (6, "inconclusive")
    site.serve(chat, turns(3), "2")
    assert monitor.run_round().verdicts == RIGHT


def test_an_audit_finds_the_one_conversation_that_goes_on(chat):
    report = tracemask.audit(chat, turns(1, range(20)) + turns(2, [0]), **QUICK)

    assert report.verdicts == RIGHT
