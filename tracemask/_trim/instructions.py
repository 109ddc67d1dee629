"""Wording a cut as an instruction to the user."""

from __future__ import annotations

from tracemask._interventions.caching import Move
from tracemask._interventions.cuts import Brief, FirstInPrompt, LastTurns
from tracemask._interventions.edits import MUTE
from tracemask._report.wording import counted, one_line
from tracemask._trim.cuts import Cut

_QUOTED = 7
_LONGEST_QUOTE = 160


def instruction(cut: Cut) -> str:
    """The edit in one sentence, without its place or the settings that change with it."""
    edit, value, was = cut.interventions[0].edit, cut.value, cut.was
    if isinstance(edit, LastTurns):
        kept = f"only the last {counted(edit.count, 'turn')}" if edit.count else "none"
        return f"Send {kept} of the history"
    if edit == MUTE:
        return (
            f"Put an empty reply in place of this model call, and keep the rest of {cut.component}"
        )
    if isinstance(edit, FirstInPrompt):
        after = f" after {one_line(edit.where.opening, 40)!r}" * bool(edit.where.opening)
        return (
            f"Put the first {value} of the {was} items{after} in the prompt, and leave out the rest"
        )
    if isinstance(edit, Move):
        end = "the prompt" if edit.behind is None else "the fixed text after it"
        return f"Move {value}, which varies, to the end of {end}"
    if isinstance(edit, Brief):
        return f'Add "{edit.sentence}" to the end of its first message'
    if cut.kind == "rounds" and cut.unit:
        ended = f"End the loop after {value} of its {was} rounds, and do" if value != was else "Do"
        return f"{ended} not call {cut.unit} in the last round"
    return {
        "cache": f"Add {value}",
        "clip": f"Keep only the first {value} characters of what {cut.unit} returns",
        "remove": "Delete it",
        "skip": f"Skip it, and hand on {value or 'its input'}",
        "defer": "Call it only in the branch that reads it",
        "items": f"Keep the first {value} of its {was} {cut.unit}",
        "rounds": f"End the loop after {value} of its {was} rounds",
        "model": f"Ask {value} instead of {was}",
        "effort": f"Lower the reasoning effort from {was} to {value}",
        "section": f"Take {_quoted(str(value))} out of its prompt",
        "tool": f"Stop sending it the tool {value}",
    }[cut.kind]


def _quoted(passage: str) -> str:
    """Quote a passage. A long one is given by both its ends, which say how far it goes."""
    words = passage.split()
    if len(words) <= 3 * _QUOTED:
        return f'"{one_line(passage, _LONGEST_QUOTE)}"'
    start, end = (
        one_line(" ".join(each), _LONGEST_QUOTE) for each in (words[:_QUOTED], words[-_QUOTED:])
    )
    return f'the {len(words)} words from "{start}" to "{end}"'
