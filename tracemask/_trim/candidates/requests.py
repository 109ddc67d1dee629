"""Cuts to what one step sends: its model, passages, tools, and lists in its prompt."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from statistics import median_high

from tracemask._interventions import cuts as edits
from tracemask._interventions.edits import Model
from tracemask._interventions.intervention import Intervention, RequestEdit
from tracemask._llm.request import ModelRequest
from tracemask._report.trimming.parts import CutKind
from tracemask._trim.candidates import obstacles
from tracemask._trim.candidates.adjustments import adjustments
from tracemask._trim.candidates.steps import ModelStep
from tracemask._trim.cuts import Cut, Dial

_HEADING = re.compile(r"\s*(#{1,6} .*|<[\w-]+>|[A-Z][A-Z &/-]{3,40}:?)\s*")
_OPENING = re.compile(r"[^\d:]{1,40}:")
_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+")
_ENOUGH_TO_BE_FIXED = 3
_MAY_BE_NEEDED = "no input needed it, but one that has not come yet may"


def counts_under(length: int) -> list[int]:
    """Return the counts to try below `length`: each of the first few, then ever further apart."""
    counts = [1]
    while (count := max(counts[-1] + 1, counts[-1] * 4 // 3)) < length:
        counts.append(count)
    return counts if length > 1 else []


def cut_of(
    step: ModelStep,
    kind: CutKind,
    edit: RequestEdit,
    value: int | str,
    was: int | str | None = None,
    share: float | None = None,
) -> Cut:
    """Build the cut that edits a step's requests. `share` overrides its estimated saving."""
    return Cut(
        kind,
        step.component,
        (Intervention(step.name, edit),),
        value,
        was,
        step.location,
        {step.name: step.share_saved_by(edit) if share is None else share},
        _MAY_BE_NEEDED if kind in ("section", "tool") else None,
        adjustments=adjustments(step.sent, edit),
        requests=step.sent,
        obstacle=obstacles.to_model(step, str(value))
        if kind == "model"
        else obstacles.to_edit(step, edit),
    )


def models(step: ModelStep, names: Sequence[str]) -> Dial:
    """Return a cut for each named, priced model that the step could ask instead, cheapest first."""
    was = next((request.model for request in step.sent), None)
    if was is None or step.measure.unit != "dollars" or not step.cost:
        return []

    @cache
    def share(name: str) -> float:
        return step.forecast.share_saved(lambda sent: replace(sent.request, model=name))

    def is_priced(name: str) -> bool:
        return None not in (c._replace(model=name).dollars(step.measure.prices) for c in step.bill)

    others = sorted(filter(is_priced, set(names) - {was}), key=lambda name: (-share(name), name))
    return [cut_of(step, "model", Model(name), name, was, share(name)) for name in others]


def tools(step: ModelStep, replies: Collection[str]) -> Iterator[Dial]:
    """Yield a cut for each tool that the step offers and that no reply names.

    `replies` are all that the step was ever given, as stored.
    """
    for name in dict.fromkeys(tool.name for request in step.sent for tool in request.tools):
        if name and not any(f'"{name}"' in reply for reply in replies):
            yield [cut_of(step, "tool", edits.WithoutTool(name), name)]


def instruction_for(tool: str, requests: Sequence[ModelRequest]) -> str | None:
    """Return a line of the system prompt that has each word of a tool's name, if it has several.

    Without the tool, the model would still be told that it can do that.
    """
    stems = [word.lower().removesuffix("s") for word in _WORD_OF_NAME.findall(tool)]
    system = (m.text for each in requests[:1] for m in each.messages if m.role == "system")
    lines = (line for text in system for line in text.splitlines()) if len(stems) > 1 else ()
    return next((line for line in lines if all(stem in line.lower() for stem in stems)), None)


def sections(step: ModelStep, listed: Collection[str]) -> Iterator[Dial]:
    """Yield a cut for each passage that is the same in the prompts of every input.

    `listed` holds the items that components return. Such an item is not a passage, even if it is
    always there.
    """
    fixed = _fixed_lines(step)
    passages = (p for each in step.sent for m in each.messages for p in _passages(m.text, fixed))
    for passage in dict.fromkeys(passages):
        edit = edits.WithoutPassage(passage)
        if not any(item in passage for item in listed) and not step.cuts_users_text(edit):
            yield [cut_of(step, "section", edit, passage)]


def _fixed_lines(step: ModelStep) -> set[str]:
    """Return the prompt lines that the step sends on every input. Too few inputs give none."""
    by_input = [
        {
            line
            for each in requests
            for message in each.messages
            for line in message.text.split("\n")
        }
        for requests in step.requests
    ]
    return set.intersection(*by_input) if len(by_input) >= _ENOUGH_TO_BE_FIXED else set()


def _passages(text: str, fixed: Collection[str]) -> Iterator[str]:
    """Yield the passages among a text's `fixed` lines, split at paragraphs and headings.

    A heading stays with its first paragraph.
    """
    counts = Counter(text.split("\n"))

    def belongs(line: str) -> bool:
        """Return whether a line can be part of a passage.

        One that repeats, such as a rule between documents, belongs to a list.
        """
        return line in fixed and (counts[line] == 1 or not line.strip())

    for is_fixed, run in groupby(text.split("\n"), belongs):
        passages: list[list[str]] = [[]]
        for line in run if is_fixed else ():
            has_body = any(each.strip() and not _HEADING.fullmatch(each) for each in passages[-1])
            if has_body and (not line.strip() or _HEADING.fullmatch(line)):
                passages.append([])
            passages[-1].append(line)
        for lines in passages:
            # A label such as "Documents:" belongs to what follows it.
            while lines and (not lines[-1].strip() or _is_label(lines[-1])):
                lines.pop()
            if passage := "\n".join(lines).lstrip("\n"):
                yield passage


def _is_label(line: str) -> bool:
    return bool(_HEADING.fullmatch(line) or _OPENING.fullmatch(line.strip()))


def history(step: ModelStep) -> Dial:
    """Return the cuts that send only the last turns of a conversation, the fewest first."""
    earlier = max((len(edits.turn_starts(request)) - 1 for request in step.sent), default=0)
    counts = [0, *counts_under(earlier)] if earlier > 0 else []
    cuts = (cut_of(step, "items", edits.LastTurns(count), count, earlier) for count in counts)
    return [
        replace(cut, read_first=step.doubt_when_idle(edits.LastTurns(count)))
        if cut.shares[step.name] > 0
        else cut
        for cut, count in zip(cuts, counts, strict=True)
    ]


def lists_in_prompt(step: ModelStep, listed: Collection[str]) -> Iterator[Dial]:
    """Yield cuts that shorten each list that is found in the text of a step's prompts.

    A list that a component returns is left out, as that component is the better place to cut.
    """
    sent = [request.messages for request in step.sent]
    shortest = min(map(len, sent), default=0)
    for place in [*range(shortest - 1), -1] if shortest else ():
        texts = [messages[place].text for messages in sent]
        if len(distinct := set(texts)) < _ENOUGH_TO_BE_FIXED:
            continue
        for opening, closing in pairwise(["", *_anchors(texts), ""]):
            where = edits.PromptList(place, opening, closing)
            split = {text: where.parts(text) for text in distinct}
            lists = [tuple(parts[1]) for text in texts if (parts := split[text])]
            if (
                len(set(lists)) < _ENOUGH_TO_BE_FIXED
                or (length := median_high(map(len, lists))) < 3
            ):
                continue
            if not any(item in "".join(items) for items in lists[:3] for item in listed):
                firsts = ((edits.FirstInPrompt(where, n), n) for n in counts_under(length))
                sparing = (each for each in firsts if not step.cuts_users_text(each[0]))
                yield [cut_of(step, "items", edit, count, length) for edit, count in sparing]


def _anchors(texts: Sequence[str]) -> list[str]:
    """Return the lines, or else the labels that open lines, which every text has exactly once."""

    def starts(line: str) -> list[str]:
        label = _OPENING.match(line)
        return list(dict.fromkeys([line, label[0]] if label else [line]))

    counts = [Counter(s for line in text.split("\n") for s in starts(line)) for text in texts]
    options = (starts(line) for line in texts[0].split("\n") if line.strip())
    firsts = (next((s for s in own if all(c[s] == 1 for c in counts)), None) for own in options)
    return list(filter(None, firsts))
