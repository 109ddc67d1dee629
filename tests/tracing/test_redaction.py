"""A planted address reaches no file, endpoint or provider, however it is wrapped."""

import json
from dataclasses import dataclass

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from tracing_kit import APP, PROVIDER, python

import tracemask
from tracemask import component
from tracemask._values.decoding import decode
from tracemask._values.encoding import encode
from tracemask_collector import otlp
from tracemask_collector.redaction import REDACTED, Redactor
from tracemask_collector.spans import Span

EMAIL = r"\w+@\w+\.com"
ADDRESS = "zoë@example.com"


@dataclass
class User:
    email: str


def span_of(output, **attributes):
    stored = encode(output).text
    return Span(
        "a" * 32, "b" * 16, None, "n", "step", "root", 1, output=stored, attributes=attributes
    )


def at_the_collector(redactor, span):
    request = ExportTraceServiceRequest.FromString(otlp.encode([span], {}))
    redactor.request(request)
    return next(otlp.decode(request.SerializeToString()))


@pytest.mark.parametrize("apply", [Redactor.span, at_the_collector])
@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        (f'a "line"\n{ADDRESS}', 'a "line"\n[redacted]'),
        ({ADDRESS: (1, {ADDRESS})}, {"[redacted]": (1, {"[redacted]"})}),
        (User(ADDRESS), User("[redacted]")),
        (json.dumps({"to": ADDRESS}), '{"to":"[redacted]"}'),
        (ADDRESS.encode(), b"[redacted]"),
        ([4111111111111111, 200], ["[redacted]", 200]),
        ('{"pin": "1234"}', "{[redacted]}"),
        ('{"spaced" : "as it was"}', '{"spaced" : "as it was"}'),
    ],
)
def test_values_keep_their_shape_and_only_changed_spans_are_marked(apply, value, hidden):
    span = apply(Redactor([EMAIL, r"\d{16}", r'"pin": "\d+"']), span_of(value))
    assert decode(json.loads(span.output)) == hidden
    assert (REDACTED in span.attributes) == (value != hidden)


@given(st.sets(st.integers(1, len(ADDRESS) + 5), min_size=1), st.booleans())
def test_a_stream_may_split_it_anywhere(cuts, is_cumulative):
    text, ends = f"to {ADDRESS} now", [*sorted(cuts), None]
    starts = [0] * len(ends) if is_cumulative else [0, *ends]
    chunks = [{"delta": text[start:end]} for start, end in zip(starts, ends, strict=False)]
    span = Redactor(EMAIL).span(span_of(chunks, **{"tracemask.form": "stream"}))
    texts = [chunk["delta"] for chunk in json.loads(span.output)]
    assert (texts[-1] if is_cumulative else "".join(texts)) == "to [redacted] now"
    assert all(text in "to [redacted] now" for text in texts)


def test_a_streamed_model_reply_and_an_error_are_hidden_before_they_are_sent(receiver):
    pieces = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in ADDRESS)
    body = "".join(f"data: {json.dumps(piece)}\n\n" for piece in pieces) + "data: [DONE]\n\n"
    reply = httpx.Response(200, text=body, headers={"content-type": "text/event-stream"})
    client = httpx.Client(transport=httpx.MockTransport(lambda _: reply))

    @component(kind="tool")
    def lookup(address):
        request = {"model": "m", "stream": True, "messages": [{"role": "user", "content": address}]}
        assert client.post("http://127.0.0.1/v1/chat/completions", json=request).text == body
        raise KeyError(address)

    tracemask.instrument(endpoint=receiver.url, redact=[EMAIL])
    with pytest.raises(KeyError, match=ADDRESS):
        lookup(ADDRESS)
    tracemask.uninstrument()
    assert [span.attributes[REDACTED] for span in receiver.spans] == [True, True]
    assert "@" not in repr(receiver.spans)


def test_the_apps_provider_gets_redacted_copies():
    exported = python(
        APP,
        PROVIDER,
        """
        tracemask.instrument(redact=lambda text: text.replace("@", " at "))
        assert outer("ada@example.com") == "ADA@EXAMPLE.COM"
        print(json.dumps([span.to_json() for span in exporter.get_finished_spans()]))
        """,
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true",
    )
    assert [("@" in span, "ada at example" in span) for span in exported] == [(False, True)] * 2


@pytest.mark.parametrize("broken", [lambda text: None, lambda text: {}[text]])
def test_a_function_that_fails_hides_everything(broken, caplog):
    tracemask.instrument(redact=broken)
    assert component("echo")(lambda text: text)(ADDRESS) == ADDRESS
    assert [(span.name, span.output) for span in spans()] == [("echo", '"[redacted]"')]
    assert "redact function failed" in caplog.text and ADDRESS not in caplog.text


def test_conversations_named_by_private_text_stay_apart(monkeypatch):
    monkeypatch.setenv("TRACEMASK_KEY", "shared by every machine")
    key = "gen_ai.conversation.id"
    named = [span_of("hello", **{key: f"{user}@example.com"}) for user in ("ada", "bob", "ada")]
    ada, bob, again = (Redactor(EMAIL).span(span).attributes for span in named)
    assert ada == again != bob
    assert "@" not in ada[key] and REDACTED not in ada


def test_every_part_of_another_tools_span_is_covered():
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    span = resource.scope_spans.add().spans.add(name=f"GET /{ADDRESS}")
    span.status.message = ADDRESS
    for holder in (resource.resource, span, span.events.add(name=ADDRESS), span.links.add()):
        values = holder.attributes.add(key="input.value").value.array_value.values
        values.add(string_value=ADDRESS)
        values.add(bytes_value=ADDRESS.encode())
        values.add().kvlist_value.values.add(key=ADDRESS).value.string_value = ADDRESS
    Redactor(EMAIL).request(request)
    assert b"@" not in request.SerializeToString()
    assert (span.name, span.attributes[-1].key) == ("GET /[redacted]", REDACTED)


@pytest.mark.parametrize("rule", ["(", r"\d*", 5, [b"bytes"]])
def test_a_bad_rule_is_refused_at_once(rule):
    with pytest.raises(tracemask.UsageError, match="redact: "):
        tracemask.instrument(redact=rule)
