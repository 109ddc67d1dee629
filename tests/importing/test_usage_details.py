"""Cache writes, tiers and audio in other tools' traces."""

import json
from pathlib import Path

import pytest
from importing_kit import chat, request, span

START = "2026-12-01T00:00:00Z"


def langsmith(model, **details):
    usage = {"input_tokens": 10_000, "output_tokens": 100, "input_token_details": details}
    run = {"id": "1" * 32, "name": "llm", "run_type": "llm", "start_time": START}
    return run | {
        "extra": {"metadata": {"ls_model_name": model}},
        "outputs": {"usage_metadata": usage},
    }


def langfuse(**details):
    observation = {"id": "a", "traceId": "1" * 32, "type": "GENERATION", "startTime": START}
    return observation | {"model": "claude-sonnet-4-6", "usageDetails": {"output": 100} | details}


def otlp(attributes):
    return request([span(1, None, "llm", attributes)])


LANGFUSE_SDK = {
    "type": "generation",
    "model.name": "gpt-5.4",
    "usage_details": '{"input": 10000, "output": 100}',
}
FILES = {
    "writes for an hour": (
        langsmith("claude-sonnet-4-6", cache_creation=0, ephemeral_1h_input_tokens=10_000),
        0.0615,
    ),
    "writes by lifetime and in all": (
        langsmith("claude-sonnet-4-6", cache_creation=10_000, ephemeral_5m_input_tokens=10_000),
        0.039,
    ),
    "reads on a tier": (langsmith("gpt-5.4", flex_cache_read=10_000), 0.00205),
    "writes counted apart": (langfuse(input=0, input_ephemeral_5m_input_tokens=10_000), 0.039),
    "Langfuse's SDK": (
        otlp({f"langfuse.observation.{k}": v for k, v in LANGFUSE_SDK.items()}),
        0.0265,
    ),
    "a tier": (
        otlp(chat(10_000, 100, "gpt-5.4") | {"openai.response.service_tier": "priority"}),
        0.053,
    ),
    "audio": (
        otlp(chat(1000, 0, "gpt-audio") | {"llm.token_count.prompt_details.audio": 1000}),
        0.032,
    ),
}


@pytest.mark.parametrize(("record", "dollars"), FILES.values(), ids=FILES)
def test_an_imported_call_is_priced_with_its_details(record, dollars, cli):
    Path("file.json").write_text(json.dumps(record))
    cli("import file.json")
    assert cli.json("cost")["dollars"] == pytest.approx(dollars)
