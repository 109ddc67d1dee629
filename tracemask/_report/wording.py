"""The sentences and figures that every form of the report shares."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq
from pathlib import PurePath

from tracemask._report.documents import Advice, AdviceList, Section
from tracemask._report.results import (
    AuditResult,
    ComponentResult,
    Cost,
    Estimate,
    Example,
    Placebo,
    Quality,
)

REPLAYED = (
    "Savings are replayed, not billed: the tokens are the provider's counts, and the prompt cache "
    "is priced as in steady production."
)
ESTIMATED = (
    "~ marks an estimate: some replies did not say their tokens, so their text was measured."
)

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control characters, so that recorded text cannot move a cursor or reverse a line."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def one_line_each(one: str, other: str, width: int) -> tuple[str, str]:
    """Return a line of each of two texts, which shows where they first differ."""
    one, other = (" ".join(text.split()) for text in (one, other))
    shared = sum(1 for _ in takewhile(bool, map(eq, one, other)))
    if one != other and max(len(one), len(other)) > width and shared > width // 2:
        one, other = (f"…{text[shared - width // 4 :]}" for text in (one, other))
    return one_line(one, width), one_line(other, width)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "?"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def roughly(figure: str, is_estimated: bool) -> str:
    return f"~{figure}" if is_estimated and figure[:1] not in "?<" else figure


def fee(cost: Cost) -> str:
    return roughly(dollars(cost.dollars), cost.estimated)


def tokens(cost: Cost) -> str:
    return roughly(counted(cost.tokens, "token"), cost.estimated)


def spending(cost: Cost, noun: str = "model call") -> str:
    money = tokens(cost) if cost.dollars is None else fee(cost)
    return counted(cost.model_calls, noun) + f", {money}" * bool(cost.tokens)


def amount(cost: Cost) -> str:
    """Format a cost in the best measure known: dollars, tokens, model calls or time."""
    if cost.dollars:
        return fee(cost)
    if cost.tokens:
        return tokens(cost)
    return counted(cost.model_calls, "model call") if cost.model_calls else duration(cost.seconds)


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    if seconds < 0.0005:
        return "<1 ms"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def share(part: Cost, total: Cost) -> tuple[float, str]:
    """Return `part` as a share of `total` by the best measure that they have, and that measure."""
    if total.dollars and part.dollars is not None:
        return part.dollars / total.dollars, "the bill"
    if total.tokens:
        return part.tokens / total.tokens, "tokens"
    if total.model_calls:
        return part.model_calls / total.model_calls, "model calls"
    return min(part.seconds / total.seconds, 1) if total.seconds else 0, "time"


def conclusion(report: AuditResult) -> str:
    total = counted(len(report.components), "component")
    if not report.valid:
        return "The audit is invalid."
    if report.estimate:
        open = len(report.estimate.unsettled)
        return f"Dry run: {open} of {total} would need new model calls"
    if report.removable:
        saved, measure = share(report.savings, report.total)
        saving = f": {saved:.0%} of {measure}" if saved else ""
        finding = "can go" if report.rehearsal else "may be waste"
        return f"{len(report.removable)} of {total} {finding}{saving}"
    verdicts = Counter(report.verdicts.values())
    if report.deferrable:
        return f"{len(report.deferrable)} of {total} could run only when needed"
    if report.worth_trying_without:
        return f"{len(report.worth_trying_without)} of {total} may not be worth their cost"
    if verdicts["inconclusive"]:
        return f"None of {total} can go on this evidence: {verdicts['inconclusive']} inconclusive"
    return f"None of {total} can go"


def per_thousand(cost: Cost, report: AuditResult) -> Cost:
    return scaled(cost, 1000 / max(report.traces, 1))


def scaled(cost: Cost, scale: float) -> Cost:
    return Cost(
        model_calls=round(cost.model_calls * scale),
        tokens=round(cost.tokens * scale),
        dollars=None if cost.dollars is None else cost.dollars * scale,
        seconds=cost.seconds * scale,
        estimated=cost.estimated,
    )


def removal_check(report: AuditResult, without: str) -> str:
    inputs = counted(report.removal_checked_on, "input")
    return f"In a last check on {inputs}, the app ran without {without} and nothing changed."


def _removal(report: AuditResult) -> str:
    saved = per_thousand(report.savings, report)
    savings = [counted(saved.model_calls, "model call")] * (saved.model_calls > 0)
    savings += [tokens(saved)] * (saved.tokens > 0)
    savings += [fee(saved)] if saved.dollars else []
    savings.append(f"{duration(saved.seconds)} of work")
    check = removal_check(report, "them" if len(report.removable) > 1 else "it")
    names = listing(report.removable)
    advice = f"Remove {names}."
    if not report.rehearsal:
        advice = f"Removing {names} was not rehearsed, so run `tracemask audit` first."
    return f"{advice} {check} Per 1,000 requests that saves {listing(savings)}."


def lead(report: AuditResult, *, with_advice: bool = True) -> list[str]:
    """Return the lines that follow the conclusion: problems, the estimate, advice and warnings."""
    void = report.quality and report.quality.void
    advice = [
        report.removable and _removal(report),
        *(_deferral(report[name], report) for name in report.deferrable),
        _worth_trying(report),
    ]
    lines = [
        *report.problems,
        report.estimate and _estimate(report.estimate),
        *(advice if with_advice else ()),
        guard_warning([each.name for each in report.components if each.may_be_a_guard]),
        void and f"No score counts: {void}.",
    ]
    return [line for line in lines if isinstance(line, str)]


def guard_warning(names: Sequence[str]) -> str | None:
    """Tell the reader to keep these components, whose verdict alone reads as leave to delete."""
    if not names:
        return None
    subject = "each" if names[1:] else "it"
    return f"Do not delete {listing(names)}: {subject} may be a guard that no input made fire."


def _estimate(estimate: Estimate) -> str:
    def priced(cost: Cost) -> str:
        money = "price unknown" if cost.dollars is None else dollars(cost.dollars)
        return f"{counted(cost.model_calls, 'model call')} ({money})"

    recording = f"Recording {counted(estimate.unrecorded, 'more input')} and the rest"
    rest = recording if estimate.unrecorded else "The rest"
    if not estimate.unsettled:
        return f"{rest} should take {priced(estimate.if_live)}."
    return (
        f"{rest} should take about {priced(estimate.if_live)} if {listing(estimate.unsettled)} "
        f"proved live, and up to about {priced(estimate.if_quiet)} if not."
    )


def place_of_reader(component: ComponentResult) -> str:
    """Return the place in the source that would read the output of a deferrable component."""
    found = (o.location for o in component.objections if o.code == "read_by_untried_code")
    return nearby(next(found) or "")


def _deferral(component: ComponentResult, report: AuditResult) -> str:
    saved, measure = share(component.cost, report.total)
    return (
        f"Call {component.name} only where it is read, at {place_of_reader(component)}. No input "
        f"got there, so that saves up to {saved:.0%} of {measure}."
    )


def _worth_trying(report: AuditResult) -> str | None:
    def described(component: ComponentResult) -> str:
        saved, measure = share(component.saving or component.cost, report.total)
        effect = component.quality.effect if component.quality else "the same answers"
        return f"{component.name} ({effect}, {saved:.0%} of {measure})"

    names = [described(report[name]) for name in report.worth_trying_without]
    return f"Worth trying without, one at a time: {listing(names)}." if names else None


def further_tables(report: AuditResult) -> list[Section]:
    """Build the tables of the quality arm, the placebo and the halves, for those that were run."""
    scored = [(c.name, *_quality_row(c.quality)) for c in report.components if c.quality]
    placebos = [(c.name, *_placebo_row(c.placebo)) for c in report.components if c.placebo]
    halves = [
        (c.name, *c.halves, "DISAGREE" if c.halves_disagree else "")
        for c in report.components
        if c.halves
    ]
    sections = [
        Section(("Component", "Quality", "Gain", "Interval", "Pairs", "Against"), scored),
        Section(("Paraphrased", "Changed", "Unmasked", "Invalid", "Score shift"), placebos),
        Section(("Replicated", "First half", "Second half", ""), halves),
    ]
    return [section for section in sections if section.rows]


def _quality_row(quality: Quality) -> tuple[str, ...]:
    low, high = quality.interval
    pairs = (
        f"{quality.pairs} ({quality.missing} missing)" if quality.missing else f"{quality.pairs}"
    )
    effect: str = quality.effect
    if quality.helps_rare_cases:
        effect += ", but it helps unusual inputs"
    elif quality.acts_outside and effect != "helps":
        effect += ", but it feeds a side effect or tool"
    return effect, f"{quality.gain:+.2f}", f"{low:+.2f} to {high:+.2f}", pairs, quality.mask


def _placebo_row(placebo: Placebo) -> tuple[str, ...]:
    if not placebo.tried:
        return one_line(placebo.remark or "it has no text to reword", 200), "", "", ""
    shift = "" if placebo.quality_shift is None else f"{placebo.quality_shift:+.2f}"
    changed = f"{placebo.changed}/{placebo.tried}"
    return changed, str(placebo.control_changed), str(placebo.invalid), shift


HEADINGS = ("Component", "Verdict", "Changed", "Likely", "Tokens", "1,000 runs", "Time", "Where")


def table_row(component: ComponentResult, report: AuditResult) -> tuple[str, ...]:
    """Return a component's cells under `HEADINGS`. Tokens and time are means per request."""
    low, high = component.interval
    cost, traces = component.cost, max(report.traces, 1)
    return (
        printable(component.name),
        component.verdict,
        f"{component.changed}/{component.tried}" if component.tried else "",
        f"{low * 100:.0f}-{high * 100:.{1 if high < 0.1 else 0}f}%" if component.tried else "",
        roughly(f"{cost.tokens / traces:,.0f}", cost.estimated) if cost.tokens else "",
        fee(per_thousand(cost, report)) if cost.model_calls else "",
        duration(cost.seconds / traces),
        nearby(component.location or ""),
    )


def nearby(location: str) -> str:
    """Shorten an absolute path to its last two parts.

    A file outside the project would take a table's whole width.
    """
    path = PurePath(location)
    return printable(str(PurePath("…", *path.parts[-2:])) if path.is_absolute() else location)


def as_table(advice: AdviceList) -> Section:
    """Lay out advice as a table, for the forms that have no room for a block for each row."""

    def cells(row: Advice) -> tuple[str, ...]:
        where = "\n".join(filter(None, [row.component, nearby(row.location or "")]))
        why = "; ".join(filter(None, [row.why, row.next_step]))
        return where, f"{'* ' * bool(row.caution)}{row.edit}", *(row.figures or [why])

    headings = ("Where", advice.title, *(advice.figures or ["Why"]))
    cautioned: dict[str, dict[str, None]] = {}
    for row in (row for row in advice.rows if row.caution):
        cautioned.setdefault(row.caution.rstrip("."), {})[row.component] = None
    footnotes = [f"* {listing(list(names))}: {why}." for why, names in cautioned.items()]
    rows = list(map(cells, advice.rows))
    return Section(headings, rows, words=2 if advice.figures else 3, footnotes=footnotes)


def explanation(component: ComponentResult) -> str:
    kept = f". Kept: {component.kept_because}" if component.kept_because else ""
    step = component.next_step
    return f"{component.reason}{kept}" + (f"; {step}" if kept and step and step not in kept else "")


def needs_explaining(component: ComponentResult) -> bool:
    """Return whether a component's reason should be shown below the table.

    The table says all there is to say of one that changed outcomes in the plain way.
    """
    return component.verdict != "live" or not re.fullmatch(
        r"masking it changed \d+ of \d+ outcomes?", component.reason
    )


def first_change(report: AuditResult) -> tuple[ComponentResult, Example] | None:
    """The example to show: a changed answer of the costliest live component, a clean one if any."""
    changes = [
        (component, example)
        for component in report.components
        for example in component.examples[:1]
        if component.verdict == "live" and example.changed
    ]
    return max(
        changes, key=lambda c: ("masked]" not in c[1].masked, c[0].cost.tokens), default=None
    )


def footnotes(report: AuditResult) -> Iterator[str]:
    for reason, count in Counter(left.reason for left in report.left_out).most_common(3):
        yield f"Left out {counted(count, 'input')}: {reason}"
    if report.total.dollars is None:
        yield "A price of ? is not in the price table; give it under `prices` in [tool.tracemask]."
    if report.total.estimated:
        yield ESTIMATED
    if (arm := report.quality) and not arm.void:
        scorer = f"the judge {arm.judge.model}, which passed its gate" if arm.judge else arm.scorer
        yield f"Scored by {scorer}. No measurable gain is within {arm.margin:.0%} of the scale."
    if report.greedy:
        yield "Model calls over HTTP were recorded and replayed at temperature 0."
    passed = [proof.adapter for proof in report.proofs if proof.passed]
    calls = counted(report.new_model_calls, "new model call")
    yield (
        f"{report.app}: {counted(report.inputs, 'distinct input')}, "
        f"{counted(report.replays, 'replay')}, {calls}. "
        f"Compared as {report.compare}. Bite-proofs passed: {', '.join(passed) or 'none'}."
    )
    if spent := report.spent.model_calls and spending(report.spent):
        yield f"This run spent {spent}, with its recording."
    yield from report.notes
