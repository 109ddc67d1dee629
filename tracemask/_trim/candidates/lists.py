"""Cuts that shorten a list that a component returns, whose later items end up in prompts."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tracemask._experiments.components import Component
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.edits import First
from tracemask._interventions.intervention import Intervention
from tracemask._llm.request import ModelRequest
from tracemask._replay.conditions import Condition
from tracemask._trim.candidates.forecast import Sent
from tracemask._trim.candidates.requests import counts_under
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import Cut, Dial
from tracemask._values import content
from tracemask._values.encoding import Tree
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute

_OPENING = 60
_SHORTEST = 12
_TRIED = 3


@dataclass(frozen=True)
class Listing:
    """A component that returns lists, with the lists that it returned on each input."""

    component: Component
    lists: Mapping[Input, list[list[str]]]
    """Each item as its longest text."""

    @property
    def length(self) -> int:
        """The number of items in its longest list."""
        return max(len(items) for lists in self.lists.values() for items in lists)


def listings(components: Mapping[str, Component], inputs: Sequence[Input]) -> list[Listing]:
    """Return the components that return lists and have no side effects.

    A component that only hands on the list of one inside it is left out.
    """
    found = []
    for component in components.values():
        lists = {input: list(_lists_returned(component.name, input)) for input in inputs}
        if not component.side_effects and any(lists.values()) and not _is_users_text(lists):
            found.append(Listing(component, lists))
    return [
        outer
        for outer in found
        if not any(
            outer.component.name in f.component.path and f.lists == outer.lists for f in found
        )
    ]


def _is_users_text(lists: Mapping[Input, list[list[str]]]) -> bool:
    """Whether these lists only divide up what the user sent, as the pages of a contract."""
    for input, own in lists.items():
        given = "\n".join(
            t for r in input.recordings for t in texts_in(json.loads(r.root.input or "null"))
        )
        if any(all(len(item) >= _SHORTEST and item in given for item in items) for items in own):
            return True
    return False


def openings(found: Sequence[Listing]) -> set[str]:
    """The start of each listed item, by which a prompt's passage is known to be one."""
    items = (item for f in found for lists in f.lists.values() for each in lists for item in each)
    return {item[:_OPENING] for item in items if len(item) >= _SHORTEST}


def reaches_a_request(engine: Engine, listing: Listing) -> bool:
    """Return whether shortening the list changes a later request, on a few inputs.

    A prompt may get the same text by another way, and then a shorter list saves nothing.
    """
    shortest = Condition.of({listing.component.name: First(1)}, free=True)
    inputs = islice((input for input, lists in listing.lists.items() if lists), _TRIED)
    return any(engine.run(input, shortest).missed for input in inputs)


def shortenings(listing: Listing, steps: Sequence[ModelStep]) -> Dial:
    """Return the cuts that keep only a list's first items, the shortest first."""
    name, length = listing.component.name, listing.length
    calls = (c for i in listing.lists for r in i.recordings for c in r.by_name.get(name, ()))
    is_text = any(content.paragraphs(json.loads(call.output or "null")) for call in calls)
    unit = "paragraphs" if is_text else "items"
    return [
        Cut(
            "items",
            name,
            (Intervention(name, First(count)),),
            count,
            length,
            listing.component.location,
            {step.name: _share_saved(step, listing, count) for step in steps},
            unit=unit,
        )
        for count in counts_under(length)
    ]


def _share_saved(step: ModelStep, listing: Listing, kept: int) -> float:
    """The share of a step's cost that goes on the items after the first `kept`."""
    dropped = {
        input: [item for items in lists for item in items[kept:]]
        for input, lists in listing.lists.items()
    }
    return share_of_texts(step, dropped, listing.component.name)


def share_of_texts(step: ModelStep, texts: Mapping[Input, Sequence[str]], maker: str) -> float:
    """Return the share of a step's cost that goes on sending `texts` after `maker` returns them."""

    def without_them(sent: Sent) -> ModelRequest:
        made = (span for r in sent.input.recordings for span in r.by_name.get(maker, ()))
        if not any(span.end_ns <= sent.call.start_ns for span in made):
            return sent.request
        messages = list(sent.request.messages)
        for text in filter(None, texts.get(sent.input, ())):
            for place, message in enumerate(messages):
                if (start := message.text.find(text[:_OPENING])) >= 0:
                    rest = message.text[:start] + message.text[start + len(text) :]
                    messages[place] = replace(message, text=rest)
                    break
        return replace(sent.request, messages=tuple(messages))

    return step.forecast.share_saved(without_them) if any(texts.values()) else 0


def texts_in(tree: Tree) -> list[str]:
    """Return the strings in a stored value, stripped, leaving out ids and times."""
    nodes = content.nodes(content.plain(content.without_generated(tree)))
    return [node.strip() for node in nodes if isinstance(node, str)]


def _lists_returned(name: str, input: Input) -> Iterator[list[str]]:
    """Yield each list of several items that a component returned, an item as its longest text."""
    found: list[list[Tree]] = []

    def note(items: list[Tree]) -> list[Tree]:
        found.append(items)
        return items

    for recording in input.recordings:
        for span in recording.by_name.get(name, ()):
            if span.kind != "model" and "stream" not in span.attributes.get(Attribute.FORM, ""):
                content.edit_lists(output := json.loads(span.output or "null"), note)
                if span.kind in OUTSIDE_KINDS:
                    note([*content.paragraphs(output)])
    for each in found:
        if len(each) > 1:
            yield [max(texts_in(item), key=len, default="") for item in each]
