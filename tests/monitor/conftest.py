import logging
from datetime import UTC, datetime, timedelta

import pytest
from kit import QUICK

import tracemask
from tracemask._apps.calling import App
from tracemask._audit.settings import AuditSettings
from tracemask._monitor.monitor import Monitor
from tracemask._monitor.settings import MonitorSettings
from tracemask._replay.api import open_store


class Site:
    """An app in production, with a clock that the test moves."""

    def __init__(self):
        self.now = datetime.now(UTC)
        self._asked = 0

    def wait(self, **time):
        self.now += timedelta(**time)

    def serve(self, app, inputs=6, version="1"):
        """Record traces as if `version` had served them just now."""
        if isinstance(inputs, int):
            self._asked += inputs
            inputs = [f"question {n}" for n in range(self._asked - inputs, self._asked)]
        traces = tracemask.record(app, inputs)
        with open_store(None).connect(write=True) as database:
            database.execute(
                """
                UPDATE spans SET
                    attributes = json_merge_patch(
                        attributes, json_object('service.version', $version::VARCHAR)),
                    start_ns = $now + list_position($traces, trace_id),
                    end_ns = $now + list_position($traces, trace_id) + end_ns - start_ns
                WHERE role = 'root' AND list_contains($traces, trace_id)
                """,
                {"version": version, "traces": traces, "now": int(self.now.timestamp() * 1e9)},
            )
        self.wait(seconds=1)
        return traces

    def monitor(self, app, version="1", *, webhook=None, keep=(), replay=None, **settings):
        auditing = AuditSettings(**replay or {}, **QUICK, keep=keep)
        settings = MonitorSettings(version, **settings)
        return Monitor(App(app), open_store(None), auditing, settings, webhook, lambda: self.now)


@pytest.fixture
def site(caplog):
    caplog.set_level(logging.INFO, "tracemask.monitor")
    return Site()
