"""The whole search on a simulated app. benchmarks/trim_errors.py has the full table."""

import random
import runpy

import pytest
from kit import ROOT

from tracemask._apps.workers import Workers
from tracemask._compare.agreement.panel import Panel
from tracemask._compare.agreement.statements import Answer
from tracemask._trim.bench import Bench, Run
from tracemask._trim.cuts import Cut
from tracemask._trim.search import Search


@pytest.fixture(scope="module")
def share():
    return runpy.run_path(ROOT / "benchmarks" / "trim_errors.py")["share"]


@pytest.mark.parametrize("is_before", [True, False])
def test_a_harm_at_the_margin_is_seldom_confirmed(share, is_before):
    assert share(20, 200, 0.1, 0.08, is_before=is_before, is_fixed=False) <= 0.05


def test_a_harmless_cut_mostly_is(share):
    assert share(20, 300, 0, 0.08, is_before=False, is_fixed=True) >= 0.8


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_that_harms_by_chance_takes_no_other_with_it(seed):
    chance = random.Random(seed)
    weak, *harmless = (Cut("model", name, ()) for name in "abcde")

    def answer(input, slips):
        wrong = 1000 * chance.randint(1, 9) * (chance.random() < slips)
        return Answer({"": f"The refund takes {input + wrong} days."})

    def run(cuts, input, _sample):
        return Run(answer(input, 0.3 if weak in cuts else 0.02), is_sampled=True)

    panel = Panel({n: (answer(n, 0.02), answer(n, 0.02)) for n in range(100)})
    search = Search(Bench(panel, run, Workers(1)), range(60))
    for cut in (weak, *harmless):
        search.admit([[cut]])
    search.settle()
    assert search.cuts == tuple(harmless)
