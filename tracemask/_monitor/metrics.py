"""The monitor's state, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tracemask._monitor.monitor import Monitor, Status
from tracemask._monitor.results import AlertKind, Evidence, Receipt
from tracemask._report.results import Verdict


class Metrics(Collector):
    """A Prometheus collector of the monitor's state.

    A scrape reads the status that the last round left, and never waits for the store.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._labels = {"app": monitor.app.name, "version": monitor.settings.version or ""}

    def collect(self) -> Iterator[Metric]:
        if status := self._monitor.status:
            yield from self._about_the_monitor(status)
            yield from self._about_the_app(status)

    def _about_the_monitor(self, status: Status) -> Iterator[Metric]:
        yield self._gauge(
            "last_round_timestamp_seconds", "When a round last ended.", status.checked.timestamp()
        )
        yield self._gauge("calls_left", "Model calls left of the hour's budget.", status.calls_left)
        yield self._gauge("window_traces", "This version's traces in the window.", status.traces)
        yield self._gauge("skipped_traces", "Other versions' traces in the window.", status.skipped)
        alerts = CounterMetricFamily("tracemask_alerts", "Alerts raised.")
        for kind in get_args(AlertKind):
            self._add(alerts, status.alerts.get(kind, 0), {"kind": kind}, suffix="_total")
        yield alerts

    def _about_the_app(self, status: Status) -> Iterator[Metric]:
        if (round := status.round) is None:
            return
        yield self._gauge("audit_valid", "0 if the last audit was invalid.", not round.problems)
        if round.share:
            yield self._gauge(
                "dead_cost_ratio", "The share of cost spent on dead components.", round.share.value
            )
        verdicts = GaugeMetricFamily("tracemask_verdict", "1 for each component's verdict.")
        for name, held in round.verdicts.items():
            for verdict in get_args(Verdict):
                self._add(verdicts, verdict == held, {"component": name, "verdict": verdict})
        yield verdicts
        if round.receipt:
            yield from self._about_the_receipt(round.receipt)
        if round.evidence:
            yield from self._about_the_plan(round.evidence)

    def _about_the_receipt(self, receipt: Receipt) -> Iterator[Metric]:
        labels = {"plan": receipt.plan or ""}
        billed = GaugeMetricFamily("tracemask_billed_dollars_per_run", "By the providers' usage.")
        for name, side in (("before", receipt.before), ("after", receipt.after)):
            if side.dollars is not None:
                self._add(billed, side.dollars, {**labels, "side": name})
        yield billed
        saving = GaugeMetricFamily("tracemask_saving_ratio", "The share of the bill that is saved.")
        low, high = receipt.interval or (None, None)
        figures = {"billed": receipt.saving, "low": low, "high": high, "promised": receipt.promised}
        for name, value in figures.items():
            if value is not None:
                self._add(saving, value, {**labels, "figure": name})
        yield saving

    def _about_the_plan(self, evidence: Evidence) -> Iterator[Metric]:
        gauge = partial(self._gauge, plan=evidence.plan)
        yield gauge("plan_harm_bound_ratio", "The share harmed is under this.", evidence.bound)
        yield gauge("plan_conversations", "Those that the bound rests on.", evidence.conversations)
        yield gauge("plan_harmful", "1 if the plan is harming answers.", evidence.is_harmful)

    def _gauge(self, name: str, documentation: str, value: float, **labels: str) -> Metric:
        gauge = GaugeMetricFamily(f"tracemask_{name}", documentation)
        self._add(gauge, value, labels)
        return gauge

    def _add(
        self, family: Metric, value: float, labels: Mapping[str, str], suffix: str = ""
    ) -> None:
        family.add_sample(family.name + suffix, {**self._labels, **labels}, float(value))
