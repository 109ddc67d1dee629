import base64
import copy
import gzip
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from importing_kit import RAG, TRACE, request, saved, span

from tracemask_collector import otlp, otlp_json
from tracemask_collector.foreign import cases, files, settling

TEXT = json.dumps(request(RAG))
PROTOBUF = otlp_json.parse(TEXT.encode()).SerializeToString()
LINES = [json.dumps(request([each])) for each in RAG]


def with_ids(convert):
    return re.sub(r'(Id": ")(\w+)', lambda found: found[1] + convert(found[2]), TEXT)


def framed(data):
    return len(data).to_bytes(4) + data


BASE64 = with_ids(lambda id: base64.b64encode(bytes.fromhex(id)).decode())
FORMS = {
    "upper-case ids": with_ids(str.upper),
    "an array, base64 ids, enum names": f"[{BASE64}]".replace(": 1,", ': "SPAN_KIND_INTERNAL",'),
    "Tempo": TEXT.replace("resourceSpans", "batches").replace(
        "scopeSpans", "instrumentationLibrarySpans"
    ),
    "Tempo's second API": f'{{"trace": {TEXT}}}',
    "numbers for times": re.sub(r'"(\d{19})"', r"\1", TEXT),
    "snake case": re.sub(r'"\w+":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), TEXT),
    "lines, with metrics": "\r\n".join(["", *LINES, "", '{"resourceMetrics": []}']),
    "joined documents": "".join(json.dumps(request([each]), indent=1) for each in RAG),
    "PowerShell": TEXT.encode("utf-16"),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "protobuf": PROTOBUF,
    "protobuf with lengths": b"".join(
        framed(otlp_json.parse(line.encode()).SerializeToString()) for line in LINES
    ),
    "gzip": gzip.compress(PROTOBUF),
}


def spans_of(pieces):
    return [each for piece in pieces for each in otlp.decode(piece.SerializeToString())]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_holds_the_same_spans(form):
    data = FORMS[form]
    Path("file").write_bytes(data.encode() if isinstance(data, str) else data)
    spans = spans_of(files.read(Path("file")))
    assert spans == list(otlp.decode(PROTOBUF))
    assert [(s.trace_id, s.span_id) for s in spans] == [(TRACE, s["spanId"]) for s in RAG]


def test_importing_twice_stores_once(cli):
    Path("same.pb").write_bytes(PROTOBUF)
    first, again = cli("import", saved(RAG)), cli("import", "traces.json", "same.pb")
    assert first.out == again.out
    assert "stored before" not in first.err
    assert "5 spans of these had been stored before" in again.err
    assert cli.json("sql", "SELECT count(*) AS n FROM spans") == [{"n": 5}]


def test_a_bad_file_among_good_ones_loses_nothing(cli):
    Path("bad.json").write_text(TEXT[:200])
    done = cli("import", saved(RAG[:2]), "bad.json", "absent", saved(RAG[2:], "b.json"), code=2)
    assert "tracemask: bad.json: Line 1: This is not valid JSON" in done.err
    assert "tracemask: absent: It cannot be read: No such file" in done.err
    assert "1 trace, 5 spans" in done.out


@pytest.mark.parametrize(
    ("data", "kept", "sentence"),
    [
        ("", 0, "It is empty."),
        ('{"name": "a span of the console exporter"}', 0, "It holds no OTLP spans."),
        ("[" * 100_000, 0, "nests more than 64 levels"),
        (PROTOBUF[:-9], 0, "neither whole OTLP protobuf nor JSON"),
        (gzip.compress(PROTOBUF)[:-9], 0, "gzip data is damaged"),
        (framed(PROTOBUF) + framed(PROTOBUF)[:-9], 5, "cut short from byte"),
        ("\n".join([LINES[0], LINES[1][:-9], *LINES[2:]]), 4, "Line 2: This is not valid JSON"),
        (json.dumps(request([RAG[0], span(0, None, "zero")])), 1, "Left out 1 of 2 spans."),
        (
            TEXT.replace('"name": "rag"', '"name": 7'),
            0,
            "resourceSpans[0].scopeSpans[0].spans[1].name should be text, not 7.",
        ),
    ],
    ids=range(9),
)
def test_a_fault_is_told_in_a_sentence_and_the_rest_is_kept(data, kept, sentence):
    Path("file").write_bytes(data.encode() if isinstance(data, str) else data)
    pieces = list(files.read(Path("file")))
    [problem] = [piece for piece in pieces if isinstance(piece, str)]
    assert sentence in problem
    assert len(spans_of(piece for piece in pieces if piece is not problem)) == kept


def test_the_servers_reading_is_strict_but_ignores_unknown_fields():
    with pytest.raises(ValueError, match="traceId should be an id in hex"):
        otlp_json.parse(BASE64.encode())
    assert not otlp_json.parse(FORMS["Tempo"].encode()).resource_spans
    extended = TEXT.replace('"kind"', '"mood": {"a": [1]}, "status": null, "kind"')
    assert otlp_json.parse(extended.encode()).SerializeToString() == PROTOBUF


def test_what_is_accepted_is_never_too_deep_for_protobuf():
    nested, accepted = "bottom", 0
    with pytest.raises(ValueError, match="nests more than"):
        for _ in range(100):
            nested = [nested]
            data = json.dumps(request([span(1, None, "deep", {"key": nested})])).encode()
            accepted += len(spans_of([otlp_json.parse(data)]))
    assert accepted > 20


def test_half_an_emoji_does_not_cost_the_span():
    data = json.dumps(request([span(1, None, "cut \ud83d")])).encode()
    assert spans_of([otlp_json.parse(data)])[0].name == "cut ?"


WORDS = st.sampled_from(
    [
        *("stringValue", "intValue", "doubleValue", "bytesValue", "boolValue", "arrayValue"),
        *("values", "kvlistValue", "key", "value", "events", "links", "status", "code", "traceId"),
        *("input.value", "gen_ai.input.messages", "traceloop.entity.input", "otel.events", "$"),
        *("gen_ai.usage.input_tokens", "traceloop.span.kind", "LLM", "NaN", "9" * 30, "\ud800"),
        *('{"$": 1}', '{"args": 1, "kwargs": 2}', '[{"role": []}]', '"\\ud800"', "0" * 15 + "4"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def read_to_the_end(data):
    """Only a sentence may come in place of a result."""
    try:
        otlp_json.dumps(otlp_json.parse(data))
    except ValueError as error:
        assert type(error) is ValueError and str(error).endswith(".")
    pieces = list(files.pieces(data))
    assert pieces
    spans = spans_of(piece for piece in pieces if not isinstance(piece, str))
    if spans := list({each.span_id: each for each in spans}.values()):
        tree = settling.whole(spans)
        assert len(tree.spans) == len(spans)
        assert [each.role for each in spans].count("root") == 1
        for each in spans:
            json.loads((each.input or "0").encode())
        try:
            assert cases.app_input(tree) is not None
        except cases.NoInput as why:
            assert str(why)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 10_000), WORDS | JSON), min_size=1, max_size=3))
def test_no_altered_request_crashes_the_reading(changes):
    document = copy.deepcopy(request(RAG))
    for position, replacement in changes:
        found = list(places(document))
        holder, key = found[position % len(found)]
        holder[key] = replacement
    read_to_the_end(json.dumps(document).encode())


@settings(max_examples=300)
@given(st.sampled_from([TEXT.encode(), PROTOBUF, b""]), st.integers(0, 3000), st.binary(max_size=6))
def test_no_altered_bytes_crash_the_reading(data, position, bytes):
    position %= len(data) + 1
    read_to_the_end(data[:position] + bytes + data[position + 2 :])
