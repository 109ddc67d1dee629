"""What each mask hands on, whatever the span's kind and form."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from kit import recorded

import tracemask
from tracemask import UsageError, component


@pytest.mark.parametrize("kind", ["step", "agent", "model", "tool", "retriever"])
def test_each_mask_on_each_kind(kind):
    runs = []

    @component(kind=kind)
    def edit(text):
        runs.append(text)
        return f"{text}, edited"

    def app(text):
        return edit(text)

    trace, _ = tracemask.record(app, ["tea", "milk"])

    def masked(mask):
        runs.clear()
        return tracemask.replay(app, trace, {"edit": mask}).answer, len(runs)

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
