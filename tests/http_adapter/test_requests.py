"""One edit of the neutral request, written in each provider's wire format."""

import json
from dataclasses import replace
from unittest.mock import patch

import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
from kit import edited

import tracemask
from tracemask._interventions.cuts import LastTurns, WithoutPassage
from tracemask._llm.dialects import DIALECTS, request_of
from tracemask._llm.request import CacheMark, Message, NotEditable
from tracemask_bite_proofs import ToolCall
from tracemask_integrations.http import exchange
from tracemask_integrations.http.apis.base import NO_SIGNATURE
from tracemask_integrations.http.apis.openai import OpenAIChat

FUNCTIONS = [{"name": name, "parameters": {"type": "object"}} for name in ("find", "send")]
CHAT_TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
RULES = "Be brief.\n\nOur founder liked geese."
ASKED = [{"role": "user", "content": "why"}]


def chat(_):
    messages = [{"role": "system", "content": RULES}, *ASKED]
    openai.OpenAI(http_client=httpx2.Client()).chat.completions.create(
        model="big",
        messages=messages,
        tools=CHAT_TOOLS,
        tool_choice="auto",
        reasoning_effort="high",
    )


def responses(_):
    openai.OpenAI(http_client=httpx2.Client()).responses.create(
        model="big",
        instructions=RULES,
        input="why",
        tools=[{"type": "function"} | function for function in FUNCTIONS],
        tool_choice="auto",
        reasoning={"effort": "high"},
    )


def messages(_):
    anthropic.Anthropic(http_client=httpx2.Client()).messages.create(
        model="big",
        max_tokens=9,
        system=RULES,
        messages=ASKED,
        tools=[{"name": f["name"], "input_schema": f["parameters"]} for f in FUNCTIONS],
        tool_choice={"type": "auto"},
        extra_body={"output_config": {"effort": "high"}},
    )


APPS = pytest.mark.parametrize("app", [chat, responses, messages])


def without(passage):
    def edit(request):
        said = [replace(m, text=m.text.replace(passage, "")) for m in request.messages]
        return replace(request, messages=tuple(said))

    return edit


def posting(model, path, body, client=httpx):
    return lambda _: client.post(model.url + path, json=body).raise_for_status() and None


@APPS
def test_every_format_reads_the_same(app, model):
    seen = []
    _, results = edited(app, lambda request: seen.append(request) or request)

    [request] = seen
    assert results == [False]
    assert (request.model, request.effort) == ("big", "high")
    assert [(m.role, m.text) for m in request.messages] == [("system", RULES), ("user", "why")]
    assert [tool.name for tool in request.tools] == ["find", "send"]


@APPS
@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (lambda request: replace(request, model="small"), '"big"', '"small"'),
        (lambda request: replace(request, effort="low"), '"high"', '"low"'),
        (without("\n\nOur founder liked geese."), json.dumps(RULES), '"Be brief."'),
    ],
)
def test_an_edit_changes_its_own_part_alone(app, edit, old, new, model):
    app(None)
    (call, _), results = edited(app, edit)

    before, after = (request.body for request in model.requests)
    assert results == [True]
    assert after == json.loads(json.dumps(before).replace(old, new))
    assert (json.loads(call.input), call.model) == (after, after["model"])


@APPS
def test_the_last_tool_takes_the_choice_of_tools_with_it(app, model):
    edited(app, lambda request: replace(request, tools=request.tools[:1]))
    edited(app, lambda request: replace(request, tools=()))

    one, none = (request.body for request in model.requests)
    assert "find" in str(one["tools"]) and "send" not in str(one) and "tool_choice" in one
    assert not {"tools", "tool_choice"} & none.keys()


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "send"}}])
def test_a_tool_that_is_demanded_cannot_go(choice, model):
    body = {"model": "m", "messages": ASKED, "tools": CHAT_TOOLS[1:], "tool_choice": choice}
    _, results = edited(posting(model, "/chat/completions", body), lambda r: replace(r, tools=()))

    assert (results, model.requests[0].body) == ([None], body)


def test_blocks_keep_their_images_and_cache_marks(model):
    image = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/goose.png"}}
    marked = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    geese, last = ({"type": "text", "text": text} for text in ("Geese.", "Why?"))
    said = {"role": "user", "content": [marked, image, geese, last]}
    body = {"model": "m", "max_tokens": 9, "system": [geese, marked], "messages": [said]}
    edited(posting(model, "/messages", body), without("Geese.\n\n"))

    sent = model.requests[0].body
    assert (sent["system"], sent["messages"][0]["content"]) == ([marked], [marked, image, last])


def test_messages_can_be_added_and_taken_away(model):
    call = {"type": "function_call", "call_id": "1", "name": "find", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "1", "output": "geese"}
    body = {"model": "m", "instructions": RULES, "input": [*ASKED, call, result]}

    def edit(request):
        assert [m.role for m in request.messages] == ["system", "user", "assistant", "tool"]
        ducks = replace(request.messages[3], text="ducks")
        return replace(request, messages=(Message("user", "how"), request.messages[2], ducks))

    edited(posting(model, "/responses", body), edit)
    items = [{"role": "user", "content": "how"}, call, result | {"output": "ducks"}]
    assert model.requests[0].body == {"model": "m", "input": items}


def test_what_a_format_cannot_say_is_not_sent(model):
    body = {"model": "m", "prompt": "why"}
    _, results = edited(posting(model, "/completions", body), lambda r: replace(r, effort="low"))

    assert (results, model.requests[0].body) == ([None], body)


def test_no_edit_touches_an_embedding(model):
    body = {"model": "m", "input": "why"}
    _, results = edited(posting(model, "/embeddings", body), lambda r: replace(r, model="chatty"))

    assert (results, model.requests[0].body) == ([None], body)


@pytest.mark.parametrize("client", [httpx, requests])
def test_azure_is_asked_for_another_deployment(client, model):
    app = posting(model, "/deployments/big/chat/completions?v=1", {"messages": ASKED}, client)
    (call, _), _ = edited(app, lambda request: replace(request, model="small"))

    assert (model.requests[0].path, call.model) == (
        "/v1/deployments/small/chat/completions?v=1",
        "small",
    )


def test_the_apps_own_request_is_left_byte_for_byte(model):
    spelt = b'{ "messages":[{"content":"why, why","role":"user"}],\n"model":"m"}'
    sent = []
    transport = httpx.MockTransport(lambda r: sent.append(r.content) or httpx.Response(200))
    request = httpx.Request("POST", f"{model.url}/chat/completions", content=spelt)
    client = httpx.Client(transport=transport)

    edited(lambda _: client.send(request).text, lambda same: replace(same))
    edited(lambda _: client.send(request).text, without(", why"))

    assert sent[0] == request.content == spelt
    assert json.loads(sent[1])["messages"] == ASKED


LONG, SHORT = "It ships today. It is insured. It is blue.", "It ships today."
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


def anthropics(first, second):
    uses = [{"type": "tool_use", "id": id, "name": "find", "input": {}} for id in "ab"]
    blocks = [
        {"type": "tool_result", "tool_use_id": "a", "content": first},
        {
            "type": "tool_result",
            "tool_use_id": "b",
            "content": [{"type": "text", "text": second}, IMAGE],
        },
        {"type": "text", "text": "So?", "cache_control": {"type": "ephemeral"}},
    ]
    said = [*ASKED, {"role": "assistant", "content": uses}, {"role": "user", "content": blocks}]
    return "/messages", {"model": "big", "max_tokens": 9, "messages": said}


def geminis(first, second):
    calls = [{"functionCall": {"name": "find", "args": {}}, "thoughtSignature": "AA=="}] * 2
    results = [
        {"functionResponse": {"name": "find", "response": {"result": t}}} for t in (first, second)
    ]
    turns = [("user", [{"text": "why"}]), ("model", calls), ("user", [*results, {"text": "So?"}])]
    contents = [{"role": role, "parts": parts} for role, parts in turns]
    return "/models/big:generateContent", {"contents": contents}


def bedrocks(first, second):
    uses = [{"toolUse": {"toolUseId": id, "name": "find", "input": {}}} for id in "ab"]
    results = [
        {"toolResult": {"toolUseId": id, "content": [{"text": text}]}}
        for id, text in zip("ab", (first, second), strict=True)
    ]
    turns = [
        ("user", [{"text": "why"}]),
        ("assistant", uses),
        ("user", [*results, {"text": "So?"}]),
    ]
    said = [{"role": role, "content": content} for role, content in turns]
    tools = [{"toolSpec": {"name": "find"}}]
    return "/model/big/converse", {"messages": said, "toolConfig": {"tools": tools}}


@pytest.mark.parametrize("form", [anthropics, geminis, bedrocks])
def test_a_tool_result_is_a_message_that_can_be_shortened(form, model):
    seen = []

    def shortened(request):
        seen.append([(message.role, message.text) for message in request.messages[2:]])
        return without(LONG.removeprefix(SHORT))(request)

    edited(posting(model, *form(LONG, f"Also: {LONG}")), shortened)

    assert seen[0] == [("tool", LONG), ("tool", f"Also: {LONG}"), ("user", "So?")]
    assert model.requests[-1].body == form(SHORT, f"Also: {SHORT}")[1]


@pytest.mark.parametrize("form", [anthropics, geminis, bedrocks])
def test_a_passage_that_is_a_whole_tool_result_stays(form, model):
    edited(posting(model, *form("Done.", f"Done.\n{SHORT}")), WithoutPassage("Done.").apply)

    assert model.requests[-1].body == form("Done.", SHORT)[1]


@pytest.mark.parametrize("app", [chat, responses, messages])
def test_an_edited_request_is_parsed_once(app, model):
    [trace] = tracemask.record(app, ["why"])

    with patch.object(exchange, "_parse", wraps=exchange._parse) as parse:
        replay = tracemask.replay(app, trace, {"*": "model(small)"})

    assert (replay.status, model.requests[-1].body["model"]) == ("ok", "small")
    assert parse.call_count == 1


@APPS
@pytest.mark.parametrize("is_from_the_release", [False, True])
def test_the_trace_holds_the_request_that_an_edit_is_given(app, is_from_the_release, model):
    seen = []
    (call, _), _ = edited(app, lambda request: seen.append(request) or request)
    if is_from_the_release:
        del call.attributes["tracemask.dialect"]

    assert request_of(call) == seen[0]


@pytest.mark.parametrize("form", [anthropics, geminis, bedrocks])
def test_tool_calls_are_read_with_their_results(form, model):
    (call, _), _ = edited(posting(model, *form("A", "B")), lambda same: same)

    _, asking, *results, _ = request_of(call).messages
    assert [(each.name, each.arguments) for each in asking.tool_calls] == [("find", {})] * 2
    assert [each.call_id for each in results] == [each.id for each in asking.tool_calls]
    assert not asking.attachments


def test_images_and_cache_marks_are_read_where_they_stand():
    _, body = anthropics("A", "B")
    fixed = {"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    body["system"] = [fixed, {"type": "text", "text": "It is noon."}]

    system, *_, with_image, last = DIALECTS["anthropic"].read(body).messages

    assert system.cache_marks == (CacheMark("1h", after=len("Rules.")),)
    assert last.cache_marks == (CacheMark(),)
    assert [each.kind for each in with_image.attachments] == ["image"]


@pytest.mark.parametrize(
    ("name", "body", "limited"),
    [
        ("chat", {"messages": ASKED}, {"max_completion_tokens": 5}),
        ("chat", {"messages": ASKED, "max_tokens": 9}, {"max_tokens": 5}),
        ("responses", {"input": "why"}, {"max_output_tokens": 5}),
        ("anthropic", anthropics("A", "B")[1], {"max_tokens": 5}),
        ("gemini", geminis("A", "B")[1], {"generationConfig": {"maxOutputTokens": 5}}),
        ("converse", bedrocks("A", "B")[1], {"inferenceConfig": {"maxTokens": 5}}),
        ("ollama", {"messages": ASKED}, {"options": {"num_predict": 5}}),
    ],
)
def test_an_output_limit_goes_where_the_provider_takes_it(name, body, limited):
    body = body | {"model": "big"}

    assert DIALECTS[name].edited(body, lambda r: replace(r, output_limit=5)) == body | limited


def marked_at_the_end(request):
    *earlier, last = request.messages
    return replace(request, messages=(*earlier, replace(last, cache_marks=(CacheMark("1h"),))))


@pytest.mark.parametrize(
    ("name", "content", "marked"),
    [
        (
            "anthropic",
            "why",
            [{"type": "text", "text": "why", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        ),
        (
            "converse",
            [{"text": "why"}],
            [{"text": "why"}, {"cachePoint": {"type": "default", "ttl": "1h"}}],
        ),
    ],
)
def test_a_cache_mark_is_added_in_the_providers_spelling(name, content, marked):
    body = {"messages": [{"role": "user", "content": content}]}

    assert DIALECTS[name].edited(body, marked_at_the_end)["messages"][0]["content"] == marked


def test_a_cache_mark_is_refused_where_the_provider_has_none():
    with pytest.raises(NotEditable):
        DIALECTS["ollama"].edited({"messages": ASKED}, marked_at_the_end)


def test_a_cache_point_stays_with_the_tool_result_that_it_follows():
    _, body = bedrocks(LONG, LONG)
    body["messages"][-1]["content"][2] = {"cachePoint": {"type": "default"}}

    assert DIALECTS["converse"].read(body).messages[-1].cache_marks == (CacheMark(),)
    shortened = DIALECTS["converse"].edited(body, without(LONG.removeprefix(SHORT)))
    assert shortened == json.loads(json.dumps(body).replace(LONG, SHORT))


def test_a_developer_message_outlasts_the_history():
    turns = [{"role": role, "content": role} for role in ("user", "developer", "assistant", "user")]

    kept = DIALECTS["chat"].edited({"messages": turns}, LastTurns(0).apply)["messages"]

    assert [each["role"] for each in kept] == ["developer", "user"]


def test_masked_replies_have_ids_of_their_own(model):
    client = openai.OpenAI()

    def app(question):
        items = []
        for name in ("small", "small", "big"):
            items.append({"role": "user", "content": question})
            reply = client.responses.create(model=name, input=items)
            items += reply.output
        return reply.output_text

    [trace] = tracemask.record(app, ["why"])

    assert tracemask.replay(app, trace, {"*small": "null"}).status == "ok"
    assert len({item["id"] for item in model.requests[-1].messages if "id" in item}) == 2


def test_a_rewritten_call_keeps_a_signature_at_geminis_openai_endpoint(model):
    model.script = lambda _: ToolCall("find")
    reply = openai.OpenAI().chat.completions.create(model="gemini-3.5-flash", messages=ASKED)
    api = OpenAIChat()

    [call] = api.write(api.read(reply.to_dict()))["choices"][0]["message"]["tool_calls"]

    assert call["extra_content"] == {"google": {"thought_signature": NO_SIGNATURE}}
