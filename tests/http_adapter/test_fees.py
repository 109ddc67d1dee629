"""What is billed besides plain tokens, from replies as each provider spells them."""

import json

import httpx
import openai
import pytest
from kit import recorded, spans

import tracemask
from tracemask import component
from tracemask._llm.bills import charges_of
from tracemask._llm.faults import is_passing

SAID = {"messages": [{"role": "user", "content": "Why?"}], "input": "Why?", "contents": []}
SMALL = {"input_tokens": 1000, "output_tokens": 100}
GEMINI = "/v1beta/models/gemini-2.5-flash-lite:generateContent"


def chat(model, tier=None, **usage):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | usage
    choices = [{"message": {"content": "So."}}]
    return "/v1/chat/completions", {
        "model": model,
        "choices": choices,
        "usage": usage,
        "service_tier": tier,
    }


def claude(**usage):
    return "/v1/messages", {"model": "claude-sonnet-4-6", "content": [], "usage": SMALL | usage}


def responses(*items):
    return "/v1/responses", {"model": "gpt-5.4", "output": items, "usage": SMALL}


def step(kind, sent, received, **more):
    return {"type": kind, "input_tokens": sent, "output_tokens": received, **more}


BILLED = {
    "flex": (chat("gpt-5.4", "flex"), 0.002),
    "priority": (chat("gpt-5.4", "priority"), 0.008),
    "the default tier": (chat("gpt-5.4", "default"), 0.004),
    "a tier with no price": (chat("gpt-5.4", "scale"), None),
    "audio": (
        chat(
            "gpt-audio",
            prompt_tokens_details={"audio_tokens": 1000},
            completion_tokens_details={"audio_tokens": 100},
        ),
        0.0384,
    ),
    "a gateway's cache fields": (
        chat("claude-sonnet-4-6", cache_read_input_tokens=500, cache_creation_input_tokens=400),
        0.00345,
    ),
    "searches": (claude(server_tool_use={"web_search_requests": 2}), 0.0245),
    "compaction": (
        claude(iterations=[step("compaction", 50_000, 1000), step("message", 1000, 100)]),
        0.1695,
    ),
    "an advisor": (
        claude(iterations=[step("advisor_message", 1000, 100, model="claude-opus-4-7")]),
        0.012,
    ),
    "hosted tools": (
        responses(
            {"type": "web_search_call", "action": {"type": "search"}},
            {"type": "web_search_call", "action": {"type": "open_page"}},
            {"type": "file_search_call"},
        ),
        0.0165,
    ),
    "a fee that no reply gives": (responses({"type": "code_interpreter_call"}), None),
    "Gemini's audio": (
        (
            GEMINI,
            {
                "candidates": [],
                "usageMetadata": {"promptTokenCount": 1000, "totalTokenCount": 1100}
                | {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}]},
            },
        ),
        0.00034,
    ),
}


@pytest.mark.parametrize(("exchange", "dollars"), BILLED.values(), ids=BILLED)
def test_all_that_is_billed_is_counted_or_else_unknown(exchange, dollars, cli):
    path, reply = exchange
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
    body = SAID | ({"model": reply["model"]} if "model" in reply else {})
    tracemask.record(lambda _: client.post(f"http://own.test{path}", json=body).text, [1, 2])
    right = dollars and pytest.approx(2 * dollars)
    assert cli.json("cost")["dollars"] == right
    assert charges_of(spans())[0].dollars({}) == (dollars and pytest.approx(dollars))


@pytest.mark.parametrize("is_fetched", [True, False])
def test_a_batch_job_is_billed_at_half_price_once_its_results_are_fetched(wire, cli, is_fetched):
    line = json.dumps({"response": {"body": chat("gpt-5.4")[1]}}).encode()
    wire.reply = lambda r: {"id": "job"} if r.method == "POST" else (200, {}, [line, b"\n", line])

    def app(_):
        httpx.post(f"{wire.address}/v1/batches", json={"input_file_id": "file"})
        return is_fetched and httpx.get(f"{wire.address}/v1/files/out/content").text

    recorded(component("digest")(app))
    assert cli.json("cost")["dollars"] == (pytest.approx(0.004) if is_fetched else None)


def streaming(name):
    def app(question):
        said = [{"role": "user", "content": question}]
        stream = openai.OpenAI().chat.completions.create(model=name, messages=said, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

    return component("write")(app)


def test_a_streams_hidden_reasoning_is_asked_for_when_we_run_the_app_and_else_unknown(model):
    app = streaming("gpt-5.5")
    recorded(app)
    [charge] = charges_of(spans())
    assert charge.dollars({}) == pytest.approx(model.invoice.dollars) and not charge.is_estimated
    tracemask.instrument(store="production")
    for question in ("one", "two"):
        app(question)
    tracemask.uninstrument()
    assert "stream_options" not in model.requests[-1].body
    plan = tracemask.trim(app, store="production")
    assert plan.dollars_per_thousand is None and "include_usage" in plan.stopped


def test_litellms_own_cache_hides_no_edit(model, monkeypatch):
    import litellm

    monkeypatch.setattr(litellm, "cache", litellm.Cache(type="local"))

    @component
    def write(question):
        said = [{"role": "user", "content": question}]
        reply = litellm.completion("openai/gpt-4o", said, api_base=model.url)
        return reply.choices[0].message.content

    model.script = lambda request: request.body["model"]
    assert recorded(lambda text: write(text))("write", "model(gpt-4o-mini)").answer == "gpt-4o-mini"


@pytest.mark.parametrize(
    ("status", "body", "passes"),
    [
        (529, b"{}", True),
        (429, b"{}", True),
        (429, b'{"error": {"code": "insufficient_quota"}}', False),
        (401, b"{}", False),
        (200, b'data: {"type": "error", "error": {"type": "overloaded_error"}}\n\n', True),
        (200, b"<html>", False),
    ],
)
def test_only_a_fault_that_may_pass_is_retried(wire, status, body, passes):
    kind = "text/event-stream" if body.startswith(b"data") else "application/json"
    wire.reply = lambda _: (status, {"content-type": kind}, [body])
    tracemask.record(
        lambda _: httpx.post(f"{wire.address}/v1/messages", json=SAID | {"model": "m"}).text, [1]
    )
    assert {is_passing(span.error) for span in spans() if span.kind == "model"} == {passes}
    assert (len(wire.requests) > 1) == passes
