"""The senses and the statistics of the triangle test, on answers alone."""

import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multinomial

from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.statements import Answer
from tracemask._compare.agreement.triangle import Tally

CITIES = ("Lyon", "Porto", "Graz", "Turku", "Ghent")
COLOURS = ("crimson", "teal", "ochre", "mauve", "indigo", "beige")


def english(n, chance):
    opening = chance.choice(["Sure!", "Thanks for asking.", "Happy to help.", "No problem."])
    fact = chance.choice(
        [
            f"Your refund was approved and takes {n + 3} days to reach {CITIES[n % 5]}.",
            f"We approved the refund, so it should reach {CITIES[n % 5]} in {n + 3} days.",
        ]
    )
    closing = chance.choice(["Don't hesitate to write.", "Have a nice day.", ""])
    return (
        f"{opening} {fact} The box is {COLOURS[n % 6]}. {closing} Kind regards, the support team."
    )


def german(n, chance):
    opening = chance.choice(["Gern!", "Danke für die Frage.", "Guten Tag."])
    return (
        f"{opening} Die Ware kann innerhalb von {n + 3} Tagen zurückgegeben werden, sagt der Laden."
    )


def chinese(n, chance):
    opening = chance.choice(["您好。", "谢谢您的提问。"])
    return f"{opening}您的退款将在{n + 3}天内到账。请保留收据以便查询。"


def forgetful(n, chance):
    """With habits that it keeps only mostly, a ticket number, and words that have opposites."""
    wish = chance.choice(["Have a good day.", "Enjoy your week.", "Take care."])
    limit = chance.choice(["no more than", "at most", "up to"])
    parts = [
        "Thanks for getting in touch.",
        f"It takes {limit} {n + 3} hours.",
        wish,
        "From Larkspur.",
    ]
    kept = [
        part for part, odds in zip(parts, (0.7, 1, 1, 0.8), strict=True) if chance.random() < odds
    ]
    return " ".join([*kept, f"Ticket {chance.randrange(10**6)}."])


def terse_at_times(n, chance):
    forms = ["Category: {}", "This one looks like a matter for {}.", "I would file it under {}."]
    return chance.choice(forms).format(COLOURS[n % 6])


def structured(n, chance):
    reason = chance.choice(["It is within the policy.", "The policy covers this case."])
    return {"id": chance.randrange(10**9), "ok": n % 2 == 0, "days": n, "to": n + 1, "why": reason}


def story(_n, chance):
    words = [f"{a}{b}" for a in ("mor", "fen", "tal", "gris", "bro", "hul") for b in COLOURS]
    lines = (f"And then the {' '.join(chance.sample(words, 4))} was there." for _ in range(3))
    return " ".join(lines)


def compared(write, edit=lambda answer, n: answer, inputs=60, **options):
    chance = random.Random(1)

    def answer(n, edit=lambda answer, n: answer):
        return Answer({"": edit(write(n, chance), n)})

    panel = Panel({n: (answer(n), answer(n)) for n in range(inputs)}, **options)
    triangles = [panel.triangle(n, answer(n, edit)) for n in range(inputs)]
    return panel.agreement(triangles, 0.1, 0.05)


@pytest.mark.parametrize("write", [english, german, chinese, forgetful, terse_at_times, structured])
def test_rewording_is_the_same(write):
    assert compared(write).verdict == "same"


@pytest.mark.parametrize(
    ("write", "old", "new", "sense"),
    [
        (english, " days", "0 days", "lost facts"),
        (english, "Lyon", "Oslo", "added facts"),
        (english, "Kind regards,", "Call 555 0100. Kind regards,", "added facts"),
        (english, " Kind regards, the support team.", "", "lost points"),
        (english, "approved", "declined", "opposites"),
        (english, "approved", "never approved", "opposites"),
        (english, "crimson", "amber", "steady words"),
        (forgetful, " From Larkspur.", "", "lost habits"),
        (forgetful, " hours", "0 hours", "lost facts"),
        (german, "kann", "kann nicht", "new words"),
        (german, " Tagen", "0 Tagen", "lost facts"),
        (chinese, "请保留收据以便查询。", "", "lost points"),
    ],
)
def test_a_harm_is_named_by_its_sense(write, old, new, sense):
    found = compared(write, lambda answer, _: answer.replace(old, new))
    assert found.verdict == "different"
    assert sense in [tally.sense for tally in found.excesses]


@pytest.mark.parametrize(
    "edit",
    [
        lambda answer, _: answer | {"days": answer["to"], "to": answer["days"]},
        lambda answer, _: answer | {"ok": True},
        lambda answer, _: {key: value for key, value in answer.items() if key != "why"},
    ],
)
def test_a_structured_answer_is_compared_field_by_field(edit):
    assert compared(structured, edit).verdict == "different"


def test_a_figure_may_be_spelt_otherwise():
    def write(n, _chance):
        return f"It costs {1000 + n}.50 and takes 3 days."

    def respelt(_answer, n):
        return f"It costs 1,{n:03}.5 and takes three days."

    assert compared(write, respelt).verdict == "same"


def test_a_synonym_now_and_then_does_not_keep_answers_from_being_the_same():
    def write(n, chance):
        verb = ("keep", "return" if chance.random() < 0.9 else "send back")[n % 2]
        return f"You have {n + 3} days to {verb} the lamp."

    found = compared(write, inputs=70)
    assert found.verdict == "same"
    assert any(tally.variant_odd for tally in found.tallies)


def test_rewording_may_be_allowed():
    def synonym(answer, _):
        return answer.replace("Kind", "Warm")

    assert compared(english, synonym).verdict == "different"
    assert compared(english, synonym, minds_wording=False).verdict == "same"


def test_where_planted_damage_does_not_show_nothing_is_the_same():
    found = compared(story)
    assert (found.verdict, found.more_inputs) == ("unclear", None)
    assert "a lost sentence" in found.missed


def test_too_few_inputs_say_how_many_more():
    found = compared(english, inputs=12)
    assert found.verdict == "unclear"
    assert compared(english, inputs=12 + found.more_inputs).verdict == "same"


@pytest.mark.parametrize(("inputs", "noise"), [(35, 0), (60, 0.02), (140, 0.08), (140, 0.2)])
def test_an_excess_at_the_margin_is_seldom_bounded_under_it(inputs, noise):
    def chance(gained, lost):
        return multinomial.pmf([gained, lost, inputs - gained - lost], inputs, shares)

    shares = [noise + 0.1, noise, 0.9 - 2 * noise]
    counts = product(range(inputs // 2), repeat=2)
    passing = [(g, lost) for g, lost in counts if Tally("", inputs, g, lost, 1).bound(0.05) < 0.1]
    assert 0.015 < sum(chance(*each) for each in passing) < 0.056


def test_noise_widens_the_bound():
    assert Tally("", 100, 5, 5, 0.5).bound(0.05) == 2 * Tally("", 100, 5, 5, 1).bound(0.05)


trees = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(trees, trees)
def test_one_of_the_apps_own_answers_is_never_odd(one, other):
    recorded, second = Answer({"": one}), Answer({"": other})
    triangle = Panel({0: (recorded, second)}).triangle(0, second)
    assert triangle.variant == {}
