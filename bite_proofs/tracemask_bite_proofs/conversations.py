"""Probes of the seams that see an app set `gen_ai.conversation.id` on a span of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import NoOpTracer, Tracer

from tracemask._replay.settings import ReplaySettings
from tracemask_bite_proofs.bench import Bench, Probe, holds, require
from tracemask_collector.spans import Attribute

_KEY = Attribute.CONVERSATION


def _check(seam: str, tracer: Tracer, bench: Bench) -> None:
    def app(conversation: str) -> None:
        if seam.endswith("start_span"):
            tracer.start_span("turn", attributes={_KEY: conversation})
        elif seam.endswith("set_attributes"):
            tracer.start_span("turn").set_attributes({_KEY: conversation})
        else:
            tracer.start_span("turn").set_attribute(_KEY, conversation)

    root = bench.record(app, "c1", ReplaySettings()).root
    require(root.attributes.get(_KEY) == "c1", "the trace is not marked as a conversation's turn")


def probes() -> Iterator[Probe]:
    with patch.dict(os.environ, OTEL_SDK_DISABLED="false"):
        recording = TracerProvider(ALWAYS_ON, shutdown_on_exit=False).get_tracer("probe")
    for module, tracer, span in (
        ("opentelemetry.sdk.trace", recording, "Span"),
        ("opentelemetry.trace", NoOpTracer(), "NonRecordingSpan"),
    ):
        start = f"{type(tracer).__name__}.start_span"
        for target in (start, f"{span}.set_attribute", f"{span}.set_attributes"):
            seam = f"{module}:{target}"
            # The SDK may set one attribute by way of several.
            seams = [seam, f"{seam}s"] if target.endswith("attribute") else [seam]
            yield holds(f"conversation by {target}", seams, partial(_check, seam, tracer))
