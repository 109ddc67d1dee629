"""Small traces in the shapes that other tools write."""

import json
from pathlib import Path

TRACE = "ab" * 16
MILLISECOND = 1_000_000
NOON = 1_750_000_000_000 * MILLISECOND


def value(item):
    if isinstance(item, list):
        return {"arrayValue": {"values": [value(each) for each in item]}}
    if isinstance(item, dict):
        return {"kvlistValue": {"values": pairs(item)}}
    if type(item) is int:
        return {"intValue": str(item)}
    return {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(item)]: item}


def pairs(attributes):
    return [{"key": key, "value": value(item)} for key, item in attributes.items()]


def span(number, parent, name, attributes=(), *, trace=TRACE, during=None):
    """By default, each span runs inside all those with lower numbers."""
    start, end = during or (number, 1000 - number)
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "kind": 1,
        "startTimeUnixNano": str(NOON + start * MILLISECOND),
        "endTimeUnixNano": str(NOON + end * MILLISECOND),
        "attributes": pairs(dict(attributes)),
    }


def request(spans):
    resource = {"attributes": pairs({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def saved(spans, name="traces.json"):
    Path(name).write_text(json.dumps(request(spans)))
    return name


def usage(sent, received):
    return {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": received}


def chat(sent=None, received=None, model="gpt-4o-mini"):
    tokens = {} if sent is None else usage(sent, received)
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model} | tokens


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def tool(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def inference(kind, input=None, output=None):
    """OpenInference."""
    attributes = {"openinference.span.kind": kind}
    for side, content in (("input", input), ("output", output)):
        if isinstance(content, str):
            attributes[f"{side}.value"] = content
        elif content is not None:
            attributes[f"{side}.value"] = json.dumps(content)
            attributes[f"{side}.mime_type"] = "application/json"
    return attributes


def inference_llm(sent, received):
    tokens = {"llm.token_count.prompt": sent, "llm.token_count.completion": received}
    return inference("LLM") | {"llm.model_name": "gpt-4o-mini"} | tokens


RAG = [
    span(1, None, "main"),
    span(2, 1, "rag", inference("CHAIN", "Why tides?", {"answer": "The Moon."})),
    span(3, 2, "search", inference("RETRIEVER", "tides")),
    span(4, 2, "write", inference("CHAIN")),
    span(5, 4, "ChatOpenAI", inference_llm(1000, 200)),
]
