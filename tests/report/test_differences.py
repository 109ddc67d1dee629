"""Where two texts differ."""

import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracemask._report.differences import condensed, stretches
from tracemask._report.html.diffs import diffed

ROWS = [f"Row {n} is one that the shop keeps on its shelf for all to see.\n" for n in range(300)]


def changes(before, after):
    found = stretches(before, after)
    assert ["".join(each[side] for each in found) for side in (0, 1)] == [before, after]
    return [each for each in found if not each.is_equal]


def test_words_are_marked_and_text_stays_text():
    marked = ("It is <del>5</del> &lt;b&gt;", "It is <ins>60</ins> &lt;b&gt;", 1)
    assert diffed("It is 5 <b>", "It is 60 <b>") == marked
    assert diffed("<b>" * 999, "<b>" * 999 + "<i>")[1].count("<") == 4


@given(
    *[st.lists(st.sampled_from([*"a \n.茶", *ROWS[:4], "b " * 70]), max_size=12).map("".join)] * 2
)
def test_nothing_is_lost(before, after):
    assert bool(changes(before, after)) == (before != after)


@pytest.mark.parametrize(
    "middle", ["".join(ROWS), "word " * 3000, "茶" * 9000, "QUJD" * 3000], ids=len
)
def test_changes_at_both_ends_are_all_that_is_marked(middle):
    before, after = (f"In {n} days. {middle} Pay {n + 1}." for n in (30, 45))
    expected = [("30", "45"), ("31", "46")]
    assert changes(before, after) == changes(*condensed(before, after, 4000)) == expected


def test_rows_that_look_alike_stay_in_step():
    found = changes("".join(ROWS), "".join([*ROWS[:5], *ROWS[45:250], ROWS[0], *ROWS[250:]]))
    assert [(len(old), len(new)) for old, new in found] == [
        (len("".join(ROWS[5:45])), 0),
        (0, len(ROWS[0])),
    ]


def test_long_texts_that_differ_throughout_take_little_time():
    chance, started = random.Random(0), time.process_time()
    for words in ("ab", range(5000)):
        changes(*(" ".join(map(str, chance.choices(words, k=10_000))) for _ in range(2)))
    before, after = ("".join(f"{n}: {value}\n" for n in range(5000)) for value in "ab")
    assert set(changes(before, after)) == {("a", "b")}
    assert time.process_time() - started < 10
