"""Small, seeded runs of benchmarks/receipts.py and benchmarks/drift.py."""

import runpy
from types import SimpleNamespace

import pytest
from kit import ROOT

from tracemask._monitor.savings import FEWEST, Spent, interval

receipts, drift = (
    SimpleNamespace(**runpy.run_path(ROOT / "benchmarks" / name))
    for name in ("receipts.py", "drift.py")
)


@pytest.mark.parametrize("app", ["Even", "Lognormal, sigma 1", "Chats that grow"])
def test_the_smallest_receipt_covers_the_true_saving(app):
    assert receipts.coverage(app, (FEWEST, FEWEST), 400)[0] >= 0.95


def test_too_few_conversations_get_no_interval_however_many_their_runs():
    assert interval([Spent(9, 1000)] * (FEWEST - 1), [Spent(5, 1000)] * 500) is None


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_harmless_plan_is_quiet_and_a_late_harm_is_found(noise):
    assert drift.months_with_an_alert(noise, 0, 12) == 0
    assert drift.delay(noise, 0.3, 3) < 400


def test_the_bound_tightens_and_holds_at_every_look():
    assert drift.bound(0, 2000, 1) < 0.01 < drift.bound(0, 100, 1) < 0.1
    assert drift.ever_too_low(0.08, 60) <= 0.05
