"""What a call is billed, from replies as each provider spells them."""

import json

import httpx
import pytest
from genai_prices import Usage, calc_price
from kit import FEW, audited, spans

import tracemask
from tracemask import component
from tracemask._llm.bills import charges_of
from tracemask._report import wording

CHAT = "/v1/chat/completions"
OPENAI = f"https://api.openai.com{CHAT}"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
CLAUDE = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
PLAIN = {"input_tokens": 1000, "output_tokens": 100}


def record(url, name, reply, **request):
    """Nothing is sent to `url`: the transport answers."""
    reply = reply if callable(reply) else lambda _, body=reply: httpx.Response(200, json=body)
    client = httpx.Client(transport=httpx.MockTransport(reply))
    said = {"messages": [{"role": "user", "content": "word " * 80}], "contents": [], "input": ""}
    body = ({"model": name} if name else {}) | said | request
    write = component("write")(lambda _: client.post(url, json=body).text)
    tracemask.record(lambda text: write(text), ["why"])
    return write


def chat(name, **usage):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | usage
    return {"model": name, "choices": [{"message": {"content": "so"}}], "usage": usage}


def listed(provider, name, **counts):
    return float(calc_price(Usage(**PLAIN | counts), name, provider_id=provider).total_price)


LLAMA = "llama-3.3-70b-versatile"
CACHED = {"cache_read_tokens": 300, "cache_write_tokens": 600}
HOURLY = CACHED | {"cache_write_1h_tokens": 400, "cache_write_5m_tokens": 200}
ANTHROPIC = {"input_tokens": 100, "output_tokens": 100, "cache_read_input_tokens": 300}
ANTHROPIC |= {
    "cache_creation_input_tokens": 600,
    "cache_creation": {"ephemeral_1h_input_tokens": 400},
}
CONVERSE = {
    "inputTokens": 100,
    "outputTokens": 100,
    "cacheReadInputTokens": 300,
    "cacheWriteInputTokens": 600,
}
GOOGLE = {
    "promptTokenCount": 1000,
    "candidatesTokenCount": 10,
    "thoughtsTokenCount": 90,
    "cachedContentTokenCount": 300,
}
PRICED = {
    "Groq": (f"https://api.groq.com/openai{CHAT}", LLAMA, chat(LLAMA), ("groq", LLAMA, {})),
    "OpenRouter's choice": (
        f"https://openrouter.ai/api{CHAT}",
        "openrouter/auto",
        chat("openai/gpt-4o-mini"),
        ("openrouter", "openai/gpt-4o-mini", {}),
    ),
    "a deployment named after a dearer model": (
        "https://shop.openai.azure.com/openai/deployments/gpt-4o/chat/completions",
        None,
        chat("gpt-4o-mini-2024-07-18"),
        ("azure", "gpt-4o-mini", {}),
    ),
    "a proxy": (f"http://proxy.test{CHAT}", f"groq/{LLAMA}", chat(""), ("groq", LLAMA, {})),
    "reasoning counted apart": (
        OPENAI,
        "o3",
        chat("o3", completion_tokens=10, total_tokens=1100),
        ("openai", "o3", {}),
    ),
    "reasoning counted within": (
        OPENAI,
        "o3",
        chat("o3", total_tokens=1100, completion_tokens_details={"reasoning_tokens": 90}),
        ("openai", "o3", {}),
    ),
    "embeddings behind a proxy": (
        "http://proxy.test/v1/embeddings",
        "text-embedding-3-small",
        {"data": [], "usage": {"prompt_tokens": 1000}},
        ("openai", "text-embedding-3-small", {"output_tokens": 0}),
    ),
    "Anthropic's caches": (
        "https://api.anthropic.com/v1/messages",
        "claude-haiku-4-5",
        {"content": [], "usage": ANTHROPIC},
        ("anthropic", "claude-haiku-4-5", HOURLY),
    ),
    "Bedrock's cache": (
        f"{BEDROCK}/{CLAUDE}/converse",
        None,
        {"output": {"message": {"content": []}}, "usage": CONVERSE},
        ("aws", CLAUDE, CACHED),
    ),
    "Gemini's thoughts": (
        "https://generativelanguage.googleapis.com/v1beta/models/gemini-flash-latest:generateContent",
        None,
        {"candidates": [], "modelVersion": "gemini-2.5-flash", "usageMetadata": GOOGLE},
        ("google", "gemini-2.5-flash", {"cache_read_tokens": 300}),
    ),
}


@pytest.mark.parametrize(("url", "name", "reply", "listing"), PRICED.values(), ids=PRICED)
def test_a_call_has_the_price_of_its_provider_and_of_the_model_that_answered(
    url, name, reply, listing, cli
):
    record(url, name, reply)
    provider, model, counts = listing
    right = pytest.approx(listed(provider, model, **counts))
    assert (charges_of(spans())[0].dollars({}), cli.json("cost")["dollars"]) == (right, right)


@pytest.mark.parametrize(
    ("url", "name", "answered"),
    [
        (f"http://localhost:11434{CHAT}", "deepseek-r1:8b", "deepseek-r1:8b"),
        (f"http://own.test{CHAT}", "gpt-4o", "my-own.gguf"),
        (f"https://api.groq.com/openai{CHAT}", "gpt-4o", "gpt-4o"),
        (f"https://generativelanguage.googleapis.com{CHAT}", "gemma-3", "gemma-3"),
    ],
)
def test_what_has_no_price_is_said_and_can_be_given_one(url, name, answered, cli):
    record(url, name, chat(answered))
    said = "".join(cli("cost"))
    assert "$" not in said and "no known price" in " ".join(said.split())
    for known_as in (name, answered):
        assert charges_of(spans())[0].dollars({known_as: (1, 10)}) == pytest.approx(0.002)


def test_a_call_without_counts_is_not_free_beside_others_but_a_refused_one_is(cli):
    replies = [httpx.Response(429), httpx.Response(200, json=chat("gpt-4o"))]
    for reply in replies:
        record(OPENAI, "gpt-4o", lambda _, reply=reply: reply)
    assert sum(c.dollars({}) for c in charges_of(spans())) == pytest.approx(
        listed("openai", "gpt-4o")
    )
    record(OPENAI, "gpt-4o", chat("gpt-4o") | {"usage": None})
    assert cli.json("cost")["dollars"] is None


def test_a_tiny_price_is_not_shown_as_nothing():
    assert wording.dollars(0.00002) == "<$0.0001"


def test_a_stream_without_usage_is_estimated_and_marked(cli):
    event = {"model": "gpt-4o", "choices": [{"delta": {"content": "word " * 40}}]}
    body = f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"
    headers = {"content-type": "text/event-stream"}
    write = record(
        OPENAI, "gpt-4o", lambda _: httpx.Response(200, headers=headers, text=body), stream=True
    )

    total = cli.json("cost")
    assert (total["input_tokens"], total["output_tokens"], total["estimated"]) == (100, 50, True)
    assert "~$0.000" in cli("cost").out and wording.ESTIMATED in cli("cost").err
    assert "~150" in cli("traces").out and "~150" in cli("show", spans()[0].trace_id).out

    report = audited(lambda text: (write(text), text)[1], FEW)
    assert report.savings.estimated and report.spent.estimated
    assert "~$0.75" in wording.lead(report)[0]
    assert wording.ESTIMATED in wording.footnotes(report)


def test_invoke_model_is_counted_by_its_headers():
    counts = {
        f"x-amzn-bedrock-{side}-token-count": n for side, n in (("input", "9"), ("output", "2"))
    }
    client = httpx.Client(
        transport=httpx.MockTransport(
            lambda _: httpx.Response(200, headers=counts, json={"outputs": [{"text": "so"}]})
        )
    )
    tracemask.record(
        lambda text: client.post(f"{BEDROCK}/mistral.m/invoke", json={"prompt": text}).text, ["why"]
    )
    assert charges_of(spans())[0].tokens == (9, 2, 0)


def inference(**counts):
    names = {"cache_read": "prompt_details.cache_read", "cache_write": "prompt_details.cache_write"}
    return {f"llm.token_count.{names.get(key, key)}": count for key, count in counts.items()}


IMPORTED = {
    "cache within the input": (
        inference(prompt=1000, completion=100, total=1100, cache_read=300, cache_write=600)
        | {"llm.model_name": "claude-haiku-4-5"},
        ("anthropic", "claude-haiku-4-5", CACHED),
    ),
    "cache beside the input": (
        {
            "gen_ai.request.model": "claude-haiku-4-5",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 100,
            "gen_ai.usage.cache_read_input_tokens": 300,
            "gen_ai.usage.cache_creation_input_tokens": 600,
        },
        ("anthropic", "claude-haiku-4-5", CACHED),
    ),
    "reasoning in the total alone": (
        inference(prompt=1000, completion=10, total=1100) | {"llm.model_name": "gemini-2.5-flash"},
        ("google", "gemini-2.5-flash", {}),
    ),
    "a deployment": (
        inference(prompt=1000, completion=100)
        | {
            "gen_ai.request.model": "prod",
            "gen_ai.response.model": "gpt-4o",
            "gen_ai.provider.name": "azure.ai.openai",
        },
        ("azure", "gpt-4o", {}),
    ),
    "Bedrock": (
        inference(prompt=1000, completion=100) | {"llm.model_name": CLAUDE, "llm.provider": "aws"},
        ("aws", CLAUDE, {}),
    ),
    "OpenAI's SDK at Groq": (
        inference(prompt=1000, completion=100)
        | {"llm.model_name": LLAMA, "gen_ai.system": "openai", "server.address": "api.groq.com"},
        ("groq", LLAMA, {}),
    ),
}


@pytest.mark.parametrize(("said", "listing"), IMPORTED.values(), ids=IMPORTED)
def test_an_imported_call_is_priced_alike(said, listing, cli, tmp_path):
    pairs = [
        {"key": k, "value": {"intValue" if type(v) is int else "stringValue": v}}
        for k, v in said.items()
    ]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "attributes": pairs}
    span |= {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    (tmp_path / "t.json").write_text(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    )
    cli("import t.json")

    provider, model, counts = listing
    total = cli.json("cost")
    assert (total["tokens"], total["dollars"]) == (
        1100,
        pytest.approx(listed(provider, model, **counts)),
    )
