"""What `trim` and `verify` both say about the answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tracemask._report.documents import Section, SideBySide
from tracemask._report.trimming.parts import AgreementResult, Answers
from tracemask._report.wording import counted, listing, one_line, one_line_each

_QUOTED = 60
_LONGEST_REASON = 300
_SIDE_BY_SIDE = 30


def about_answers(found: AgreementResult, inputs: str = "input") -> str:
    on = f"On {counted(found.inputs, inputs)}"
    if found.verdict == "different":
        worst = max(
            (s for s in found.senses if s.sense in found.different_in), key=lambda s: s.excess
        )
        rare = " However few, some were worse five times running." * found.is_sure
        return (
            f"{on} the new answer was worse on {worst.odd_after}, and the old one on "
            f"{worst.odd_before}, by {listing(found.different_in)}.{rare}"
        )
    if found.verdict == "same":
        return (
            f"{on} the answers were no worse than the app's own: at most {found.bound:.1%} are "
            f"harmed, under the margin of {found.margin:.0%}."
        )
    if not found.margin <= found.bound < 1:
        return f"{on} the answers could not be shown to be the same. {found.remedy or ''}".strip()
    harmed = f"up to {found.bound:.0%} of the answers may be harmed"
    return f"{on} {harmed}, and the margin is {found.margin:.0%}. {found.remedy or ''}".strip()


def worse_answers(differences: Sequence[Answers]) -> Section:
    """Build the table of every answer that got worse, with the reason."""
    rows = [
        (
            each.trace_id[:8],
            one_line(each.input, _QUOTED),
            one_line_each(each.before, each.after, _QUOTED)[1],
            one_line(each.difference, _LONGEST_REASON),
        )
        for each in differences
    ]
    headings = ("Trace", "Input", "New answer", "Why it is worse")
    anchors = [_anchor(each) for each in differences]
    return Section(headings, rows, len(headings), "Answers that got worse", anchors=anchors)


def worse_side_by_side(differences: Sequence[Answers]) -> list[SideBySide]:
    return [
        replace(
            side_by_side(f"Worse: {each.difference}", each),
            anchor=_anchor(each),
            is_folded=number >= _SIDE_BY_SIDE,
        )
        for number, each in enumerate(differences)
    ]


def _anchor(answers: Answers) -> str:
    return f"worse-{answers.trace_id}"


def side_by_side(title: str, answers: Answers) -> SideBySide:
    title = f"{title} (trace {answers.trace_id[:8]})"
    return SideBySide(
        title, answers.input, answers.before, answers.after, trace_id=answers.trace_id
    )
