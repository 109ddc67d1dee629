"""Each provider's own SDK, as a function from an address and a prompt to the reply's text."""

import asyncio
import json
import ssl
from functools import cache, partial, wraps

import anthropic
import boto3
import ollama
import openai
from google import genai
from google.oauth2.credentials import Credentials

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
GEMINI = "gemini-2.5-flash"
NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes longer than a test


def asked(prompt):
    return [{"role": "user", "content": prompt}]


def in_blocks(prompt):
    return asked([{"text": prompt}])


def blocking(function):
    return wraps(function)(lambda *args, **kwargs: asyncio.run(function(*args, **kwargs)))


def google(address, vertex=False):
    options = {
        "base_url": address,
        "client_args": {"verify": NO_ROOTS},
        "async_client_args": {"verify": NO_ROOTS, "ssl": NO_ROOTS},
    }
    cloud = {"vertexai": True, "project": "p", "location": "us-central1"}
    who = cloud | {"credentials": Credentials("scripted")} if vertex else {"api_key": "scripted"}
    return genai.Client(**who, http_options=options)


def gemini(address, prompt, stream, vertex=False):
    with google(address, vertex) as client:
        if not stream:
            return client.models.generate_content(model=GEMINI, contents=prompt).text
        chunks = client.models.generate_content_stream(model=GEMINI, contents=prompt)
        return "".join(chunk.text or "" for chunk in chunks)


@blocking
async def gemini_async(address, prompt, stream, vertex=False):
    async with google(address, vertex).aio as client:
        if not stream:
            return (await client.models.generate_content(model=GEMINI, contents=prompt)).text
        chunks = await client.models.generate_content_stream(model=GEMINI, contents=prompt)
        return "".join([chunk.text or "" async for chunk in chunks])


@cache
def _aws():
    return boto3.Session("AKIASCRIPTEDKEYID", "scripted-secret-key", "scripted-session-token")


@cache
def aws(address, service="bedrock-runtime"):
    return _aws().client(service, "us-east-1", endpoint_url=address, verify=False)


def converse(address, prompt, stream):
    request = {"modelId": CLAUDE, "messages": in_blocks(prompt)}
    if not stream:
        return aws(address).converse(**request)["output"]["message"]["content"][0]["text"]
    events = aws(address).converse_stream(**request)["stream"]
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e
    )


def invoke(address, prompt, stream):
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": asked(prompt)}
    request = {"modelId": CLAUDE, "body": json.dumps(body)}
    if not stream:
        return json.load(aws(address).invoke_model(**request)["body"])["content"][0]["text"]
    events = aws(address).invoke_model_with_response_stream(**request)["body"]
    return "".join(json.loads(e["chunk"]["bytes"]).get("delta", {}).get("text", "") for e in events)


def _claude(client, name, prompt, stream):
    request = {"model": name, "max_tokens": 99, "messages": asked(prompt)}
    if not stream:
        return client.messages.create(**request).content[0].text
    with client.messages.stream(**request) as events:
        return events.get_final_text()


def anthropic_bedrock(address, prompt, stream):
    client = anthropic.AnthropicBedrock(base_url=address, aws_region="us-east-1")
    return _claude(client, CLAUDE, prompt, stream)


@blocking
async def anthropic_bedrock_async(address, prompt, stream):
    async with anthropic.AsyncAnthropicBedrock(base_url=address, aws_region="us-east-1") as client:
        reply = await client.messages.create(
            model=CLAUDE, max_tokens=99, messages=asked(prompt), stream=stream
        )
        if not stream:
            return reply.content[0].text
        return "".join([e.delta.text async for e in reply if e.type == "content_block_delta"])


def anthropic_vertex(address, prompt, stream):
    place = {"base_url": address, "region": "us-east5", "project_id": "p"}
    client = anthropic.AnthropicVertex(**place, access_token="scripted")
    return _claude(client, "claude-sonnet-4-5@20250929", prompt, stream)


def ollama_chat(address, prompt, stream):
    reply = ollama.Client(address, verify=False).chat("llama3", asked(prompt), stream=stream)
    return "".join(part.message.content for part in (reply if stream else [reply]))


@blocking
async def ollama_generate_async(address, prompt, stream):
    async with ollama.AsyncClient(address, verify=False) as client:
        reply = await client.generate("llama3", prompt, stream=stream)
        return "".join([part.response async for part in reply]) if stream else reply.response


def _chat_text(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def _streaming(stream):
    return {"stream": True, "stream_options": {"include_usage": True}} if stream else {}


def azure(address, prompt, stream):
    client = openai.AzureOpenAI(azure_endpoint=address, api_key="scripted", api_version="1")
    reply = client.chat.completions.create(
        model="gpt-4o", messages=asked(prompt), **_streaming(stream)
    )
    return _chat_text(reply) if stream else reply.choices[0].message.content


def _lite(name, address, prompt, stream):
    key = {} if name.startswith("bedrock") else {"api_key": "scripted"}
    return (
        {"model": name, "api_base": address, "messages": asked(prompt)} | _streaming(stream) | key
    )


def lite(name, address, prompt, stream):
    import litellm

    reply = litellm.completion(**_lite(name, address, prompt, stream))
    return _chat_text(reply) if stream else reply.choices[0].message.content


@blocking
async def lite_async(name, address, prompt, stream):
    import litellm

    reply = await litellm.acompletion(**_lite(name, address, prompt, stream))
    return _chat_text([c async for c in reply]) if stream else reply.choices[0].message.content


CLIENTS = {
    "gemini": gemini,
    "gemini async": gemini_async,
    "vertex": partial(gemini, vertex=True),
    "vertex async": partial(gemini_async, vertex=True),
    "converse": converse,
    "invoke": invoke,
    "anthropic bedrock": anthropic_bedrock,
    "anthropic bedrock async": anthropic_bedrock_async,
    "anthropic vertex": anthropic_vertex,
    "ollama": ollama_chat,
    "ollama async": ollama_generate_async,
    "azure": azure,
    "litellm": partial(lite, "openai/gpt-4o"),
    "litellm async": partial(lite_async, "openai/gpt-4o"),
    "litellm gemini async": partial(lite_async, f"gemini/{GEMINI}"),
    "litellm bedrock async": partial(lite_async, f"bedrock/{CLAUDE}"),
}
