"""What an answer says: its facts, its points and its words."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tracemask._apps.cases import Case
from tracemask._compare import facts
from tracemask._values.content import json_inside
from tracemask._values.encoding import Tree
from tracemask._values.words import NUMBER, is_function_word, numbers_in, stem

LABEL_WORDS = 3
"""In a text this short, every word is a fact."""
_NEGATION_REACH = 3

_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_LINK = r"[\w.+-]{1,64}@[\w.-]*\w|https?://\S*\w"
_TOKEN = re.compile(
    rf"(?P<link>{_LINK})|(?P<unspaced>[{_UNSPACED}]+)|(?P<number>{NUMBER})"
    rf"|(?P<word>[^\W{_UNSPACED}]+(?:'[^\W{_UNSPACED}]+)?)|(?P<pause>[,;:(\u2013\u2014]|\s-\s)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
_NUMBERING = re.compile(r"^[ \t]*\d{1,2}[.)][ \t]+", re.MULTILINE)
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_YES_OR_NO = re.compile(r"\W*(yes|no)\s*[,.!:;\u2014-]", re.IGNORECASE)


class Fact(NamedTuple):
    kind: Literal["number", "name", "link", "label", "field"]
    place: str
    """In a structured answer, the path to it."""
    word: str
    cue: str = ""
    """The word before it, which tells a ticket's number from a price."""

    def __str__(self) -> str:
        place = re.sub(r"(\.\d+)+$", "", self.place)  # a position in a row means little to a reader
        return ": ".join(filter(None, [place.strip("."), self.word]))


@dataclass(frozen=True, eq=False)
class Answer:
    """One run on one input."""

    tree: Tree
    """Its answers and what it wrote, as plain JSON."""
    targets: Counter[str] = field(default_factory=Counter)
    """Where it wrote, and how often."""
    turns: tuple[tuple[Case, Any], ...] = ()
    """Each input and answer as the user's functions take them."""

    @cached_property
    def said(self) -> Statement:
        said = Statement()
        for place, leaf in leaves(self.tree):
            said.add(place, leaf)
        return said


@dataclass
class Statement:
    facts: set[Fact] = field(default_factory=set)
    mentions: set[tuple[str, str]] = field(default_factory=set)
    """Every word with its place. A name is not lost by opening a sentence or losing its capital."""
    words: set[str] = field(default_factory=set)
    """Those that carry content."""
    points: dict[str, set[str]] = field(default_factory=dict)
    """Each sentence, with its words."""
    prose: set[str] = field(default_factory=set)
    """The places that hold more than a label."""
    negated: set[str] = field(default_factory=set)
    affirmed: set[str] = field(default_factory=set)
    contrasts: dict[str, frozenset[tuple[int, int]]] = field(default_factory=dict)
    """The words that have an opposite."""

    def holds(self, fact: Fact) -> bool:
        return (fact.place, fact.word) in self.mentions

    def add(self, place: str, leaf: Tree) -> None:
        self._state(Fact("field", place, ""))
        if not isinstance(leaf, str):
            is_number = isinstance(leaf, int | float) and not isinstance(leaf, bool)
            word = _spelt(Decimal(str(leaf))) if is_number else str(leaf).lower()
            self._state(Fact("label", place, word))
            return
        text = unicodedata.normalize("NFC", leaf).replace("\u2019", "'")
        is_short = is_label(text)
        self.prose.update(() if is_short else [place])
        if opening := _YES_OR_NO.match(text):
            (self.affirmed if opening[1].lower() == "yes" else self.negated).add("yes")
        for sentence in sentences_in(text if is_short else _NUMBERING.sub("", text)):
            self._add_sentence(place, sentence, is_short)
        for mark in text:
            if unicodedata.category(mark) in ("Sm", "So", "Sc"):
                self._state(Fact("label" if is_short else "name", place, mark))

    def _add_sentence(self, place: str, sentence: str, is_short: bool) -> None:
        point = self.points.setdefault(sentence, set())
        reach, opens, cue = 0, True, ""
        for kind, token, word in _tokens(sentence):
            if kind == "pause":
                reach, opens = 0, token == ":"
                continue
            lowered = token.casefold()
            self.mentions.add((place, word))
            if contrasts := facts.contrasts_of(lowered):
                self.contrasts[word] = contrasts
            if kind in ("number", "link"):
                self._state(Fact("number" if kind == "number" else "link", place, word, cue))
            elif is_short:
                self._state(Fact("label", place, word))
            elif _is_name(token, opens):
                self._state(Fact("name", place, word, cue))
            opens, cue = False, word
            if facts.NEGATION.fullmatch(lowered):
                reach = _NEGATION_REACH
            elif lowered == "than":  # "no more than 14 days" does not deny the 14
                reach = 0
            elif not is_function_word(token):
                point.add(word)
                (self.negated if reach else self.affirmed).add(word)
                reach = max(reach - 1, 0)
        self.words |= point

    def _state(self, fact: Fact) -> None:
        self.facts.add(fact)
        self.mentions.add((fact.place, fact.word))


def leaves(tree: Tree, place: str = "") -> Iterator[tuple[str, Tree]]:
    """The order of a list is no part of a place: a model that samples does not keep it."""
    if isinstance(tree, str) and (inside := json_inside(_FENCE.sub("", tree))) is not None:
        tree = inside
    if isinstance(tree, dict) and tree:
        for key, value in tree.items():
            yield from leaves(value, f"{place}.{key}")
    elif isinstance(tree, list) and tree:
        for item in tree:
            yield from leaves(item, place)
    else:
        yield place, tree


def sentences_in(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def is_label(text: str) -> bool:
    return sum(kind != "pause" for kind, _, _ in _tokens(text[:200])) <= LABEL_WORDS


def _tokens(text: str) -> Iterator[tuple[str, str, str]]:
    """The kind of each, as written, and as compared."""
    for match in _TOKEN.finditer(text):
        kind, token = str(match.lastgroup), match[0]
        if kind == "unspaced":
            pairs = (token[start : start + 2] for start in range(max(len(token) - 1, 1)))
            yield from (("word", pair, pair) for pair in pairs)
        elif kind == "number":
            yield kind, token, _spelt(numbers_in(token)[0])
        elif token.casefold() in facts.NUMBER_WORDS:
            # "One" is a pronoun too, so it matches a 1 but is no number by itself.
            value = facts.NUMBER_WORDS[token.casefold()]
            yield "word" if value == 1 else "number", token, str(value)
        else:
            yield kind, token, token.casefold() if kind == "link" else stem(token)


def _spelt(number: Decimal) -> str:
    return str(number) if abs(number.adjusted()) > 40 else f"{number.normalize():f}"


def _is_name(token: str, opens: bool) -> bool:
    if re.search(r"\d|_|.[A-Z]", token):
        return True
    return token[0].isupper() and not opens and not is_function_word(token)
