"""The whole search on a simulated app. benchmarks/trim_errors.py has the full table."""

import runpy

import pytest
from kit import ROOT


@pytest.fixture(scope="module")
def share():
    return runpy.run_path(ROOT / "benchmarks" / "trim_errors.py")["share"]


@pytest.mark.parametrize("is_before", [True, False])
def test_a_harm_at_the_margin_is_seldom_confirmed(share, is_before):
    assert share(20, 200, 0.1, 0.08, is_before=is_before, is_fixed=False) <= 0.05


def test_a_harmless_cut_mostly_is(share):
    assert share(20, 300, 0, 0.08, is_before=False, is_fixed=True) >= 0.8
