"""What each mask hands on, whatever the span's kind and form."""

import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from unittest.mock import Mock

import pytest
from boundary_kit import only_observing
from kit import recorded

import tracemask
from tracemask import UsageError, component
from tracemask._interventions.edits import First, Model, edit_named
from tracemask._interventions.intervention import SHORT_NAMES


@pytest.mark.parametrize("kind", ["step", "agent", "model", "tool", "retriever"])
def test_each_mask_on_each_kind(kind):
    ran = Mock()  # a list would be put back as it was

    @component(kind=kind)
    def edit(text):
        ran()
        return f"{text}, edited"

    def app(text):
        return edit(text)

    trace, _ = tracemask.record(app, ["tea", "milk"])

    def masked(mask):
        ran.reset_mock()
        return tracemask.replay(app, trace, {"edit": mask}).answer, ran.call_count

    glue = int(kind in ("step", "agent"))
    assert masked("null") == ("[a masked] ", glue)
    assert masked("drop") == ("", 0)
    assert masked("swap") == ("milk, edited", glue)
    assert masked("bypass") == ("tea", 0)
    assert masked(str.upper) == ("TEA, EDITED", glue)


async def awaited(text):
    return [text, "b"]


def streamed(text):
    yield from (text, "b")


async def streamed_async(text):
    yield text
    yield "b"


@pytest.mark.parametrize("kind", ["step", "tool"])
@pytest.mark.parametrize("function", [awaited, streamed, streamed_async, lambda t: streamed(t)])
def test_lazy_results_are_replayed_and_masked_in_their_own_form(function, kind):
    part = component("part", kind=kind)(function)

    async def app(text):
        result = part(text)
        if inspect.isasyncgen(result):
            return [chunk async for chunk in result]
        return list(result) if inspect.isgenerator(result) else await result

    replay = recorded(app, "a")
    assert replay("part", lambda chunks: chunks[::-1]).answer == ["b", "a"]
    assert replay("part", "drop").answer == []


def test_a_generator_that_reuses_its_chunk_is_recorded_as_it_was_read():
    @component(kind="model")
    def grow(text):
        so_far = []
        for letter in text:
            so_far.append(letter)
            yield so_far

    replay = recorded(lambda text: ["".join(chunk) for chunk in grow(text)], "ab")
    assert replay("grow", lambda chunks: chunks).answer == ["a", "ab"]


def test_null_keeps_keys_lengths_and_roles():
    value = {"n": 3, "ok": True, "messages": [{"role": "user", "content": "private words"}]}
    part = component("part")(lambda _: value)
    assert recorded(lambda text: [part(text)])("part").answer == [
        {"n": 0, "ok": False, "messages": [{"role": "user", "content": "[a masked] [a"}]}
    ]


def test_a_mask_inside_a_recorded_call_makes_that_call_run_if_it_may():
    inner = component("inner")(lambda text: text.upper())
    outer = component("outer", kind="tool")(lambda text: f"<{inner(text)}>")
    replay = recorded(lambda text: outer(text))
    with only_observing():
        assert replay("inner", "drop").status == "blocked"
    assert replay("inner", "drop", allow_tools="outer").answer == "<>"


critic = component("critic")(lambda text: len(text))


@pytest.mark.parametrize(
    ("mask", "status", "reason"),
    [
        ("swap", "ok", "the mask on critic left its output as it was"),
        ("bypass", "unmaskable", "its output does not have the shape of its input"),
        (lambda number: number.nothing, "unmaskable", "the mask function raised AttributeError"),
    ],
)
def test_a_mask_that_cannot_act_says_so(mask, status, reason):
    replay = recorded(lambda text: critic(text))("critic", mask)
    assert replay.status == status
    assert reason in replay.reason
    assert not replay.changed


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [("critik", "null", "Did you mean 'critic'"), ("critic", "nul", "Did you mean 'null'")],
)
def test_a_misspelt_name_gets_a_suggestion(name, mask, message):
    with pytest.raises(UsageError, match=message):
        recorded(lambda text: critic(text))(name, mask)


def test_masked_and_unmasked_replays_in_parallel_do_not_touch_each_other():
    barriers = []

    def app(text):
        for barrier in barriers:
            barrier.wait(60)  # every replay is under way before any reaches the component
        return critic(text)

    [trace] = tracemask.record(app, ["tea"])
    masks = [{"critic": "null"}, {}] * 2
    barriers.append(Barrier(len(masks)))
    with ThreadPoolExecutor(len(masks)) as pool:
        answers = pool.map(lambda mask: tracemask.replay(app, trace, mask).answer, masks)
    assert list(answers) == [0, 3, 0, 3]


@pytest.mark.parametrize(
    ("wrap", "kept"),
    [
        (list, ["a", "b"]),
        (lambda found: {"docs": found, "query": "q"}, {"docs": ["a", "b"], "query": "q"}),
        (lambda found: (found, 0.5), (["a", "b"], 0.5)),
        (lambda found: [found, found, found], [list("abcd")] * 2),
        (json.dumps, '["a", "b"]'),
    ],
)
def test_first_keeps_the_start_of_each_outermost_list(wrap, kept):
    search = component(name="search", kind="retriever")(lambda _: wrap(list("abcd")))
    replay = recorded(lambda question: search(question))

    assert replay("search", "first(2)").answer == kept
    assert "left its output as it was" in replay("search", "first(9)").reason


def test_first_says_when_there_is_no_list():
    write = component(name="write")(lambda text: text)

    replay = recorded(lambda question: write(question))("write", "first(1)")

    assert (replay.status, "holds no list" in replay.reason) == ("unmaskable", True)


@pytest.mark.parametrize("kind", ["step", "model", "tool"])
def test_model_asks_another_model_at_that_step_alone(kind, model, ask):
    model.script = lambda request: f"{request.body['model']} on {request.last}"
    plan = component(name="plan")(lambda text: ask(text))
    write = component(name="write", kind=kind, side_effects=False)(lambda text: ask(text))
    replay = recorded(lambda question: write(plan(question)), "tea")
    model.requests.clear()

    first, again = (replay("write", "model(llama3:8b)") for _ in range(2))

    assert first.answer == again.answer == "llama3:8b on scripted on tea"
    assert [request.body["model"] for request in model.requests] == ["llama3:8b"]
    assert replay("write", "model(scripted)", budget=0).changed is False


def test_model_says_when_it_cannot_reach_the_request():
    write = component(name="write", kind="model")(lambda text: text)

    replay = recorded(lambda question: write(question))("write", "model(other)")

    assert (replay.status, "cannot be edited" in replay.reason) == ("unmaskable", True)


@pytest.mark.parametrize("edit", [*SHORT_NAMES, First(3), Model("ft:gpt-4o:shop (v2)")], ids=str)
def test_an_edit_survives_being_shown_and_being_sent(edit):
    assert edit_named(str(edit)) == pickle.loads(pickle.dumps(edit)) == edit


@pytest.mark.parametrize("text", ["first", "first()", "first(-1)", "first(two)", "model()"])
def test_a_miswritten_edit_is_refused_with_its_form(text):
    with pytest.raises(UsageError, match=r"written as (first\(N\)|model\(NAME\))"):
        edit_named(text)
