"""What OTLP and the GenAI conventions ask of an exporter."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import requests
from google.protobuf.any_pb2 import Any
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tracemask._tracing.export import endpoints, over_grpc
from tracemask._tracing.export.attempts import Failed
from tracemask._tracing.export.outbox import Busy, Destination, Outbox
from tracemask_collector.spans import Attribute, Span

PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "big"})
JSON = {"Content-Type": "application/json"}


def span(number, parent=None, kind="step", **fields):
    parent_id = parent and f"{parent:016x}"
    return Span("0a" * 16, f"{number:016x}", parent_id, "s", kind, "call", number, 9, **fields)


@pytest.fixture
def answering(monkeypatch):
    def sender(status, headers, body=b""):
        def send(*_, **__):
            response = requests.Response()
            response.status_code, response._content = status, body
            response.headers.update(headers)
            return response

        monkeypatch.setattr(requests.Session, "send", send)
        return endpoints.sender("http://127.0.0.1:1")

    return sender


@pytest.mark.parametrize(("asked", "seconds"), [("600", 600), (None, 600), ("soon", 0), ("nan", 0)])
def test_retry_after_is_read_as_seconds_or_a_date(answering, asked, seconds):
    send = answering(429, {"Retry-After": asked or formatdate(time.time() + 600, usegmt=True)})
    with pytest.raises(Busy) as raised:
        send(endpoints.encoded([span(1)], {}))
    assert raised.value.seconds == pytest.approx(seconds, rel=0.2)


@pytest.mark.parametrize(("seconds", "outcome"), [(600, (1, 0, 1)), (0.05, (2, 1, 0))])
def test_neither_a_flush_nor_the_exit_sends_before_the_receiver_is_ready(seconds, outcome):
    attempts = []

    def send(_):
        attempts.append(time.monotonic())
        if len(attempts) == 1:
            raise Busy("busy", seconds)

    outbox = Outbox(Destination(list, send, 30))
    outbox.put([span(1)])
    outbox.flush()
    outbox.flush()
    outbox.close()
    assert (len(attempts), outbox.counts.exported, outbox.counts.dropped) == outcome
    assert all(later - attempts[0] >= seconds for later in attempts[1:])


@pytest.mark.parametrize(
    ("headers", "body", "lost"),
    [
        ({}, PARTIAL.SerializeToString(), 1),
        (JSON, b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "big"}}', 1),
        (JSON, b'{"partialSuccess": {"errorMessage": "only a warning"}}', 0),
        (JSON, b"null", 0),
        ({}, b"OK", 0),
    ],
)
def test_rejected_spans_count_as_lost(answering, caplog, headers, body, lost):
    send = answering(200, headers, body)
    outbox = Outbox(Destination(lambda spans: endpoints.encoded(spans, {}), send, 30))
    outbox.put([span(1), span(2, 1), span(3, 1)])
    outbox.close()
    assert (outbox.counts.exported, outbox.counts.dropped) == (3 - lost, lost)
    assert ("rejected some spans (big)" in caplog.text) == bool(lost)


def test_grpc_gives_its_losses_and_its_delay():
    with pytest.raises(Failed) as raised:
        over_grpc._Stub(
            SimpleNamespace(Export=lambda request: PARTIAL), "there", None, b""
        ).Export()
    assert raised.value.rejected == 1
    info, detail = RetryInfo(retry_delay={"seconds": 7}), Any()
    detail.Pack(info)
    status = Status(details=[detail]).SerializeToString()
    assert over_grpc._retry_delay({"grpc-status-details-bin": status}) == 7
    assert over_grpc._retry_delay({"google.rpc.retryinfo-bin": info.SerializeToString()}) == 7
    assert over_grpc._retry_delay({}) is None


def test_spans_name_their_provider_and_their_kind_of_error():
    spans = [
        span(1, None, "agent", error="KeyError: 'private'"),
        span(2, 1, error="stopped, as the money ran out"),
        span(3, 2, "model", error="HTTP 429", attributes={Attribute.HOST: "api.groq.com"}),
    ]
    [received] = ExportTraceServiceRequest.FromString(endpoints.encoded(spans, {})).resource_spans
    pairs = (each.attributes for each in received.scope_spans[0].spans)
    sent = [{pair.key: pair.value.string_value for pair in each} for each in pairs]
    assert [(each.get(Attribute.PROVIDER), each["error.type"]) for each in sent] == [
        ("groq", "KeyError"),
        (None, "_OTHER"),
        ("groq", "429"),
    ]
