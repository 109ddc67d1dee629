"""Cuts that shorten a list that a component returns, whose later items end up in prompts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile

from tracemask._experiments.components import Component
from tracemask._experiments.corpus import Input
from tracemask._experiments.engine import Engine
from tracemask._interventions.cuts import FirstInLists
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
from tracemask_collector.spans import OUTSIDE_KINDS, Attribute, Span

_OPENING = 60
_SHORTEST = 12
_TRIED = 3


@dataclass(frozen=True)
class Listing:
    """A component that returns lists, with the lists that it returned on each input."""

    component: Component
    lists: Mapping[Input, list[list[str]]]
    """Each item as its longest text."""
    is_text: bool
    """Its lists are the paragraphs of a text, as it returns no others."""

    def shortened(self, count: int) -> Intervention:
        """The intervention that keeps the first `count` items of each list."""
        name = self.component.name
        outputs = (call.output for input in self.lists for call in _calls(name, input))
        is_mixed = not self.is_text and not all(map(_lists_in, outputs))
        return Intervention(name, FirstInLists(count) if is_mixed else First(count))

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
        lists = {input: _lists_returned(component.name, input) for input in inputs}
        if is_text := not any(lists.values()):
            lists = {input: _paragraphs_returned(component.name, input) for input in inputs}
        if not component.side_effects and any(lists.values()) and not _is_users_text(lists):
            found.append(Listing(component, lists, is_text))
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
    shortest = Condition((listing.shortened(1),)).for_free()
    inputs = islice((input for input, lists in listing.lists.items() if lists), _TRIED)
    return any(engine.run(input, shortest).missed for input in inputs)


def shortenings(listing: Listing, steps: Sequence[ModelStep]) -> Dial:
    """Return the cuts that keep only a list's first items, the shortest first."""
    name, length = listing.component.name, listing.length
    unit = "paragraphs" if listing.is_text else "items"
    return [
        Cut(
            "items",
            name,
            (listing.shortened(count),),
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
        input: [
            text for items in lists for text in _as_sent(items, step.texts_sent_on(input))[kept:]
        ]
        for input, lists in listing.lists.items()
    }
    return share_of_texts(step, dropped, listing.component.name)


def _as_sent(items: Sequence[str], prompts: Sequence[str]) -> Sequence[str]:
    """Return each item with what a prompt adds to it, such as the page that a link leads to.

    An item reaches to the start of the next. The last is taken to be as long as the one before.
    """
    for prompt in prompts:
        found = (prompt.find(item[:_OPENING]) if len(item) >= _SHORTEST else -1 for item in items)
        starts = list(takewhile(lambda start: start >= 0, found))
        if len(starts) > 1 and all(a < b for a, b in pairwise(starts)):
            last = max(starts[-1] - starts[-2], len(items[len(starts) - 1]))
            parts = [prompt[a:b] for a, b in pairwise([*starts, starts[-1] + last])]
            return [*parts, *items[len(parts) :]]
    return items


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


def _calls(name: str, input: Input) -> list[Span]:
    """The component's calls whose output could be shortened."""
    spans = (span for recording in input.recordings for span in recording.by_name.get(name, ()))
    return [
        span
        for span in spans
        if span.kind != "model" and "stream" not in span.attributes.get(Attribute.FORM, "")
    ]


def _lists_in(output: str | None) -> list[list[Tree]]:
    found: list[list[Tree]] = []

    def note(items: list[Tree]) -> list[Tree]:
        found.append(items)
        return items

    content.edit_lists(json.loads(output or "null"), note)
    return found


def _lists_returned(name: str, input: Input) -> list[list[str]]:
    """Return each list of several items that a component returned, an item as its longest text."""
    found = (each for call in _calls(name, input) for each in _lists_in(call.output))
    return [
        [max(texts_in(item), key=len, default="") for item in each]
        for each in found
        if len(each) > 1
    ]


def _paragraphs_returned(name: str, input: Input) -> list[list[str]]:
    """Return the paragraphs of each text that a tool or retriever returned."""
    outputs = (call.output for call in _calls(name, input) if call.kind in OUTSIDE_KINDS)
    found = (content.paragraphs(json.loads(output or "null")) for output in outputs)
    return [list(map(str.strip, each)) for each in found if each]
