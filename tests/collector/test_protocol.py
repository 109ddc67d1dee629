"""The collector as an OTLP client meets it."""

import errno
import gzip
import itertools
import json
import os
import socket
import zlib
from urllib.parse import urlsplit

import grpc
import pytest
from google.rpc.status_pb2 import Status
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kit import spans, until
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as by_grpc
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as by_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import tracemask
from tracemask import UsageError
from tracemask_collector import otlp
from tracemask_collector.conventions import FIELD_ATTRIBUTES
from tracemask_collector.redaction import Redactor
from tracemask_collector.server.intake import MIB, Limits
from tracemask_collector.spans import Span
from tracemask_collector.spool import Spool
from tracemask_collector.store import Store

JSON = "application/json"
BEARER = {"authorization": "Bearer sesame"}


def span(number=1, trace=1, parent=None, **fields):
    place = ("step", "component") if parent else ("step", "root")
    parent_id = parent and f"{parent:016x}"
    return Span(f"{trace:032x}", f"{number:016x}", parent_id, "app", *place, 1, **fields)


def batch(*some):
    return otlp.encode(some or [span()], {})


def as_json(**fields):
    one = {"traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "EEE19B7EC3C1B174"} | fields
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}).encode()


def test_the_stock_exporters_deliver_by_both_transports_in_each_compression(serve):
    client = serve(token="sesame")
    url = f"{client.url}/v1/traces"
    exporters = [by_http.OTLPSpanExporter(url, headers=BEARER, compression=c) for c in Compression]
    exporters += [
        by_grpc.OTLPSpanExporter(client.rpc, insecure=True, headers=BEARER, compression=each)
        for each in grpc.Compression
    ]
    for exporter in exporters:
        provider = TracerProvider(resource=Resource({"service.version": "7"}))
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracer = provider.get_tracer("test")
        usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}
        with tracer.start_as_current_span("app"), tracer.start_span("chat", attributes=usage) as s:
            s.add_event("retry", {"attempt": 2})
        provider.shutdown()
    roots, calls = spans("parent_id IS NULL"), spans("kind = 'model'")
    assert [root.attributes["service.version"] for root in roots] == ["7"] * len(exporters)
    assert [call.parent_id for call in calls] == [root.span_id for root in roots]
    assert {call.input_tokens for call in calls} == {5}
    assert calls[0].attributes["otel.events"][0]["attributes"] == {"attempt": 2}


def test_what_an_app_sends_can_be_replayed(serve):
    draft = tracemask.component("draft")(str.upper)
    app = tracemask.component("app")(lambda question: draft(question))
    tracemask.instrument(endpoint=serve().url)
    app("tea")
    tracemask.uninstrument()
    [root] = spans("role = 'root'")
    assert tracemask.replay(app, root.trace_id).changed is False
    assert tracemask.replay(app, root.trace_id, {"draft": "null"}).changed


def test_json_with_a_charset_keeps_its_hex_ids_and_is_answered_in_json(serve):
    body = as_json(parentSpanId="EEE19B7EC3C1B173", startTimeUnixNano="15", novel=1)
    reply = serve().post(gzip.compress(body), f"{JSON}; charset=utf-8", content_encoding="gzip")
    assert (reply.status_code, reply.headers["content-type"], reply.json()) == (200, JSON, {})
    assert [(s.trace_id, s.span_id, s.parent_id, s.start_ns) for s in spans()] == [
        ("5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174", "eee19b7ec3c1b173", 15)
    ]


def test_an_empty_request_succeeds(serve):
    client = serve()
    assert (client.post(b"").status_code, client.post(b"{}", JSON).status_code) == (200, 200)
    assert client.code(b"") == "OK"
    assert Store(".tracemask").is_empty()


def test_late_and_resent_spans_join_their_trace_once(serve):
    client = serve()
    client.post(batch(span(3, parent=2), span(3, parent=2)))
    assert len(spans()) == 1
    client.code(batch(span(1), span(3, parent=2), span(3, trace=2, parent=2)))
    client.post(gzip.compress(batch(span(2, parent=1))) * 2, content_encoding="gzip")
    assert Store(".tracemask").rows("SELECT spans FROM traces") == [{"spans": 3}]
    assert len(spans()) == 4


def test_invalid_spans_are_rejected_and_the_rest_is_kept(serve):
    client = serve()
    invalid = [span(0), span(trace=0), span(2, end_ns=2**63), span(3), span(4)]
    invalid[3].trace_id, invalid[4].parent_id = "ab", "ab"
    body = batch(*invalid, span(5, input='"kept"'))
    for reply in (client.post(body).content, client.call(body)):
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
        assert (partial.rejected_spans, partial.error_message) == (5, otlp.VALID_SPAN)
    assert client.post(as_json(spanId=""), JSON).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert [each.input for each in spans()] == ['"kept"']
    health = client.http.get("/health").json()
    assert (health["status"], health["accepted_spans"], health["rejected_spans"]) == ("ok", 2, 11)


def nested(depth):
    request = ExportTraceServiceRequest.FromString(batch())
    value = request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="deep").value
    for _ in range(depth):
        value = value.array_value.values.add()
    value.int_value = 1
    return request.SerializeToString()


def test_what_cannot_be_read_is_refused_for_good_with_a_status(serve):
    client = serve()
    for code, reply in [
        (400, client.post(b"\xff" * 9)),
        (400, client.post(nested(60))),
        (400, client.post(batch(), content_encoding="gzip")),
        (400, client.post(gzip.compress(batch())[:-9], content_encoding="gzip")),
        (400, client.post(zlib.compress(batch())[:-9], content_encoding="deflate")),
        (415, client.post(batch(), content_encoding="br")),
    ]:
        assert (reply.status_code, bool(Status.FromString(reply.content).message)) == (code, True)
    for code, reply in [
        (400, client.post(b"{", JSON)),
        (400, client.post(b"[" * 100_000, JSON)),
        (400, client.post(as_json(traceId="not hex \ud800"), JSON)),
        (415, client.post(batch(), "text/plain")),
        (405, client.http.get("/v1/traces")),
        (404, client.http.post("/v1/logs")),
    ]:
        assert (reply.status_code, bool(reply.json()["message"])) == (code, True)
    assert client.code(b"\xff" * 9) == client.code(nested(60)) == "INVALID_ARGUMENT"
    assert Store(".tracemask").is_empty()
    assert client.post(nested(40)).status_code == 200
    assert len(spans()) == 1


def test_a_request_past_the_limit_is_refused_however_it_is_packed(serve):
    client = serve(limits=Limits(request_bytes=MIB))
    large = batch(span(input="x" * MIB))
    replies = [
        client.post(large),
        client.post(iter([large[:9], large[9:]])),
        client.post(gzip.compress(large), content_encoding="gzip"),
        client.post(zlib.compress(large), content_encoding="deflate"),
    ]
    assert [reply.status_code for reply in replies] == [413] * 4
    assert {client.code(large, compression=c) for c in grpc.Compression} == {"RESOURCE_EXHAUSTED"}
    assert Store(".tracemask").is_empty()


def test_ten_megabytes_and_many_attributes_are_stored_whole_by_grpc(serve):
    large = span(output=f'"{"x" * 10**7}"', attributes={f"m.{n}": "text" for n in range(400)})
    assert serve().code(batch(large)) == "OK"
    [stored] = spans()
    assert stored.output == large.output
    assert stored.attributes.items() >= large.attributes.items()


def begin(client, length, sent=b""):
    """A request whose body is not finished."""
    url = urlsplit(client.url)
    connection = socket.create_connection((url.hostname, url.port), timeout=60)
    head = (
        f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {JSON}\r\nContent-Length: {length}"
    )
    connection.sendall(f"{head}\r\n\r\n".encode() + sent)
    return connection


def test_the_body_is_not_awaited_past_64_mib_nor_for_ever(serve):
    client = serve(limits=Limits(body_seconds=0.1))
    with begin(client, 64 * MIB + 1) as too_large, begin(client, 64 * MIB) as stalled:
        assert (too_large.recv(12), stalled.recv(12)) == (b"HTTP/1.1 413", b"HTTP/1.1 503")


def assert_told_to_retry(client):
    reply = client.post(batch(span(9)))
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert client.code(batch(span(9))) == "UNAVAILABLE"
    return Status.FromString(reply.content).message


def test_while_requests_fill_the_memory_others_are_told_to_retry(serve):
    client = serve(limits=Limits(request_bytes=1000))
    with begin(client, 1000, b" " * 999), begin(client, 1000, b" " * 999):
        until(lambda: client.post(b"{}  ", JSON).status_code == 503)
        assert "Too many requests" in assert_told_to_retry(client)
    until(lambda: client.post(batch()).status_code == 200)


def test_while_the_database_is_behind_clients_are_told_to_retry(serve):
    client = serve(limits=Limits(backlog_bytes=10))
    with Store(".tracemask").connect():
        assert client.post(batch()).status_code == 200
        assert "faster than the database" in assert_told_to_retry(client)
        assert client.http.get("/health").status_code == 503
    until(lambda: client.post(batch(span(2))).status_code == 200)
    assert len(spans()) == 2


def test_on_a_full_disk_clients_are_told_to_retry(serve, monkeypatch):
    assert "nearly full" in assert_told_to_retry(serve(limits=Limits(free_bytes=2**62)))

    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    client = serve()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        assert "No space left" in assert_told_to_retry(client)
    assert not list(Store(".tracemask").folder.glob("spool/*"))
    assert client.post(batch()).status_code == 200


def test_a_token_is_asked_of_everything_but_the_health_check(serve):
    client = serve(token="sesame")
    for headers in ({}, {"authorization": "Bearer sesam"}, {"authorization": "sesame"}):
        assert client.post(batch(), **headers).status_code == 401
        assert client.code(batch(), metadata=list(headers.items())) == "UNAUTHENTICATED"
    assert client.post(batch(), authorization=b"Bearer \xe9").status_code == 401
    assert [client.http.get(path).status_code for path in ("/", "/health")] == [401, 200]
    assert Store(".tracemask").is_empty()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_beyond_loopback_it_does_not_start_without_a_token(serve, host, monkeypatch):
    monkeypatch.delattr(socket, "create_server")  # so that even a failing test opens no port
    with pytest.raises(UsageError, match="Set TRACEMASK_TOKEN"):
        serve(host=host)


def test_a_port_in_use_is_named_and_only_the_unasked_for_one_is_done_without(serve, monkeypatch):
    taken = int(serve().rpc.rpartition(":")[2])
    for option, flag in (("port", "--port"), ("grpc_port", "--grpc-port")):
        with pytest.raises(UsageError, match=f"port {taken} .* already in use. Change {flag}"):
            serve(**{option: taken})
    monkeypatch.setattr("tracemask_collector.server.running._GRPC_PORT", taken)
    assert serve(grpc_port=None).rpc is None


def test_a_redacted_secret_reaches_no_file(serve):
    client = serve(redact=Redactor(r"sk-\w+").request)
    told = [{"key": "llm.invocation_parameters", "value": {"stringValue": '{"k": "sk-planted"}'}}]
    unknown_field = b"\x7a\x0ask-planted"
    with Store(".tracemask").connect():  # keeps the spool from being emptied
        client.post(
            as_json(name="GET sk-planted", attributes=told, events=[{"attributes": told}]), JSON
        )
        client.call(batch(span(input='"use sk-planted"', error="bad sk-planted")) + unknown_field)
        written = [file.read_bytes() for file in Spool(".tracemask").pending()]
    assert [b"planted" in content for content in written] == [False, False]
    assert [each.input for each in spans("role = 'root' AND error NOT NULL")] == [
        '"use [redacted]"'
    ]


scalars = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=5)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4)
keys = st.sampled_from([*FIELD_ATTRIBUTES.values(), "gen_ai.operation.name", "other"])
trace_numbers = itertools.count(1)  # the examples share a store


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(st.lists(st.dictionaries(keys, values, max_size=6), min_size=5, max_size=10), st.booleans())
def test_whatever_its_attributes_a_valid_span_is_stored(attributes, is_ours):
    request, trace = ExportTraceServiceRequest(), next(trace_numbers).to_bytes(16)
    scope = request.resource_spans.add().scope_spans.add()
    for number, pairs in enumerate(attributes, 1):
        message = scope.spans.add(trace_id=trace, span_id=number.to_bytes(8))
        for key, value in ({"tracemask.name": "app"} | pairs if is_ours else pairs).items():
            otlp._write_value(message.attributes.add(key=key).value, value)
    store = Store(".tracemask")
    store.spool.append(request.SerializeToString())
    [totals] = store.rows("FROM trace_totals WHERE trace_id = ?", [trace.hex()])
    assert totals["spans"] == len(attributes)
