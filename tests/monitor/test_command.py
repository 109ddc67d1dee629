import os
import shutil
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from kit import ROOT, command

from tracemask import UsageError
from tracemask._cli import monitoring
from tracemask._cli.commands import app_for
from tracemask._monitor.monitor import Monitor
from tracemask_collector.store import Store


@pytest.fixture(autouse=True)
def example():
    shutil.copy(ROOT / "examples" / "production" / "app.py", "app.py")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window 24", "--window takes a number and one of s, m, h, d"),
        ("--every 0s", "--every takes a number"),
        ("--window 5m", "--idle must be shorter than --window"),
        ("--window 99999w", "ten years at most"),
        ("--share-step 5", "--share-step is a share"),
        ("--webhook example.com/hook", "The webhook should be an address like"),
        ("--webhook http://localhost:port", "The webhook should be an address like"),
        ("--metrics-file nowhere/metrics.prom", "there is no folder nowhere"),
    ],
)
def test_bad_options_are_refused_before_the_app_is_loaded(options, message):
    with pytest.raises(UsageError, match=message):
        app_for(["monitor"])(["monitor", "missing.py:answer", "--once", *options.split()])


def test_a_metrics_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("monitor", "app.py:answer", "--metrics-port", taken.getsockname()[1])

    assert done.returncode == 2
    assert done.stderr.startswith("tracemask: Cannot serve metrics on 127.0.0.1:")


def test_once_on_an_empty_store_writes_the_metrics_file():
    done = command("monitor", "app.py:answer", "--once", "--metrics-file", "monitor.prom")

    assert (done.returncode, done.stdout) == (0, "")
    assert "app:answer 1.0: nothing to audit in the window." in done.stderr
    assert done.stderr.endswith("`tracemask.instrument()`.\n")
    metrics = Path("monitor.prom").read_text()
    assert 'tracemask_calls_left{app="app:answer",version="1.0"} 100.0' in metrics


@pytest.mark.parametrize(("option", "code"), [("--every=1h", 0), ("--once", 130)])
@pytest.mark.parametrize("rows", ["range(10e10::BIGINT)", "range(1000000), range(1000000) other"])
def test_sigterm_ends_a_long_query_and_the_round_is_refunded(cli, monkeypatch, rows, option, code):
    def run_round(monitor):
        with monitor._history.allowance(100), monitor._store.connect() as database:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGTERM]).start()
            database.execute(f"SELECT sum(hash(*COLUMNS(*))) FROM {rows}").fetchall()

    monkeypatch.setattr(Monitor, "run_round", run_round)
    monkeypatch.setattr(monitoring, "_log_to_standard_error", lambda: None)
    Path("idle.py").write_text("def answer(question): return question")
    cli("monitor idle.py:answer", option, code=code)
    assert Store(".tracemask").rows("SELECT calls FROM monitor_spending") == [{"calls": 0}]


def test_a_sigterm_that_the_app_swallows_still_stops_the_monitor(cli, monkeypatch):
    def run_round(_):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Monitor, "run_round", run_round)
    monkeypatch.setattr(monitoring, "_log_to_standard_error", lambda: None)
    monkeypatch.setattr(monitoring.time, "sleep", lambda _: pytest.fail("It went on."))
    Path("idle.py").write_text("def answer(question): return question")
    cli("monitor idle.py:answer")
