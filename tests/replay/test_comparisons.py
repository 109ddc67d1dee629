"""Each comparison against model-labelled pairs of answers."""

import pytest

from tracemask._compare.comparisons import COMPARISONS

EQUAL = [
    ("", ""),
    ("Paris", "Paris"),
    ("two\nlines", "two\nlines"),
    ("東京", "東京"),
    (None, None),
    (True, True),
    (3, 3.0),
    ([], []),
    (["a", ["b"]], ["a", ["b"]]),
    ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
]
CASE_AND_SPACING = [
    ("Paris", "paris"),
    ("YES", "yes"),
    (" Paris\n", "Paris"),
    ("New  York", "New York"),
    ("New\tYork", "New York"),
    ("New\xa0York", "New York"),
    ("caf\xe9", "cafe\u0301"),
    ("Straße", "STRASSE"),
    ("", " \n"),
    ({"city": ["Paris"]}, {"city": ["PARIS "]}),
]
# No comparison may miss these.
DIFFERENT = [
    ("Paris", "Lyon"),
    ("approved", "refused"),
    ("safe", "not safe"),
    ("Paris", ""),
    ("5", "-5"),
    ("1.5", "15"),
    (".5", "5"),
    ("1e5", "1e-5"),
    ("C++", "C"),
    ("plan A", "plan"),
    ("dog bites man", "man bites dog"),
    ("résumé", "resume"),
    ("東京", "京都"),
    ("✓", "✗"),
    (":)", ":("),
    ("?", ""),
    ("x != y", "x = y"),
    ("[a masked] ", "Paris"),
    (True, 1),
    (False, None),
    (None, ""),
    ([], {}),
    (1, 1.0000001),
    (["a", "b"], ["b", "a"]),
    (["a"], ["a", "a"]),
    ({"a": 1}, {"b": 1}),
    ({"a": 1}, {"a": 1, "b": None}),
]
SAME = {
    "exact": [(one, one) for one, _ in CASE_AND_SPACING],
    "text": CASE_AND_SPACING,
    "span": [
        *CASE_AND_SPACING,
        ("The Nile", "Nile"),
        ("an apple", "Apple."),
        ("Paris!", '"Paris"'),
        ("**Paris**", "Paris"),
        ("it's", "it\u2019s"),
        ("well-known", "well known"),
        ("Paris, France", "Paris (France)"),
        ("東京。", "東京"),
    ],
    "number": [
        ("3.50", "3.5"),
        ("The total is 42.", "42"),
        ("1,000", "1000"),
        ("$1,234.50", "1234.5 dollars"),
        ("007", "7"),
        (".5", "0.5"),
        ("\u22125", "-5"),
        ("-$5", "-5"),
        ("+5", "5"),
        ("3-5", "3 to 5"),
        ("1e3", "1000"),
        ("None.", "none"),
    ],
    "list": [
        ("x, y, z", "x; y; z"),
        ("x, y and z", "x, y, z"),
        ("x, y, and z.", "x\ny\nz"),
        ("- tea\n- milk", "tea, milk"),
        ("1. tea\n2. milk", "tea and milk"),
        ("1) Tea\r\n2) Milk\r\n", "tea; milk"),
        ("• tea\n• milk", "tea,milk"),
        ("the sun, a moon", "sun, moon"),
        ("1,2,3", "1, 2, 3"),
        ("tea, milk,", "tea, milk"),
        ("茶、牛乳", "茶, 牛乳"),
    ],
    "json": [
        ('{"a":1,"b":2}', '{"b": 2, "a": 1}'),
        ('{\n  "a": [1]\n}', '{"a":[1]}'),
        ('```json\n{"a": 1}\n```', '{"a": 1}'),
        ("```\n[1]\n```", "[1]"),
        ("1.0", "1"),
        ("[1e2]", "[100]"),
        ('"\\u00e9"', '"é"'),
        (" null ", "null"),
        ({"body": '{"a":1}'}, {"body": '{"a": 1}'}),
        ("Not JSON", "not json"),
    ],
}
CHANGED = {
    "exact": CASE_AND_SPACING,
    "text": [("Paris", "Paris."), ("The Nile", "Nile"), ("3.5", "3.50"), ("no table", "notable")],
    "span": [("5%", "5"), ("$5", "€5"), ("C#", "C"), ("3/4", "3*4"), ("1/2", "1-2"), ("A", "the")],
    "number": [
        ("1, 2", "2, 1"),
        ("1,5", "15"),
        ("5", "5 or 6"),
        ("0", "none"),
        ("five", "six"),
        ("x = -3", "x = 3"),
        ("9007199254740993", "9007199254740992"),
    ],
    "list": [
        ("tea, milk", "milk, tea"),
        ("tea, milk", "tea"),
        ("ice, cream", "ice cream"),
        ("1,000", "1, 000"),
        ("sand", "s"),
        ("tea and milk", "tea or milk"),
        ("1.", "2."),
    ],
    "json": [
        ('{"a": "X"}', '{"a": "x"}'),
        ('{"a": 1}', '{"a": "1"}'),
        ('{"a": true}', '{"a": 1}'),
        ('{"a": null}', "{}"),
        ("[1, 2]", "[2, 1]"),
        ('{"a": 1}', '{"a": 1'),
        ("```true```", "```false```"),
    ],
}


@pytest.mark.parametrize("name", sorted(COMPARISONS.keys() - {"semantic"}))  # it has its own file
@pytest.mark.parametrize("is_same", [True, False], ids=["no change", "change"])
def test_labelled_pairs(name, is_same):
    pairs = EQUAL + SAME[name] if is_same else DIFFERENT + CHANGED[name]
    same = COMPARISONS[name]
    assert len(pairs) >= 20
    assert [(a, b) for a, b in pairs if (same(a, b), same(b, a)) != (is_same, is_same)] == []
