"""Tells an answer's values, which are compared exactly, from its prose, which needs a judge.

A *field* is a place in the answers, such as `lines[].amount`. Its kind is decided once, from the
recordings, so that a variant cannot change how it is compared.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from statistics import fmean, median
from typing import Literal, NamedTuple

from tracemask._compare.agreement.answers import Answer, Pair, text_or_json
from tracemask._values.content import json_inside
from tracemask._values.encoding import Tree

Path = tuple[str | int, ...]
"""It starts with `SAID` or a write's target. In a field's path, each position is `ITEM`."""
Kind = Literal["value", "prose", "id"]

SAID = ""
ITEM = -1
RELIABLE = 0.8
"""A text that the app repeats this often can be compared letter for letter."""

_SHORT_WORDS = 5
_NEARLY_ALL = 0.95
_STEADY = 0.5
"""A value that the app repeats less often than this is left to the judge."""
_SELDOM = 0.2
_NEAR = 0.25
_FEWEST_PAIRS = 3
"""With fewer, nothing is taken for the app's own variation."""
_THE_ANSWER = "<the answer>"

_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")
"""In a script without spaces, such as Chinese or Thai, two characters count as a word."""
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


class Leaf(NamedTuple):
    """A text, number, flag, None or empty container in an answer."""

    turn: int
    path: Path
    value: Tree

    @property
    def field(self) -> Path:
        return field_of(self.path)

    @property
    def spelling(self) -> str:
        """The same for values that are equal to a program: 2 and 2.0, but not 1 and True."""
        value = self.value
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return repr(value.strip() if isinstance(value, str) else value)


class Slot(NamedTuple):
    """One thing that can be compared between two answers.

    Its aspect is `content` for all of a field's leaves in any order, `type` for their types,
    `position` for one item of a list, and `rows` for which values share a record of a list.
    """

    aspect: Literal["content", "position", "rows", "type"]
    turn: int
    path: Path

    def __str__(self) -> str:
        return name_of(self.path)


Slots = dict[Slot, tuple[str, ...]]


class SplitAnswer(NamedTuple):
    """An answer, taken apart."""

    values: Slots
    prose: Slots
    """Its `position` slots show whether a list of texts was put in another order."""
    for_judge: str


class Fields:
    """The kind of each field of one app's answers."""

    def __init__(
        self, recorded: Iterable[Answer], pairs: Sequence[Pair], reruns: Sequence[Pair] = ()
    ) -> None:
        """`pairs`: two answers of the app to one input, which show what it repeats.

        `reruns` are such pairs from an edited app. They are trusted only to show which is an id.
        """
        own = list(dict.fromkeys(recorded))
        self._json: dict[Path, bool] = {}
        """The texts that spell JSON with no prose in it, and whether a code fence may hold it."""
        self._json = _json_fields(leaf for answer in own for leaf in self._leaves(answer))
        self._leaves_of = cache(lambda answer: list(self._leaves(answer)))
        self.parts = cache(self._parts)
        leaves = _by_field(leaf for answer in own for leaf in self._leaves_of(answer))
        self.kinds = self._kinds(leaves, pairs)
        new = _by_field(leaf for answer, _ in reruns for leaf in self._leaves_of(answer))
        for field, kind in self._kinds(new, reruns).items():
            spellings = [leaf.spelling for leaf in leaves.get(field, ())]
            if kind == "id" and len(set(spellings)) >= RELIABLE * len(spellings):
                self.kinds[field] = kind
        positions = [(self._positions(one), self._positions(other)) for one, other in pairs]
        self._shuffled = {p for p, each in _repeats(positions).items() if each.whole < _STEADY}
        """The positions in lists that the app fills as it likes."""

    def named(self, kind: Kind, *, only_actions: bool = False) -> list[str]:
        found = (field for field, each in self.kinds.items() if each == kind)
        return list(dict.fromkeys(name_of(f) for f in found if f[0] != SAID or not only_actions))

    def _kinds(self, leaves: dict[Path, list[Leaf]], pairs: Sequence[Pair]) -> dict[Path, Kind]:
        repeats = _repeats((self._contents(one), self._contents(other)) for one, other in pairs)
        kinds = {field: _kind(field, leaves[field], repeats.get(field)) for field in leaves}
        by_field = [[_by_field(self._leaves_of(each)) for each in pair] for pair in pairs]
        for field in (field for field, kind in kinds.items() if kind == "id"):
            both = [
                (a[field][0].value, b[field][0].value)
                for a, b in by_field
                if field in a and field in b
            ]
            kinds[field] = "prose" if _is_quantity(both) else "id"
        return kinds

    def _leaves(self, answer: Answer) -> Iterator[Leaf]:
        for number, turn in enumerate(answer.turns):
            yield from self._opened(Leaf(number, (SAID,), turn.said))
            for target, calls in turn.actions.items():
                for leaf in self._opened(Leaf(number, (target,), list(calls))):
                    yield leaf._replace(value=_without(turn.said, leaf.value))

    def _opened(self, whole: Leaf) -> Iterator[Leaf]:
        for leaf in _walk(whole):
            is_json = isinstance(leaf.value, str) and leaf.field in self._json
            inside = _parsed(leaf.value, self._json[leaf.field]) if is_json else None
            yield from [leaf] if inside is None else _walk(leaf._replace(value=inside))

    def _contents(self, answer: Answer) -> Slots:
        leaves = self._leaves_of(answer)
        return _sorted((Slot("content", leaf.turn, leaf.field), leaf.spelling) for leaf in leaves)

    def _positions(self, answer: Answer) -> Slots:
        listed = (leaf for leaf in self._leaves_of(answer) if ITEM in leaf.field)
        return {Slot("position", leaf.turn, leaf.path): (leaf.spelling,) for leaf in listed}

    def _kind_at(self, path: Path) -> Kind:
        """A field that no recording has is a value, so having it at all is a difference."""
        return self.kinds.get(field_of(path), "value")

    def _parts(self, answer: Answer) -> SplitAnswer:
        leaves = self._leaves_of(answer)
        by_kind: dict[Kind, Slots] = defaultdict(dict)
        for slot, content in (self._contents(answer) | self._positions(answer)).items():
            if slot.aspect == "content" or slot.path not in self._shuffled:
                by_kind[self._kind_at(slot.path)][slot] = content
        types = {(Slot("type", leaf.turn, leaf.field), _type_of(leaf.value)) for leaf in leaves}
        rows = _rows(leaf for leaf in leaves if self._kind_at(leaf.path) == "value")
        values = by_kind["value"] | rows | _sorted(types)
        shown = [leaf for leaf in leaves if self._kind_at(leaf.path) != "id"]
        return SplitAnswer(values, by_kind["prose"], _for_judge(shown, len(answer.turns) > 1))


def field_of(path: Path) -> Path:
    return tuple(ITEM if isinstance(step, int) else step for step in path)


def name_of(path: Path) -> str:
    """As in `the answer`, `lines[2].amount`, or `book (seat)` for an action."""
    part, *steps = path
    if part != SAID:
        keys = [step for step in steps if isinstance(step, str) and not step.isdecimal()]
        return f"{part} ({keys[-1]})" if keys else str(part)
    spelt = (f".{s}" if isinstance(s, str) else "[]" if s == ITEM else f"[{s}]" for s in steps)
    name = "".join(spelt)
    return name[1:] if name.startswith(".") else f"the answer{name}"


class _Repeats(NamedTuple):
    """How much of a field or position the app's own two answers share."""

    whole: float
    """The share of inputs on which all of it is equal."""
    items: float
    """The share of its leaves that both have."""


def _repeats(pairs: Iterable[tuple[Slots, Slots]]) -> dict[Path, _Repeats]:
    """Counted where both answers have the slot. One that lacks it differs in its `type`."""
    shares: dict[Path, list[float]] = defaultdict(list)
    for one, other in pairs:
        for slot in one.keys() & other.keys():
            shared = Counter(one[slot]) & Counter(other[slot])
            shares[slot.path].append(shared.total() / max(len(one[slot]), len(other[slot])))
    return {
        path: _Repeats(each.count(1) / len(each), fmean(each))
        for path, each in shares.items()
        if len(each) >= _FEWEST_PAIRS
    }


def _kind(field: Path, leaves: Sequence[Leaf], repeats: _Repeats | None) -> Kind:
    whole, items = repeats or (1, 1)
    texts = [leaf.value for leaf in leaves if isinstance(leaf.value, str)]
    if not _are_short(texts):
        # A judge misses a third of wrong arguments, so it gets only those that the app rewords.
        return "value" if field[0] != SAID and whole >= RELIABLE else "prose"
    if whole >= _STEADY:
        return "value"
    return "id" if items < _SELDOM and not any(map(_is_phrase, texts)) else "prose"


def _is_quantity(pairs: Sequence[tuple[Tree, Tree]]) -> bool:
    """Whether a number that never repeats goes by the input, as an estimate does and an id not."""
    numbers = [pair for pair in pairs if all(type(each) in (int, float) for each in pair)]
    if len(numbers) < _FEWEST_PAIRS:
        return False
    own = median(abs(one - other) for one, other in numbers)
    return bool(own < _NEAR * median(abs(one[0] - other[0]) for one, other in pairwise(numbers)))


def _are_short(texts: Sequence[str]) -> bool:
    return sum(map(_is_short, texts)) >= _NEARLY_ALL * len(texts)


def _is_short(text: str) -> bool:
    return next(islice(WORD.finditer(text), _SHORT_WORDS, None), None) is None


def _is_phrase(text: str) -> bool:
    """Unlike "Ticket 4711" or "2027-01-02 09:30", it has several words without a digit."""
    return sum(not any(map(str.isdigit, word)) for word in WORD.findall(text)) > 1


def _without(said: Tree, written: Tree) -> Tree:
    """An answer that is also saved is compared once, as the answer."""
    if not (isinstance(said, str) and isinstance(written, str)):
        return written
    is_there = said == written or not _is_short(said)
    return written.replace(said, _THE_ANSWER) if said and is_there else written


def _walk(leaf: Leaf) -> Iterator[Leaf]:
    turn, path, tree = leaf
    if not (tree and isinstance(tree, dict | list)):
        yield leaf
        return
    # A write's first list holds its calls. One directly inside is a row, whose places are columns.
    is_row = path[0] != SAID and len(path) > 1 and all(str(step).isdecimal() for step in path[1:])
    for step, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from _walk(Leaf(turn, (*path, str(step) if is_row else step), value))


def _parsed(text: str, may_be_fenced: bool) -> Tree:
    return json_inside(_FENCE.sub("", text) if may_be_fenced else text)


def _json_fields(leaves: Iterable[Leaf]) -> dict[Path, bool]:
    found = {}
    for field, own in _by_field(leaf for leaf in leaves if isinstance(leaf.value, str)).items():
        insides = [leaf._replace(value=_parsed(leaf.value, True)) for leaf in own]
        insides = [leaf for leaf in insides if leaf.value is not None]
        inner = (each for leaf in insides for each in _walk(leaf) if isinstance(each.value, str))
        columns = ([leaf.value for leaf in column] for column in _by_field(inner).values())
        if len(insides) >= _NEARLY_ALL * len(own) and all(map(_are_short, columns)):
            found[field] = any(_FENCE.match(leaf.value) for leaf in own)
    return found


def _by_field(leaves: Iterable[Leaf]) -> dict[Path, list[Leaf]]:
    fields: dict[Path, list[Leaf]] = defaultdict(list)
    for leaf in leaves:
        fields[leaf.field].append(leaf)
    return fields


def _sorted(contents: Iterable[tuple[Slot, str]]) -> Slots:
    slots: dict[Slot, list[str]] = defaultdict(list)
    for slot, content in contents:
        slots[slot].append(content)
    return {slot: tuple(sorted(found)) for slot, found in slots.items()}


def _rows(leaves: Iterable[Leaf]) -> Slots:
    """The records of each list, in any order. They show two amounts that changed payees."""
    cells: dict[tuple[Slot, Path], list[str]] = defaultdict(list)
    for leaf in leaves:
        field = leaf.field
        for depth in (depth for depth, step in enumerate(field[:-1], 1) if step == ITEM):
            row = Slot("rows", leaf.turn, field[:depth]), leaf.path[:depth]
            cells[row].append(f"{field[-1]}={leaf.spelling}")
    return _sorted((slot, f"({', '.join(sorted(row))})") for (slot, _), row in cells.items())


def _type_of(value: Tree) -> str:
    return "number" if type(value) in (int, float) else type(value).__name__


def _for_judge(leaves: Sequence[Leaf], has_turns: bool) -> str:
    """A lone text as it is. Anything else as one line for each leaf."""
    if [leaf.path for leaf in leaves] == [(SAID,)]:
        return text_or_json(leaves[0].value)

    def line(leaf: Leaf) -> str:
        place = name_of(leaf.path) if leaf.path[0] == SAID else json.dumps(leaf.path)
        return f"turn {leaf.turn + 1}, " * has_turns + f"{place}: {text_or_json(leaf.value)}"

    return "\n".join(map(line, leaves))
