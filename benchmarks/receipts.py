"""How often the receipt's interval covers the true saving: python benchmarks/receipts.py"""

import math
import random
from statistics import median

from tracemask._monitor.savings import Spent, interval

SIZES = [(100, 100), (100, 900), (900, 100), (500, 500)]
"""Conversations in the holdout, and with the plan."""


def scaled(draw):
    """A plan that saves 30% of every conversation."""
    return lambda chance, cut: Spent(draw(chance) * (0.7 if cut else 1), 1), 0.3


def chats(chance, cut):
    """Five turns on average, each dearer than the last. The plan saves 1 a turn, of 6."""
    turns = 1 + int(math.log(1 - chance.random()) / math.log(0.8))
    noise = chance.lognormvariate(-0.125, 0.5)
    return Spent(noise * (turns * (turns + 1) / 2 + (0 if cut else turns)), turns)


def runaways(share):
    """This share of runs costs 20 times as much, and the plan halves only those."""

    def draw(chance, cut):
        size = (10 if cut else 20) if chance.random() < share else 1
        return Spent(size * chance.lognormvariate(0, 0.3), 1)

    return draw, 10 * share / (1 + 19 * share)


APPS = {
    "Even": scaled(lambda chance: chance.uniform(1, 2)),
    "Lognormal, sigma 1": scaled(lambda chance: chance.lognormvariate(0, 1)),
    "Lognormal, sigma 2": scaled(lambda chance: chance.lognormvariate(0, 2)),
    "Pareto, index 1.5": scaled(lambda chance: chance.paretovariate(1.5)),
    "Chats that grow": (chats, 1 / 6),
    "5% run away, and only they are cut": runaways(0.05),
    "1% run away, and only they are cut": runaways(0.01),
}


def coverage(app, sizes, runs):
    """The share of intervals that hold the true saving, and their median width."""
    (draw, truth), chance = APPS[app], random.Random(f"{app} {sizes}")
    found = [
        interval(*([draw(chance, cut) for _ in range(size)] for cut, size in enumerate(sizes)))
        for _ in range(runs)
    ]
    covered = sum(low <= truth <= high for low, high in found)
    return covered / runs, median(high - low for low, high in found)


if __name__ == "__main__":
    print("| Costs |", " | ".join(f"{one} and {other}" for one, other in SIZES), "|")
    for app in APPS:
        cells = (coverage(app, sizes, 1000) for sizes in SIZES)
        print(f"| {app} |", " | ".join(f"{c:.1%} ({100 * w:.0f})" for c, w in cells), "|")
