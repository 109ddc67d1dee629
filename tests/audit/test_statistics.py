"""The error rates, exactly where that is possible. benchmarks/simulation.py has the rest."""

import runpy

import pytest
from kit import ROOT

from tracemask._experiments.statistics import Rule


def test_the_counts_that_the_docs_give():
    rule = Rule()

    assert (rule.enough, rule.inputs_until_live(0, 0, 0)) == (65, 5)
    assert rule.inputs_until_quiet(1, 65) == 54
    assert rule.interval(0, 65) == pytest.approx((0, 1 - 0.05 ** (1 / 65)))


@pytest.mark.parametrize("rule", [Rule(), Rule(0.2, 0.8)])
def test_a_rate_at_the_threshold_is_rarely_cleared_however_long_it_is_watched(rule):
    chances, cleared = {0: 1.0}, 0.0
    for tried in range(1, 400):
        changes = range(min(tried, 100) + 1)
        chances = {
            n: chances.get(n, 0) * (1 - rule.threshold) + chances.get(n - 1, 0) * rule.threshold
            for n in changes
        }
        cleared += sum(chances.pop(n) for n in changes if not rule.inputs_until_quiet(n, tried))

    assert 0.01 < cleared <= 1 - rule.confidence


def test_a_short_simulation():
    share = runpy.run_path(ROOT / "benchmarks" / "simulation.py")["share"]

    assert share("live", 0, 0.5, audits=40) <= 0.05
    assert share("live", 1, 0.3, audits=40) >= 0.95
    assert share("dead", 0, 0, audits=2) == 1


@pytest.mark.parametrize(("changed", "tried"), [(0, 0), (0, 58), (3, 40), (40, 40), (150, 300)])
def test_the_interval_is_clopper_and_pearsons(changed, tried):
    from scipy.stats import beta

    low = beta.ppf(0.05, changed, tried - changed + 1) if changed else 0
    high = beta.ppf(0.95, changed + 1, tried - changed) if changed < tried else 1
    assert Rule().interval(changed, tried) == pytest.approx((low, high), abs=1e-9)
