"""Every edit of a request is one that the strict scripted model takes."""

import json

import pytest
from conversations_kit import (
    DEVELOPER,
    KINDS,
    PASSAGES,
    TOOLS,
    Anthropic,
    Turn,
    agents,
    count,
    settle,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tracemask._interventions.cuts import (
    Effort,
    FirstInPrompt,
    LastTurns,
    PromptList,
    WithoutPassage,
    WithoutTool,
)
from tracemask._interventions.edits import Model
from tracemask._llm.dialects import DIALECTS
from tracemask._llm.models import EFFORTS
from tracemask._llm.request import NotEditable
from tracemask._trim.candidates.adjustments import adjustments
from tracemask._trim.candidates.obstacles import spoils_signature
from tracemask_bite_proofs import Request

generated = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
every_api = pytest.mark.parametrize("kind", KINDS)
ASKED = [{"role": "user", "content": "why"}]


def post(model, agent, body):
    return model.respond(Request(agent.path(body["model"]), body))


def talk(model, agent, edit=None):
    """Hold the conversation with an edit on each request. Return them as made, and as sent."""
    pairs = []

    def send(body):
        sent = (edit and DIALECTS[agent.dialect].edited(body, edit.apply)) or body
        pairs.append((body, sent))
        response = post(model, agent, sent)
        assert response.status == 200, response.text
        return json.loads(response.text)

    agent.talk(model, send)
    return pairs


def drawn(model, kind, data):
    agent = data.draw(agents(kind))
    settle(agent, lambda body: post(model, agent, body).status == 200)
    return agent


def is_offered(model, agent, edit):
    recorded = [DIALECTS[agent.dialect].read(body) for body, _ in talk(model, agent)]
    return not spoils_signature(recorded, edit)


@every_api
@generated
@given(data=st.data())
def test_any_model_and_effort_are_taken(model, kind, data):
    agent = drawn(model, kind, data)
    models, efforts = (st.sampled_from(each) for each in (kind.models, EFFORTS))
    edit = data.draw(st.builds(Model, models) | st.builds(Effort, efforts))

    for body, sent in talk(model, agent, edit):
        before, after = map(DIALECTS[kind.dialect].read, (body, sent))
        assert (after.messages, after.tools) == (before.messages, before.tools)
        assert after.model == getattr(edit, "name", agent.model)


@every_api
@generated
@given(data=st.data())
def test_a_cut_is_taken_and_loses_only_what_it_names(model, kind, data):
    agent = drawn(model, kind, data)
    edit = data.draw(
        st.builds(WithoutPassage, st.sampled_from(PASSAGES))
        | st.builds(WithoutTool, st.sampled_from(TOOLS[1:]))
        | st.builds(LastTurns, st.integers(0, 1))
        | st.just(FirstInPrompt(PromptList(0, "", ""), 1))
    )
    if not is_offered(model, agent, edit):
        assert "5-5" in agent.model
        return

    for body, sent in talk(model, agent, edit):
        assert count(DEVELOPER, sent) == count(DEVELOPER, body)
        assert bool(count('"cache', sent)) == bool(count('"cache', body))
        if isinstance(edit, WithoutTool):
            assert not count(f'"{edit.name}"', sent)
        if not isinstance(edit, LastTurns):
            for word in ("goose.png", "ignature", '"rs_', "call_"):
                assert count(word, sent) == count(word, body)


def test_history_is_not_cut_before_thinking_that_is_bound_to_it(model):
    agent = Anthropic("claude-haiku-5-5", [Turn(False, 1, False)] * 3, {}, frozenset(), False)

    assert is_offered(model, agent, WithoutTool("send"))
    assert is_offered(model, agent, LastTurns(0))
    assert not is_offered(model, agent, LastTurns(1))
    with pytest.raises(AssertionError, match="invalid signature"):
        talk(model, agent, LastTurns(1))

    binding = {"prefix_mismatch_behavior": "drop_block"}
    agent.settings = {"thinking": {"type": "adaptive", "block_binding": binding}}
    assert is_offered(model, agent, LastTurns(1))
    assert talk(model, agent, LastTurns(1))


def test_what_follows_a_cache_mark_stays_after_it():
    fixed = {"type": "text", "text": "Rules.\nBe polite.", "cache_control": {"type": "ephemeral"}}
    time = {"type": "text", "text": "It is noon."}
    body = {"system": [fixed, time], "messages": ASKED}

    sent = DIALECTS["anthropic"].edited(body, WithoutPassage("Be polite.").apply)

    assert sent["system"] == [fixed | {"text": "Rules."}, time]


def test_json_mode_keeps_the_word_that_it_needs():
    said = [{"role": "system", "content": "Reply in JSON."}, *ASKED]
    body = {"messages": said, "response_format": {"type": "json_object"}}

    with pytest.raises(NotEditable):
        DIALECTS["chat"].edited(body, WithoutPassage("Reply in JSON.").apply)


@pytest.mark.parametrize(
    ("dialect", "body", "other", "said"),
    [
        (
            "chat",
            {"model": "gpt-4o", "max_tokens": 50, "temperature": 0},
            "gpt-5-nano",
            (
                "rename `max_tokens` to `max_completion_tokens`",
                "set `max_completion_tokens` to `4146`",
                'set `reasoning_effort` to `"minimal"`',
                "drop `temperature`",
            ),
        ),
        (
            "chat",
            {"model": "gpt-4o", "temperature": 0},
            "gpt-5.5",
            ('set `reasoning_effort` to `"none"`',),
        ),
        ("chat", {"model": "gpt-5", "reasoning_effort": "low"}, "made-up", ()),
        (
            "anthropic",
            {"model": "claude-opus-5", "max_tokens": 99_000, "thinking": {"type": "adaptive"}},
            "claude-haiku-4-5",
            ("set `max_tokens` to `64000`", "drop `thinking`"),
        ),
        (
            "gemini",
            {"model": "gemini-2.0-flash", "contents": []},
            "gemini-2.5-flash",
            ("set `thinkingBudget` to `0`",),
        ),
    ],
)
def test_a_change_of_model_says_what_else_changes(dialect, body, other, said):
    request = DIALECTS[dialect].read(body | {"messages": ASKED})

    assert adjustments([request], Model(other)) == said
