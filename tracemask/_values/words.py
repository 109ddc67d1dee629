"""The numbers in a text, and the English words that carry its content."""

from __future__ import annotations

import re
from decimal import Decimal

_WORD = re.compile(r"\w+(?:['\u2019]\w+)?")
NUMBER = (
    r"(?:(?<![\w)])[-\u2212][$€£]?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?"
    r"(?:[eE][-+]?\d{1,3}(?!\w))?"
)

FUNCTION_WORDS = frozenset(
    """
    a about after all also am an and any are as at be because been before being both but by can
    could did do does each for from had has have he her here him his how however i if in into is
    it its just may me might most must my of on once or our shall she should since so some such
    than that the their them then there these they this those to us very was we were what when
    where which while who why will with would you your
    """.split()  # noqa: SIM905
)
_NOT = ("not", "cannot")


def words_in(text: str) -> list[str]:
    return [word.replace("\u2019", "'") for word in _WORD.findall(text)]


def numbers_in(answer: str) -> list[Decimal]:
    found = (re.sub(r"[,$€£]", "", n).replace("\u2212", "-") for n in re.findall(NUMBER, answer))
    return [Decimal(number) for number in found]


def stem(word: str) -> str:
    """Only plurals and contractions, since names differ in little more."""
    word = word.casefold().partition("'")[0]
    return word[:-1] if len(word) > 3 and word.endswith("s") else word


def is_function_word(word: str) -> bool:
    """Negations are among them: where they matter, they are counted apart."""
    word = word.casefold()
    return word.partition("'")[0] in FUNCTION_WORDS or word.endswith("n't") or word in _NOT


def content_words(text: str) -> set[str]:
    return {stem(word) for word in words_in(text) if not is_function_word(word)}
