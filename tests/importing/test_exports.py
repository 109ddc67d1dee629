import json
from pathlib import Path

import pyarrow.parquet
import pytest
from importing_kit import RAG, TRACE, agent, chat, inference, pairs, request, saved, span, tool

import tracemask
from tracemask_collector import otlp, otlp_json
from tracemask_collector.foreign import cases
from tracemask_collector.foreign.trees import Tree
from tracemask_collector.redaction import Redactor

APP = """
import tracemask

@tracemask.component
def shout(text):
    return text.upper()

def answer(question):
    return shout(question)
"""
QUESTION = [{"role": "user", "parts": [{"type": "text", "content": "Why?"}]}]
DETAILS = {
    "name": "gen_ai.client.inference.operation.details",
    "timeUnixNano": "7",
    "attributes": pairs({"gen_ai.input.messages": QUESTION}),
}
CREW = [
    span(1, None, "crew.kickoff", inference("CHAIN", output={"raw": "Done."})),
    span(2, 1, "writer", inference("AGENT", {"context": "notes"})),
]


def input_of(spans, taken_from=None):
    batch = otlp_json.parse(json.dumps(request(spans)).encode()).SerializeToString()
    return cases.app_input(Tree(list(otlp.decode(batch))), taken_from)


def workflow(input):
    return {"traceloop.span.kind": "workflow", "traceloop.entity.input": input}


def alone(attributes):
    return [span(1, None, "app", attributes)]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        (RAG, "Why tides?"),
        (alone(inference("CHAIN", {"q": 1})), {"q": 1}),
        (alone(inference("CHAIN", '{"sent as": "text"}')), '{"sent as": "text"}'),
        (alone(workflow('{"args": [], "kwargs": {"question": "Why?"}}')), "Why?"),
        (
            [*alone(agent("graph")), span(2, 1, "w", workflow('{"inputs": [1], "kwargs": {}}'))],
            [1],
        ),
        (alone(chat() | {"gen_ai.input.messages": json.dumps(QUESTION)}), "Why?"),
        ([span(1, None, "chat", chat()) | {"events": [DETAILS]}], "Why?"),
        (alone(chat() | {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}), "Hi"),
    ],
)
def test_the_apps_input_is_found(spans, expected):
    assert input_of(spans) == expected


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        (alone({}), "no span is a step"),
        (alone(agent("a")), "the tracer kept no inputs"),
        (CREW, "the tracer kept no input for crew.kickoff"),
        (RAG[1:], "the root span is absent"),
        (alone(inference("CHAIN", "__REDACTED__")), "was redacted"),
        (alone(inference("CHAIN", {"event": "AgentWorkflowStartEvent()"})), "only as their repr"),
        (alone(workflow('{"inputs": {"question": "Wh')), "was cut short"),
        (
            [*alone(agent("a")), span(2, 1, "t", tool("t") | {"gen_ai.tool.call.arguments": "x"})],
            "only inner spans have an input; try --from 't'",
        ),
        (
            [*alone({}), *(span(n, 1, "step", inference("CHAIN", "part")) for n in (2, 3))],
            "only inner spans",
        ),
    ],
)
def test_a_trace_that_gives_no_case_says_why(spans, reason):
    with pytest.raises(cases.NoInput, match=reason):
        input_of(spans)


def test_a_case_can_be_taken_from_a_named_span():
    assert input_of(RAG[1:], "search") == "tides"


def test_foreign_traces_lead_to_an_audit_by_way_of_cases(cli):
    Path("shouter.py").write_text(APP)
    others = [each | {"traceId": "cd" * 16} for each in CREW]
    repeat = [each | {"traceId": "ef" * 16} for each in RAG]
    cli("import", saved(RAG + others + repeat))
    for refused in (["audit", "shouter.py:answer"], ["replay", "shouter.py:answer", TRACE]):
        said = cli(*refused, code=2).err
        assert "cannot be replayed" in said and "tracemask export --cases" in said

    said = cli("export", "--cases", "cases.jsonl").err
    assert "Left out 1 trace: the tracer kept no input for crew.kickoff." in said
    assert "Left out 1 trace: an earlier trace has the same input." in said
    assert json.loads(Path("cases.jsonl").read_text()) == {"id": TRACE, "input": "Why tides?"}
    cli("record", "shouter.py:answer", "--inputs", "cases.jsonl")
    assert cli.json("traces")[0]["output"] == '"WHY TIDES?"'


@pytest.mark.parametrize("rule", ["tides", "hiding.py:hide", "hiding:hide"])
def test_redacted_text_is_neither_stored_nor_made_a_case(cli, rule, monkeypatch, tmp_path):
    Path("hiding.py").write_text("hide = lambda text: text.replace('tides', '[redacted]')")
    monkeypatch.syspath_prepend(tmp_path)
    cli("import", saved(RAG), "--redact", rule)
    assert "tides" not in cli("sql", "FROM spans", "--json").out
    assert "was redacted" in cli("export", "--cases", "cases.jsonl", code=2).err
    assert not Path("cases.jsonl").exists()


def test_redaction_drops_the_fields_that_it_cannot_read():
    parsed = otlp_json.parse(json.dumps(request(RAG)).encode())
    parsed.MergeFromString(b"\x7a\x0ask-planted")
    assert b"planted" in parsed.SerializeToString()
    Redactor(r"sk-\w+").request(parsed)
    assert b"planted" not in parsed.SerializeToString()


@pytest.mark.parametrize("file", ["all.json", "all.jsonl"])
def test_exported_otlp_imports_as_the_same_spans(cli, file):
    shout = tracemask.component("shout")(lambda text: text.upper())

    def app(text):
        return shout(text)

    [recorded] = tracemask.record(app, ["hello"])
    odd = {"none": [], "nested": {"a": [1.5, True]}}
    named = span(6, 4, "execute_tool t", tool("t") | odd) | {"events": [DETAILS]}
    wrapper = span(7, 6, "outer", chat(9, 1)) | {"status": {"code": 2, "message": "failed"}}
    cli("import", saved([*RAG, named, wrapper, span(8, 7, "inner", chat(9, 1))]))
    cli("export", "--otlp", file, "--parquet", "all.parquet")

    text = Path(file).read_text()
    requests = text.splitlines() if file.endswith("l") else [text]
    assert sum(len(otlp_json.parse(each.encode()).resource_spans) for each in requests) == 2
    assert '"name":"execute_tool t"' in text
    cli("import", file, "--store", "copy")
    query = "FROM spans ORDER BY trace_id, span_id"
    stored, copied = cli.json("sql", query), cli.json("sql", query, "--store", "copy")
    for row in (*stored, *copied):
        row["attributes"] = json.loads(row["attributes"])
    assert copied == stored
    assert tracemask.replay(app, recorded, {"shout": "null"}, store="copy").changed

    table = pyarrow.parquet.read_table("all.parquet")
    assert (table.num_rows, table.column_names) == (10, list(stored[0]))
    assert sum(table["input_tokens"].drop_null().to_pylist()) == 1009


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        ([], "Say what to write"),
        (["--otlp", "nowhere/a.json"], "there is no folder nowhere"),
        (["--cases", "a.csv"], "Name the file a.jsonl"),
        (["--parquet", "a.parquet"], "is empty"),
    ],
)
def test_an_export_that_cannot_be_made_says_why(cli, arguments, sentence):
    assert sentence in cli("export", *arguments, code=2).err
