"""What `trim` and `verify` tell the user about how answers are compared, and what that found."""

from __future__ import annotations

from collections.abc import Sequence

from tracemask._compare.agreement.answers import Answer
from tracemask._compare.agreement.fields import Fields, Kind
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.verdicts import ANY, Agreement
from tracemask._experiments.corpus import Input
from tracemask._report.trimming import parts
from tracemask._report.wording import counted, listing, one_line
from tracemask._tracing.export.replays import ReplayRedaction
from tracemask_collector.texts import valid_unicode

_LONGEST_TEXT = 4000
_QUOTED = 200
_NAMED_FIELDS = 8
_NOISY = 0.2
"""Values that the app itself changes on this share of inputs are worth leaving out."""


def preview(recorded: Sequence[Answer]) -> str:
    """Show one answer as it was picked, so that the user can stop before anything is spent."""
    example = max(recorded[:30], key=lambda answer: any(turn.actions for turn in answer.turns))
    return (
        f"This is what will be compared. For {one_line(example.input, _QUOTED // 2)!r} it is "
        f"{one_line(example.text, _QUOTED)!r}. --answer picks another part of the result."
    )


def method(panel: Panel[Input]) -> str:
    """Say which fields were compared in which way."""
    judge, gate = panel.judging.judge, panel.judging.gate
    theirs = [f"by {each.name}" for each in panel.given]
    only_actions = bool(panel.replacing)

    def fields(kind: Kind) -> str:
        return _named(panel.fields, kind, only_actions)

    prose = f"By the judge {judge.model}" if judge else "Letter for letter, as no judge was asked"
    ways = {
        "Exactly": fields("value"),
        prose: fields("prose"),
        "Not at all, as the app never repeats them": fields("id"),
    }
    said = [f"What the app says was compared {listing(theirs)}."] if theirs else []
    said += [f"{way}: {names}." for way, names in ways.items() if names]
    said += [f"In the judge's gate, {gate}."] if judge else []
    return " ".join(["How answers were compared.", *said])


def _named(fields: Fields, kind: Kind, only_actions: bool) -> str:
    """List the fields of one kind in words, giving only a count of those past the first few."""
    names = fields.named(kind, only_actions=only_actions)
    more = len(names) - _NAMED_FIELDS
    return listing([*names[:_NAMED_FIELDS], *[f"{more} more"] * (more > 0)]) if names else ""


def agreement_result(
    found: Agreement, panel: Panel[Input], more_inputs: int | None
) -> parts.AgreementResult:
    """Turn a comparison's result into its part of the report, with a remedy if it is unclear.

    `more_inputs`: those that the user would have to add for `same`, if any number would do.
    """
    is_unclear = found.verdict == "unclear"
    return parts.AgreementResult(
        verdict=found.verdict,
        inputs=found.inputs,
        margin=found.margin,
        bound=found.bound,
        senses=[
            parts.SenseResult(
                sense=tally.criterion,
                odd_after=tally.variant_odd,
                odd_before=tally.recorded_odd,
                excess=tally.excess,
                bound=tally.bound(found.alpha),
            )
            for tally in found.tallies
        ],
        different_in=[tally.criterion for tally in found.excesses] or sorted(found.sure),
        is_sure=bool(found.sure),
        more_inputs=more_inputs if is_unclear else None,
        remedy=valid_unicode(_remedy(found, panel, more_inputs)) if is_unclear else None,
        method=valid_unicode(method(panel)),
    )


def _remedy(found: Agreement, panel: Panel[Input], more_inputs: int | None) -> str:
    """The one step that is likeliest to settle an unclear verdict."""
    if found.obstacle:
        return found.obstacle
    if (
        found.unjudged
        and max(t.bound(found.alpha) for t in found.tallies if t.criterion != ANY) < found.margin
    ):
        return (
            f"The judge gave no verdict on {counted(found.unjudged, 'answer')}, and those count "
            "as harmed. Name another in --judge-model."
        )
    if more_inputs:
        return f"About {counted(more_inputs, 'more input')} should settle it."
    worst = max(found.tallies, key=lambda tally: tally.bound(found.alpha))
    noise = panel.field_noise
    if worst.criterion in (panel.values.name, ANY, *noise) and sum(noise.values()) >= _NOISY:
        [(field, share), *others] = noise.items()
        more = f", and {counted(len(others), 'other value')} too" * bool(others)
        return (
            f"The app itself changes {field} on {share:.0%} of inputs{more}, so a harm may hide. "
            "Compare only what matters: pick it with --answer, or leave a write out with --logs."
        )
    return (
        f"About {max(worst.excess, 0):.0%} look harmed, and more inputs like these would not "
        "settle it. Read the answers that got worse, and widen --margin if you can live with them."
    )


def answers(input: Input, before: Answer, after: Answer | str, difference: str) -> parts.Answers:
    """Build the report's example of one input's answers before and after. They are whole."""
    quote = ReplayRedaction.of_traces(each.root for each in input.recordings).quote
    old, new = quote(before.text), quote(f"({after})" if isinstance(after, str) else after.text)
    texts = {
        "before": old,
        "after": new,
        "input": before.input[:_LONGEST_TEXT],
        "difference": quote(difference)[:_LONGEST_TEXT],
    }
    shown = {name: valid_unicode(text) for name, text in texts.items()}
    return parts.Answers(trace_id=input.trace_ids[0], **shown)
