"""Model calls through the real SDKs, caught at the transport."""

import gzip
import json
import socket
from contextlib import suppress
from http import HTTPStatus

import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
from kit import FEW, QUICK, check_concurrent_runs, recorded, spans, tokens

import tracemask
from tracemask import component
from tracemask_bite_proofs import ToolCall


def asking(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def gpt(library=httpx2, **options):
    return openai.OpenAI(http_client=library.Client(), **options)


def async_gpt(library):
    return openai.AsyncOpenAI(http_client=library.AsyncClient())


def claude():
    return anthropic.Anthropic(http_client=httpx2.Client())


def chat(text, library=httpx2, **options):
    reply = gpt(library, **options).chat.completions.create(**asking(text))
    return reply.choices[0].message.content


STREAMING = {"stream": True, "stream_options": {"include_usage": True}}


def chat_streamed(text, library):
    chunks = gpt(library).chat.completions.create(**asking(text), **STREAMING)
    return "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices)


async def chat_async(text, library):
    reply = await async_gpt(library).chat.completions.create(**asking(text))
    return reply.choices[0].message.content


async def chat_async_streamed(text, library):
    chunks = await async_gpt(library).chat.completions.create(**asking(text), **STREAMING)
    return "".join([c.delta.content or "" async for chunk in chunks for c in chunk.choices])


def completion(text, library):
    return gpt(library).completions.create(model="m", prompt=text).choices[0].text


def responses(text, library):
    return gpt(library).responses.create(model="m", input=text).output_text


def responses_streamed(text, library):
    with gpt(library).responses.stream(model="m", input=text) as stream:
        return stream.get_final_response().output_text


def embeddings(text, library):
    return gpt(library).embeddings.create(model="m", input=[text]).data[0].embedding


def rerank(text, library):
    body = {"model": "m", "query": text, "documents": ["other", text]}
    return gpt(library).post("/rerank", cast_to=object, body=body)["results"]


def messages(text, _):
    return claude().messages.create(**asking(text), max_tokens=9).content[0].text


def messages_streamed(text, _):
    with claude().messages.stream(**asking(text), max_tokens=9) as stream:
        return stream.get_final_text()


async def messages_async_streamed(text, library):
    client = anthropic.AsyncAnthropic(http_client=library.AsyncClient())
    async with client.messages.stream(**asking(text), max_tokens=9) as stream:
        return "".join([text async for text in stream.text_stream])


ON_BOTH = [chat, chat_streamed, chat_async, chat_async_streamed]
OTHERS = [completion, responses, responses_streamed, embeddings, rerank]
ANTHROPIC = [messages, messages_streamed, messages_async_streamed]


@pytest.mark.parametrize(
    ("call", "library"),
    [(call, httpx) for call in ON_BOTH] + [(call, httpx2) for call in ON_BOTH + OTHERS + ANTHROPIC],
)
def test_a_call_is_counted_once_replayed_without_a_request_and_masked(model, call, library):
    replay = recorded(lambda text: call(text, library), "green tea")
    _, span = spans()
    assert (span.kind, span.model, span.model_calls) == ("model", "m", 1)
    assert span.input_tokens + (span.output_tokens or 0) == model.tokens > 0
    masked = replay("m")
    assert (masked.status, masked.changed) == ("ok", True)
    assert type(masked.answer) is type(masked.baseline_answer)
    assert "tea" not in str(masked.answer)
    assert len(model.requests) == 1


@pytest.mark.parametrize("call", [chat, responses_streamed, messages_streamed])
def test_every_mask_acts_on_a_model_call(model, call):
    def app(text):
        return call(text, httpx2)

    first, _ = tracemask.record(app, ["tea", "milk"])
    masks = ["drop", "swap", str.upper]
    answers = [tracemask.replay(app, first, {"m": mask}).answer for mask in masks]
    assert answers == ["", "Heard: milk", "HEARD: TEA"]
    assert len(model.requests) == 2


def test_null_keeps_a_tool_call_and_drop_removes_it(model):
    model.script = lambda _: ToolCall("search", {"query": "tea"})

    def app(text):
        calls = gpt().chat.completions.create(**asking(text)).choices[0].message.tool_calls
        return [call.function.arguments for call in calls or ()]

    replay = recorded(app)
    assert [replay("m", kind).answer for kind in ("null", "drop")] == [['{"query": "tea"}'], []]


def test_a_call_is_charged_to_the_component_around_it_and_a_wrapper_adds_nothing(model):
    ask = component("ask", kind="model")(chat)
    writer = component("writer")(lambda text: chat(ask(text)))
    recorded(lambda text: writer(text))
    stored = spans()
    assert [(span.role, span.path) for span in stored if span.model_calls] == [
        ("call", ("writer",))
    ] * 2
    assert tokens(stored) == model.tokens


def test_fifty_runs_at_once(model):
    draft = component("draft")(lambda text: f"about {text}")
    check_concurrent_runs(lambda text: chat(draft(text)), model, "draft")


def serving(body, **headers):
    """A client whose endpoint sends `body`, which may be an iterator of chunks."""
    transport = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=body()))
    return httpx.Client(transport=transport, base_url="http://127.0.0.1")


EVENTS = {"content-type": "text/event-stream"}
WORDS = [
    f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n".encode()
    for word in ("one ", "two ", "three")
]


def test_chunks_reach_the_caller_one_by_one_as_they_are_sent():
    events = []

    def send():
        for chunk in WORDS:
            events.append("sent")
            yield chunk

    tracemask.instrument()
    with serving(send, **EVENTS).stream("POST", "/chat/completions", json=asking("hi")) as response:
        events.extend(response.iter_raw())
    assert events == ["sent", WORDS[0], "sent", WORDS[1], "sent", WORDS[2]]
    assert json.loads(spans()[0].output)["fields"]["content"] == "one two three"


def test_a_stream_that_was_left_early_is_never_replayed_as_if_whole():
    client = serving(lambda: iter(WORDS), **EVENTS)
    enough = component("enough")(lambda: True)

    def app(text):
        with client.stream("POST", "/chat/completions", json=asking(text)) as response:
            return next((line for line in response.iter_lines() if enough()), None)

    replay = recorded(app)("enough")
    assert replay.changed is None
    assert "further into the stream" in replay.reason


def test_a_reader_that_stops_at_done_has_read_the_whole_stream(model):
    def app(text):
        body = asking(text) | {"stream": True}
        response = requests.post(f"{model.url}/chat/completions", json=body, stream=True)
        return list(iter(response.iter_lines().__next__, b"data: [DONE]"))

    assert recorded(app)("m").changed is True


def test_a_compressed_reply_is_read_with_anthropics_cached_tokens_added_to_the_input():
    usage = {"input_tokens": 1, "output_tokens": 2}
    usage |= {"cache_read_input_tokens": 30, "cache_creation_input_tokens": 400}
    body = json.dumps({"content": [{"type": "text", "text": "hi"}], "usage": usage}).encode()
    client = serving(lambda: iter([gzip.compress(body)]), **{"content-encoding": "gzip"})
    recorded(lambda text: client.post("/v1/messages", json=asking(text)).text)
    _, span = spans()
    assert (span.input_tokens, span.output_tokens, span.cached_tokens) == (431, 2, 30)


draft = component("draft")(lambda text: f"about {text}")


def forgiving(text):
    """An app that hides its model's failure, which then looks just like a changed answer."""
    prompt = draft(text)
    with suppress(openai.OpenAIError):
        return chat(prompt, max_retries=0)
    return "Sorry, try later."


@pytest.mark.parametrize("status", [401, 404, 429, 500, 503])
def test_a_failing_endpoint_is_no_effect_of_a_mask_and_is_not_remembered(model, status):
    replay = recorded(forgiving)
    working, model.script = model.script, lambda _: HTTPStatus(status)
    failed = replay("draft")
    assert (failed.status, failed.changed) == ("failed", None)
    assert f"is not answering (HTTP {status})" in failed.reason
    model.script = working
    assert replay("draft").answer.startswith("Heard: ")


def test_with_the_endpoint_down_no_verdict_rests_on_a_new_call(model, monkeypatch):
    tracemask.record(forgiving, FEW)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        verdicts = tracemask.audit(forgiving, **QUICK).verdicts
    assert verdicts == {"draft": "inconclusive", "chat/m": "live"}


def test_a_rate_limit_that_a_retry_overcomes_leaves_no_mark(model):
    model.script = lambda r: r.last if len(model.requests) % 2 == 0 else HTTPStatus(429)
    masked = recorded(lambda text: chat(draft(text)))("draft", str.upper)
    assert (masked.status, masked.answer) == ("ok", "ABOUT QUESTION 1")
    assert len(model.requests) == 4


def test_a_failure_that_the_app_hid_while_recording_does_not_replay_as_evidence(model):
    model.script = lambda _: HTTPStatus(503)
    [trace] = tracemask.record(forgiving, ["tea"])
    assert tracemask.replay(forgiving, trace).changed is None


def test_an_error_in_the_middle_of_a_stream_is_an_outage():
    chunks = WORDS.copy()
    client = serving(lambda: iter(chunks), **EVENTS)
    replay = recorded(lambda text: client.post("/chat/completions", json=asking(draft(text))).text)
    chunks[1:] = [b'data: {"error": {"message": "overloaded"}}\n\n']
    assert replay("draft").status == "failed"
