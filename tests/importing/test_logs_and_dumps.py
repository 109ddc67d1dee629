"""LangSmith's starts and ends, LiteLLM's logs, and spans that are dumped one by one."""

import csv
import io
import json

import pytest

from tracemask_collector import otlp
from tracemask_collector.foreign import content, files

NOON = 1_772_366_400
TIMES = {"start": "2026-03-01T12:00:00Z", "end": "2026-03-01T12:00:02Z"}
OPENAI = {"prompt_tokens": 300, "completion_tokens": 40}
OPENAI["prompt_tokens_details"] = {"cached_tokens": 128}
LANGCHAIN = {"input_tokens": 300, "output_tokens": 40, "input_token_details": {"cache_read": 128}}


def read(data):
    text = data if isinstance(data, str) else json.dumps(data)
    pieces = list(files.pieces(text.encode()))
    requests = [piece.SerializeToString() for piece in pieces if not isinstance(piece, str)]
    return list(otlp.decode(b"".join(requests))), [p for p in pieces if isinstance(p, str)]


def the_call(data):
    [call], faults = read(data)
    assert not faults
    assert (call.model, call.input_tokens, call.output_tokens) == ("gpt-4o", 300, 40)
    assert (call.start_ns, call.end_ns) == (NOON * 10**9, (NOON + 2) * 10**9)
    return call


POST = {"id": "a", "run_type": "llm", "start_time": TIMES["start"], "outputs": {}}
POST |= {"inputs": {"input": "Open?"}, "extra": {"metadata": {"ls_model_name": "gpt-4o"}}}
PATCH = {"id": "a", "end_time": TIMES["end"], "inputs": None, "extra": {"metadata": {"more": 1}}}


@pytest.mark.parametrize(
    "outputs",
    [
        {"generations": [[{"message": {"kwargs": {"usage_metadata": LANGCHAIN}}}] * 2]},
        {"generations": [{"message": {"usage_metadata": LANGCHAIN}}]},
        {"generations": [[{"text": "Yes"}]], "llm_output": {"token_usage": OPENAI}},
        {"usage": {"input_tokens": 172, "cache_read_input_tokens": 128, "output_tokens": 40}},
    ],
)
def test_a_runs_start_and_end_are_joined_in_any_order(outputs):
    end = PATCH | {"outputs": outputs}
    for log in ([POST, end], [end, POST], [POST, end, POST], {"post": [POST], "patch": [end]}):
        call = the_call(log)
        assert (call.cached_tokens, content.input_of(call)) == (128, "Open?")


@pytest.mark.parametrize(
    ("half", "sentence"), [(POST, "has no end"), (PATCH | {"outputs": {}}, "an end and no start")]
)
def test_half_a_model_call_is_named(half, sentence):
    spans, [fault] = read([half])
    assert not spans and sentence in fault


SPEND = {"request_id": "r", "call_type": "acompletion", "model": "openai/gpt-4o", **OPENAI}
SPEND |= {"startTime": TIMES["start"], "endTime": TIMES["end"], "custom_llm_provider": "openai"}
SPEND |= {"metadata": json.dumps({"usage_object": OPENAI}), "messages": "{}", "cache_hit": "None"}
SPEND["proxy_server_request"] = json.dumps({"messages": [{"role": "user", "content": "Open?"}]})


def test_a_spend_log_reads_from_the_api_and_from_the_table():
    table = io.StringIO()
    csv.writer(table).writerows([SPEND, SPEND.values()])
    for log in ([SPEND], {"data": [SPEND], "total": 1}, table.getvalue()):
        call = the_call(log)
        assert (call.cached_tokens, content.input_of(call)) == (128, "Open?")


def test_the_gateways_cache_hit_is_free_and_its_failure_is_one():
    failure = {"status": "failure", "error_information": {"error_class": "Timeout"}}
    (hit, failed), _ = read([SPEND | {"cache_hit": "True"}, SPEND | failure | {"request_id": "s"}])
    assert (hit.model_calls, hit.input_tokens, failed.error) == (0, None, "Timeout")


TRACE, SPAN, PARENT = "0a" * 16, "0b" * 8, "0c" * 8
SAID = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 300}
SAID["gen_ai.usage.output_tokens"] = 40
AS_TEXT = {key: str(value) for key, value in SAID.items()}
IDS = {"traceId": TRACE, "spanId": SPAN, "parentSpanId": PARENT}
CONSOLE = {"context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{SPAN}"}, "parent_id": PARENT}
CONSOLE |= {"start_time": TIMES["start"], "end_time": TIMES["end"], "attributes": SAID}
CONSOLE["status"] = {"status_code": "ERROR"}
DUMPS = {
    "texts of to_json": [json.dumps(CONSOLE)],
    "under a key": {"trace_id": TRACE, "spans": [CONSOLE]},
    "Go": {
        "SpanContext": {"TraceID": TRACE, "SpanID": SPAN},
        "Parent": {"SpanID": PARENT},
        "StartTime": TIMES["start"],
        "EndTime": TIMES["end"],
        "Attributes": [{"Key": k, "Value": {"Type": "", "Value": v}} for k, v in SAID.items()],
        "Status": {"Code": "Error"},
    },
    "JavaScript": IDS
    | {"startTime": [NOON, 0], "endTime": [NOON + 2, 0], "attributes": SAID, "status": {"code": 2}},
    "ClickHouse": IDS
    | {"Timestamp": "2026-03-01 12:00:00.000000000", "Duration": 2 * 10**9}
    | {"SpanAttributes": AS_TEXT, "StatusCode": "STATUS_CODE_ERROR"},
    "a period": IDS
    | {"timestamp": TIMES["start"], "duration": "PT2S", "span_attributes": SAID, "status": "error"},
    "Zipkin": [
        [
            {"traceId": TRACE, "id": SPAN, "parentId": PARENT, "timestamp": NOON * 10**6}
            | {"duration": 2 * 10**6, "tags": AS_TEXT | {"error": ""}}
        ]
    ],
    "OTLP's span alone": IDS
    | {"startTimeUnixNano": str(NOON * 10**9), "endTimeUnixNano": str((NOON + 2) * 10**9)}
    | {"attributes": [{"key": k, "value": {"stringValue": v}} for k, v in AS_TEXT.items()]}
    | {"status": {"code": 2}},
}


@pytest.mark.parametrize("dump", DUMPS)
def test_every_dump_gives_the_same_span(dump):
    call = the_call(DUMPS[dump])
    assert (call.trace_id, call.span_id, call.parent_id, call.error) == (TRACE, SPAN, PARENT, "")


def test_records_of_no_known_format_are_counted():
    spans, faults = read([CONSOLE, {"level": "info"}, {"level": "debug"}])
    assert len(spans) == 1
    assert faults == ["Left out 2 records of no known format. Line 1 has the fields 'level'."]


def test_a_table_of_something_else_is_not_called_bad_json():
    _, [fault] = read('name,input\nroot,"[1]"\n')
    assert fault.startswith("It is a table with no column start_time")
