"""How often `trim` passes a harmful cut or a harmless one: python benchmarks/trim_errors.py [RUNS]

The senses, the search and the confirmation are the real ones. Only the app is simulated: its answer
holds one number, which it gets wrong on a share `noise` of its runs. One cut harms a share `harm`
of the answers, among three that do nothing. Noise `before` the cut comes from a call that the
variant is served, so that it shares the recording's slips. Noise `after` is drawn anew. The harm
falls on fixed inputs, as a missing document does, or on any run, as a weaker model's does.
"""

import random
import sys
from functools import cache
from itertools import product

from tracemask._apps.workers import Workers
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.statements import Answer
from tracemask._trim.bench import Bench, Run
from tracemask._trim.cuts import Cut
from tracemask._trim.search import Search, split

MARGIN, ALPHA = 0.1, 0.05
HARMS = (0, 0.05, 0.1, 0.2)
NOISES = (0, 0.02, 0.08, 0.2)
SIZES = (50, 75, 100, 150, 200, 250, 300, 400, 600, 800)


@cache
def saying(number, _is_second):
    """The panel takes an answer that is its own second for one that has none."""
    return Answer({"": f"The refund takes {number} days."})


def passes(seed, inputs, harm, noise, *, is_before, is_fixed):
    """Whether the plan is confirmed with the suspect cut in it."""
    chance = random.Random(seed)
    cuts = [Cut("section", name, ()) for name in "abcd"]
    suspect = chance.choice(cuts)

    @cache
    def happens(rate, *_what):
        return chance.random() < rate

    def answer(input, slipped, harmed=False, is_second=False):
        return saying(
            100 + input + 1000 * slipped * chance.randint(1, 3) + 5000 * harmed, is_second
        )

    recorded = [answer(n, happens(noise, "recorded", n)) for n in range(inputs)]
    pairs = {
        n: (recorded[n], answer(n, happens(noise, "second", n), is_second=True))
        for n in range(inputs)
    }

    def run(made, input, sample):
        draw = frozenset(made), input, sample
        if suspect in made and happens(harm, "harm", input if is_fixed else draw):
            return Run(answer(input, False, True), is_sampled=True)
        if is_before and made:
            return Run(recorded[input], is_sampled=True)
        return Run(answer(input, happens(noise, "variant", draw)), is_sampled=True)

    searched, unseen = split(range(inputs), [], MARGIN, ALPHA)
    search = Search(Bench(Panel(pairs), run, Workers(1)), searched)
    search.admit([[cut] for cut in cuts])
    search.settle()
    if suspect not in search.cuts:
        return False
    look = search.confirm(unseen, MARGIN, ALPHA)
    return look.agreement.verdict == "same" and suspect in look.cuts


def share(runs, *arguments, **keywords):
    return sum(passes(seed, *arguments, **keywords) for seed in range(runs)) / runs


def main(runs):
    print(f"Share of {runs} runs in which the cut is confirmed, at 300 inputs")
    print("noise | harm 0 | " + " | ".join(f"{h:.0%} fixed, any" for h in HARMS[1:]))
    for noise, is_before in product(NOISES, (True, False)):
        if noise or is_before:
            cells = (
                ", ".join(
                    f"{share(runs, 300, harm, noise, is_before=is_before, is_fixed=is_fixed):.1%}"
                    for is_fixed in (True, False)[: 1 + bool(harm)]
                )
                for harm in HARMS
            )
            print(
                f"{noise:.0%} {'before' if is_before else 'after'}",
                *cells,
                sep=" | ",
                flush=True,
            )
    for noise in NOISES:
        enough = (
            n for n in SIZES if share(runs, n, 0, noise, is_before=False, is_fixed=True) >= 0.8
        )
        print(
            f"Inputs for a harmless cut to pass 80%, at {noise:.0%} noise:",
            next(enough, None),
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
