"""Export through OpenTelemetry's own exporters, to receivers on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest
from kit import spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind
from tracing_kit import APP, python

import tracemask
from tracemask import component
from tracemask._tracing.export import endpoints, mirror
from tracemask._tracing.instrument import flush
from tracemask_collector import otlp
from tracemask_collector.spans import Attribute, Span

CODES = {503: "UNAVAILABLE", 401: "UNAUTHENTICATED", 413: "RESOURCE_EXHAUSTED"}
shout = component("shout")(lambda text: text.upper())


@contextmanager
def grpc_receiver(port=0):
    """Like the fixture `receiver`, with the HTTP status that stands for its answer."""
    seen = SimpleNamespace(tokens=[], spans=[], status=200)

    def export(batch, call):
        seen.tokens.append(dict(call.invocation_metadata()).get("authorization"))
        seen.spans += otlp.decode(batch)
        if seen.status != 200:
            call.abort(grpc.StatusCode[CODES[seen.status]], "no")
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, handlers)
        seen.port = server.add_insecure_port(f"127.0.0.1:{port}")
        seen.url = f"grpc://127.0.0.1:{seen.port}"
        server.start()
        try:
            yield seen
        finally:
            server.stop(None).wait()


@pytest.fixture(params=["http/protobuf", "grpc"])
def collector(request, monkeypatch):
    """A receiver, at which the app's own telemetry is pointed."""

    def pointed_at(receiver):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.replace("grpc", "http"))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=theirs")
        return receiver

    if request.param == "grpc":
        with grpc_receiver() as receiver:
            yield pointed_at(receiver)
    else:
        yield pointed_at(request.getfixturevalue("receiver"))


def test_an_endpoint_gets_what_the_spool_would(collector):
    attributes = {"list": ["a", "b"], "count": 0, "flag": False, "share": 0.5}
    root = Span("0a" * 16, "0b" * 8, None, "app", "step", "root", 1, 9, error="ValueError: é")
    call = Span("0a" * 16, "0c" * 8, "0b" * 8, "m", "model", "call", 2, 3, attributes=attributes)
    call.path, call.input, call.model_calls, call.input_tokens = ("app",), "x" * 100_000, 1, 7
    resource = {"service.version": "2"}
    endpoints.sender(collector.url)(endpoints.encoded([call, root], resource))
    assert collector.spans == list(otlp.decode(otlp.encode([call, root], resource)))


def test_the_apps_own_variables_do_not_start_an_export(collector):
    tracemask.instrument()
    shout("private")
    tracemask.uninstrument()
    assert (len(spans()), collector.tokens) == (1, [])


@pytest.mark.parametrize(("token", "sent"), [("", None), ("ours", "Bearer ours")])
def test_a_named_endpoint_gets_none_of_the_apps_settings(collector, monkeypatch, token, sent):
    monkeypatch.setenv("TRACEMASK_TOKEN", token)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "missing.pem")
    counts = tracemask.instrument(endpoint=collector.url)
    shout("a")
    flush()
    assert (counts.exported, collector.tokens) == (1, [sent])


def test_on_request_the_variables_are_honoured_and_our_token_stays_home(collector, monkeypatch):
    monkeypatch.setenv("TRACEMASK_TOKEN", "ours")
    monkeypatch.setenv("TRACEMASK_ENDPOINT", "otel")
    tracemask.instrument(redact="private")
    shout("private")
    flush()
    assert [span.input for span in collector.spans] == ['"[redacted]"']
    assert collector.tokens == ["theirs"]


def test_a_protocol_that_the_exporter_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json")
    with pytest.raises(tracemask.UsageError, match="TRACES_PROTOCOL should be http/protobuf or"):
        tracemask.instrument(endpoint="otel")


@pytest.mark.parametrize("by_variables", [False, True])
def test_a_busy_collector_loses_nothing_and_nothing_is_logged(collector, caplog, by_variables):
    counts = tracemask.instrument(endpoint="otel" if by_variables else collector.url)
    collector.status = 503
    shout("a")
    for _ in range(8):  # more than the exporter would try
        flush()
    assert len(collector.tokens) >= 8
    collector.status = 200
    flush()
    assert (counts.exported, counts.dropped, caplog.text) == (1, 0, "")


def test_a_grpc_collector_that_comes_back_gets_what_waited():
    with grpc_receiver() as before:
        counts = tracemask.instrument(endpoint=before.url)
    shout("a")
    flush()
    assert (counts.exported, counts.dropped) == (0, 0)
    with grpc_receiver(before.port) as after:
        flush()
    assert [span.output for span in after.spans] == ['"A"']


@pytest.mark.parametrize("status", [401, 413])
def test_a_refused_batch_does_not_hold_up_the_next(collector, caplog, status):
    counts = tracemask.instrument(endpoint=collector.url)
    for collector.status in (status, 200):
        shout("a")
        flush()
    tracemask.uninstrument()
    assert (counts.exported, counts.dropped) == (1, 1)
    assert ("check TRACEMASK_TOKEN" in caplog.text) == (status == 401)


def test_a_forked_child_sends_its_own(collector):
    # gRPC can deadlock in a process that forks once it has been used.
    before_the_fork = "" if collector.url.startswith("grpc") else "flush()"
    python(
        APP,
        f"""
        import os
        from tracemask._tracing.export import outbox
        from tracemask._tracing.instrument import flush
        outbox._INTERVAL_SECONDS = 3600
        tracemask.instrument()
        outer("parent")
        {before_the_fork}
        if not os.fork():
            outer("child")
            os._exit(0)
        os.wait()
        """,
        TRACEMASK_ENDPOINT=collector.url,
        PYTHONWARNINGS="ignore::DeprecationWarning",
        GRPC_VERBOSITY="error",
    )
    roots = sorted(span.input for span in collector.spans if span.role == "root")
    assert roots == ['"child"', '"parent"']


@pytest.mark.parametrize(
    ("model", "attributes", "provider"),
    [
        ("gpt-4o", {Attribute.HOST: "shop.openai.azure.com"}, "azure.ai.openai"),
        ("llama", {Attribute.HOST: "api.groq.com"}, "groq"),
        ("claude-x", {Attribute.HOST: "gateway"}, "anthropic"),
        ("m", {Attribute.HOST: "linux.ai"}, "openai"),
        ("claude-x", {Attribute.HOST: "gateway", Attribute.PROVIDER: "aws.bedrock"}, "aws.bedrock"),
        (None, {}, "own"),
    ],
)
def test_a_model_spans_copy_is_a_client_and_names_its_provider(model, attributes, provider):
    ended, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(ended))
    for kind in ("model", "step"):
        span = Span("0a" * 16, "0b" * 8, None, "own", kind, "call", 1, 2, model=model)
        span.attributes = attributes if kind == "model" else {}
        mirror.end(mirror.start(tracers.get_tracer("app"), span), span)
    copies = [(s.kind, s.attributes.get(Attribute.PROVIDER)) for s in ended.get_finished_spans()]
    assert copies == [(SpanKind.CLIENT, provider), (SpanKind.INTERNAL, None)]
