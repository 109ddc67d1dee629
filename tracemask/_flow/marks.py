"""The abstract values of the analysis, and the marks that say they depend on the output."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum


class Doubt(IntEnum):
    """The way in which a value depends on the followed output, from least to most doubtful.

    All but the first stand for something that was never tried.
    """

    NONE = 0
    """In a way that the replays have tested."""
    COMPARED = 1
    """Through a comparison, a look-up or a blend, whose other results may never have come up."""
    OWN_BRANCH = 2
    """Through a branch of the component itself that was never taken."""
    READ = 3
    """Through code that reads the output, and never ran."""
    BRANCH = 4
    """Through a test of the output that always went the same way."""


@dataclass(frozen=True, order=True)
class Mark:
    """A taint: the sign that a value depends on the output, with any doubt and where it arose."""

    doubt: Doubt = Doubt.NONE
    at: ast.AST | None = field(default=None, compare=False)


CARRIES = Mark()
WHOLE = ""
ANY: frozenset[str] = frozenset()
"""In place of the entries of a dict that are marked: any may be."""


def strongest(marks: Iterable[Mark | None]) -> Mark | None:
    return max(filter(None, marks), default=None)


@dataclass(eq=False)
class Value:
    """An abstract value: what the analysis knows of one of the app's objects.

    Names for one object share one `Value`, so a change through one is seen through all.
    """

    marks: dict[str, Mark] = field(default_factory=dict)
    """Its marks, by key, attribute or position, or under `WHOLE`."""
    outlives: bool = False
    """It is, or is a part of, something that is still there after the run."""
    is_data: bool = True
    """False if it comes from constants and the clock alone."""
    is_time: bool = False
    is_reply: bool = False
    """It comes from a model, a tool or a retriever."""
    is_quiet: bool = False
    """A logger or a span."""
    is_file: bool = False
    """Opened in this run, so the replays compare what is written to it."""
    is_function: bool = False
    """Its marks are those of what it will return."""
    is_given: bool = False
    """It is, or is a part of, an argument of the component."""
    is_computed: bool = False
    """It is new, and not just handed on."""
    within: list[tuple[Value, str | None]] = field(default_factory=list)
    """The values that hold it, each with the key. Without a key, a value that it may be."""
    keys: list[str] | None = None
    """All of its keys, for a record that is written out."""
    entries: dict[str, frozenset[str]] = field(default_factory=dict)
    """For a key of `marks` that holds a dict, the only entries that are marked, if that is known.

    Under `WHOLE`, they are this value's own. Only a look-up by a known key goes by them.
    """

    @property
    def mark(self) -> Mark | None:
        return strongest(self.marks.values())

    def add(self, mark: Mark | None, key: str = WHOLE, entries: frozenset[str] = ANY) -> Value:
        """Mark the part under `key` or, if they are given, only these entries of it."""
        if mark:
            earlier = self.entries.get(key, ANY) if key in self.marks else entries
            self.entries[key] = earlier and entries and earlier | entries
            self.marks[key] = max(self.marks.get(key, mark), mark)
        return self

    def change(self, mark: Mark, key: str, entries: frozenset[str] = ANY) -> None:
        """Mark a part, and so all that holds it."""
        waiting, seen = [(self, key, entries)], set()
        while waiting:
            if (step := waiting.pop()) not in seen:
                seen.add(step)
                value, key, entries = step
                value.add(mark, key, entries)
                waiting += [
                    (owner, key, entries) if at is None else (owner, at, ANY)
                    for owner, at in value.within
                ]

    def part(self, key: str | None) -> Value:
        mark = self.mark if key is None else strongest(map(self.marks.get, (WHOLE, key)))
        entries = self.entries.get(key, ANY) if key and WHOLE not in self.marks else ANY
        part = replace(self, marks={}, entries={}, keys=None, within=[(self, key or WHOLE)])
        return part.add(mark, WHOLE, entries)

    def for_entry(self, key: str | None) -> Value:
        """This value, without its `WHOLE` mark if that is only on entries other than `key`."""
        entries = self.entries.get(WHOLE)
        if key is None or not entries or key in entries:
            return self
        copy = either([self])
        copy.marks.pop(WHOLE, None)
        return copy

    def doubted(self, doubt: Doubt, at: ast.AST) -> Value:
        """A copy in which whatever is marked has at least this doubt."""
        copy = either([self])
        copy.marks = {key: max(mark, Mark(doubt, at)) for key, mark in self.marks.items()}
        return copy


def either(values: Iterable[Value]) -> Value:
    """Return a value that may be any one of `values`, keeping their marks key by key."""
    values = list(values)
    joined = made_from(values)
    joined.marks, joined.outlives = {}, any(value.outlives for value in values)
    joined.is_quiet = bool(values) and all(value.is_quiet for value in values)
    joined.is_file = bool(values) and all(value.is_file for value in values)
    joined.is_function = any(value.is_function for value in values)
    joined.is_given = any(value.is_given for value in values)
    joined.is_computed = any(value.is_computed for value in values)
    joined.within = [(value, None) for value in values]
    for value in values:
        for key, mark in value.marks.items():
            joined.add(mark, key, value.entries.get(key, ANY))
    return joined


def made_from(values: Iterable[Value]) -> Value:
    """Return a new object, all of which may depend on any of `values`."""
    values = list(values)
    return Value(
        is_data=any(value.is_data for value in values),
        is_time=any(value.is_time for value in values),
        is_reply=any(value.is_reply for value in values),
        is_computed=True,
    ).add(strongest(value.mark for value in values))
