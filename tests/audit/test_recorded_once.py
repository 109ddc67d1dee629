"""An audit or a trim never records an input again if that may repeat a write."""

import threading
import time

import pytest
from kit import QUICK

import tracemask
from tracemask._apps.marks import Marks
from tracemask._replay.api import open_store
from tracemask.adapter import is_replaying
from tracemask_collector.errors import UsageError

ORDERS = ["order 1", "order 2", "order 3"]


class Shop:
    """An app that refunds the orders in `refundable`, and then asks a model."""

    def __init__(self, refundable=ORDERS):
        self.runs, self.refunds, self.day, self.errors = [], [], "2027-01-02", {}
        log = self.refunds.append

        @tracemask.component(side_effects=True)
        def refund(order):
            log(order)

        @tracemask.component(kind="model")
        def ask(prompt):
            return prompt[-7:]

        def app(order):
            if not is_replaying():
                self.runs.append(order)
            if order in refundable:
                refund(order)
            if order in self.errors:
                raise self.errors[order]
            return ask(f"Today is {self.day}. {order}")

        self.app = app

    def audit(self, **options):
        return tracemask.audit(self.app, ORDERS, **QUICK, **options)


def left_out(report):
    [warning] = (each for each in report.warnings if each.startswith("Left out"))
    assert "--record-again" in warning
    return warning


def test_only_the_inputs_that_wrote_nothing_are_recorded_on_the_next_day():
    shop = Shop(refundable=ORDERS[:2])
    tracemask.record(shop.app, ORDERS)
    shop.day = "2027-01-03"
    warning = left_out(shop.audit())
    assert "2 inputs (no. 1-2)" in warning and "(refund)" in warning and "--ignore" in warning
    assert shop.runs == [*ORDERS, "order 3"]
    assert shop.audit(record_again=True).valid
    assert shop.refunds == ORDERS[:2] * 2


def test_a_trim_that_cannot_start_names_the_flag():
    shop = Shop()
    tracemask.record(shop.app, ORDERS)
    shop.day = "2027-01-03"
    with pytest.raises(UsageError, match="--record-again"):
        tracemask.trim(shop.app, ORDERS)
    assert shop.refunds == ORDERS


def test_neither_a_failure_nor_another_temperature_repeats_a_write():
    shop = Shop()
    shop.errors["order 2"] = ValueError()
    tracemask.record(shop.app, ORDERS)
    shop.errors.clear()
    assert "(no. 2)" in left_out(shop.audit())
    with pytest.raises(UsageError, match="--greedy"):
        shop.audit(greedy=True)
    assert shop.refunds == ORDERS


@pytest.mark.parametrize(
    ("refundable", "cut_short", "is_run_again"),
    [(ORDERS, "order 2", False), (ORDERS, "order 1", False), ([], "order 1", True)],
)
def test_a_run_that_left_no_trace_is_repeated_only_if_the_app_is_known_not_to_write(
    refundable, cut_short, is_run_again
):
    shop = Shop(refundable)
    shop.errors[cut_short] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        tracemask.record(shop.app, ORDERS)
    shop.errors.clear()
    report = shop.audit()
    assert shop.runs.count(cut_short) == 1 + is_run_again
    assert is_run_again or "cut short" in left_out(report)


def test_a_second_command_waits_and_then_uses_the_firsts_traces():
    shop = Shop()
    name = f"{__name__.rpartition('.')[2]}:app"
    second = threading.Thread(target=shop.audit, daemon=True)
    with Marks(open_store(None), name).alone(lambda: None):
        second.start()
        time.sleep(0.2)
        assert not shop.runs
        tracemask.record(shop.app, ORDERS)
    second.join(60)
    assert shop.refunds == ORDERS
