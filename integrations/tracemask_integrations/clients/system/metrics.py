"""Seams for the metrics clients, which keep a replay's measurements out of the app's metrics.

Measurements are dropped, and not compared: times and sizes differ in every run. It is the reading
of the app's code that keeps a step whose output is measured.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from tracemask.adapter import Seam, is_replaying


def _drop_in_replay(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return None if is_replaying() else wrapped(*args, **kwargs)


class _Series:
    """A labelled Prometheus series that is not registered until it is used outside a replay."""

    def __init__(self, parent: Any, register: Callable[[], Any]) -> None:
        self._register = register
        self._detached = copy(parent)
        self._detached._labelvalues = parent._labelnames

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as when it is copied, and has no attributes yet
            raise AttributeError(name)
        return getattr(self._detached if is_replaying() else self._register(), name)


def _labels(wrapped: Any, metric: Any, args: Any, kwargs: Any) -> Any:
    register = partial(wrapped, *args, **kwargs)
    return _Series(metric, register) if is_replaying() else register()


def _dropped(module: str, targets: str) -> list[Seam]:
    return [
        Seam(module, target, wrapper=_drop_in_replay, always=True) for target in targets.split()
    ]


SEAMS = [
    Seam("prometheus_client.metrics", "MetricWrapperBase.labels", wrapper=_labels, always=True),
    *_dropped(
        "prometheus_client.metrics",
        """Counter.inc Gauge.inc Gauge.dec Gauge.set Summary.observe Histogram.observe Info.info
        Counter.reset Gauge.set_function Enum.state
        MetricWrapperBase.remove MetricWrapperBase.clear""",
    ),
    *_dropped("prometheus_client.exposition", "_use_gateway"),
    *_dropped(
        "opentelemetry.sdk.metrics._internal.measurement_consumer",
        "SynchronousMeasurementConsumer.consume_measurement",
    ),
    *_dropped("statsd.client.base", "StatsClientBase._send_stat"),
    *_dropped(
        "datadog.dogstatsd.base", "DogStatsd._report DogStatsd.event DogStatsd.service_check"
    ),
    *_dropped("datadog.dogstatsd.aggregator", "Aggregator.add_metric"),
    *_dropped("datadog.dogstatsd.max_sample_metric_context", "MaxSampleMetricContexts.sample"),
    *_dropped("datadog.threadstats.metrics", "MetricsAggregator.add_point"),
]
