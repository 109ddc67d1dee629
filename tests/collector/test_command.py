"""`tracemask serve` as a process."""

import gzip
import itertools
import re
import resource
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from kit import collecting, command, spans, until

import tracemask
from tracemask import UsageError
from tracemask._cli import serving
from tracemask_collector import otlp
from tracemask_collector.spans import Span

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It uses /proc and prlimit.")


@contextmanager
def running(*arguments):
    headers = {"content-type": "application/x-protobuf"}
    with (
        collecting(*arguments) as (process, url),
        httpx.Client(base_url=url, headers=headers, timeout=60) as client,
    ):
        yield process, client


def send(client, number, text="hi"):
    ids = f"{number:032x}", f"{number:016x}"
    span = Span(*ids, None, "sent", "step", "root", 1, input=f'"{text}"')
    return client.post("/v1/traces", content=otlp.encode([span], {})).status_code


def test_commands_work_while_it_ingests_and_what_it_acknowledged_survives_a_kill():
    tracemask.audit(lambda text: tracemask.component("draft")(str.upper)(text), ["tea"])
    acknowledged, asked_to_hurry = [], threading.Event()

    def keep_sending():
        with suppress(httpx.TransportError):
            for number in itertools.count(1):
                if send(client, number) == 200:
                    acknowledged.append(f"{number:032x}")
                asked_to_hurry.wait(0.05)

    with running() as (collector, client):
        sender = threading.Thread(target=keep_sending)
        sender.start()
        report = command("report")
        until(lambda: len(acknowledged) > 1)
        asked_to_hurry.set()
        assert send(client, 10**9) == 200
        collector.kill()
        sender.join()
    assert (report.returncode, "draft" in report.stdout) == (0, True)
    stored = [span.trace_id for span in spans("name = 'sent'")]
    assert len(stored) == len(set(stored))
    assert {*acknowledged, f"{10**9:032x}"} <= set(stored)


def test_it_redacts_outlasts_a_gzip_bomb_and_a_failing_disk_and_stops_when_asked():
    Path("rules.py").write_text("def hide(text): return text.replace('Ann', 'someone')")
    with running("--redact", r"\d{4}", "--redact", "rules.py:hide") as (collector, client):
        bomb = gzip.compress(bytes(2**24)) * 256
        reply = client.post("/v1/traces", content=bomb, headers={"content-encoding": "gzip"})
        assert reply.status_code == 413
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{collector.pid}/status").read_text())
        assert int(peak[1]) < 2**20  # KiB; the request would take four times that

        assert send(client, 1, "Ann has 1234") == 200
        assert [span.input for span in spans()] == ['"someone has [redacted]"']

        # From here the database cannot be written, and a spool file only if it is small.
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(collector.pid, resource.RLIMIT_FSIZE, (400, limits[1]))
        assert (send(client, 2), send(client, 3, "x" * 300)) == (200, 503)
        assert "will be tried again" in collector.stderr.readline()
        resource.prlimit(collector.pid, resource.RLIMIT_FSIZE, limits)
        assert send(client, 3, "x" * 300) == 200
        until(lambda: not client.get("/health").json()["backlog_bytes"])
        assert not list(Path(".tracemask/spool").glob("*.otlp"))
        collector.terminate()
        assert (collector.wait(60), collector.stderr.read()) == (0, "")
    assert len(spans()) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_age": "30"}, "--max-age takes a number and one of s, m, h, d, w"),
        ({"max_age": "0d"}, "--max-age takes"),
        ({"max_age": "6M"}, "--max-age takes"),  # months, perhaps: not to be read as minutes
        ({"max_size": "10 apples"}, "--max-size takes"),
        ({"max_request": "2GB"}, "1GiB at most"),
        ({"redact": ["("]}, "not a regular expression"),
        ({"redact": ["no_such_rules:hide"]}, "no_such_rules does not import"),
    ],
)
def test_a_bad_option_is_told_in_a_sentence(options, message):
    with pytest.raises(UsageError, match=message):
        serving.serve(port=0, grpc_port=0, **options)
