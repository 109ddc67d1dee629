"""A call of a workflow, agent or chat engine, as the root of a trace that `runner` can repeat."""

from __future__ import annotations

import asyncio
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracemask.adapter import (
    Arguments,
    Call,
    Entry,
    Frame,
    Seam,
    begin,
    contained,
    count_as_outcome,
    current_frame,
    inside,
)
from tracemask_integrations.llamaindex.effects import streamed_to
from tracemask_integrations.llamaindex.lifetimes import births, is_born_in_run, token_of
from tracemask_integrations.llamaindex.loaded import MODULES, is_a
from tracemask_integrations.llamaindex.state import entries_of
from tracemask_integrations.llamaindex.steps import fields_of
from tracemask_integrations.llamaindex.streams import RESPONSE, chat_so_far, finish


@dataclass
class GivenMemory:
    """Stands for a memory in a run's input. Its messages are remembered like any store's."""

    cls: Any
    settings: dict[str, Any]


def _begin(top: Any, input: Any) -> Frame | None:
    name = getattr(top, "name", None)
    name = name if isinstance(name, str) else type(top).__name__
    call = Call(name, "step", input, RESPONSE, target=top, entry_only=True, adapter="llamaindex")
    return begin(call)


def _run_workflow(wrapped: Any, workflow: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("ctx", "start_event"), args, strict=False)) | kwargs
    context = given.pop("ctx", None)
    if parent := current_frame():
        if context is not None and parent.run.replaying and not is_born_in_run(context):
            parent.run.stop(
                "the app's Context outlives a run, and a replay would write to it; make it inside "
                "the function, or record the workflow itself under tracemask.instrument()"
            )
        return wrapped(*args, **kwargs)
    frame = None
    with contained("Workflow.run"):
        if frame := _begin(workflow, _workflow_input(given)):
            _remember(frame, context)
    if frame is None:
        return wrapped(*args, **kwargs)
    with inside(frame):
        handler = wrapped(*args, **kwargs)
    return _finish_with(frame, handler)


def _finish_with(frame: Frame, handler: Any) -> Any:
    handler._result_task.add_done_callback(partial(_finish_workflow, frame, handler.ctx))
    return handler


def _workflow_input(given: dict[str, Any]) -> dict[str, Any]:
    given.pop("run_id", None)
    if (event := given.pop("start_event", None)) is not None:
        given = fields_of(event)
    if is_a(memory := given.get("memory"), "BaseMemory"):
        numbers = {k: v for k, v in vars(memory).items() if isinstance(v, int | float)}
        given["memory"] = GivenMemory(type(memory), numbers)
    is_agents = "user_msg" in given
    return {name: value for name, value in given.items() if value is not None or not is_agents}


def _remember(frame: Frame, context: Any) -> None:
    if context is not None:
        frame.run.join_conversation(token_of(context), continues=True)
        frame.run.remember("context", context.to_dict())


def report_state(context: Any) -> None:
    """An agent may answer "done", and leave its work in its state for the caller to fetch."""
    entries = entries_of(context.store)
    if "num_iterations" in entries and entries.get("state"):
        count_as_outcome("llamaindex", "agent.state", entries["state"])


def _finish_workflow(frame: Frame, context: Any, task: asyncio.Task[Any]) -> None:
    from workflows.events import StopEvent

    streamed: list[Any] = []
    with frame, contained("a workflow's result"):
        streamed = streamed_to(context)
        report_state(context)
    if error := asyncio.CancelledError() if task.cancelled() else task.exception():
        frame.fail(error)
    elif type(stop := task.result()) is not StopEvent:
        frame.finish(stop)
    elif stop.result is None:
        frame.finish(streamed or None)
    else:
        stop._result = finish(frame, stop.result)


def _begin_chat(method: str, engine: Any, args: Any, kwargs: Any) -> Frame | None:
    if current_frame() is not None:
        return None
    given = dict(zip(("message", "chat_history", "prev_chunks"), args, strict=False)) | kwargs
    message = given.pop("message", None)
    if method == "chat" and not given:
        return _begin(engine, message)
    return _begin(engine, Arguments({"input": message, "method": method, "options": given}))


def _run_inside_chat(method: str, wrapped: Any, engine: Any, args: Any, kwargs: Any) -> Any:
    if (frame := _begin_chat(method, engine, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    with inside(frame):
        response = wrapped(*args, **kwargs)
    return _finish_chat(frame, response)


async def _run_inside_achat(method: str, wrapped: Any, engine: Any, args: Any, kwargs: Any) -> Any:
    if (frame := _begin_chat(method, engine, args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with inside(frame):
        response = await wrapped(*args, **kwargs)
    return _finish_chat(frame, response)


def _finish_chat(frame: Frame, chat: Any) -> Any:
    """A streamed reply is read by a thread or task of the engine's, which writes it to memory."""

    def end(*_: object) -> None:
        if chat.exception:
            frame.fail(chat.exception)
        else:
            frame.finish(chat_so_far(chat))

    def wait(writer: threading.Thread) -> None:
        writer.join()
        end()

    if not is_a(chat, "StreamingAgentChatResponse"):
        frame.finish(chat)
    elif task := chat.awrite_response_to_history_task:
        task.add_done_callback(end)
    elif writer := chat.write_response_to_history_thread:
        # Its reader joins this thread, and so finds the trace ended.
        chat.write_response_to_history_thread = threading.Thread(target=wait, args=(writer,))
        chat.write_response_to_history_thread.start()
    elif chat.chat_stream is not None:
        chat.chat_stream = finish(frame, chat.chat_stream)
    else:
        chat.achat_stream = finish(frame, chat.achat_stream)
    return chat


SEAMS = [
    births(MODULES["Context"], "Context"),
    Seam(
        MODULES["Workflow"],
        "Workflow.run",
        wrapper=_run_workflow,
        entry=Entry(lazy={"WorkflowHandler"}, relay=_finish_with),
    ),
    *(
        Seam(
            MODULES["BaseChatEngine"],
            f"BaseChatEngine.{method}",
            wrapper=partial(_run_inside_achat if method[0] == "a" else _run_inside_chat, method),
            subclasses=True,
            entry=Entry(lazy={"StreamingAgentChatResponse"}, relay=_finish_chat),
        )
        for method in ("chat", "achat", "stream_chat", "astream_chat")
    ),
]
