"""The scripted model refuses, caches and bills as providers do, as their own SDKs see it."""

import anthropic
import httpx
import openai
import pytest
from botocore.exceptions import ClientError
from google.genai import errors
from providers_kit import CLAUDE, aws, converse, gemini, google

from tracemask_bite_proofs import ApiError, Reply, ToolCall

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/gemini-3.8-flash:generateContent", "/model/m/converse"
MARK = {"type": "ephemeral"}


def user(content):
    return {"role": "user", "content": content}


def words(count, stem="w"):
    return " ".join(f"{stem}{n}" for n in range(count))


def text(said, **more):
    return {"type": "text", "text": said, **more}


ASKED = {"model": "m", "messages": [user("why")]}
LIMITED = ASKED | {"max_tokens": 999}
CALL = {"role": "model", "parts": [{"functionCall": {"name": "find"}}]}
WHY, FOUND = ({"parts": [p]} for p in ({"text": "why"}, {"functionResponse": {"name": "find"}}))


@pytest.fixture(autouse=True)
def saying_yes(model):
    model.script = lambda _: "yes"


@pytest.mark.parametrize(
    ("path", "body", "why"),
    [
        (CHAT, LIMITED | {"model": "gpt-5"}, "max_tokens"),
        (CHAT, ASKED | {"model": "gpt-5", "temperature": 0}, "temperature"),
        (CHAT, ASKED | {"model": "gpt-4o", "reasoning_effort": "low"}, "unsupported_parameter"),
        (CHAT, ASKED | {"model": "gpt-5.1", "reasoning_effort": "minimal"}, "unsupported_value"),
        (CHAT, {"model": "gpt-4", "messages": [user(words(9000))]}, "context_length_exceeded"),
        (CHAT, ASKED | {"tool_choice": "auto"}, "tool_choice"),
        (CHAT, ASKED | {"response_format": {"type": "json_object"}}, "the word"),
        (CHAT, ASKED | {"messages": [user("") | {"role": "tool"}]}, "must answer a call"),
        (RESPONSES, {"model": "m", "input": [user("why") | {"id": "a"}] * 2}, "Duplicate item"),
        (RESPONSES, {"model": "m", "previous_response_id": "a"}, "previous_response_not_found"),
        (MESSAGES, LIMITED | {"messages": [user([text("")])]}, "blank"),
        (MESSAGES, LIMITED | {"system": [text("a", cache_control=MARK)] * 5}, "At most 4"),
        (MESSAGES, LIMITED | {"model": "claude-opus-4-7", "temperature": 0}, "Sampling"),
        (
            MESSAGES,
            LIMITED | {"messages": [user([{"type": "tool_result", "tool_use_id": "a"}])]},
            "follows no tool_use",
        ),
        (GEMINI, {"contents": [WHY, CALL, WHY]}, "as many responses"),
        (GEMINI, {"contents": [WHY, CALL, FOUND]}, "thought_signature"),
        (CONVERSE, {"messages": [{"role": "assistant", "content": [{"text": "a"}]}]}, "start with"),
    ],
)
def test_a_faulty_request_is_refused_and_not_billed(model, path, body, why):
    reply = httpx.post(model.address + path, json=body)

    assert (reply.status_code, len(model.refusals), model.invoice.lines) == (400, 1, [])
    assert why in reply.text


def test_a_model_that_is_not_strict_takes_anything(model):
    model.strict = False

    assert httpx.post(model.address + CHAT, json=LIMITED | {"model": "gpt-5"}).is_success


def test_errors_are_in_each_providers_shape(model):
    model.script = lambda _: ApiError("No.", "messages", "content_filter")

    with pytest.raises(openai.BadRequestError) as raised:
        openai.OpenAI().chat.completions.create(**ASKED)
    assert (raised.value.param, raised.value.code) == ("messages", "content_filter")
    with pytest.raises(anthropic.BadRequestError, match="invalid_request_error"):
        anthropic.Anthropic().messages.create(**LIMITED)
    with pytest.raises(errors.ClientError, match="INVALID_ARGUMENT"):
        gemini(model.address, "why", False)
    with pytest.raises(ClientError, match="ValidationException"):
        converse(model.address, "why", False)


def test_an_error_may_come_inside_a_stream(model):
    model.script = lambda _: ApiError(status=529, in_stream=True)

    events = anthropic.Anthropic().messages.create(**LIMITED, stream=True)
    assert next(events).type == "message_start"
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        next(events)
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(openai.OpenAI().chat.completions.create(**ASKED, stream=True))
    with pytest.raises(ClientError, match="serviceUnavailableException"):
        converse(model.address, "why", True)


def test_azure_knows_only_its_deployments(model):
    model.deployments = {"prod": "gpt-4o"}
    client = openai.AzureOpenAI(azure_endpoint=model.address, api_key="none", api_version="1")

    assert client.chat.completions.create(**ASKED | {"model": "prod"}).model == "gpt-4o"
    with pytest.raises(openai.NotFoundError, match="DeploymentNotFound"):
        client.chat.completions.create(**ASKED)


def test_openai_caches_a_prefix_in_steps_for_each_model_and_for_minutes(model):
    def cached(name, end):
        messages = [user(f"{words(1300)} {words(200, end)}")]
        usage = openai.OpenAI().chat.completions.create(model=name, messages=messages).usage
        return usage.prompt_tokens_details.cached_tokens

    assert [cached("gpt-4o", "a"), cached("gpt-4o", "b"), cached("gpt-4.1", "a")] == [0, 1280, 0]
    assert model.invoice.lines[1].dollars == pytest.approx((220 * 2.5 + 1280 * 1.25 + 10) / 1e6)
    model.clock.advance(301)
    assert [cached("gpt-4o", "a"), cached("gpt-4o", "a")] == [0, 1408]
    model.cache.clear()
    assert cached("gpt-4o", "a") == 0


def test_later_openai_models_cache_at_breakpoints_and_charge_for_writing(model):
    def details(*said):
        reply = openai.OpenAI().responses.create(model="gpt-5.6-sol", input=[*map(user, said)])
        counts = reply.usage.input_tokens_details
        return counts.cached_tokens, counts.cache_write_tokens

    assert [details(words(1100)), details(words(1100), "and so")] == [(0, 1100), (1100, 2)]


def test_claude_caches_up_to_a_mark_and_looks_back_to_earlier_ones(model):
    def usage(*said, name="claude-sonnet-4-6", **mark):
        body = LIMITED | {"model": name, "messages": [*map(user, said)]} | mark
        counts = anthropic.Anthropic().messages.create(**body).usage
        return (
            counts.input_tokens,
            counts.cache_read_input_tokens,
            counts.cache_creation_input_tokens,
        )

    long = words(1100)
    assert usage(long) == (1100, 0, 0)
    assert usage(long, name="claude-haiku-4-5", cache_control=MARK) == (1100, 0, 0)
    model.invoice.clear()
    assert usage([text(long, cache_control=MARK | {"ttl": "1h"})], "why") == (1, 0, 1100)
    assert model.invoice.dollars == pytest.approx((3 + 1100 * 6 + 15) / 1e6)
    model.clock.advance(3000)
    assert usage(long, "and how", cache_control=MARK) == (0, 1100, 2)
    assert usage(long, *["so"] * 21, cache_control=MARK) == (0, 0, 1121)


def test_bedrock_and_gemini_report_their_caches(model):
    said = [user([{"text": words(1100)}, {"cachePoint": {"type": "default"}}, {"text": "why"}])]
    with google(model.address) as client:
        for _ in range(2):
            usage = aws(model.address).converse(modelId=CLAUDE, messages=said)["usage"]
            reply = client.models.generate_content(model="gemini-2.5-flash", contents=words(2048))

    assert (usage["inputTokens"], usage["cacheReadInputTokens"]) == (1, 1100)
    assert reply.usage_metadata.cached_content_token_count == 2048
    assert all(line.dollars for line in model.invoice.lines)


def test_reasoning_is_billed_by_effort_and_counts_against_the_limit(model):
    def ask(**settings):
        return openai.OpenAI().chat.completions.create(**ASKED | {"model": "gpt-5"} | settings)

    model.reasoning = {"low": 10, "medium": 100}
    assert [ask().usage.completion_tokens, ask(reasoning_effort="low").usage.completion_tokens] == [
        101,
        11,
    ]
    [starved] = ask(max_completion_tokens=50).choices
    assert (starved.message.content, starved.finish_reason) == ("", "length")
    model.script = lambda _: Reply("yes", reasoning=7)
    assert ask().usage.completion_tokens_details.reasoning_tokens == 7


def test_a_chat_stream_has_usage_only_if_asked(model):
    def usages(**options):
        chunks = openai.OpenAI().chat.completions.create(**ASKED, stream=True, **options)
        return [chunk.usage.total_tokens for chunk in chunks if chunk.usage]

    assert (usages(), usages(stream_options={"include_usage": True})) == ([], [2])
    assert (len(model.invoice.lines), model.invoice.dollars) == (2, 0)


def test_streamed_reasoning_is_taken_back(model):
    model.script = lambda request: "yes" if len(request.messages) > 1 else ToolCall("find")
    gpt, claude = openai.OpenAI().responses, anthropic.Anthropic().messages
    body = LIMITED | {"model": "claude-haiku-5-5"}

    with gpt.stream(model="gpt-5", input="why") as stream:
        first = stream.get_final_response()
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "a"}
    with pytest.raises(openai.BadRequestError, match="without its reasoning"):
        gpt.create(model="gpt-5", input=[first.output[1].to_dict(), result])
    assert gpt.create(model="gpt-5", input=[result], previous_response_id=first.id).id != first.id

    with claude.stream(**body) as stream:
        thinking, use = stream.get_final_message().content
    said = [user("why"), {"role": "assistant", "content": [thinking, use]}]
    body["messages"] = [*said, user([{"type": "tool_result", "tool_use_id": use.id}])]
    assert claude.create(**body).content[1].text == "yes"
    with pytest.raises(anthropic.BadRequestError, match="invalid signature"):
        claude.create(**body, system="Be brief.")


def test_models_are_listed(model):
    model.models = ["big", "small"]

    assert [each.id for each in openai.OpenAI().models.list()] == ["big", "small"]


def test_a_script_sees_the_tool_results_of_anthropics_api(model):
    model.script = lambda request: str(request.tool_results)
    asked = {"type": "tool_use", "id": "toolu_1", "name": "track", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Sent"}
    messages = [user("Where?"), {"role": "assistant", "content": [asked]}, user([result])]
    tools = [{"name": "track", "input_schema": {"type": "object"}}]
    with anthropic.Anthropic(base_url=model.address, api_key="none") as client:
        reply = client.messages.create(model="m", max_tokens=9, messages=messages, tools=tools)
    assert reply.content[0].text == "['Sent']"
