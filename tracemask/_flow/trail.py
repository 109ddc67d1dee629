"""The state of the analysis of one output: its source, and the findings so far."""

from __future__ import annotations

import ast
import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, get_args

from tracemask._flow.coverage import Coverage, Function
from tracemask._flow.marks import CARRIES, Doubt, Mark, Value
from tracemask._flow.watching import Argument, Scope

Kind = Literal[
    "decides_untried_branch",
    "read_by_untried_code",
    "is_compared",
    "has_untried_code",
    "read_by_untried_template",
    "is_handed_out",
    "is_measured",
    "leaves_state",
    "always_failed",
    "source_missing",
    "is_logged",
    "is_used",
]

UNTRIED = frozenset(get_args(Kind)[:4])
"""More inputs may clear these."""

_BY_DOUBT: dict[Doubt, Kind] = {
    Doubt.BRANCH: "decides_untried_branch",
    Doubt.READ: "read_by_untried_code",
    Doubt.OWN_BRANCH: "has_untried_code",
    Doubt.COMPARED: "is_compared",
}


@dataclass(frozen=True)
class FollowedComponent:
    """The component whose output is followed, and what the replays have shown about it."""

    name: str
    keys: Collection[str] = ()
    """Of a state or a record that it returns, those that it changes. Empty: all of its output."""
    by_framework: bool = False
    outputs: str = ""
    """Some of them, as stored. An adapter stores a step's changes to a framework's state there."""
    is_read: bool = False
    """Masking it alters a request."""
    steers: bool = False
    """Its output holds a route."""
    altered: Collection[Argument] = ()
    """What libraries pass differently to the app's functions when it is masked."""
    unchanged: Collection[str] = ()
    """The keys of a framework's state that it was given, and never changed."""
    keeps_code: bool = False
    """Only its models' replies would go, so it is those that are followed through its own code."""
    never_empty: Collection[str] = ()
    """The keys under which it writes a record, masked or not."""
    steady: Collection[str] = ()
    """The keys, at any depth, under which it writes the same without its models."""
    logs: Collection[str] = ()
    """Variables and attributes that, the user says, only keep a record."""
    answer: str | None = None
    """The key of the app's result that the user has named."""

    def stores(self, key: str) -> bool:
        return self.by_framework and json.dumps(key) in self.outputs


@dataclass
class Trail:
    """The findings and working state that all readers share while one output is followed."""

    source: FollowedComponent
    coverage: Coverage
    scopes: list[Scope]
    found: dict[Kind, ast.AST | None] = field(default_factory=dict)
    """The first place in the source for each kind of finding."""
    state: Value = field(default_factory=Value)
    """A framework's state, whose keys may be read anywhere."""
    returned: dict[str, Value] = field(default_factory=dict)
    """The results of functions that ran as a thread or a task, whose callers know only a name."""
    claimed: set[str] = field(default_factory=set)
    """The names in `returned` that the code mentions."""
    stray: Value = field(default_factory=Value)
    """The results in `returned` that no code has claimed. Any future may hold them."""
    counts: dict[str, Value] = field(default_factory=lambda: defaultdict(Value))
    """The globals in which the component counts calls or time."""
    variables: dict[Function, dict[str, Value]] = field(default_factory=dict)
    """The local variables of each function that was read, for its closures to look up."""
    inside: list[Scope] = field(default_factory=list)
    """The scopes being read, outermost first."""

    def report(self, kind: Kind, at: ast.AST | None) -> None:
        self.found.setdefault(kind, at)

    def matters(self, mark: Mark | None) -> None:
        """Report that a value with this mark has reached the answer, a request, or a decision."""
        if mark:
            self.report("is_used", None)
        if mark and mark.doubt:
            self.report(_BY_DOUBT[mark.doubt], mark.at)

    def output(self) -> Value:
        return Value(dict.fromkeys(self.source.keys or [""], CARRIES))
