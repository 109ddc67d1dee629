"""Cuts to what comes back: less reasoning, a shorter reply, and a shorter result from a tool."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from statistics import fmean, median

from tracemask._experiments.engine import Engine
from tracemask._interventions import cuts as edits
from tracemask._llm.fitting import reasoning_of
from tracemask._llm.models import EFFORTS, facts_of
from tracemask._llm.speakers import LETTERS_PER_TOKEN
from tracemask._replay.conditions import Condition
from tracemask._trim.candidates.requests import cut_of
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import Cut, Dial
from tracemask._values import content

_LONG_REPLY = 80
"""Words. A shorter reply is not asked to be briefer."""
_CLIPS = (500, 1000, 2000, 4000, 8000, 16_000, 32_000)
_MOST_CLIPS = 3
_PROBED_ON = 2
_HEEDED = 0.9


def efforts(step: ModelStep) -> Dial:
    """Return a cut for each of the model's efforts below the one that it now reasons at.

    Each level down is taken to halve the reasoning.
    """
    first = next(iter(step.sent), None)
    if first is None or (was := reasoning_of(first)) not in EFFORTS:
        return []
    facts = facts_of(first.model)
    levels = (
        (facts.efforts or ("none",) * (facts.least_budget is not None)) if facts else EFFORTS[1:]
    )
    lower = [level for level in EFFORTS[: EFFORTS.index(was)] if level in levels]
    said = sum(len(content.readable(call.output).split()) for call in step.spans)
    received = sum(call.output_tokens or 0 for call in step.spans)
    unseen = (1 - step.prompt_share) * (1 if first.effort else max(1 - said / (received or 1), 0))
    shares = (unseen * (1 - 0.5 ** (len(lower) - n)) for n in range(len(lower)))
    return [
        cut_of(step, "effort", edits.Effort(level), level, was, share)
        for level, share in zip(lower, shares, strict=True)
    ]


def briefer(step: ModelStep) -> Dial:
    """Return the cut that asks a step for half of its usual words of prose.

    A tighter limit drops facts from the rare reply with most to say, which few inputs would show.
    """
    outputs = (call.output for call in step.spans)
    prose = [text for text in map(content.readable, outputs) if not _is_structured(text)]
    long = [len(text.split()) for text in prose if len(text.split()) >= _LONG_REPLY]
    received = sum(call.output_tokens or 0 for call in step.spans)
    if not (long and received and step.sent):
        return []
    visible = min(sum(map(len, prose)) / LETTERS_PER_TOKEN / received, 1) * (1 - step.prompt_share)
    usual, words = int(median(long)), sum(len(text.split()) for text in prose)
    limit = int(round(usual / 2, -1))
    spared = sum(max(count - limit, 0) for count in long)
    return [cut_of(step, "brief", edits.Brief(limit), limit, usual, visible * spared / words)]


def _is_structured(text: str) -> bool:
    """Whether a program will read this reply, so that a limit on words could break it."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return text.lstrip().startswith("```")


def is_heeded(engine: Engine, step: ModelStep, cut: Cut) -> bool:
    """Whether a step's replies really take fewer tokens with a cut, on a couple of inputs.

    If the cut's requests fail, that is left for the search to find.
    """
    before = after = 0.0
    for input in islice(step.calls, _PROBED_ON):
        made = engine.run(input, Condition(cut.interventions)).bill
        old, new = (
            [c.size - c.sent for c in bill if c.within[-1] == step.name]
            for bill in (input.bill, made)
        )
        if not new:
            return True
        before, after = before + fmean(old or [0]), after + fmean(new)
    return after < _HEEDED * before


def clips(step: ModelStep) -> Iterator[Dial]:
    """Yield a dial for each tool whose long results the step is sent, the shortest cap first."""
    lengths: dict[str, set[int]] = defaultdict(set)
    for request in step.sent:
        for place, tool in edits.tool_results(request):
            lengths[tool].add(len(request.messages[place].text))
    for tool, own in lengths.items():
        longest = max(own)
        limits = [limit for limit in _CLIPS if 1.5 * limit <= longest][-_MOST_CLIPS:]
        cuts = (cut_of(step, "clip", edits.Clip(tool, n), n, longest) for n in limits)
        yield [replace(cut, unit=tool) for cut in cuts]
