"""Cuts, the unit in which their savings are measured, and each one's share of a plan's saving."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tracemask._experiments.corpus import Input
from tracemask._interventions.intervention import Intervention, RequestEdit
from tracemask._llm.bills import Charge, Prices
from tracemask._llm.caching import Bill, CacheModel
from tracemask._llm.request import ModelRequest
from tracemask._replay.calls.bill import charge_with
from tracemask._replay.conditions import Condition
from tracemask._report.trimming.parts import CutKind

_DELETIONS = ("remove", "skip", "defer")
_OF_THE_MODEL = ("model", "effort")
_OF_THE_PRICE = ("cache", "move", *_OF_THE_MODEL)
IDLE_LOSS = "it raises the bill unless requests come within five minutes of each other"
WORTH_TRYING = 0.01
"""Of the bill."""
LESS_CACHED = "less of the prompts is then read from the provider's cache"
LEAST_SAVING = 0.002
"""Of the bill. A cut that saves less is in no plan."""


@dataclass(frozen=True)
class Cut:
    """One change that would make the app cheaper, with the interventions that simulate it."""

    kind: CutKind
    component: str
    interventions: tuple[Intervention, ...]
    value: int | str | None = None
    """What is kept, asked for instead, or taken out."""
    was: int | str | None = None
    location: str | None = field(default=None, compare=False)
    shares: Mapping[str, float] = field(default_factory=dict, compare=False)
    """By model step, the share of its cost that this should save."""
    read_first: str | None = field(default=None, compare=False)
    """Why a person should look before making it."""
    unit: str = field(default="items", compare=False)
    """What an `items` cut counts, the tool that a `clip` is of, or the step that ends `rounds`."""
    adjustments: tuple[str, ...] = field(default=(), compare=False)
    """What else must change with it, such as "drop `temperature`"."""
    requests: Sequence[ModelRequest] = field(default=(), compare=False, repr=False)
    """A sample of those that it edits."""
    obstacle: str | None = field(default=None, compare=False)
    """Why the provider would refuse it."""

    @property
    def deletes(self) -> bool:
        return self.kind in _DELETIONS

    @property
    def changes_model(self) -> bool:
        """Whether it changes the model or its reasoning effort."""
        return self.kind in _OF_THE_MODEL

    @property
    def changes_no_token(self) -> bool:
        return all(each.edit.changes_no_token for each in self.interventions)

    def worth(self, costs: Mapping[str, float]) -> float:
        """Estimate what it saves, given the cost of each model step."""
        return sum(share * costs.get(step, 0) for step, share in self.shares.items())


Cuts = tuple[Cut, ...]
Dial = Sequence[Cut]
"""Cuts that exclude each other, the boldest first."""


def condition_of(cuts: Cuts, sample: int = 0) -> Condition:
    """Return the replay condition that makes all these cuts.

    Deletions come first, so that a component's stand-in is in place before its output is edited.
    Sections go late, as other edits find their places by the text. So does an effort, which is
    fitted to the model.
    """
    ordered = sorted(cuts, key=lambda cut: (not cut.deletes, cut.kind in ("section", "effort")))
    return Condition(tuple(each for cut in ordered for each in cut.interventions), sample=sample)


@dataclass(frozen=True)
class Measure:
    """How a trim prices bills: by one cache model, and in one unit.

    That is dollars if every price is known, and otherwise tokens or, without those, model calls.
    """

    unit: str
    prices: Prices
    cache: CacheModel
    marks: Mapping[str, RequestEdit] = field(default_factory=dict)
    """By step, cache marks that the recorded bills are taken to have, as the plan adds them."""

    @classmethod
    def for_bills(cls, bills: Iterable[Bill], prices: Prices, cache: CacheModel) -> Self:
        """Choose the best unit that these bills allow."""
        calls = [charge for bill in bills for charge in bill]
        dollars = [charge.dollars(prices) for charge in calls]
        if any(dollars) and None not in dollars:
            return cls("dollars", prices, cache)
        return cls("tokens" if any(c.size for c in calls) else "model calls", prices, cache)

    def when_idle(self) -> Self:
        return replace(self, cache=self.cache.when_idle())

    def steady(self, bills: Iterable[Bill]) -> list[Charge]:
        """Join the bills of distinct inputs, with the cache reads and writes of production."""
        return [charge for bill in self.cache.billed(list(bills)) for charge in bill]

    def recorded(self, inputs: Iterable[Input]) -> list[Charge]:
        """The steady bill of these inputs, with nothing cut."""
        return self.steady(map(self.bill_of, inputs))

    def bill_of(self, input: Input) -> Bill:
        """An input's recorded bill, with `marks`."""
        calls = {
            (name, call.start_ns): charge_with(marking, call)
            for name, marking in self.marks.items()
            for recording in input.recordings
            for call in recording.by_name.get(name, ())
            if call.model_calls
        }
        return [calls[c.key]._replace(pause=c.pause) if c.key in calls else c for c in input.bill]

    def total(self, bill: Iterable[Charge]) -> float:
        return sum(map(self.of, bill))

    def of(self, charge: Charge) -> float:
        """Return a charge's cost in this unit."""
        if self.unit == "dollars":
            return charge.dollars(self.prices) or 0
        return charge.size if self.unit == "tokens" else charge.calls

    def by_step(self, bill: Iterable[Charge]) -> dict[str, float]:
        """Total a bill by the step that made each call."""
        costs: dict[str, float] = defaultdict(float)
        for charge in bill:
            costs[charge.within[-1]] += self.of(charge)
        return costs


def apportion(cuts: Cuts, before: Mapping[str, float], after: Mapping[str, float]) -> list[float]:
    """Return each cut's part of what the steps really saved, in proportion to its expected saving.

    Two cuts of one step save less than their sum. The one that needs no reading is credited first.
    """
    size: dict[str, float] = defaultdict(lambda: 1.0)
    price: dict[str, float] = defaultdict(lambda: 1.0)
    expected: dict[str, dict[int, float]] = defaultdict(dict)
    ranks = [(bool(c.read_first), not c.deletes, c.kind != "cache", c.changes_model) for c in cuts]
    for place in sorted(range(len(cuts)), key=ranks.__getitem__):
        for step, share in cuts[place].shares.items():
            left = size[step] * price[step]
            if cuts[place].kind in _OF_THE_PRICE:
                price[step] *= 1 - share
            else:
                size[step] = max(size[step] - share, 0)
            expected[step][place] = (left - size[step] * price[step]) * before.get(step, 0)
    overall: Counter[int] = Counter()
    for claims in expected.values():
        overall.update(claims)
    saved = [0.0] * len(cuts)
    for step in {*before, *after}:
        weights = expected[step] if any(expected[step].values()) else overall
        for place, weight in weights.items() if any(weights.values()) else ():
            gain = before.get(step, 0) - after.get(step, 0)
            saved[place] += gain * weight / sum(weights.values())
    return saved
