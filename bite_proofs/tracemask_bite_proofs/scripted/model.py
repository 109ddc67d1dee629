"""The scripted model: the path of a request through its rules, script, cache and invoice.

A real model's reply is cut short at the request's output limit. `ApiError(in_stream=True)` starts a
stream, and then sends the error as an event. Time passes only by `clock.advance`. Gemini's explicit
caches, hosted tools' fees and the Batch API are not imitated.
"""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from itertools import count
from typing import Any, Self

from tracemask_bite_proofs.scripted import retrieval, rules
from tracemask_bite_proofs.scripted.cache import Clock, PromptCache
from tracemask_bite_proofs.scripted.calls import Call
from tracemask_bite_proofs.scripted.errors import ApiError
from tracemask_bite_proofs.scripted.invoice import Invoice, Line
from tracemask_bite_proofs.scripted.prompts import Block, prompt_of, size_of
from tracemask_bite_proofs.scripted.replies import Answer
from tracemask_bite_proofs.scripted.scripts import Reply, Request, Script, ToolCall, echo, text_of
from tracemask_bite_proofs.scripted.server import Response, Server
from tracemask_bite_proofs.scripted.stored import StoredResponses
from tracemask_integrations.http import framing, sse
from tracemask_integrations.http.apis import GENERATING, Endpoint, ModelReply, endpoint_of

_STREAMS: dict[str | None, str] = {"aws.bedrock": framing.BINARY, "ollama": framing.LINES}
_REASONING = {"minimal": 8, "low": 64, "medium": 256, "high": 768, "xhigh": 1536, "max": 3072}
_LISTED = ("gpt-4o", "gpt-4o-mini", "gpt-5.4", "gpt-5.4-mini", "gpt-5.4-nano")


class ScriptedModel:
    """A fake model server on loopback, which runs inside a `with` block.

    `script` answers each request with text, tool calls, a `Reply` or an error. A token is a word.

    A request that the provider would refuse never reaches the script, unless `strict` is off. A
    real model's name brings its own limits, prompt cache, reasoning and price. A made-up one has
    only the rules of the API, and costs nothing.

    `reasoning` gives the hidden tokens of a reply, by effort. `models` are listed at /v1/models.
    `deployments` maps Azure's names to models; without it, a deployment is named after its model.

    A path that is no model API's is a plain service, answering {"reply": <the script's text>}.
    """

    def __init__(
        self,
        script: Script = echo,
        *,
        strict: bool = True,
        reasoning: Mapping[str, int] = _REASONING,
        models: Sequence[str] = _LISTED,
        deployments: Mapping[str, str] | None = None,
    ) -> None:
        self.script, self.strict, self.reasoning = script, strict, reasoning
        self.models, self.deployments = models, deployments
        self.requests: list[Request] = []
        self.refusals: list[ApiError] = []
        """Why the rules refused each request that they did."""
        self.tokens = 0
        self.invoice = Invoice()
        self.clock = Clock()
        self.cache = PromptCache(self.clock)
        self._stored = StoredResponses()
        self.restart_ids()
        self._lock = threading.Lock()
        self._server = Server(self.respond)
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.address}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._server.stopped = True

    def restart_ids(self) -> None:
        """Give out the same ids again, so that two runs can be compared byte for byte."""
        self._ids, self._reply_ids = count(1), count(1)

    def respond(self, request: Request) -> Response:
        self.requests.append(request)
        if request.path.partition("?")[0].endswith("/v1/models"):
            listed = [{"id": name, "object": "model", "created": 0} for name in self.models]
            return Response(200, json.dumps({"object": "list", "data": listed}))
        if (endpoint := endpoint_of(request.path, request.body)) is None:
            reply = self._scripted(request)
            is_error = isinstance(reply, ApiError)
            return _failure(reply, "") if is_error else Response(200, json.dumps({"reply": reply}))
        call = self._call(endpoint, request)
        try:
            if endpoint.provider == "azure.ai.openai" and not call.model:
                raise ApiError("There is no such deployment.", None, "DeploymentNotFound", 404)
            if endpoint.api.operation not in GENERATING:
                return self._success(endpoint, self._retrieved(call, request))
            call = self._stored.continued(call)
            prompt = prompt_of(call)
            if self.strict:
                rules.check(call, prompt, self._stored)
        except ApiError as refusal:
            self.refusals.append(refusal)
            return _failure(refusal, call.error_form)
        reply = self._scripted(request)
        if not isinstance(reply, ApiError):
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            return self._success(endpoint, self._generated(call, prompt, reply))
        if not (reply.in_stream and _streams(endpoint, call)):
            return _failure(reply, call.error_form)
        begun = Answer(call, self._message(call, ""), Line(call.model, size_of(prompt), 0))
        first = begun.events(endpoint.api)[0]
        for candidate in first.get("candidates", ()):
            del candidate["finishReason"]
        return _stream(endpoint, [first, reply.event(call.error_form)], says_done=False)

    def _scripted(self, request: Request) -> Any:
        reply = self.script(request)
        return ApiError(status=reply) if isinstance(reply, HTTPStatus) else reply

    def _call(self, endpoint: Endpoint, request: Request) -> Call:
        api, model = endpoint.api, endpoint.model
        if endpoint.provider == "azure.ai.openai" and self.deployments is not None:
            model = self.deployments.get(endpoint.spelt.rpartition("/")[2], "")
        name = api.dialect.name if api.operation in GENERATING else api.operation
        return Call(str(name), model, request.body, endpoint.provider == "aws.bedrock")

    def _message(self, call: Call, content: Any) -> ModelReply:
        id = hashlib.sha256(f"{self.address} {next(self._reply_ids)}".encode()).hexdigest()[:24]
        return ModelReply(content, model=call.model, id=id)

    def _retrieved(self, call: Call, request: Request) -> Answer:
        content: list[Any]
        if call.api == "rerank":
            content = retrieval.rank(call.body["query"], call.body["documents"])
        else:
            content = [retrieval.embed(text_of(each)) for each in request.messages]
        sent = len((request.text or call.body.get("query", "")).split())
        line = Line(call.model, sent, 0, seller="aws" if call.is_bedrock else None)
        return Answer(call, self._message(call, content), line)

    def _generated(self, call: Call, prompt: list[Block], reply: Reply) -> Answer:
        content, reasoning = reply.content, reply.reasoning
        if reasoning is None:
            reasoning = self.reasoning.get(call.effort, 0)
            reasoning = min(reasoning, call.budget or reasoning)
        words = str(content).split()
        limit = call.limit if call.spec and self.strict else None
        if is_cut_short := limit is not None and reasoning + len(words) > limit:
            reasoning = min(reasoning, limit or 0)
            words = words[: (limit or 0) - reasoning]
            content = " ".join(words) if isinstance(content, str) else ""
        message = self._message(call, content if isinstance(content, str) else "")
        if not isinstance(content, str):
            message.tool_calls = [
                {"id": f"call_{next(self._ids)}", "name": each.name}
                | {"arguments": json.dumps(each.arguments)}
                for each in ([content] if isinstance(content, ToolCall) else content)
            ]
        with self._lock:
            cached = self.cache.use(call, prompt)
        tier = call.body.get("service_tier")
        line = Line(
            *(call.model, size_of(prompt), len(words) + reasoning, reasoning, *cached),
            seller="aws" if call.is_bedrock else None,
            service_tier=tier if tier in ("flex", "priority") else None,
        )
        return Answer(call, message, line, is_cut_short)

    def _success(self, endpoint: Endpoint, answer: Answer) -> Response:
        api, call = endpoint.api, answer.call
        with self._lock:
            self.tokens += answer.line.sent + answer.line.received
            self.invoice.lines.append(answer.line)
            if call.api == "responses":
                self._stored.keep(call, answer.whole(api))
        if _streams(endpoint, call):
            return _stream(endpoint, answer.events(api), says_done=api.says_done)
        return Response(200, json.dumps(answer.whole(api)))


def _streams(endpoint: Endpoint, call: Call) -> bool:
    return bool(call.body.get("stream")) or endpoint.streams


def _stream(endpoint: Endpoint, events: list[dict[str, Any]], *, says_done: bool) -> Response:
    content_type = _STREAMS.get(endpoint.provider, framing.EVENTS)
    return Response(200, sse.write(events, says_done=says_done), content_type)


def _failure(error: ApiError, form: str) -> Response:
    return Response(error.status, json.dumps(error.body(form)), headers=error.headers(form))
