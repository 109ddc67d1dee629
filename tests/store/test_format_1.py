"""What format 1 stored opens whole."""

import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import pytest
from kit import QUICK

import tracemask
from tracemask._monitor.history import History
from tracemask._values.classes import find_class
from tracemask.studies._saved import saved_result
from tracemask_collector.store import Store

FOLDER = Path(__file__).with_name("format_1")
VERDICTS = {"writer": "live", "critic": "dead"}


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    shutil.unpack_archive(FOLDER / "store.zip", ".tracemask")
    return import_module("shop")


def test_its_traces_replay_and_its_reports_show(shop):
    store = Store(".tracemask")

    saved = [saved_result(row["report"]) for row in store.rows("FROM audits")]
    assert [report.verdicts for report in saved] == [VERDICTS] * 2
    assert all("critic" in report.to_html() for report in saved)
    assert (
        History(store, "shop:answer", lambda: datetime.now(UTC)).resume(None).verdicts == VERDICTS
    )
    assert store.rows("SELECT count(*) > 6 AS many FROM masked_vs_unmasked") == [{"many": True}]

    again = tracemask.audit(shop.answer, budget=0, **QUICK)
    assert (again.verdicts, again.traces, again.left_out, shop.asked) == (VERDICTS, 7, [], [])


def test_its_replays_show_and_their_new_replies_are_used_again(shop, cli):
    replays = cli.json(
        "sql",
        "SELECT DISTINCT baseline_id, replay_id FROM masked_vs_unmasked "
        "WHERE condition = 'writer=null' AND new_model_calls > 0",
    )
    assert replays

    for stored in replays:
        assert "masked: null" in cli("show", stored["replay_id"]).out
        again = tracemask.replay(shop.answer, stored["baseline_id"], {"writer": "null"}, budget=0)
        assert (again.status, again.changed, shop.asked) == ("ok", True, [])


@pytest.mark.parametrize(
    ("name", "fields"), json.loads((FOLDER / "classes.json").read_text()).items()
)
def test_the_adapters_classes_keep_the_names_and_fields_that_recordings_hold(name, fields):
    with suppress(ModuleNotFoundError):  # a class that has moved is still found by its old name
        import_module(name.partition(":")[0])

    assert set(fields.split()) <= find_class(name).__annotations__.keys()
