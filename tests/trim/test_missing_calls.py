"""A recorded model call that an edited app leaves out is a saving only if the edit explains it."""

import importlib
import sys
from pathlib import Path

import pytest
from trim_kit import WIDE

import tracemask

QUESTIONS = [f"question {number}" for number in range(16)]

APP = """
import collections, types
from tracemask import component

ask = component(name="ask", kind="model")(lambda prompt: prompt.upper())

@component
def write(question):
    return ask(f"Write {{question}}")

@component
def review(question):
    return ask(f"Review {{question}}")

{cache}

def app(question):
    {review}
    return cached(question)
"""

CACHES = {
    "attribute": """
store = types.SimpleNamespace()
def cached(question):
    if not hasattr(store, question):
        setattr(store, question, write(question))
    return getattr(store, question)
""",
    "closure cell": """
def remembering():
    pairs = ()
    def cached(question):
        nonlocal pairs
        if question not in dict(pairs):
            pairs += ((question, write(question)),)
        return dict(pairs)[question]
    return cached
cached = remembering()
""",
    "container in C": """
store = collections.deque()
def cached(question):
    if question not in dict(store):
        store.append((question, write(question)))
    return dict(store)[question]
""",
    "flag": """
is_done = False
def cached(question):
    global is_done
    if not is_done:
        is_done = bool(write(question))
    return question
""",
}

ON_DISK = """
store = types.SimpleNamespace(**dict(line.split("=") for line in open("store").read().splitlines()))
def cached(question):
    if not hasattr(store, question):
        setattr(store, question, write(question))
    return getattr(store, question)
"""


def load(cache, review="review(question)"):
    """Write the app to a file, and import it anew."""
    Path("desk.py").write_text(APP.format(cache=cache, review=review))
    sys.path.insert(0, str(Path.cwd()))
    sys.modules.pop("desk", None)
    importlib.invalidate_caches()
    return importlib.import_module("desk")


def calls_saved(result):
    return result.before.model_calls - result.after.model_calls


@pytest.mark.parametrize("kind", CACHES)
def test_an_app_that_was_not_edited_saves_nothing(kind):
    desk = load(CACHES[kind])
    tracemask.record(desk.app, QUESTIONS)

    result = tracemask.verify(desk.app, **WIDE)

    assert (result.verdict, calls_saved(result)) == ("same", 0)
    assert any("write" in warning and "cache" in warning for warning in result.warnings)


def test_a_cache_that_outlasts_the_process_saves_nothing():
    Path("store").touch()
    tracemask.record((desk := load(ON_DISK)).app, QUESTIONS)
    Path("store").write_text("".join(f"{q}={text}\n" for q, text in vars(desk.store).items()))

    assert calls_saved(tracemask.verify(load(ON_DISK).app, **WIDE)) == 0


@pytest.mark.parametrize("edit", ["pass", "question or review(question)"])
def test_only_the_step_that_was_cut_is_saved(edit):
    tracemask.record(load(CACHES["attribute"]).app, QUESTIONS)
    desk = load(CACHES["attribute"], review=edit)
    for question in QUESTIONS:
        desk.app(question)

    result = tracemask.verify(desk.app, **WIDE)

    assert (result.verdict, calls_saved(result)) == ("unclear", len(QUESTIONS))
    assert "write" in result.reason
    assert "review" not in result.reason


def test_a_step_that_is_skipped_from_a_cold_start_is_saved():
    tracemask.record(load("cached = write").app, QUESTIONS)
    with_a_new_request = "cached = lambda question: write(question.upper())"
    edited = load(with_a_new_request, review="question or review(question)")

    result = tracemask.verify(edited.app, **WIDE)

    assert (result.verdict, calls_saved(result), result.warnings) == ("same", len(QUESTIONS), [])


def test_without_a_cold_start_only_a_step_that_is_out_of_the_code_is_saved():
    desk = load("cached = write")
    review, write = desk.review, desk.write
    tracemask.record(lambda q: review(q) and write(q), QUESTIONS)

    deleted = tracemask.verify(lambda q: q and write(q), **WIDE)
    skipped = tracemask.verify(lambda q: (q or review(q)) and write(q), **WIDE)

    assert (deleted.verdict, calls_saved(deleted)) == ("same", len(QUESTIONS))
    assert (skipped.verdict, calls_saved(skipped)) == ("unclear", 0)
    assert "top level of a module" in skipped.reason
