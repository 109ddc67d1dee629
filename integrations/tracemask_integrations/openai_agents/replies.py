"""Masking an agent's last reply.

It is masked as it leaves the model, so that the result, the history, the session, hooks and streams
all get the same.
"""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from tracemask.adapter import Frame, Seam, contained
from tracemask_integrations.agent_parts import Said
from tracemask_integrations.openai_agents.relay import Relay, current_relay

_PARAMETERS = (
    "system_instructions",
    "input",
    "model_settings",
    "tools",
    "output_schema",
    "handoffs",
)
_FOR_THE_APP = re.compile(
    r"(function|custom_tool|computer|apply_patch|(local_)?shell)_call|mcp_approval_request"
)
_CACHE_KEY = "prompt_cache_key"


class _Turn:
    """One model call by an agent, whose reply may be served or masked."""

    def __init__(self, relay: Relay, frame: Frame, args: Any, kwargs: Any) -> None:
        self._relay, self.frame = relay, frame
        given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        self._schema = given.get("output_schema")
        self._handoffs = {each.tool_name for each in given.get("handoffs") or ()}
        self.args, self.kwargs = list(args), dict(kwargs)
        with contained("an agent's request"):
            settings = _with_recorded_cache_key(given["model_settings"], frame)
            if "model_settings" in kwargs:
                self.kwargs["model_settings"] = settings
            else:
                self.args[_PARAMETERS.index("model_settings")] = settings

    def served(self) -> list[Any]:
        said = self._relay.masked or self._relay.end_turn(None)
        return self._instead(said, [])

    def masked(self, items: list[Any]) -> list[Any] | None:
        """Return the items that replace the model's output, or None if `items` stand.

        It ends the agent's span at a handoff, or at an answer that is masked.
        """
        kinds = {item.type for item in items}
        if "computer_call" in kinds and self.frame.run.replaying:
            self.frame.run.stop(f"{self.frame.span.name} would have to use its computer again")
        calls = [each for each in items if each.type == "function_call"]
        handoff = next((each for each in calls if each.name in self._handoffs), None)
        messages = [item for item in items if item.type == "message"]
        text = "".join(getattr(part, "text", "") for m in messages[-1:] for part in m.content or ())
        if handoff:
            said = Said(None, text, [handoff.model_dump(exclude_unset=True)])
        elif self.frame.rewrite and messages and not any(map(_FOR_THE_APP.fullmatch, kinds)):
            is_plain = self._schema is None or self._schema.is_plain_text()
            said = Said(text if is_plain else self._schema.validate_json(text))
        else:
            return None
        said = self._relay.end_turn(said)
        others = [each for each in calls if each.name not in self._handoffs]
        return self._instead(said, others) if self.frame.rewrite else None

    def _instead(self, said: Said, tool_calls: list[Any]) -> list[Any]:
        from openai.types import responses

        self._relay.masked = said
        is_plain = self._schema is None or self._schema.is_plain_text()
        text = said.text or ("" if is_plain or said.handoff else "null")
        part = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        message = responses.ResponseOutputMessage(
            id=f"msg_{self.frame.span.span_id}",
            type="message",
            role="assistant",
            status="completed",
            content=[part],
        )
        handoffs = [responses.ResponseFunctionToolCall(**call) for call in said.handoff]
        return [*([message] if text or not handoffs else []), *tool_calls, *handoffs]


def _with_recorded_cache_key(settings: Any, frame: Frame) -> Any:
    """Return the settings, in a replay with the prompt cache key that the recording stored.

    For OpenAI's own host, the SDK makes up a key for each run. No request would match again.
    """
    extra, run = settings.extra_args or {}, frame.run
    if not str(extra.get(_CACHE_KEY)).startswith("agents-sdk:"):
        return settings
    asked = run.scratch.setdefault(f"{_CACHE_KEY} {run.trace_id}", Counter())
    asked[frame.span.name] += 1
    name = f"agents.cache.{frame.span.name}.{asked[frame.span.name]}"
    if not run.replaying:
        run.remember(name, extra[_CACHE_KEY])
        return settings
    return replace(settings, extra_args=extra | {_CACHE_KEY: run.recall(name) or "agents-sdk:run"})


def _turn(args: Any, kwargs: Any) -> _Turn | None:
    relay = current_relay()
    return _Turn(relay, relay.frame, args, kwargs) if relay and relay.frame else None


async def _get_response(wrapped: Any, _model: Any, args: Any, kwargs: Any) -> Any:
    from agents import ModelResponse, Usage

    if (turn := _turn(args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    if turn.frame.served:
        return ModelResponse(turn.served(), Usage(), None)
    with turn.frame:
        response = await wrapped(*turn.args, **turn.kwargs)
    response.output = turn.masked(response.output) or response.output
    return response


def _stream_response(wrapped: Any, _model: Any, args: Any, kwargs: Any) -> Any:
    turn = _turn(args, kwargs)
    return wrapped(*args, **kwargs) if turn is None else _relayed(turn, wrapped)


async def _relayed(turn: _Turn, start: Any) -> AsyncIterator[Any]:
    held, items = [], turn.served() if turn.frame.served else None
    if items is None:
        async with aclosing(_read_inside(turn, start)) as events:
            async for event in events:
                if event.type == "response.completed":
                    items = turn.masked(event.response.output)
                if turn.frame.rewrite:
                    held.append(event)
                else:
                    yield event
    for event in held if items is None else _events(items):
        yield event


async def _read_inside(turn: _Turn, start: Any) -> Any:
    with turn.frame:
        source = aiter(start(*turn.args, **turn.kwargs))
    try:
        while True:
            with turn.frame:
                event = await anext(source, None)
            if event is None:
                return
            yield event
    finally:
        if inspect.isasyncgen(source):
            await source.aclose()


def _events(items: list[Any]) -> Iterator[Any]:
    from openai.types import responses

    def event(cls: Any, kind: str, **fields: Any) -> Any:
        return cls.model_construct(type=f"response.{kind}", sequence_number=0, **fields)

    for index, item in enumerate(items):
        for part in item.content if item.type == "message" else ():
            at = {"item_id": item.id, "output_index": index, "content_index": 0, "logprobs": []}
            yield event(
                responses.ResponseTextDeltaEvent, "output_text.delta", delta=part.text, **at
            )
        done = responses.ResponseOutputItemDoneEvent
        yield event(done, "output_item.done", item=item, output_index=index)
    whole = responses.Response.model_construct(id="resp_0", output=items, status="completed")
    yield event(responses.ResponseCompletedEvent, "completed", response=whole)


def _validate(wrapped: Any, _schema: Any, args: Any, kwargs: Any) -> Any:
    """Return a masked output without validating it, and validate any other.

    A masked value need not fit the schema: filler is none of a `Literal`'s choices.
    """
    relay = current_relay()
    return relay.masked.output if relay and relay.masked else wrapped(*args, **kwargs)


_MODELS = "agents.models.interface"

SEAMS = [
    Seam(_MODELS, "Model.get_response", wrapper=_get_response, subclasses=True),
    Seam(_MODELS, "Model.stream_response", wrapper=_stream_response, subclasses=True),
    Seam(
        "agents.agent_output",
        "AgentOutputSchemaBase.validate_json",
        wrapper=_validate,
        subclasses=True,
    ),
]
