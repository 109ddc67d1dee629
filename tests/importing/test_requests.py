"""One conversation, as each tracer spells it, reads as the same neutral request."""

import json

import pytest

from tracemask._llm.dialects import request_of, rewritten
from tracemask_collector.foreign.formats.records import as_attributes
from tracemask_collector.spans import Span

TOOL = {"name": "look", "parameters": {}}
CALL = {"id": "c1", "function": {"name": "look", "arguments": "{}"}}
CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Tea?"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Yes."},
]


def flat(name, value):
    if not isinstance(value, dict | list):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(f"{name}.{key}", item).items()}


def serialised(cls, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", cls], "kwargs": fields}


def foreign(attributes):
    return Span("t", "s", None, "n", "model", "call", 0, adapter="foreign:x", attributes=attributes)


GENAI = [
    {"role": "user", "parts": [{"type": "text", "content": "Tea?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1"} | CALL["function"]]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Yes."}]},
]
INFERENCE = [
    CHAT[0],
    {"role": "user", "contents": [{"message_content": {"type": "text", "text": "Tea?"}}]},
    {"role": "assistant", "tool_calls": [{"tool_call": CALL}]},
    CHAT[3],
]
LANGCHAIN = [
    serialised("SystemMessage", content="Be kind."),
    serialised("HumanMessage", content="Tea?"),
    serialised("AIMessage", content="", tool_calls=[{"id": "c1", "name": "look", "args": {}}]),
    serialised("ToolMessage", content="Yes.", tool_call_id="c1"),
]
SPELLINGS = {
    "GenAI": {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be kind."}]),
        "gen_ai.input.messages": json.dumps(GENAI),
        "gen_ai.tool.definitions": json.dumps([TOOL]),
    },
    "OpenInference": flat("llm.input_messages", [{"message": each} for each in INFERENCE])
    | {"llm.tools.0.tool.json_schema": json.dumps(TOOL)},
    "OpenInference, past its limit of attributes": flat("llm.input_messages.3.message", CHAT[3])
    | {"input.value": json.dumps({"model": "m", "messages": CHAT, "tools": [TOOL]})},
    "OpenLLMetry": flat("gen_ai.prompt", CHAT) | {"llm.request.functions.0.name": "look"},
    "LangSmith, of LangChain": as_attributes("input", {"messages": [LANGCHAIN]}, is_model=True)
    | {"gen_ai.tool.definitions": json.dumps([TOOL])},
    "an export of Anthropic's request": as_attributes(
        "input", {"system": "Be kind.", "messages": CHAT[1:], "tools": [TOOL]}, is_model=True
    ),
    "Langfuse": {
        "langfuse.observation.input": json.dumps(
            [*CHAT, {"role": "tool", "content": {"type": "function", "function": TOOL}}]
        )
    },
}


@pytest.mark.parametrize("attributes", SPELLINGS.values(), ids=SPELLINGS)
def test_each_tracers_request_is_read_and_cannot_be_edited(attributes):
    request = request_of(foreign(attributes))
    assert [(m.role, m.text) for m in request.messages] == [
        (each["role"], each.get("content", "")) for each in CHAT
    ]
    assert [call.name for call in request.messages[2].tool_calls] == ["look"]
    assert (request.messages[3].call_id, [tool.name for tool in request.tools]) == ("c1", ["look"])
    assert rewritten(foreign(attributes), [lambda request: request]) is None


@pytest.mark.parametrize("messages", ['[{"role": "user", "con', "[1]", '[{"a": 1}]', "{}", 7])
def test_messages_that_are_cut_short_or_odd_are_no_request(messages):
    assert request_of(foreign({"gen_ai.input.messages": messages})) is None
