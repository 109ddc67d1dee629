import functools
from pathlib import Path

from kit import located, spans

import tracemask
from tracemask import component
from tracemask._replay.api import open_store


def timed(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@component(
    kind="step",
)
@timed
def decorated(question):
    return question


class Desk:
    @component
    def method(self, question):
        return question


def test_a_function_is_at_its_def_line():
    tracemask.record(lambda question: Desk().method(decorated(question)), ["why"])

    assert located() == {
        "decorated": "def decorated(question):",
        "Desk.method": "def method(self, question):",
    }


def test_a_bare_model_call_is_at_its_own_line_and_not_its_helpers(ask):
    def app(question):
        draft = ask(question)
        final = ask(draft)
        return final  # noqa: RET504

    tracemask.record(app, ["why"])

    assert located() == {
        "draft/ask/scripted": "draft = ask(question)",
        "final/ask/scripted": "final = ask(draft)",
    }


def test_a_replay_says_where_too_and_the_path_is_from_the_working_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("TRACEMASK_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(Path(__file__).parents[1])

    def app(question):
        return decorated(question)

    [trace] = tracemask.record(app, ["why"])
    tracemask.replay(app, trace, {"decorated": "null"})

    both = [s for s in open_store(None).spans("true", []) if s.name == "decorated"]
    line = decorated.__wrapped__.__wrapped__.__code__.co_firstlineno + 4
    assert [s.attributes["tracemask.location"] for s in both] == [
        f"tracing/test_locations.py:{line}"
    ] * 2
    assert all("tracemask.location" in span.attributes for span in spans())


def test_two_calls_of_one_helper_are_two_steps(ask):
    def route(ticket):
        team = ask(f"Sort {ticket}")
        return ask(f"As {team}, answer {ticket}")

    def reply(ticket):
        text = ask(f"Answer {ticket}")
        return text.strip()

    tracemask.record(lambda ticket: [app(route, ticket), app(reply, ticket)], ["Why?"])

    names = [span.name for span in open_store(None).spans("kind = 'model'")]
    assert names == ["route/team/ask/scripted", "route/ask/scripted", "reply/ask/scripted"]


def app(step, ticket):
    return step(ticket)
