"""The bite-proof of the HTTP adapter, on every client library that is installed."""

from __future__ import annotations

import io
import json
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tracemask import component
from tracemask._interventions.edits import NULL
from tracemask._replay.settings import ReplaySettings
from tracemask.adapter import unwatched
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
from tracemask_bite_proofs.clients.kit import Server
from tracemask_bite_proofs.plans import applies
from tracemask_integrations.http import framing

_CHAT = {"model": "m", "messages": [{"role": "user", "content": "a question"}]}
_REQUESTS: dict[str, dict[str, Any]] = {
    "/chat/completions": _CHAT,
    "/completions": {"model": "m", "prompt": "a question"},
    "/responses": {"model": "m", "input": "a question"},
    "/messages": _CHAT | {"max_tokens": 99},
}
_CONVERSE = {"messages": [{"role": "user", "content": [{"text": "a question"}]}]}
_CLAUDE = {"anthropic_version": "1", "max_tokens": 99, "messages": _CHAT["messages"]}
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
_STDLIB = "http.client:HTTPConnection.putrequest"
_LM15 = "dspy._vendor.lm15.transports"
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
        build = partial(_posting_aiohttp, "/search", {})
        yield bites("aiohttp tool", seams, build, "POST *", script=_sing)
    if find_spec("botocore"):
        seams = ["botocore.httpsession:URLLib3Session.send", _STDLIB]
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


@cache
def _opener() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _posting_urllib(path: str, body: Any, model: ScriptedModel) -> Any:
    data, headers = json.dumps(body).encode(), {"content-type": "application/json"}
    request = partial(urllib.request.Request, model.url + path, data, headers)
    return lambda _: _opener().open(request()).read().decode()


def _posting_urllib3(path: str, body: Any, model: ScriptedModel) -> Any:
    pool, data = import_module("urllib3").PoolManager(), json.dumps(body)
    return lambda _: pool.request("POST", model.url + path, body=data).data.decode()


def _posting_lm15(is_async: bool, path: str, body: Any, model: ScriptedModel) -> Any:
    lm15 = import_module(_LM15)
    request = lm15.TransportRequest("POST", model.url + path, [], json.dumps(body).encode())

    def app(_: str) -> Any:
        with lm15.StdlibTransport(trust_env=False).stream(request) as response:
            return response.read().decode()

    async def async_app(_: str) -> Any:
        async with lm15.StdlibAsyncTransport(trust_env=False).stream(request) as response:
            return (await response.read()).decode()

    return async_app if is_async else app


def _client_probes(client: str, seams: list[str], post: Callable[..., Any]) -> Iterator[Probe]:
    """Yield the probes of a client alone: a model call, streamed and not, and a tool call."""
    chats = [("/chat/completions", _CHAT | {"stream": stream}) for stream in (False, True)]
    yield from _format_probes(client, seams, post, chats)
    yield bites(f"{client} tool", seams, partial(post, "/search", {}), "POST *", script=_sing)


def _dspy_cache(way: str, bench: Bench) -> None:
    """Check that a replay does not `get` from DSPy's cache, or `put` into it."""
    cache, seen = import_module("dspy.clients.cache").Cache(False, True, None), []

    def app(_: str) -> None:
        seen.append(cache.get({"asked": 0}))
        cache.put({"asked": len(seen) - 1}, {"said": CANARY})

    bench.replay(app, bench.record(app, "", ReplaySettings()), ReplaySettings(), {})
    is_unused = not any(seen) if way == "get" else len(cache.memory_cache) == 1
    require(is_unused, "a replay used DSPy's cache")


def _dspy_probes() -> Iterator[Probe]:
    [folder] = getattr(find_spec("dspy"), "submodule_search_locations", None) or [None]
    if folder and Path(folder, "_vendor", "lm15").is_dir():
        for is_async, seam in (
            (False, "_sync:StdlibTransport.stream"),
            (True, "_async:StdlibAsyncTransport._do_stream"),
        ):
            post = partial(_posting_lm15, is_async)
            yield from _client_probes(f"lm15{' async' * is_async}", [f"{_LM15}.{seam}"], post)
        for way in ("get", "put"):
            seams = [f"dspy.clients.cache:Cache.{way}"]
            yield holds(f"DSPy's cache, {way}", seams, partial(_dspy_cache, way))


def _getting_urllib(model: ScriptedModel) -> Any:
    return lambda _: _opener().open(f"{model.url}/search").read().decode()


def _urllib_upload(model: ScriptedModel) -> Isolated:
    request = partial(urllib.request.Request, f"{model.url}/order", b"one", {"expect": "nothing"})
    return (lambda _: _opener().open(request()).read()), _counting(model)


def _retriever(bench: Bench) -> None:
    received = _counting(bench.model)

    @component("search", kind="retriever")
    def search(query: str) -> str:
        _client("httpx", "Client").post(f"{bench.model.url}/history", json={"query": query})
        return query

    rewrite = component("rewrite")(str.upper)

    def app(question: str) -> str:
        return search(rewrite(question))

    recording = bench.record(app, "a question", ReplaySettings())
    turn = bench.replay(app, recording, ReplaySettings(), {"rewrite": NULL})
    require(turn.status == "ok", f"{turn.status}: {turn.reason}")
    require(received() == 1, "a retriever's write was repeated")


def _connects_late(bench: Bench) -> None:
    """Check that a replay does not connect for an HTTPS request that it does not send."""
    server = Server(lambda _incoming, _outgoing, heard: heard.append(b"a connection"))
    pool = import_module("urllib3").HTTPSConnectionPool("127.0.0.1", server.port, retries=False)
    is_replay: list[bool] = []

    def app(_: str) -> object:
        return pool.request("GET", "/").status if is_replay else None

    recording = bench.record(app, "", ReplaySettings())
    is_replay.append(True)
    turn = bench.replay(app, recording, ReplaySettings(), {})
    require(turn.status == "blocked" and not server.count(), "a replay connected")


def _aiohttp(model: ScriptedModel) -> Isolated:
    async def app(_: str) -> Any:
        async with import_module("aiohttp").ClientSession() as session:
            upload = io.BytesIO(b"one")
            return await (await session.post(f"{model.url}/order", data=upload)).text()

    return app, _counting(model)


def _hides_token(bench: Bench) -> None:
    token = f"token{uuid.uuid4().hex}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {token}")]

    def app(_: str) -> str:
        with unwatched():  # so that the request has no span
            opener.open(f"{bench.model.url}/account").close()
        return token

    stored = bench.record(app, "a question", ReplaySettings()).root.output
    require(token not in str(stored), "a token that was sent in a header was stored")


def _asking(model: ScriptedModel) -> Callable[[str], str]:
    client = import_module("httpx").Client(base_url=model.url, trust_env=False, verify=False)

    def ask(prompt: str) -> str:
        body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
        return str(client.post("/chat/completions", json=body).text)

    return ask


def probes() -> Iterator[Probe]:
    for library in filter(find_spec, ("httpx", "httpx2")):
        yield from _httpx_probes(library)
    yield from _provider_probes()
    yield applies("a plan", ["httpx:HTTPTransport.handle_request"], _asking, "m")
    if find_spec("requests"):
        session = import_module("requests").Session()
        session.trust_env = False
        seams = ["requests.adapters:HTTPAdapter.send", _STDLIB]
        yield from _api_probes("requests", seams, partial(_posting, session))
    if find_spec("aiohttp"):
        yield isolates("aiohttp", ["aiohttp:ClientSession._request"], _aiohttp, blocked=True)
    yield from _client_probes("urllib", [_STDLIB], _posting_urllib)
    yield bites("a GET by urllib", [_STDLIB], _getting_urllib, "GET *", script=_sing)
    yield isolates("an upload by urllib", [_STDLIB], _urllib_upload, blocked=True)
    if find_spec("urllib3"):
        yield from _client_probes("urllib3", [_STDLIB], _posting_urllib3)
        seams = ["urllib3.connectionpool:HTTPSConnectionPool._validate_conn"]
        yield holds("urllib3 connects late", seams, _connects_late)
    yield from _dspy_probes()
    yield holds("a retriever's write", ["httpx:HTTPTransport.handle_request"], _retriever)
    yield holds("a header's token", ["http.client:HTTPConnection.putheader"], _hides_token)
