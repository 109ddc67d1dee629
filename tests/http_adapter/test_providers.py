"""Gemini, Vertex, Bedrock, Ollama, Azure and LiteLLM, each through its own SDK."""

import asyncio
import gzip
import hashlib
import hmac
import json
import re
import threading
from dataclasses import replace
from urllib.parse import quote, unquote

import aiohttp
import httpx
import ollama
import pytest
from botocore.exceptions import ClientError
from kit import edited, recorded, spans, stored_bytes, tokens
from providers_kit import CLAUDE, CLIENTS, GEMINI, asked, aws, converse, google, in_blocks

import tracemask
from tracemask import component
from tracemask._llm.bills import charges_of
from tracemask._llm.request import Message
from tracemask_bite_proofs import ToolCall
from tracemask_integrations.http import framing

pytestmark = pytest.mark.filterwarnings("ignore:.*(`ReadOnly` qualifier|from ClientSession)")
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
CONVERSED = {"output": {"message": {"role": "assistant", "content": [{"text": "so"}]}}}
EVENTS = {"content-type": "text/event-stream"}
BINARY = {"content-type": framing.BINARY}


def two_steps(ask):
    plan, write = (component(name)(lambda text: ask(text)) for name in ("plan", "write"))
    return lambda question: write(plan(question))


def reworded(request):
    said = tuple(replace(m, text=m.text.replace("question", "riddle")) for m in request.messages)
    return replace(request, model="other", messages=said)


def binary(*events):
    return [framing.served(framing.BINARY, f"data: {json.dumps(event)}") for event in events]


@streamed_or_not
@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_is_counted_served_masked_and_edited(client, stream, model):
    def ask(prompt):
        return CLIENTS[client](model.address, prompt, stream)

    replay = recorded(two_steps(ask))
    calls = [span for span in spans() if span.model_calls]
    assert (len(calls), len(model.requests), tokens(calls)) == (2, 2, model.tokens)
    assert all((c.dollars({}) is None) == ("ollama" in client) for c in charges_of(calls))

    masked = replay(calls[0].name)
    assert (masked.status, masked.new_model_calls) == ("ok", 1), masked.reason
    assert re.fullmatch(r"Heard: \[a masked.*", masked.answer)
    assert replay(calls[1].name).answer.startswith("[a masked]")

    (*_, root), results = edited(ask, reworded)
    sent = model.requests[-1]
    assert (results, json.loads(root.output)) == ([True], "Heard: riddle 1")
    assert "other" in sent.path or sent.body["model"] == "other"
    assert ("model" in sent.body) == ("model" in model.requests[0].body)


@streamed_or_not
@pytest.mark.parametrize("client", ["gemini", "converse", "invoke", "anthropic vertex", "ollama"])
def test_the_apps_own_model_can_paraphrase_and_be_greedy(client, stream, model):
    model.script = lambda r: (
        "today the sky is blue" if "Text:" in r.text else "the sky is blue today"
    )
    write = component("write")(lambda text: CLIENTS[client](model.address, text, stream))
    assert (
        recorded(lambda text: write(text))("write", "paraphrase").answer == "today the sky is blue"
    )

    tracemask.record(write, ["why"], greedy=True)
    body = model.requests[-1].body
    holder = {"gemini": "generationConfig", "converse": "inferenceConfig", "ollama": "options"}
    assert body.get(holder.get(client), body)["temperature"] == 0


def test_a_reply_of_another_model_is_never_served(model):
    write = component("write")(lambda text: converse(model.address, text, False))
    recorded(lambda text: write(text))("write", "model(other)")
    assert [unquote(r.path) for r in model.requests] == [
        f"/model/{m}/converse" for m in (CLAUDE, "other")
    ]


def gemini_with_tools(address):
    functions = [{"name": name} for name in ("find", "send")]
    config = {
        "system_instruction": "Be brief.",
        "tools": [{"function_declarations": functions}, {"google_search": {}}],
        "thinking_config": {"thinking_level": "high"},
    }
    with google(address) as client:
        reply = client.models.generate_content(
            model="gemini-3.5-flash", contents="why", config=config
        )
    return [(call.name, call.args) for call in reply.function_calls or ()]


def converse_with_tools(address):
    specs = [{"toolSpec": {"name": n, "inputSchema": {"json": {}}}} for n in ("find", "send")]
    events = aws(address).converse_stream(
        modelId="us.anthropic.claude-sonnet-4-6",
        system=[{"text": "Be brief."}],
        messages=in_blocks("why"),
        toolConfig={"tools": [*specs, {"cachePoint": {"type": "default"}}]},
        outputConfig={"effort": "high"},
    )["stream"]
    parts = [part for event in events for part in event.values()]
    names = [part["start"]["toolUse"]["name"] for part in parts if "start" in part]
    uses = [part["delta"]["toolUse"] for part in parts if "toolUse" in part.get("delta", ())]
    return [(name, json.loads(use["input"])) for name, use in zip(names, uses, strict=True)]


def ollama_with_tools(address):
    tools = [{"type": "function", "function": {"name": name}} for name in ("find", "send")]
    messages = [{"role": "system", "content": "Be brief."}, *asked("why")]
    reply = ollama.Client(address, verify=False).chat("m", messages, tools=tools, think="high")
    return [(c.function.name, c.function.arguments) for c in reply.message.tool_calls or ()]


with_tools = pytest.mark.parametrize(
    "ask", [gemini_with_tools, converse_with_tools, ollama_with_tools]
)


@with_tools
def test_system_prompt_tools_and_effort_are_read_and_written(ask, model):
    def edit(request):
        assert [(m.role, m.text) for m in request.messages] == [
            ("system", "Be brief."),
            ("user", "why"),
        ]
        assert ([t.name for t in request.tools][-2:], request.effort) == (["find", "send"], "high")
        tools = tuple(tool for tool in request.tools if tool.name != "find")
        messages = (*request.messages[1:], Message("assistant", "so"), Message("user", "how"))
        return replace(request, messages=messages, tools=tools, effort="low")

    _, results = edited(lambda _: ask(model.address), edit)
    edited(lambda _: ask(model.address), lambda request: replace(request, tools=()))

    one, none = model.requests
    sent = json.dumps(one.body).lower()
    assert (results, one.text) == ([True], "why\nso\nhow")
    assert '"send"' in sent and '"low"' in sent and not re.search("find|high|brief", sent)
    assert ("googlesearch" in sent) == (ask is gemini_with_tools)
    assert ("cachepoint" in sent) == (ask is converse_with_tools)
    assert not none.body.keys() & {"tools", "toolConfig", "tool_choice"}


@with_tools
def test_null_keeps_a_tool_call_and_drop_takes_it(ask, model):
    model.script = lambda _: ToolCall("find", {"query": "geese"})
    replay = recorded(lambda _: str(ask(model.address)))
    [call] = (span for span in spans() if span.model_calls)

    assert "geese" in call.output
    assert replay(call.name).changed is False
    assert replay(call.name, "drop").answer == "[]"


def test_geminis_thoughts_are_neither_its_text_nor_in_a_masked_reply(wire):
    call = {"functionCall": {"name": "find", "args": {}}, "thoughtSignature": "c2VjcmV0"}
    chunks = [[{"text": "musing", "thought": True}], [{"text": "so "}], [{"text": "it is"}, call]]
    events = [{"candidates": [{"content": {"role": "model", "parts": each}}]} for each in chunks]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    wire.reply = lambda _: (
        200,
        EVENTS,
        [f"data: {json.dumps(e)}\r\n\r\n".encode() for e in events],
    )

    def app(text):
        with google(wire.address) as client:
            chunks = client.models.generate_content_stream(model=GEMINI, contents=text)
            return str([(p.text, p.thought_signature) for chunk in chunks for p in chunk.parts])

    replay = recorded(app)
    [span] = (span for span in spans() if span.model_calls)
    assert '"so it is"' in span.output
    assert (
        replay(span.name).answer
        == "[('[a maske', None), (None, b'skip_thought_signature_validator')]"
    )


def test_an_sdks_own_reply_can_be_an_answer(model):
    def by_google(text):
        with google(model.address) as client:
            return client.models.generate_content(model=GEMINI, contents=text)

    for ask in (by_google, lambda text: ollama.Client(model.address).chat("m", asked(text))):
        write = component("write")(ask)
        masked = recorded(lambda text, write=write: write(text))("write")
        assert masked.changed and "Heard" not in str(masked.answer), masked.reason


def is_signed(request):
    """By AWS's description of Signature Version 4, without botocore."""
    headers = request.headers
    scope, names, signature = re.findall(
        r"(?:Credential=\w+/|s=|e=)([^,]+)", headers["authorization"]
    )
    lines = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names.split(";"))
    digest = hashlib.sha256(request.raw).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", lines, names, digest])
    parts = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope]
    key = b"AWS4scripted-secret-key"
    for text in [
        *scope.split("/"),
        "\n".join([*parts, hashlib.sha256(canonical.encode()).hexdigest()]),
    ]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == signature


@pytest.mark.parametrize(
    "client", ["converse", "anthropic bedrock", "anthropic bedrock async", "litellm bedrock async"]
)
def test_a_changed_request_is_signed_again_and_no_key_is_stored(client, wire):
    usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
    said = {"content": [{"type": "text", "text": "so"}], "stopReason": "end_turn", "usage": usage}
    wire.reply = lambda _: CONVERSED | said
    write = component("write")(lambda text: CLIENTS[client](wire.address, text, False))
    replay = recorded(lambda text: write(text))

    assert replay("write", "model(us.amazon.nova-lite-v1:0)").status == "ok"
    assert "nova" in wire.requests[1].path
    assert list(map(is_signed, wire.requests)) == [True, True]
    signature = wire.requests[0].headers["authorization"][-64:]
    assert not re.search(f"AKIA|scripted-se|{signature}", stored_bytes().decode("latin-1"))


def test_a_new_signature_does_not_make_a_call_new(model):
    critic = component("critic")(str.upper)
    write = component("write")(lambda text: converse(model.address, text, False))
    masked = recorded(lambda text: critic(text) and write(text))("critic")
    assert (masked.changed, len(model.requests)) == (False, 1)


def test_bedrocks_error_keeps_its_class(wire):
    headers = {"x-amzn-errortype": "ValidationException", "content-type": "application/json"}
    wire.reply = lambda _: (400, headers, [b'{"message": "A blank text at messages.0.content.0"}'])

    def app(text):
        with pytest.raises(ClientError) as caught:
            converse(wire.address, text, False)
        return type(caught.value).__name__

    recorded(app)
    assert (spans()[0].output, len(wire.requests)) == ('"ValidationException"', 1)


DELTA = {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "so"}}}
OPENING = [{"messageStart": {"role": "assistant"}}, DELTA]
BROKEN = {
    "converse": (BINARY, binary(*OPENING)),
    "invoke": (BINARY, binary({"error": {"type": "throttlingException", "message": "Wait."}})),
    "gemini async": (
        EVENTS,
        [b'data: {"candidates": [{"content": {"parts": [{"text": "s"}]}}]}\n\n'],
    ),
    "ollama": (
        {"content-type": framing.LINES},
        [b'{"message": {"role": "assistant", "content": "s"}, "done": false}\n'],
    ),
}


@pytest.mark.parametrize("client", BROKEN)
def test_a_stream_that_breaks_off_is_no_evidence(client, model, wire):
    addresses = [model.address]
    replay = recorded(two_steps(lambda text: CLIENTS[client](addresses[-1], text, True)))
    wire.reply = lambda _: (200, *BROKEN[client])
    addresses.append(wire.address)
    assert (replay("plan").status, replay("plan").changed) == ("failed", None)


def test_a_stream_left_at_its_stop_reason_is_whole(wire):
    usage = {"inputTokens": 7, "outputTokens": 2}
    ending = [{"messageStop": {"stopReason": "end_turn"}}, {"metadata": {"usage": usage}}]
    wire.reply = lambda _: (200, BINARY, binary(*OPENING, *ending))
    kept = []

    def app(text):
        kept.append(aws(wire.address).converse_stream(modelId=CLAUDE, messages=in_blocks(text)))
        return next(event for event in kept[-1]["stream"] if "messageStop" in event)

    recorded(app)
    assert tokens(spans()) == 9


async def post(url, body, read=aiohttp.ClientResponse.text, **options):
    async with aiohttp.ClientSession() as session, session.post(url, json=body, **options) as reply:
        return await read(reply)


def test_aiohttp_hands_on_each_chunk_as_it_comes(wire):
    was_read = threading.Event()

    def chunks():
        yield b'data: {"choices": [{"delta": {"content": "so"}}]}\n\n'
        yield b"data: [DONE]\n\n" if was_read.wait(20) else b"late"

    async def read(reply):
        return [was_read.set() or line.decode() async for line in reply.content][-2]

    wire.reply = lambda _: (200, EVENTS, chunks())
    url = f"{wire.address}/chat/completions"
    recorded(lambda text: asyncio.run(post(url, {"messages": asked(text)}, read)))
    assert "[DONE]" in spans()[0].output


@pytest.mark.parametrize("client", ["litellm gemini async", "gemini async"])
def test_a_compressed_reply_by_aiohttp_is_read(client, wire):
    said = {"content": {"role": "model", "parts": [{"text": "so"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 3, "candidatesTokenCount": 1, "totalTokenCount": 4}
    body = gzip.compress(json.dumps({"candidates": [said], "usageMetadata": usage}).encode())
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    wire.reply = lambda _: (200, headers, [body])

    masked = recorded(two_steps(lambda text: CLIENTS[client](wire.address, text, False)))("plan")
    assert (masked.answer, masked.new_model_calls, tokens(spans())) == ("so", 1, 8)


WRITES = {
    "S3": lambda at, text: aws(at, "s3").put_object(Bucket="notes", Key="n", Body=text) and "",
    "S3, at a model's path": lambda at, text: (
        aws(at, "s3").put_object(
            Bucket="notes", Key="messages", Body=json.dumps({"model": "m", "messages": asked(text)})
        )
        and ""
    ),
    "an image": lambda at, text: (
        aws(at).invoke_model(modelId="canvas", body=json.dumps({"draw": text})) and ""
    ),
    "aiohttp": lambda at, text: asyncio.run(post(f"{at}/orders", {"text": text})),
    "aiohttp, at a model's path": lambda at, text: asyncio.run(
        post(f"{at}/messages", {"text": text})
    ),
    "an app's own /api/chat": lambda at, text: (
        httpx.post(f"{at}/api/chat", json={"model": "m", "messages": asked(text)}).text
    ),
    "Gemini's MCP": lambda at, text: (
        httpx.post(
            f"{at}/models/m:generateContent",
            json={"contents": [{"parts": [{"text": text}]}], "tools": [{"mcpServers": [{}]}]},
        ).text
    ),
    "Bedrock's own tool": lambda at, text: aws(at).converse(
        modelId="m",
        messages=in_blocks(text),
        toolConfig={"tools": [{"systemTool": {"name": "pay"}}]},
    )["output"],
}


@pytest.mark.parametrize("send", WRITES.values(), ids=WRITES)
def test_what_may_write_is_never_repeated(send, wire):
    wire.reply = lambda r: (200, {}, []) if r.method == "PUT" else CONVERSED | {"candidates": []}
    draft = component("draft")(str.upper)
    file = component("file")(lambda text: send(wire.address, text))

    assert recorded(lambda text: file(draft(text)))("draft").changed is not False
    assert len(wire.requests) == 1


def test_a_text_that_chunks_split_is_redacted_in_every_framing(wire):
    pieces = ["ann@exa", "mple.com"]
    lines = [
        {"message": {"role": "assistant", "content": p}, "done": p == pieces[1]} for p in pieces
    ]
    deltas = [
        {"chunk": {"type": "content_block_delta", "index": 0, "delta": {"text": p}}} for p in pieces
    ]
    replies = {
        "ollama": ({"content-type": framing.LINES}, [f"{json.dumps(x)}\n".encode() for x in lines]),
        "invoke": (BINARY, binary(*deltas)),
    }
    tracemask.instrument(redact=r"\w+@\w+\.com")
    for client, reply in replies.items():
        wire.reply = lambda _, reply=reply: (200, *reply)
        assert CLIENTS[client](wire.address, "who", True) == "".join(pieces)

    outputs = [span.output for span in spans()]
    assert len(outputs) == 2
    assert all("[redacted]" in output and "ann@" not in output for output in outputs)
