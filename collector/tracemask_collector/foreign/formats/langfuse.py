"""The reader of Langfuse's traces and observations, from downloads, API replies and tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracemask_collector.foreign import content, usage_details
from tracemask_collector.foreign.formats.records import Exported, Record, as_attributes
from tracemask_collector.foreign.vocabularies import LANGFUSE_KIND
from tracemask_collector.spans import Attribute


def is_observation(record: Record) -> bool:
    return all(name in record for name in ("id", "traceId", "type", "startTime"))


def is_trace(record: Record) -> bool:
    if "observations" in record:
        return "trace" in record or "timestamp" in record
    return all(name in record for name in ("id", "timestamp", "name", "input"))


def observation_spans(observation: Record) -> Iterator[Exported]:
    yield _span(observation, observation.required("traceId"))


def trace_spans(record: Record) -> Iterator[Exported]:
    """Yield a span for each observation of a trace, and a root for them if none can serve.

    A trace has an input of its own, and may have any number of outermost observations.
    """
    trace = record.part("trace") if "trace" in record else record
    trace_id = trace.required("id")
    spans = [
        _span(each, trace_id)
        for each in record.parts("observations") or trace.parts("observations")
    ]
    tops = [span for span in spans if span.parent_id is None]
    own = _content(trace)
    is_whole = len(tops) == 1 and all(tops[0].attributes.get(key) == own[key] for key in own)
    if not is_whole:
        start = min([trace.time("timestamp"), *(span.start_ns for span in spans)])
        end = max([start, *(span.end_ns for span in spans)])
        name = trace.text("name") or "trace"
        root = Exported(trace_id, f"trace {trace_id}", None, name, start, end, own)
        root.attributes[LANGFUSE_KIND] = "span"
        for top in tops:
            top.parent_id = root.span_id
        spans.append(root)
        tops = [root]
    tops[0].attributes[Attribute.CONVERSATION] = trace.text("sessionId")
    yield from spans


def _span(observation: Record, trace_id: str) -> Exported:
    kind = observation.required("type").lower()
    is_model = kind in ("generation", "embedding")
    metadata = observation.part("metadata")
    attributes = {
        LANGFUSE_KIND: kind,
        "langfuse.observation.metadata": metadata.fields or None,
        **_content(observation, is_model=is_model),
    }
    if is_model:
        attributes["gen_ai.request.model"] = observation.text("model", "providedModelName")
        attributes[Attribute.PROVIDER] = metadata.text("ls_provider")
        attributes |= _tokens(observation)
    start = observation.time("startTime")
    failed = observation.get("level") == "ERROR"
    return Exported(
        trace_id,
        observation.required("id"),
        observation.text("parentObservationId"),
        observation.text("name") or kind,
        start,
        observation.time("endTime", default=start),
        attributes,
        (observation.text("statusMessage") or "") if failed else None,
        resource=metadata.part("resourceAttributes").fields,
    )


def _content(record: Record, *, is_model: bool = False) -> dict[str, Any]:
    # A download holds JSON as text, and a trace's as the JSON of that text.
    given, returned = (content.parsed(content.parsed(record.get(s))) for s in ("input", "output"))
    return {
        **as_attributes("input", content.lone_argument(given), is_model=is_model),
        **as_attributes("output", returned, is_model=is_model),
    }


def _tokens(observation: Record) -> dict[str, Any]:
    details = observation.part("usageDetails")
    if not details.fields:
        usage = observation.part("usage")
        if usage.get("unit") not in (None, "TOKENS"):
            return {}
        details = Record(
            {
                "input": usage.get("input") or observation.get("inputUsage", "promptTokens"),
                "output": usage.get("output") or observation.get("outputUsage", "completionTokens"),
            }
        )
    return usage_details.from_langfuse(details.counts())
