"""A step that feeds a metric is kept, and no replay reaches the app's metrics."""

import runpy
import socket
from pathlib import Path
from textwrap import dedent, indent

import pytest
from kit import audited, recorded

from tracemask import component

APP = """\
import logging, time
from types import SimpleNamespace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from tracemask import component

registry, reader = CollectorRegistry(), InMemoryMetricReader()
TOPICS = Counter("topics", "", ["topic"], registry=registry)
CALLS = Counter("calls", "", registry=registry)
SECONDS = Histogram("seconds", "", registry=registry)
held = SimpleNamespace(size=Gauge("size", "", ["step"], registry=registry))
meter = MeterProvider([reader], shutdown_on_exit=False).get_meter("shop")

@component(kind="model")
def llm(prompt):
    return f"A reply to {{prompt}}"

@component
def step(q):
{body}

def app(q):
{use}
    return q
"""


def audit_of(use="step(q)", body="return llm(q)"):
    parts = {"use": use, "body": body}
    text = APP.format(**{name: indent(dedent(code), "    ") for name, code in parts.items()})
    Path("shop.py").write_text(text)
    shop = runpy.run_path(str(Path("shop.py").resolve()))
    return audited(shop["app"]), shop


@pytest.mark.parametrize(
    "app",
    [
        {"use": "series = held.size.labels('a')\nseries.set(len(step(q) or ''))"},
        {"use": "if '3' in (step(q) or ''):\n    CALLS.inc()"},
        {"body": "reply = llm(q)\nTOPICS.labels(reply).inc()\nreturn reply"},
    ],
    ids=["a value", "whether it counts", "its own metric"],
)
def test_a_step_that_feeds_a_metric_is_held(app):
    report, _ = audit_of(**app)
    assert "is_measured" in [each.code for each in report["step"].objections]
    assert "step" not in report.removable


def test_the_apps_metrics_hold_only_what_was_recorded():
    report, shop = audit_of("""\
        topic = str(step(q))
        TOPICS.labels(topic).inc()
        meter.create_counter("topics").add(1, {"topic": topic})""")
    assert report.valid and "step" not in report.removable
    counted = [s for s in shop["TOPICS"].collect()[0].samples if s.name == "topics_total"]
    [scope] = shop["reader"].get_metrics_data().resource_metrics[0].scope_metrics
    added = {(p.attributes["topic"], p.value) for p in scope.metrics[0].data.data_points}
    assert {(each.labels["topic"], each.value) for each in counted} == added
    assert all(topic.startswith("A reply") and value == 1 for topic, value in added)


def test_a_step_that_is_only_counted_timed_and_logged_is_removable():
    report, _ = audit_of(
        use="CALLS.inc()\nwith SECONDS.time():\n    logging.debug(step(q))",
        body="""\
        start = time.time()
        reply = llm(q)
        TOPICS.labels("step").inc()
        SECONDS.observe(time.time() - start)
        return reply""",
    )
    assert report.removable == ["step"]


@pytest.mark.parametrize(
    ("module", "client", "method"),
    [("statsd", "StatsClient", "incr"), ("datadog", "DogStatsd", "increment")],
)
def test_a_replay_sends_nothing_to_statsd(module, client, method):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        statsd = getattr(pytest.importorskip(module), client)(*server.getsockname())
        step = component("step")(str.upper)
        replay = recorded(lambda q: getattr(statsd, method)(f"topic.{step(q)}") and None)
        assert replay("step").status == "ok"
        server.setblocking(False)
        assert server.recv(999).startswith(b"topic.QUESTION")
        with pytest.raises(BlockingIOError):
            server.recv(999)
