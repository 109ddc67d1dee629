"""The bite-proof of the HTTP adapter, on every client library that is installed."""

from __future__ import annotations

import json
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tracemask._replay.settings import ReplaySettings
from tracemask_bite_proofs import (
    CANARY,
    Bench,
    Probe,
    Request,
    ScriptedModel,
    bites,
    edits,
    holds,
    isolates,
)
from tracemask_bite_proofs.bench import require
from tracemask_integrations.http import framing

_CHAT = {"model": "m", "messages": [{"role": "user", "content": "a question"}]}
_REQUESTS: dict[str, dict[str, Any]] = {
    "/chat/completions": _CHAT,
    "/completions": {"model": "m", "prompt": "a question"},
    "/responses": {"model": "m", "input": "a question"},
    "/messages": _CHAT,
}
_CONVERSE = {"messages": [{"role": "user", "content": [{"text": "a question"}]}]}
_CLAUDE = {"anthropic_version": "1", "messages": _CHAT["messages"]}
_GEMINI = {"contents": [{"role": "user", "parts": [{"text": "a question"}]}]}
_WORDS = "word " * 37
# A format is read alike whichever client sends it, so one client proves each of these.
_OTHER_FORMATS: list[tuple[str, dict[str, Any]]] = [
    *((f"/models/m:{verb}Content", _GEMINI) for verb in ("generate", "streamGenerate")),
    *((f"/models/m:{verb}Predict", _CLAUDE) for verb in ("raw", "streamRaw")),
    *(
        (path, _REQUESTS[like] | {"stream": stream})
        for path, like in (("/api/chat", "/messages"), ("/api/generate", "/completions"))
        for stream in (False, True)
    ),
]
_INVOKED: dict[str, dict[str, Any]] = {
    "claude-m": _CLAUDE,
    "nova-m": _CONVERSE,
    "openai-m": {"messages": _CHAT["messages"]},
    "llama-m": {"prompt": "a question"},
    "mistral-m": {"prompt": "a question"},
}
_BEDROCK: list[tuple[str, dict[str, Any]]] = [
    *((f"/model/m/converse{way}", _CONVERSE) for way in ("", "-stream")),
    *(
        (f"/model/{model}/invoke{way}", body)
        for model, body in _INVOKED.items()
        for way in ("", "-with-response-stream")
    ),
]
_OTHER_EMBEDDINGS: dict[str, dict[str, Any]] = {
    "/models/m:embedContent": {"content": {"parts": [{"text": _WORDS}]}},
    "/models/m:batchEmbedContents": {"requests": [{"content": {"parts": [{"text": _WORDS}]}}]},
    "/models/text-embedding-m:predict": {"instances": [{"content": _WORDS}]},
    "/model/titan-embed-m/invoke": {"inputText": _WORDS},
    "/model/cohere.embed-m/invoke": {"texts": [_WORDS]},
    "/api/embed": {"model": "m", "input": _WORDS},
    "/api/embeddings": {"model": "m", "prompt": _WORDS},
}
Isolated = tuple[Any, Callable[[], object]]


def _sing(_: Request) -> str:
    return CANARY


@cache
def _client(library: str, kind: str) -> Any:
    # Loading certificates takes longer than a whole probe, and loopback needs none.
    return getattr(import_module(library), kind)(verify=False, trust_env=False)


def _posting(client: Any, path: str, body: Any, model: ScriptedModel) -> Any:
    return lambda _: client.post(model.url + path, json=body).text


def _posting_async(client: Any, path: str, body: Any, model: ScriptedModel) -> Any:
    async def app(_: str) -> str:
        async with client.stream("POST", model.url + path, json=body) as response:
            return "".join([text async for text in response.aiter_text()])

    return app


def _httpx_probes(library: str) -> Iterator[Probe]:
    httpx = import_module(library)
    mock = httpx.MockTransport(lambda _: httpx.Response(200, json={"reply": CANARY}))
    for kind, post, seam, method in (
        ("Client", _posting, "HTTPTransport", "handle_request"),
        ("AsyncClient", _posting_async, "AsyncHTTPTransport", "handle_async_request"),
    ):
        seams = [f"{library}:{seam}.{method}"]
        yield from _api_probes(f"{library} {kind}", seams, partial(post, _client(library, kind)))
        build = partial(post, getattr(httpx, kind)(transport=mock), "/search", {})
        yield bites(f"{library} mock", [f"{library}:MockTransport.{method}"], build, "POST *")


def _api_probes(client: str, seams: list[str], post: Callable[..., Any]) -> Iterator[Probe]:
    for path, body in _REQUESTS.items():
        for stream in (False, True):
            name = f"{client} {path}{' streamed' * stream}"
            yield bites(
                name, seams, partial(post, path, body | {"stream": stream}), "*m", script=_sing
            )
        asking = json.loads(json.dumps(body).replace("a question", CANARY))
        yield edits(f"{client} {path} edited", seams, partial(post, path, asking))
    embed = partial(post, "/embeddings", {"model": "m", "input": _WORDS})
    yield bites(f"{client} /embeddings", seams, embed, "*m", canary="37.0")
    rank = partial(post, "/rerank", {"model": "m", "query": "a b c", "documents": ["a", "a b c"]})
    yield bites(f"{client} /rerank", seams, rank, "*m", canary='"relevance_score": 3')
    yield bites(f"{client} tool", seams, partial(post, "/search", {}), "POST *", script=_sing)


def _format_probes(
    client: str, seams: list[str], post: Callable[..., Any], requests: list[tuple[str, Any]]
) -> Iterator[Probe]:
    for path, body in requests:
        name = f"{client} {path}{' streamed' * bool(body.get('stream'))}"
        yield bites(name, seams, partial(post, path, body), "*m", script=_sing)
        asking = json.loads(json.dumps(body).replace("a question", CANARY))
        yield edits(f"{name} edited", seams, partial(post, path, asking))


def _posting_aiohttp(path: str, body: Any, model: ScriptedModel) -> Any:
    async def app(_: str) -> Any:
        async with import_module("aiohttp").ClientSession() as session:
            return await (await session.post(model.url + path, json=body)).text()

    return app


@cache
def _aws_session() -> Any:
    return import_module("botocore.httpsession").URLLib3Session(verify=False)


def _posting_signed(path: str, body: Any, model: ScriptedModel) -> Any:
    def app(_: str) -> str:
        request = import_module("botocore.awsrequest").AWSRequest(
            "POST", model.url + path, data=json.dumps(body).encode()
        )
        request.stream_output = "stream" in path
        keys = import_module("botocore.credentials").Credentials("scripted", "scripted")
        import_module("botocore.auth").SigV4Auth(keys, "bedrock", "here").add_auth(request)
        response = _aws_session().send(request.prepare())
        form = framing.framing_of(response.headers["content-type"], b"")
        return framing.stored(form, response.content)

    return app


def _provider_probes() -> Iterator[Probe]:
    seams = ["httpx:HTTPTransport.handle_request"]
    post = partial(_posting, _client("httpx", "Client"))
    yield from _format_probes("httpx", seams, post, _OTHER_FORMATS)
    for path, body in _OTHER_EMBEDDINGS.items():
        yield bites(f"httpx {path}", seams, partial(post, path, body), "*m", canary="37.0")
    if find_spec("aiohttp") and hasattr(import_module("aiohttp"), "ClientMiddlewareType"):
        seams = ["aiohttp:ClientSession._request"]
        yield from _format_probes("aiohttp", seams, _posting_aiohttp, _OTHER_FORMATS[:2])
    if find_spec("botocore"):
        seams = ["botocore.httpsession:URLLib3Session.send"]
        yield from _format_probes("botocore", seams, _posting_signed, _BEDROCK)
        asking = {"messages": [{"role": "user", "content": [{"text": CANARY}]}]}
        build = partial(_posting_signed, "/model/m/converse", asking)
        yield edits("a signed request", ["botocore.auth:SigV4Auth.add_auth"], build)


def _counting(model: ScriptedModel) -> Callable[[], int]:
    received: list[Request] = []

    def receive(request: Request) -> str:
        received.append(request)
        return "ok"

    model.script = receive
    return lambda: len(received)


def _urllib(model: ScriptedModel) -> Isolated:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return (lambda _: opener.open(f"{model.url}/order", b"one").read()), _counting(model)


def _aiohttp(model: ScriptedModel) -> Isolated:
    async def app(_: str) -> Any:
        async with import_module("aiohttp").ClientSession() as session:
            return await (await session.post(f"{model.url}/order", data=b"one")).text()

    return app, _counting(model)


def _hides_token(bench: Bench) -> None:
    token = f"token{uuid.uuid4().hex}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {token}")]

    def app(_: str) -> str:
        opener.open(f"{bench.model.url}/account").close()
        return token

    stored = bench.record(app, "a question", ReplaySettings()).root.output
    require(token not in str(stored), "a token that was sent in a header was stored")


def probes() -> Iterator[Probe]:
    for library in filter(find_spec, ("httpx", "httpx2")):
        yield from _httpx_probes(library)
    yield from _provider_probes()
    if find_spec("requests"):
        session = import_module("requests").Session()
        session.trust_env = False
        seams = ["requests.adapters:HTTPAdapter.send"]
        yield from _api_probes("requests", seams, partial(_posting, session))
    if find_spec("aiohttp"):
        yield isolates("aiohttp", ["aiohttp:ClientSession._request"], _aiohttp, blocked=True)
    yield isolates("urllib", ["http.client:HTTPConnection.putrequest"], _urllib, blocked=True)
    yield holds("a header's token", ["http.client:HTTPConnection.putheader"], _hides_token)
