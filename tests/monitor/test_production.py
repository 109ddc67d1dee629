"""examples/production, run as docs/monitor.md says: four workers, the collector, the monitor."""

import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from kit import ROOT, command, until

from tracemask._replay.api import open_store
from tracemask_bite_proofs import ScriptedModel

EXAMPLE = ROOT / "examples" / "production"
send = runpy.run_path(EXAMPLE / "traffic.py")["send"]


def eventually(find):
    return until(find, lambda: {log: log.read_text() for log in Path().glob("*.log")}, pause=0.5)


@contextmanager
def running(name, line):
    """Yields a function that waits for so many matches of a pattern in what the process prints."""
    log = Path(f"{name}.log")
    with log.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", *line.split()], stdout=file, stderr=file)

    def printed(pattern, times=1):
        def find():
            assert process.poll() is None, log.read_text()
            return re.findall(pattern, log.read_text())[times - 1 :]

        return eventually(find)[0]

    try:
        yield printed
    finally:
        process.terminate()
        process.wait(60)
    assert name != "monitor" or process.returncode == 0


@contextmanager
def serving():
    with running("app", "uvicorn server:api --workers 4 --port 0 --no-access-log") as printed:
        printed("Application startup complete", times=4)
        yield int(printed(r"127.0.0.1:(\d+)"))


def wait_for_traces(count):
    query = "SELECT count(*) AS n FROM spans WHERE role = 'root' AND baseline_id IS NULL"
    eventually(lambda: open_store(None).rows(query) == [{"n": count}])


def deploy():
    app = Path("app.py")
    app.write_text(app.read_text().replace('"1.0"', '"1.1"').replace("Be {tone}. ", ""))


@pytest.mark.slow
def test_no_alert_over_10000_steady_traces_and_one_when_a_deploy_leaves_a_step_unread(monkeypatch):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    with (
        ScriptedModel() as webhook,
        running("collector", "tracemask serve --port 0 --grpc-port 0") as collector,
    ):
        monkeypatch.setenv("TRACEMASK_ENDPOINT", collector(r"http://127.0.0.1:\d+"))
        monkeypatch.setenv("TRACEMASK_WEBHOOK", f"{webhook.address}/alerts")
        with serving() as port:
            sent = 0
            for total in (100, 2000, 10_000):
                send(port, total - sent, seed=total)
                wait_for_traces(sent := total)
                round = command("monitor", "app.py:answer", "--once")
                assert (round.returncode, "ALERT" in round.stderr) == (0, False), round.stderr
        assert round.stderr.endswith("; 4 live; dead: tag_topic.\n")
        assert webhook.requests == []

        deploy()
        line = "tracemask monitor app.py:answer --every 3s --metrics-port 0"
        with serving() as port, running("monitor", line) as monitor:
            monitor("nothing to audit in the window. Skipped 10,000 traces of version 1.0")
            send(port, 100)
            monitor("ALERT app:answer 1.1: pick_tone was live in 1.0 and is now dead")
            address = monitor(r"http://\S+/metrics")
            dead = r'tracemask_verdict{.*"pick_tone",verdict="dead",version="1.1"} 1'
            eventually(lambda: re.search(dead, httpx.get(address).text))

    verdict, share = (request.body for request in webhook.requests)
    assert (verdict["component"], verdict["before"], verdict["after"]) == (
        "pick_tone",
        "live",
        "dead",
    )
    assert [f"{share[when]:.0%}" for when in ("before", "after")] == ["33%", "67%"]
