"""What one run of an app said and did."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tracemask._apps.cases import Case
from tracemask._compare.scoring import text_of
from tracemask._values.encoding import Tree


@dataclass(frozen=True)
class AnswerTurn:
    """One call of the app."""

    case: Case
    result: Any
    """The answer, as the user's scorer or comparison takes it."""
    said: Tree
    """The answer, as plain JSON."""
    actions: Mapping[str, Sequence[Tree]] = field(default_factory=dict)
    """By target, the arguments of each write, and of each call of a tool that may act."""


@dataclass(frozen=True, eq=False)
class Answer:
    """One run on one input: a single turn, or those of a conversation."""

    turns: tuple[AnswerTurn, ...]

    @property
    def input(self) -> str:
        return "\n".join(text_of(turn.case.input) for turn in self.turns)

    @cached_property
    def text(self) -> str:
        """All of it, for people to read."""
        lines = []
        for number, turn in enumerate(self.turns, 1):
            lines.append(f"turn {number}: " * (len(self.turns) > 1) + text_or_json(turn.said))
            lines += (
                f"[side effect] {to} {text_or_json(what)}" for to, what in turn.actions.items()
            )
        return "\n".join(lines)

    def is_verbatim(self, other: Answer) -> bool:
        """Whether the two are equal letter for letter. Python alone would take True for 1."""
        return self is other or self._spelling == other._spelling

    @cached_property
    def _spelling(self) -> str:
        return repr([(turn.said, turn.actions) for turn in self.turns])

    def with_texts(self, edit: Callable[[str], str]) -> Answer:
        """A copy with `edit` applied to each text in it."""

        def walk(tree: Any) -> Any:
            if isinstance(tree, dict):
                return {key: walk(value) for key, value in tree.items()}
            if isinstance(tree, list):
                return list(map(walk, tree))
            return edit(tree) if isinstance(tree, str) else tree

        return Answer(
            tuple(replace(t, said=walk(t.said), actions=walk(t.actions)) for t in self.turns)
        )

    def given_to(self, other: Answer) -> Answer:
        """This answer, as though it had been given to the input of `other`."""
        turns = zip(self.turns, other.turns, strict=False)
        return Answer(tuple(replace(own, case=asked.case) for own, asked in turns))


Pair = tuple[Answer, Answer]
"""Two answers of one app to one input: the recorded one, and a second."""


def text_or_json(tree: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return tree if isinstance(tree, str) else json.dumps(tree, ensure_ascii=False)
