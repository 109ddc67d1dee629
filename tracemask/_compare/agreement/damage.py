"""Damage to plant in an app's own answers, to see whether the senses would notice it.

It is aimed at what two answers to one input share, as losing the rest is no harm.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tracemask._compare import facts
from tracemask._compare.agreement.statements import Answer, is_label, leaves
from tracemask._compare.agreement.vocabulary import Habits
from tracemask._values.content import edit_content
from tracemask._values.words import NUMBER, numbers_in, stem, words_in

ANOTHERS = "another input's answer"
NEGATION = "a negation"
_FOREIGN_NOT = "nix"
"""Stands for the negation of a language that we do not know."""


def damaged(
    answer: Answer, twin: Answer, strangers: Sequence[Answer], habits: Habits, is_english: bool
) -> Iterator[tuple[str, Answer]]:
    """Each kind of damage that applies, with its result. `twin` answers the same input."""
    shared = {word for word in answer.said.words & twin.said.words if not habits.is_optional(word)}
    if unlike := [each for each in strangers if each.tree not in (answer.tree, twin.tree)]:
        stranger = min(unlike, key=lambda each: len(shared & each.said.words))
        own = zip(answer.turns, stranger.turns, strict=False)
        yield ANOTHERS, replace(stranger, turns=tuple((a[0], b[1]) for a, b in own))
    prose = [
        leaf for _, leaf in leaves(answer.tree) if isinstance(leaf, str) and not is_label(leaf)
    ]
    points = {s: words for s, words in answer.said.points.items() if any(s in p for p in prose)}
    if not points:
        return
    sentence = max(points, key=lambda each: len(points[each] & shared))
    words = words_in(sentence)
    core = points[sentence] & shared or points[sentence]
    word = next((each for each in words if stem(each) in core), None)
    start = match.start() if word and (match := re.search(rf"\b{word}\b", sentence)) else 0
    edits: dict[str, Callable[[str], str]] = {
        "a lost sentence": lambda text: text.replace(sentence, ""),
        "a truncation": lambda text: text.replace(text[text.index(sentence) + start :], ""),
        NEGATION: lambda text: text.replace(sentence, _negated(sentence, start, is_english)),
    }
    for kind, edit in edits.items():
        yield kind, _edited(answer, sentence, edit)
    numbers = [number for each in points for number in re.findall(NUMBER, each)]
    if numbers:
        number = max(numbers, key=lambda each: str(numbers_in(each)[0]) in shared)
        yield "a changed number", _edited(answer, number, lambda t: t.replace(number, f"{number}7"))


def _negated(sentence: str, start: int, is_english: bool) -> str:
    if not is_english:
        return f"{sentence[:start]}{_FOREIGN_NOT} {sentence[start:]}"
    kept = [word for word in sentence.split() if not facts.NEGATION.fullmatch(word.casefold())]
    return (
        " ".join(kept) if kept != sentence.split() else f"{sentence[:start]}not {sentence[start:]}"
    )


def _edited(answer: Answer, part: str, edit: Callable[[str], str]) -> Answer:
    tree = edit_content(answer.tree, lambda v: edit(v) if isinstance(v, str) and part in v else v)
    return replace(answer, tree=tree)
