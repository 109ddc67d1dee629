"""A receipt and the evidence on a plan in words, for the log, the page and the webhook."""

from __future__ import annotations

import math

from tracemask._monitor.results import Billed, Evidence, Receipt
from tracemask._monitor.savings import FEWEST
from tracemask._report.wording import counted, dollars, roughly


def about_receipt(receipt: Receipt) -> str:
    before, after = receipt.before, receipt.after
    if receipt.plan:
        sides = f"{_fee(after)} with plan {receipt.plan} and {_fee(before)} without"
    else:
        sides = f"{_fee(after)} in this version and {_fee(before)} in {receipt.previous_version}"
    sizes = f"{after.conversations:,} and {counted(before.conversations, 'conversation')}"
    said = [f"Billed per 1,000 runs: {sides}, over {sizes}.", _saving(receipt)]
    if receipt.promised is not None:
        said.append(f"The plan promised {receipt.promised:.0%}.")
    if before.estimated or after.estimated:
        said.append("A provider reported no usage for some calls, which are estimated.")
    if not receipt.plan:
        said.append("This is not a randomised comparison: the traffic may have changed too.")
    return " ".join(said)


def _fee(side: Billed) -> str:
    return roughly(dollars(side.dollars and 1000 * side.dollars), side.estimated)


def _saving(receipt: Receipt) -> str:
    sides = receipt.before, receipt.after
    if receipt.saving is not None and receipt.interval:
        low, high = math.floor(100 * receipt.interval[0]), math.ceil(100 * receipt.interval[1])
        return f"The saving is {receipt.saving:.0%} (95% interval: {low}% to {high}%)."
    if any(side.runs and side.dollars is None for side in sides):
        return (
            "The saving is ?, as a price or a usage is unknown. Give `prices` in [tool.tracemask]."
        )
    if any(side.conversations < FEWEST for side in sides):
        return f"That is too few to give a saving, which takes {FEWEST} on each side."
    return "There was nothing to save."


def about_evidence(evidence: Evidence) -> str:
    plan = f"Plan {evidence.plan}"
    if evidence.is_harmful:
        return (
            f"{plan} is harming answers: of late, more than {evidence.margin / 2:.1%} of the "
            "holdout's conversations got worse with it. Empty the plan file to roll it back."
        )
    if evidence.bound == 1:
        replayed = counted(evidence.conversations, "conversation")
        return (
            f"{plan} has no bound on its harm yet, after {replayed} of its holdout. Replays of "
            "those go as fast as --calls-per-hour allows."
        )
    bound = math.ceil(1000 * evidence.bound) / 1000
    settled = "within" if evidence.bound < evidence.margin else "not shown to be within"
    return (
        f"{plan} harms under {bound:.1%} of conversations, going by {evidence.conversations:,} "
        f"replayed from its holdout. That is {settled} the margin of {evidence.margin:.0%}."
    )
