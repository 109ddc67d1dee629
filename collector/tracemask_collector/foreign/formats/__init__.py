"""Readers of exports that are not OTLP. Each module turns one tool's records into spans."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracemask_collector import otlp_json
from tracemask_collector.foreign import content
from tracemask_collector.foreign.formats import (
    dumped_spans,
    jaeger,
    langfuse,
    langsmith,
    litellm,
    span_rows,
)
from tracemask_collector.foreign.formats.records import Exported, Record, letters
from tracemask_collector.texts import nests_deeper

NO_SPANS = (
    "It holds no OTLP spans. Nor is it an export of Langfuse, LangSmith, LiteLLM, Phoenix "
    "or Jaeger."
)

_FORMATS: tuple[tuple[Callable[[Record], bool], Callable[[Record], Iterator[Exported]]], ...] = (
    (jaeger.is_trace, jaeger.spans),
    (litellm.is_call, litellm.spans),
    (langsmith.is_run, langsmith.spans),
    (langfuse.is_observation, langfuse.observation_spans),
    (langfuse.is_trace, langfuse.trace_spans),
    (span_rows.is_span, span_rows.spans),
    (dumped_spans.is_span, dumped_spans.spans),
)
_PAGES = ("data", "runs", "spans", "traces", "post", "patch")  # under which records are listed
_MOST_WRAPPINGS = 4
_OTLP = {"resourcespans", "batches", "resourcemetrics", "resourcelogs"}
_WRAPPERS = ("trace", "result")  # of Tempo's and Jaeger's OTLP


class Reader:
    """The reader of one file's records, which gives an OTLP request for each.

    For a record that cannot be read, it gives a sentence that says where and why.
    """

    def __init__(self) -> None:
        self._halves = langsmith.Halves()
        self._has_spans = False
        self._unknown = 0
        self._first_unknown = ""

    def read(self, place: str, document: Any) -> Iterator[ExportTraceServiceRequest | str]:
        """Read a JSON document or a table's row."""
        for item in _items(document):
            try:
                if (request := self._request(place, item)) is not None:
                    self._has_spans |= bool(request.resource_spans)
                    yield request
            except ValueError as error:
                yield f"{place}: {error}"

    def finish(self) -> Iterator[ExportTraceServiceRequest | str]:
        """Give what had to wait for the end of the file."""
        for place, run in self._halves.rest():
            self._has_spans = True
            try:
                yield f"{place}: {run}" if isinstance(run, str) else _built(langsmith.spans(run))
            except ValueError as error:
                yield f"{place}: {error}"
        if self._unknown and self._has_spans:
            records = "1 record" if self._unknown == 1 else f"{self._unknown:,} records"
            yield f"Left out {records} of no known format. {self._first_unknown}"
        elif self._unknown:
            yield f"{NO_SPANS} {self._first_unknown}"

    def _request(self, place: str, item: Any) -> ExportTraceServiceRequest | None:
        if not isinstance(item, dict):
            return otlp_json.request_from(item, lenient=True)
        record: Record | None = Record(item)
        for matches, spans in _FORMATS:
            if record and matches(record):
                if nests_deeper(item, otlp_json.MAX_NESTING):
                    raise ValueError(otlp_json.TOO_DEEP)
                if spans is langsmith.spans:
                    record = self._halves.joined(record, place)
                return _built(spans(record)) if record else None
        item = next((item[key] for key in _WRAPPERS if isinstance(item.get(key), dict)), item)
        if item and _OTLP.isdisjoint(map(letters, item)):
            self._unknown += 1
            fields = ", ".join(repr(key[:30]) for key in islice(item, 8))
            self._first_unknown = self._first_unknown or f"{place} has the fields {fields}."
        return otlp_json.request_from(item, lenient=True)


def _built(spans: Iterator[Exported]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for span in spans:
        span.add_to(request)
    return request


def _items(document: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the records of a document, from within its lists and pages."""
    if depth and isinstance(document, str):  # a list of what `span.to_json()` returned
        document = content.parsed(document)
    pages = [document]
    if isinstance(document, dict):
        pages = [document.get(key) for key in _PAGES]
    pages = [page for page in pages if isinstance(page, list)]
    if not pages or depth > _MOST_WRAPPINGS or _is_record(document):
        yield document
    else:
        for item in chain(*pages):
            yield from _items(item, depth + 1)


def _is_record(document: Any) -> bool:
    record = Record(document)
    return any(matches(record) for matches, _ in _FORMATS)
