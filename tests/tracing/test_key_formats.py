"""Keys that their format or their line gives away, in a recording and in another tool's spans."""

import json
import random
import string

import httpx
import pytest
from kit import audited, spans, stored_bytes
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import tracemask
from tracemask import component
from tracemask._values import secrets
from tracemask_collector.secrets.received import scrub
from tracemask_collector.secrets.rules import grants_secret, scrubbed
from tracemask_collector.secrets.vault import VAULT


def fake(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


PEM = "-----{} RSA " + "PRIVATE KEY-----"
KEYS = {
    "OpenAI": ("sk-proj-", fake(120), ""),
    "Anthropic": ("sk-ant-" + "api03-", fake(95), ""),
    "GitHub": ("ghp_", fake(36), ""),
    "Stripe": ("sk_" + "live_", fake(99), ""),
    "AWS": ("AKIA", fake(16, string.ascii_uppercase), ""),
    "AWS secret": ("aws_secret_access_key = ", fake(40), ""),
    "Slack": ("xoxb-" + "1234567890-", fake(24), ""),
    "Google": ("AIza", fake(35), ""),
    "JWT": (f"eyJ{fake(30)}.eyJ{fake(50)}.", fake(43), ""),
    "PEM": (f"{PEM.format('BEGIN')}\n{fake(63)}\n", fake(64), f"\n{PEM.format('END')}"),
    "header": ("Authorization: Bearer ", fake(32), ""),
    "line": ("db_password: ", "hunter2" + "pass", ""),
    "JSON": ('{"password": "', "hunter3" + "pass", '"}'),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_key_is_hidden_alike_however_it_is_quoted(key):
    for around in ("{}", "It is {}. Why?", "é\n{}\nmore", "('{}')"):
        secrets.forget()
        text = around.format("".join(key))
        hidden = scrubbed(text)
        assert key[1] not in hidden and VAULT.reveal(hidden) == text == VAULT.reveal(
            scrubbed(hidden)
        )
        secrets.forget()
        assert json.loads(json.loads(scrubbed(json.dumps(json.dumps(text))))) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "password: str, new_password: Optional[str] = None, password = self.password2",
        "Your password: required. Password: 8-character minimum. password: ${DB_PASS}",
        "api_key = settings.OPENAI_API_KEY_FOR_THE_SHOP; token = read_the_token_of_v2_user(x)",
        f"chatcmpl-{fake(29)} call_{fake(24)} 123e4567-e89b-12d3-a456-426614174000",
        f"task-proj-{fake(30)} npm_config_a_very_long_name_of_some_setting_here",
        f'{{"password":12345678,"a":["password: ",12345678],"next_page_token":"{fake(40)}"}}',
        f"A file that starts with {PEM.format('BEGIN')} contains something confidential.",
    ],
)
def test_prose_code_and_ids_stay(text):
    assert scrubbed(text) == text


@pytest.mark.parametrize(
    "piece", ["eyJ-", "sk-", "a.", "={", "/", "password:", "\\", " a:b", PEM.format("BEGIN")]
)
def test_a_long_run_of_near_misses_hides_no_key_after_it(piece):
    key = "".join(KEYS["GitHub"])
    for start in ("https://hook.example/", f"https://hook.example/{PEM.format('BEGIN')}"):
        assert key not in scrubbed(f"{start}{piece * (100_000 // len(piece))} {key}")


def test_a_trace_with_keys_audits_here_and_in_a_new_process():
    pasted = " ".join(map("".join, KEYS.values()))
    account = component("account", kind="tool")(lambda _: pasted)
    llm = component("llm", kind="model")(lambda prompt: f"You wrote {prompt}")

    def app(question):
        return llm(f"{question} {account(question)}")

    report = audited(app, [f"{pasted} {n}" for n in range(6)])
    secrets.forget()
    again = tracemask.audit(app)
    assert report.verdicts == again.verdicts == {"account": "live", "llm": "live"}
    shown = f"{report.to_json()} {report.to_html()} {spans('true')} {stored_bytes()}"
    assert [name for name, key in KEYS.items() if key[1] in shown] == []


@pytest.mark.parametrize("over_http", [False, True])
def test_a_key_that_a_stream_splits_is_hidden_and_replays(over_http):
    text = f"Use {''.join(KEYS['GitHub'])} now"
    pieces = [text[start : start + 9] for start in range(0, len(text), 9)]
    events = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces)
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    reply = httpx.Response(200, text=body, headers={"content-type": "text/event-stream"})
    client, seen = httpx.Client(transport=httpx.MockTransport(lambda _: reply)), []

    @component(kind="model")
    def llm(question):
        yield from pieces

    def ask(question):
        request = {
            "model": "m",
            "stream": True,
            "messages": [{"role": "user", "content": question}],
        }
        lines = client.post("http://127.0.0.1/v1/chat/completions", json=request).text.split("\n\n")
        return [json.loads(line[6:])["choices"][0]["delta"]["content"] for line in lines[:-2]]

    def app(question):
        seen.append(chunks := list(ask(question) if over_http else llm(question)))
        yield from chunks

    [trace] = tracemask.record(app, ["why"])

    assert not tracemask.replay(app, trace).changed
    assert "".join(seen[-1]) == text
    assert not any(piece in repr(spans()) for piece in pieces[1:-1])


def test_a_reply_that_echoes_a_key_is_no_sign_in():
    mark = VAULT.stand_in(fake(30))
    assert grants_secret("{}", f'{{"token":"{mark}"}}')
    assert not grants_secret(f'"{mark}"', f'{{"text":"{mark}"}}')
    assert not grants_secret("{}", f'{{"text":"I pasted {mark} here"}}')


def test_another_tools_span_is_scrubbed_throughout():
    request = ExportTraceServiceRequest()
    span = request.resource_spans.add().scope_spans.add().spans.add(name=f"use {fake(21)}")
    attributes = {
        "llm.invocation_parameters": json.dumps({"a": json.dumps({"api_key": "short one"})}),
        "db.connection_string": f"postgresql://app:{fake(9)}@db/shop",
        "input.value": "".join(KEYS["GitHub"]),
        "gen_ai.usage.input_tokens": "12",
    }
    for key, value in attributes.items():
        span.attributes.add(key=key).value.string_value = value
    header = span.events.add().attributes.add(key="http.request.header.x-auth").value
    header.array_value.values.add(string_value=f"Token {fake(21)}")
    assert scrub(request) and not scrub(request)
    assert not [each for each in ("short", fake(9), fake(36), fake(21)) if each in str(request)]
    assert span.attributes[-1].value.string_value == "12"
