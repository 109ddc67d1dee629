"""The `move` cuts: text that varies, and stands before a long fixed text that could be cached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracemask._interventions.caching import Cache, Move
from tracemask._interventions.intervention import Intervention
from tracemask._llm import fixed_text
from tracemask._llm.request import ModelRequest
from tracemask._report.wording import one_line
from tracemask._trim.candidates import marks, obstacles
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import WORTH_TRYING, Cut, Dial

_QUOTED = 40


def moves(step: ModelStep) -> Dial:
    """Return the step's best cut of this kind, with the cache marks that it needs, if any."""
    if (
        step.measure.unit != "dollars"
        or len(step.requests) < 3
        or not any(c.prefixes for c in step.bill)
    ):
        return []
    tried: dict[tuple[Move, Cache | None], float] = {}
    for move in _ways(step.sent):
        ways = marks.options(list(map(move.apply, step.sent)), is_direct=step.is_direct)
        tried |= {(move, way): step.share_saved_by(move, way) for way in (None, *ways)}
    if not tried:
        return []
    enough, first = max(tried.values()) - WORTH_TRYING, step.sent[0]
    move, way = next(edits for edits, share in tried.items() if share >= enough)  # the simplest
    parts = move.parts(first.messages[move.message].text)[1]
    return [
        Cut(
            "move",
            step.component,
            tuple(Intervention(step.name, edit) for edit in (move, way) if edit),
            " and ".join(f'"{one_line(part, _QUOTED)}"' for part in parts),
            location=step.location,
            shares={step.name: tried[move, way]},
            read_first=step.doubt_when_idle(move, way),
            adjustments=(f"add {marks.in_words(way, move.apply(first))}",) if way else (),
            obstacle=obstacles.to_edit(step, move),
        )
    ]


def _ways(requests: Sequence[ModelRequest]) -> Iterator[Move]:
    """Yield the ways to move what varies out of the first message that differs between requests."""
    place = fixed_text.shared_messages(requests)
    if any(len(each.messages) <= place or each.messages[place].role == "tool" for each in requests):
        return
    texts = [each.messages[place].text for each in requests]
    text, stretches = texts[0], list(fixed_text.stretches_of(texts))
    long = [n for n, stretch in enumerate(stretches) if stretch.is_worth_caching]
    kept = stretches[: long[-1] + 1] if long else []
    between = tuple(
        (fixed_text.ending(text, kept[n - 1].end) if n else "", fixed_text.opening(text, after))
        for n, (stretch, after) in enumerate(pairwise(kept))
        if not stretch.is_fixed
    )
    if between:
        yield Move(place, between, fixed_text.ending(text, kept[-1].end))
    if between and any(len(each.messages) > place + 1 for each in requests):
        yield Move(place, between, None)
