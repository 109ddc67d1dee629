"""The error rates of the monitor's evidence on a plan: python benchmarks/drift.py

An app's *noise* is the share of its answers that are marked with nothing cut.
"""

import random
from datetime import datetime, timedelta
from itertools import islice
from statistics import median

from tracemask._monitor.harm import Harm, Marks

MARGIN, ALPHA = 0.1, 0.05
A_MONTH = 2000
"""Conversations."""
START, PACE = datetime(2026, 1, 1), timedelta(days=31) / A_MONTH
MARKS = {lean: Marks({"values": lean}, {"values": lean}, {}) for lean in (-1, 0, 1)}


def watch(harm, chance, noise, harmed):
    """Add conversations without end, whose mean lean is `harmed`, and yield after each."""
    while True:
        variant, recorded = chance.random() < noise + harmed, chance.random() < noise
        harm.add(MARKS[variant - recorded], START + harm.added * PACE)
        yield harm


def after(count, *arguments):
    return next(islice(watch(*arguments), count - 1, None))


def months_with_an_alert(noise, harmed, months):
    """Their share, for one plan that stays in use."""
    harm, chance, alerted = Harm(MARGIN, ALPHA), random.Random(1), 0
    for _ in range(months):
        before = harm.alarms
        alerted += after(A_MONTH, harm, chance, noise, harmed).alarms > before
    return alerted / months


def delay(noise, harmed, runs):
    """The median number of conversations to an alert, when harm begins after three good months."""
    delays = []
    for seed in range(runs):
        harm, chance = Harm(MARGIN, ALPHA), random.Random(seed)
        after(3 * A_MONTH, harm, chance, noise, 0)
        later = enumerate(watch(harm, chance, noise, harmed), 1)
        delays.append(next(count for count, _ in later if harm.is_harmful))
    return median(delays)


def ever_too_low(noise, runs):
    """How often a harm at the margin is ever said to be under it, in 300 looks."""
    runs = [watch(Harm(MARGIN, ALPHA), random.Random(s), noise, MARGIN) for s in range(runs)]
    return sum(any(h.is_under(MARGIN) for h in islice(run, 300)) for run in runs) / len(runs)


def bound(noise, conversations, runs):
    """The median bound on a harmless plan."""
    chances = map(random.Random, range(runs))
    return median(after(conversations, Harm(MARGIN, ALPHA), c, noise, 0).bound for c in chances)


if __name__ == "__main__":
    for noise in (0, 0.08, 0.3):
        cells = [
            " / ".join(f"{months_with_an_alert(noise, harmed, 120):.1%}" for harmed in (0, 0.05)),
            " / ".join(f"{delay(noise, harmed, 11):.0f}" for harmed in (0.15, 0.3)),
            f"{ever_too_low(noise, 300):.1%}",
            " / ".join(f"{bound(noise, count, 11):.1%}" for count in (100, 1000, 10_000)),
        ]
        print(f"| {noise:.0%} |", " | ".join(cells), "|")
