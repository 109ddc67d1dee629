"""What `trim` and `verify` both say about the answers."""

from __future__ import annotations

from collections.abc import Iterator

from tracemask._report.documents import SideBySide
from tracemask._report.trimming.parts import AgreementResult, Answers
from tracemask._report.wording import counted, listing


def about_answers(found: AgreementResult, inputs: str = "input") -> str:
    on = f"On {counted(found.inputs, inputs)}"
    if found.verdict == "different":
        worst = max(
            (s for s in found.senses if s.sense in found.different_in), key=lambda s: s.excess
        )
        return (
            f"{on} the answers can be told from the app's own, by {listing(found.different_in)}: "
            f"the new one stands out on {worst.odd_after}, and the old one on {worst.odd_before}."
        )
    if found.missed_damage:
        return (
            f"{on} no difference showed, but neither did {listing(found.missed_damage)} when it "
            "was planted in the app's own answers. Give --scorer, --compare or --judge-model."
        )
    if found.verdict == "same":
        return (
            f"{on} the answers cannot be told from the app's own: at most {found.bound:.1%} are "
            f"harmed, under the margin of {found.margin:.0%}."
        )
    remedy = (
        f"About {counted(found.more_inputs, 'more input')} should settle it."
        if found.more_inputs
        else "More inputs like these would not settle it: give a --scorer, or a wider --margin."
    )
    return (
        f"{on} up to {found.bound:.0%} of the answers may be harmed, and the margin is "
        f"{found.margin:.0%}. {remedy}"
    )


def about_senses(found: AgreementResult) -> Iterator[str]:
    yield (
        f"Answers were compared by {listing([each.sense for each in found.senses])}. Tone, style "
        "and the order of things were not measured."
    )
    if not found.is_english:
        yield "The answers are terse or not in English, so a negation shows only as a changed word."


def side_by_side(title: str, answers: Answers) -> SideBySide:
    title = f"{title} (trace {answers.trace_id[:8]})"
    return SideBySide(title, answers.input, answers.before, answers.after)
