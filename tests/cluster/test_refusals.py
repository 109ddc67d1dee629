"""What ends an audit before any worker is asked."""

import socket
import subprocess
import sys
from pathlib import Path

import distributed
import pytest
from kit import FEW, spans

import tracemask
from tracemask import UsageError
from tracemask._replay.processes import connection
from tracemask._replay.processes.naming import importable_name

APP = """
class Desk:
    def __call__(self, question):
        return question

    def reply(self, question):
        return question

desk = Desk()

def answer(question):
    return question
"""


def test_an_unreachable_scheduler_is_told_before_anything_is_recorded(install, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UsageError, match=f"Cannot reach a Dask scheduler at {address}"):
            tracemask.audit(install(APP), FEW, scheduler=address)
    assert not Path(".tracemask").exists() or not spans()


@pytest.mark.parametrize("address", ["", "no port", "127.0.0.1:port", "127.0.0.1:99999"])
def test_a_malformed_address_is_refused(install, address):
    with pytest.raises(UsageError, match="The scheduler should be like tcp://"):
        tracemask.audit(install(APP), FEW, scheduler=address)


def test_a_cluster_without_workers_is_given_up(install, monkeypatch):
    monkeypatch.setattr(connection, "_WORKERLESS_SECONDS", 0)
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options) as empty,
        pytest.raises(UsageError, match="has had no worker"),
    ):
        tracemask.audit(install(APP), FEW, scheduler=empty.scheduler_address)


def test_a_missing_extra_is_named(install, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)

    with pytest.raises(UsageError, match="pip install distributed cloudpickle"):
        tracemask.audit(install(APP), FEW, scheduler="never used")


def test_an_app_is_named_by_the_module_that_holds_it(install):
    answer = install(APP)
    desk = sys.modules["shop"].desk

    assert [importable_name(app) for app in (answer, desk, desk.reply)] == [
        "shop:answer",
        "shop:desk",
        "shop:desk.reply",
    ]
    with pytest.raises(UsageError, match="not a lambda, a closure or a local variable"):
        importable_name(lambda question: question)


def test_a_script_is_a_target_only_under_its_main_guard():
    imports = (
        "import multiprocessing\nfrom tracemask._replay.processes.naming import importable_name"
    )
    guarded = (
        "if __name__ == '__main__': print(importable_name(answer), importable_name(d := Desk()))"
    )
    Path("script.py").write_text(f"{imports}\n{APP}\n{guarded}\nimportable_name(answer)")

    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert done.stdout.split() == [f"{Path.cwd() / 'script.py'}:{name}" for name in ("answer", "d")]
    assert "would run the whole script again" in done.stderr
