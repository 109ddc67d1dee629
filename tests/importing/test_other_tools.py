"""One app as each tool exports it: a question, a search, and a call of 1,000 + 200 tokens."""

import copy
import io
import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langsmith.schemas import Run
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import StatusCode, set_span_in_context

from tracemask_collector import otlp
from tracemask_collector.foreign import cases, content, files, settling

NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)
QUESTION = 'Why "tides", é?\n42'
MODEL = "gpt-4o-mini"
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tides?"}]
TRACE = "ab" * 16


def at(second):
    return NOON + timedelta(seconds=second)


def lines(records):
    return "\n".join(json.dumps(record, default=str) for record in records)


def observation(id, parent, type, name, start, end, **more):
    times = {"startTime": at(start).isoformat(), "endTime": at(end).isoformat()}
    ids = {"id": id, "traceId": "my-trace", "parentObservationId": parent}
    return ids | times | {"type": type, "name": name} | more


CALLED_WITH = json.dumps({"args": [QUESTION], "kwargs": {}})
USAGE = {"input": 400, "input_cached_tokens": 600, "output": 150, "output_reasoning_tokens": 50}
OBSERVATIONS = [
    observation("a", None, "SPAN", "rag", 0, 9, input=CALLED_WITH),
    observation("b", "a", "RETRIEVER", "search", 1, 2, level="ERROR", statusMessage="down"),
    observation(
        *("c", "a", "GENERATION", "write", 3, 8),
        model=MODEL,
        input=json.dumps(MESSAGES),
        usageDetails=USAGE | {"total": 1200},
    ),
]
LANGFUSE = {"id": "my-trace", "name": "rag", "timestamp": NOON.isoformat()}


def run(number, name, run_type, start, end, **more):
    # As in version 7, the first half of each id is the same.
    ids = {"id": uuid.UUID(int=2**127 + number), "trace_id": uuid.UUID(int=2**127 + 1)}
    ids["parent_run_id"] = ids["trace_id"] if number > 1 else None
    return Run(**ids, name=name, run_type=run_type, start_time=at(start), end_time=at(end), **more)


TOKENS = {"prompt_tokens": 1000, "completion_tokens": 200}
RUNS = [
    run(
        *(1, "rag", "chain", 0, 9),
        inputs={"question": QUESTION},
        extra={"metadata": {"ls_method": "traceable"}},
        **TOKENS,
    ),
    run(2, "search", "retriever", 1, 2, error="down", prompt_tokens=0, completion_tokens=0),
    run(
        *(3, "write", "llm", 3, 8),
        inputs={"messages": MESSAGES},
        extra={"metadata": {"ls_model_name": MODEL}},
        prompt_token_details={"cache_read": 600},
        **TOKENS,
    ),
]
RUN_ROWS = [json.loads(each.model_dump_json()) for each in RUNS]

# Each span's name, OpenInference kind, start, end and other attributes.
STEPS = [
    ("rag", "CHAIN", 0, 9, {"input.value": QUESTION}),
    ("search", "RETRIEVER", 1, 2, {}),
    (
        *("write", "LLM", 3, 8),
        {
            "llm.model_name": MODEL,
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": 200,
            "llm.token_count.prompt_details.cache_read": 600,
        },
    ),
]
FLAT_MESSAGE = {
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Tides?",
}


def phoenix():
    rows = [
        {
            "name": name,
            "span_kind": kind,
            "parent_id": f"{1:016x}" if number > 1 else None,
            "start_time": at(start),
            "end_time": at(end),
            "status_code": "ERROR" if name == "search" else "OK",
            "status_message": "down" if name == "search" else "",
            "events": [],
            "context.span_id": f"{number:016x}",
            "context.trace_id": TRACE,
        }
        | {f"attributes.{key}": value for key, value in attributes.items()}
        for number, (name, kind, start, end, attributes) in enumerate(STEPS, 1)
    ]
    rows[2]["attributes.llm.input_messages"] = [
        {f"message.{key}": value for key, value in message.items()} for message in MESSAGES
    ]
    return pd.DataFrame(rows).set_index("context.span_id", drop=False)


def jaeger():
    spans = []
    for number, (name, kind, start, end, attributes) in enumerate(STEPS, 1):
        tags = attributes | {"openinference.span.kind": kind}
        tags |= {"error": True, "otel.status_description": "down"} if name == "search" else {}
        tags |= FLAT_MESSAGE if kind == "LLM" else {}
        link = {"refType": "FOLLOWS_FROM", "traceID": "f", "spanID": "f"}
        parent = {"refType": "CHILD_OF", "traceID": "abc", "spanID": "1"}
        spans.append(
            {
                "traceID": "abc",
                "spanID": str(number),
                "operationName": name,
                "references": [link, parent] if number > 1 else [link],
                "startTime": int(at(start).timestamp()) * 10**6,
                "duration": (end - start) * 10**6,
                "tags": [{"key": key, "value": value} for key, value in tags.items()],
                "processID": "p1",
            }
        )
    return {"data": [{"traceID": "abc", "spans": spans, "processes": {"p1": {"serviceName": "s"}}}]}


def console():
    out = io.StringIO("[INFO] starting\n")
    out.seek(0, io.SEEK_END)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    opened = []
    for name, kind, start, end, attributes in STEPS:
        span = provider.get_tracer("t").start_span(
            name,
            set_span_in_context(opened[0][0]) if opened else None,
            attributes=attributes | {"openinference.span.kind": kind} | FLAT_MESSAGE,
            start_time=int(at(start).timestamp()) * 10**9,
        )
        if name == "search":
            span.set_status(StatusCode.ERROR, "down")
        opened.append((span, int(at(end).timestamp()) * 10**9))
    for span, end in reversed(opened):
        span.end(end)
        print({"the app": "prints too"}, file=out)
    return out.getvalue()


def as_text(rows):
    """A table with its objects as JSON."""
    return pd.DataFrame(
        {key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in row.items()}
        for row in rows
    )


EXPORTS = {
    "Langfuse's download": lambda: json.dumps(
        {"trace": LANGFUSE | {"input": json.dumps(CALLED_WITH)}, "observations": OBSERVATIONS}
    ),
    "Langfuse, the input on the trace alone": lambda: json.dumps(
        LANGFUSE
        | {
            "input": QUESTION,
            "observations": [each | {"parentObservationId": None} for each in OBSERVATIONS[1:]],
        }
    ),
    "Langfuse's API": lambda: json.dumps({"data": OBSERVATIONS, "meta": {"page": 1}}),
    "Langfuse's CSV": lambda: as_text(OBSERVATIONS).to_csv(index=False),
    "LangSmith's runs": lambda: lines(each.model_dump() for each in RUNS),
    "LangSmith's tree": lambda: json.dumps(RUN_ROWS[0] | {"child_runs": RUN_ROWS[1:]}),
    "LangSmith's Parquet": lambda: as_text(RUN_ROWS).to_parquet(),
    "Phoenix's JSON Lines": lambda: phoenix().to_json(
        orient="records", lines=True, date_format="iso"
    ),
    "Phoenix's JSON Lines, in milliseconds": lambda: lines(
        row | {key: int(row[key].timestamp() * 1000) for key in ("start_time", "end_time")}
        for row in phoenix().to_dict("records")
    ),
    "Phoenix's CSV": lambda: phoenix().to_csv(),
    "Phoenix's CSV, from a sheet": lambda: "Spans\r\n" + phoenix().to_csv(sep=";") + ";;\n\n",
    "Phoenix's Parquet": lambda: phoenix().to_parquet(),
    "Jaeger": lambda: json.dumps(jaeger()),
    "the console": console,
}


def read(data):
    pieces = list(files.pieces(data.encode() if isinstance(data, str) else data))
    faults = [piece for piece in pieces if isinstance(piece, str)]
    requests = [piece for piece in pieces if not isinstance(piece, str)]
    return [span for each in requests for span in otlp.decode(each.SerializeToString())], faults


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_trace(export):
    spans, faults = read(EXPORTS[export]())
    assert not faults
    assert len({span.trace_id for span in spans}) == 1
    tree = settling.whole(spans)
    root, search, write = sorted(tree.spans, key=lambda span: span.start_ns)
    assert tree.tops == [root] and root.parent_id is None
    assert (root.name, root.start_ns, root.tokens) == ("rag", NOON.timestamp() * 10**9, 0)
    assert cases.app_input(tree) == QUESTION
    assert (search.name, search.kind, search.error) == ("search", "retriever", "down")
    assert (write.model, write.model_calls, write.seconds, write.error) == (MODEL, 1, 5, None)
    assert (write.input_tokens, write.cached_tokens, write.output_tokens) == (1000, 600, 200)
    assert content.input_of(write) == "Tides?"


def test_an_export_gives_its_cost_and_its_cases(cli):
    Path("runs [1].parquet").write_bytes(EXPORTS["LangSmith's Parquet"]())
    shown = cli("import", "runs [1].parquet").out
    assert "1 trace, 3 spans, 1 model call: 1,000 input tokens" in shown
    assert json.loads(cli("export", "--cases", "-").out)["input"] == QUESTION


def test_monocles_tokens_and_input_are_in_its_events():
    def printed(number, parent, attributes, events):
        return {
            "name": "run",
            "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{number:016x}"},
            "parent_id": parent and f"0x{parent:016x}",
            "start_time": NOON.isoformat(),
            "attributes": attributes | {"monocle_apptrace.version": "0.6"},
            "events": [{"name": name, "attributes": facts} for name, facts in events.items()],
        }

    agent = {"span.type": "agentic.invocation", "entity.1.name": "Clerk"}
    call = {"span.type": "inference", "entity.2.type": "model.llm.x", "entity.2.name": MODEL}
    spans, _ = read(
        lines(
            [
                printed(1, None, agent, {"data.input": {"input": [QUESTION]}}),
                printed(2, 1, call, {"metadata": TOKENS}),
                printed(3, 2, {"span.type": "inference.modelapi"}, {}),
            ]
        )
    )
    assert cases.app_input(settling.whole(spans)) == QUESTION
    assert spans[0].name == "Clerk"
    assert [(s.model, s.tokens) for s in spans if s.model_calls] == [(MODEL, 1200)]


@pytest.mark.parametrize(
    ("export", "alter", "kept", "sentence"),
    [
        ("Phoenix's Parquet", lambda data: data[:-20], 0, "Parquet data is damaged"),
        ("Phoenix's CSV", lambda text: text[:-40], 2, "Line 5: From here on it is not valid CSV"),
        ("Phoenix's CSV", lambda text: text.replace(",search", ""), 2, "Line 4: It has"),
        (
            "Phoenix's CSV",
            lambda text: text.replace("2025-06-01 12:00:01+00:00", "6/1/2025"),
            2,
            "Line 4: start_time should be a time such as",
        ),
        ("Phoenix's CSV", lambda text: text.replace("1000.0", "1.000"), 2, "should be a count"),
        ("the console", lambda text: text[:-100], 2, "This is not valid JSON"),
    ],
)
def test_a_damaged_export_keeps_its_other_spans(export, alter, kept, sentence):
    spans, [fault] = read(alter(EXPORTS[export]()))
    assert sentence in fault
    assert len(spans) == kept


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


DOCUMENTS = [
    {"trace": LANGFUSE, "observations": OBSERVATIONS},
    RUN_ROWS,
    json.loads(phoenix().to_json(orient="records", date_format="iso")),
    jaeger(),
]
ODD = [
    None,
    True,
    -1,
    10**30,
    1e400,
    "",
    "x",
    "\ud800",
    "[{'a'",
    "9" * 19,
    [],
    [[1]],
    {},
    {"a": {}},
]


@settings(max_examples=300)
@given(st.sampled_from(DOCUMENTS), st.integers(0, 10_000), st.sampled_from(ODD))
def test_no_altered_export_crashes_the_reading(document, position, replacement):
    document = copy.deepcopy(document)
    found = list(places(document))
    holder, key = found[position % len(found)]
    holder[key] = replacement
    spans, faults = read(json.dumps(document))
    assert spans or faults
    assert all(fault.endswith(".") for fault in faults)
