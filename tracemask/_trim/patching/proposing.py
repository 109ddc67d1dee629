"""The edits to the source that may make a cut. None is trusted until it is proved."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import product, zip_longest

from tracemask._interventions.cuts import (
    Brief,
    Clip,
    EndLoop,
    FirstInLists,
    FirstInPrompt,
    WithoutPassage,
    WithoutTool,
)
from tracemask._interventions.edits import MUTE, First
from tracemask._interventions.intervention import Intervention, RequestEdit
from tracemask._llm.fixed_text import ending
from tracemask._trim.cuts import Cut
from tracemask._trim.patching import calls, literals, loops, settings
from tracemask._trim.patching.files import Hunk
from tracemask._trim.patching.project import Place, Project
from tracemask._trim.patching.relays import relays
from tracemask._trim.patching.spellings import spellings
from tracemask._values import content
from tracemask_collector.spans import Span

OF_SETTINGS = ("model", "effort", "cache")
"""The kinds of cut that change only the settings of a request."""
_WAYS_FOR_EACH_STEP = 3
_LONGEST_LIST = 50


def proposals(
    project: Project, cut: Cut, before: Mapping[str, Span], after: Mapping[str, Span]
) -> Iterator[Hunk]:
    """Yield edits for a cut, the likeliest first.

    `before` has a call of each step as it is recorded, and `after` one with the plan's cuts made.
    """
    step, edit = cut.interventions[0].target, cut.interventions[0].edit
    if cut.kind in OF_SETTINGS:
        yield from _of_settings(project, cut.interventions, before)
    elif cut.kind == "defer":
        yield from calls.deferrals(project, step)
    elif edit == MUTE:
        muted = (span.name for span in after.values() if span.mask and step in span.path)
        yield from (hunk for name in muted for hunk in calls.removals(project, name, None, '""'))
    elif cut.deletes:
        models = [n for n, span in before.items() if span.kind == "model" and step in span.path]
        emptied = calls.without_models(project, models, hands_on=cut.kind == "skip")
        if cut.kind == "skip":
            pairs = zip_longest(calls.skips(project, step, cut.location), emptied, fillvalue=())
            yield from (hunk for pair in pairs for hunk in pair)
            yield from relays(project, step)
        else:
            yield from calls.removals(project, step, cut.location, _empty(after.get(step)))
            yield from emptied
    elif isinstance(edit, First | FirstInLists | FirstInPrompt | EndLoop):
        yield from _of_a_count(project, cut)
    elif isinstance(edit, WithoutPassage):
        yield from literals.without_passage(project, edit.text)
    elif isinstance(edit, WithoutTool):
        yield from calls.without_tool(project, edit.name)
    elif isinstance(edit, Clip):
        yield from calls.slices(project, edit.tool, edit.characters)
    elif isinstance(edit, Brief):
        text = cut.requests[0].messages[0].text
        yield from literals.adding_after(
            project, ending(text, len(text)).partition(" ")[2] or text, edit.sentence
        )
        yield from calls.appending(project, step, literals.spelt(f"\n\n{edit.sentence}"))


def _of_settings(
    project: Project, interventions: Sequence[Intervention], before: Mapping[str, Span]
) -> Iterator[Hunk]:
    """Yield edits for all the changes to requests' settings that these make, step by step."""
    ways = []
    for step in dict.fromkeys(each.target for each in interventions):
        own = [
            i.edit for i in interventions if i.target == step and isinstance(i.edit, RequestEdit)
        ]
        spelt = spellings(project, before[step], own) if step in before else ()
        found = [hunk for changes in spelt for hunk in settings.proposals(project, step, changes)]
        models = [each.model for each in before.values() if each.kind == "model"]
        if found and models.count(before[step].model) > 1:  # a setting is then likely to be shared
            found.sort(key=lambda hunk: not project.is_on_the_way(hunk, step))
        ways.append(found)
    few = ways if len(ways) == 1 else [each[:_WAYS_FOR_EACH_STEP] for each in ways]
    yield from (tuple(splice for hunk in hunks for splice in hunk) for hunks in product(*few))


def _of_a_count(project: Project, cut: Cut) -> Iterator[Hunk]:
    assert isinstance(cut.was, int) and isinstance(cut.value, int)
    step = cut.interventions[0].target
    names = dict.fromkeys([step, cut.component])
    used = [call for name in names for route in project.routes(name) for call in reversed(route)]
    around = (Place(f, function) for f, node in used if (function := f.function(node)))
    near = [
        *used,
        *filter(None, map(project.body, names)),
        *filter(None, [project.statement_at(cut.location)]),
        *around,
    ]
    if cut.kind == "rounds":
        unread = _unread(cut)
        yield from loops.shortenings(project, cut.was, cut.value, unread)
        if unread:
            return
    else:
        # The app may already keep fewer items than it is given, by a limit on the way.
        limits = [
            (hops, -old, literal)
            for old in range(cut.value + 1, min(cut.was, _LONGEST_LIST) + 1)
            for hops, literal in literals.nearest(project, used, old)
            if hops <= 1
        ]
        for _, old, literal in sorted(limits, key=lambda each: each[:2])[:_WAYS_FOR_EACH_STEP]:
            yield literals.changed(literal, -old, cut.value)
    yield from literals.changing(project, near, cut.was, cut.value)
    if cut.kind == "rounds":  # as in range(1, 4), or a count of the revisions after a draft
        for offset in (1, -1):
            yield from literals.changing(project, near, cut.was + offset, cut.value + offset)
    elif isinstance(cut.interventions[0].edit, First):
        yield from calls.slices(project, step, cut.value)


def _unread(cut: Cut) -> list[str]:
    """The model step that a loop's last round is not to call, if any, and its component."""
    ends = {each: each.edit.calls for each in cut.interventions if isinstance(each.edit, EndLoop)}
    return [min(ends, key=ends.__getitem__).target, cut.unit] if cut.unit else []


def _empty(masked: Span | None) -> str:
    """Code for what a deleted step gave, if that is a plain value."""
    if masked is None or masked.kind == "model":
        return '""'
    tree = json.loads(masked.output or "null")
    is_plain = not any(isinstance(node, dict) and "$" in node for node in content.nodes(tree))
    return literals.spelt(tree) if is_plain else "{}"
