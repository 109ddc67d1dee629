"""Seams for LLMs, whose span gives way to the HTTP call beneath it, and for agents' turns.

An agent's turn writes its scratchpad and streams its tokens itself. So the agent's span is around
the model call inside the turn, and all of those get the masked reply.
"""

from __future__ import annotations

import json
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from tracemask.adapter import (
    Call,
    Dialect,
    Frame,
    ModelCall,
    Reply,
    Seam,
    Shape,
    contained,
    current_frame,
    hidden_inputs,
    user_function,
    variable_holding,
)
from tracemask_integrations.llamaindex.loaded import CORE, is_a
from tracemask_integrations.llamaindex.streams import LAZY_ENTRY, Stream, lazily

_DIALECTS = {
    key: Dialect(key, content=("blocks",), parameters=(key,)) for key in ("messages", "prompt")
}
_SETTINGS = ("model", "model_name", "model_id", "temperature", "max_tokens", "max_new_tokens")

_turn: ContextVar[tuple[Any, Frame | None]] = ContextVar("tracemask_turn", default=(None, None))


class ReplyShape(Shape):
    """The shape of an LLM's response or stream, stored as a `Reply`.

    Unmasked, a reply is served chunk for chunk. Masked, it is one chunk, without `raw`.
    """

    def __init__(self, *, chat: bool, exact: bool = True) -> None:
        self._chat = chat
        self._exact = exact

    def capture(self, result: Any) -> Reply:
        stream = result if isinstance(result, Stream) else Stream([result], is_async=False)
        chunks = [_storable(chunk) for chunk in stream.chunks] if self._exact else []
        wire = replace(stream, chunks=chunks) if stream is result else chunks
        return Reply(*self._said(stream.chunks), wire)

    def _said(self, chunks: list[Any]) -> tuple[str, list[Any]]:
        if not chunks:
            return "", []
        last = chunks[-1]
        deltas = "".join(chunk.delta or "" for chunk in chunks)
        if not self._chat:
            return deltas or last.text, []
        blocks = [block for block in last.message.blocks if _is_call_block(block)]
        calls = [*blocks, *(last.message.additional_kwargs.get("tool_calls") or ())]
        return deltas or last.message.content or "", calls

    def restore(self, contribution: Reply) -> Any:
        wire, said = contribution.wire, (contribution.content, contribution.tool_calls)
        is_stream = isinstance(wire, Stream)
        chunks = wire.chunks if is_stream else wire
        if not chunks or self._said(chunks) != said:
            chunks = [self._saying(*said, is_stream=is_stream)]
        return replace(wire, chunks=chunks).reopened() if is_stream else chunks[0]

    def _saying(self, text: str, calls: list[Any], *, is_stream: bool) -> Any:
        from llama_index.core.base.llms import types

        delta = text if is_stream else None
        if not self._chat:
            return types.CompletionResponse(text=text, delta=delta)
        blocks = [call for call in calls if _is_call_block(call)]
        others = [call for call in calls if not _is_call_block(call)]
        message = types.ChatMessage(
            role="assistant",
            blocks=[types.TextBlock(text=text), *blocks],
            additional_kwargs={"tool_calls": others} if others else {},
        )
        return types.ChatResponse(message=message, delta=delta)


def _is_call_block(value: object) -> bool:
    return getattr(value, "block_type", None) == "tool_call"


def _storable(response: Any) -> Any:
    """Return the response, without `raw` if that is not JSON: a local model's may hold tensors."""
    try:
        json.dumps(response.raw)
    except (TypeError, ValueError):
        return response.model_copy(update={"raw": None})
    return response


def _describe(method: str, llm: Any, *args: Any, **kwargs: Any) -> Call | None:
    parent = current_frame()
    # One model may wrap another. A structured one must parse the masked reply, so it yields.
    if is_a(llm, "StructuredLLM") or (parent and parent.call.defers):
        return None
    chat = method.endswith("chat")
    settings = {
        name: value
        for name in _SETTINGS
        if isinstance(value := vars(llm).get(name), str | int | float)
    }
    name = next((str(settings[key]) for key in _SETTINGS[:3] if settings.get(key)), None)
    options = dict(kwargs)
    prompt = args[0] if args else options.pop("messages" if chat else "prompt")
    if tools := options.get("tools"):
        options["tools"] = [t.metadata.description if is_a(t, "BaseTool") else t for t in tools]
    return Call(
        name or type(llm).__name__,
        "model",
        {**settings, **options, "messages" if chat else "prompt": prompt},
        ReplyShape(chat=chat),
        anonymous=True,
        defers=True,
        model=name,
        unstored=lambda: [hidden_inputs(getattr(llm, m)) for m in (method, "complete")],
        bodies=tuple(filter(user_function, (getattr(llm, m) for m in (method, "complete")))),
    )


def _speak(method: str, wrapped: Any, llm: Any, args: Any, kwargs: Any) -> Any:
    chat = method.endswith("chat")
    key = "messages" if chat else "prompt"
    about = ModelCall(wrapped, llm, args, kwargs, partial(_describe, method), _DIALECTS[key])
    call = None
    with contained(f"BaseLLM.{method}"):
        call = about.described()
    proceed = lazily(call, about, wrapped)
    agent, frame = _turn.get()
    if call is None or agent is None or frame is not current_frame():
        return proceed()
    # Agents that were given no name are all called "Agent".
    place = variable_holding(agent) if agent.name == "Agent" else None
    shape = ReplyShape(chat=chat, exact=False)
    turn = Call(agent.name, "agent", call.input[key], shape, place=place, built=agent)
    return lazily(turn, proceed, wrapped)()


async def _take_turn(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    token = _turn.set((agent, current_frame()))
    try:
        return await wrapped(*args, **kwargs)
    finally:
        _turn.reset(token)


SEAMS = [
    *(
        Seam(
            f"{CORE}.base.llms.base",
            f"BaseLLM.{method}",
            wrapper=partial(_speak, method),
            subclasses=True,
            entry=LAZY_ENTRY,
        )
        for operation in ("chat", "complete")
        for method in (operation, f"a{operation}", f"stream_{operation}", f"astream_{operation}")
    ),
    Seam(
        f"{CORE}.agent.workflow.base_agent",
        "BaseWorkflowAgent.take_step",
        wrapper=_take_turn,
        subclasses=True,
    ),
]
