"""Spans for lazy calls, which return at once and work while their result's generator is read."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tracemask.adapter import (
    Call,
    Entry,
    Frame,
    Seam,
    Shape,
    begin,
    contained,
    current_frame,
    inside,
    refuse_overrun,
    span_entry,
)
from tracemask_integrations.llamaindex.loaded import is_a

_HOLDERS = ("StreamingResponse", "AsyncStreamingResponse")


@dataclass
class Stream:
    """The stored form of a generator, or of a response that holds one, with the chunks read."""

    chunks: list[Any]
    is_async: bool
    holder: type | None = None
    source_nodes: list[Any] = field(default_factory=list)
    metadata: Any = None

    @classmethod
    def of(cls, result: Any) -> Stream:
        is_async = isinstance(source_of(result), AsyncIterator)
        if not is_a(result, *_HOLDERS):
            return cls([], is_async)
        return cls([], is_async, type(result), list(result.source_nodes), result.metadata)

    def texts(self) -> list[str]:
        return [str(getattr(chunk, "delta", chunk) or "") for chunk in self.chunks]

    def __str__(self) -> str:
        return "".join(self.texts())

    def reopened(self) -> Any:
        source = _each_async(self.chunks) if self.is_async else (chunk for chunk in self.chunks)
        return self.holder(source, self.source_nodes, self.metadata) if self.holder else source


async def _each_async(chunks: list[Any]) -> AsyncIterator[Any]:
    for chunk in chunks:
        yield chunk


class ResponseShape(Shape):
    """The shape of a response, which is stored as a `Stream` of texts if it is streamed."""

    def capture(self, result: Any) -> Any:
        if is_a(result, *_HOLDERS):  # the app has read it already
            return replace(Stream.of(result), chunks=[result.response_txt])
        return replace(result, chunks=result.texts()) if isinstance(result, Stream) else result

    def restore(self, contribution: Any) -> Any:
        return contribution.reopened() if isinstance(contribution, Stream) else contribution


RESPONSE = ResponseShape()


def source_of(result: Any) -> Any:
    """The generator that is still to be read, or None."""
    if is_a(result, *_HOLDERS):
        return result.response_gen if result.response_txt is None else None
    return result if inspect.isgenerator(result) or inspect.isasyncgen(result) else None


def _with_source(result: Any, source: Any) -> Any:
    if not is_a(result, *_HOLDERS):
        return source
    result.response_gen = source
    return result


def read(result: Any) -> Any:
    """Read an app's result to its end and return it, or an awaitable of it if it is async."""
    if is_a(result, "StreamingAgentChatResponse"):
        return _read_chat(result)
    source = source_of(result)
    if source is None:
        return RESPONSE.capture(result)

    def whole(chunks: list[Any]) -> Any:
        return RESPONSE.capture(replace(Stream.of(result), chunks=chunks))

    async def reading() -> Any:
        return whole([chunk async for chunk in source])

    return reading() if isinstance(source, AsyncIterator) else whole(list(source))


def _read_chat(chat: Any) -> Any:
    async def reading() -> Stream:
        async for _ in chat.async_response_gen():
            pass
        return whole_chat(chat, chat.response)

    if chat.achat_stream is not None:
        return reading()
    if writer := getattr(chat, "write_response_to_history_thread", None):
        writer.join()  # or `response_gen` would spin until it is done
    list(chat.response_gen)
    return whole_chat(chat, chat.response)


def whole_chat(chat: Any, text: str) -> Stream:
    return Stream([text], chat.achat_stream is not None, None, chat.source_nodes)


def finish(frame: Frame, result: Any, stored: Callable[[Stream], Any] | None = None) -> Any:
    """End the span now or, if `result` streams, once it has been read or abandoned."""
    source = source_of(result)
    if source is None:
        return frame.finish(result)
    stream = Stream.of(result)

    def end(*, partial: bool) -> None:
        if not frame.span.end_ns:
            frame.finish(stored(stream) if stored else stream, partial=partial)

    relay = _run_inside_stream_async if stream.is_async else _run_inside_stream
    relayed = relay(frame, source, stream.chunks, end)
    weakref.finalize(relayed, end, partial=True)  # a generator never started runs no `finally`
    return _with_source(result, relayed)


_END = object()


@span_entry
def _run_inside_stream(frame: Frame, source: Any, chunks: list[Any], end: Any) -> Iterator[Any]:
    chunk = None
    try:
        while True:
            with inside(frame):
                chunk = next(source, _END)
            if chunk is _END:
                return
            chunks.append(chunk)
            yield chunk
    finally:
        if inspect.isgenerator(source):
            source.close()
        end(partial=chunk is not _END)


@span_entry
async def _run_inside_stream_async(
    frame: Frame, source: Any, chunks: list[Any], end: Any
) -> AsyncIterator[Any]:
    chunk = None
    try:
        while True:
            with inside(frame):
                chunk = await anext(source, _END)
            if chunk is _END:
                return
            chunks.append(chunk)
            yield chunk
    finally:
        if inspect.isasyncgen(source):
            await source.aclose()
        end(partial=chunk is not _END)


def _finish_whole(frame: Frame, result: Any, chunks: list[Any]) -> Any:
    stream = replace(Stream.of(result), chunks=chunks)
    handed = frame.finish(stream)
    return stream.reopened() if handed is stream else handed


def _serve(frame: Frame) -> Any:
    """Return the served result, with a guard against reading past the end of its stream.

    A recorded stream may have been left early, and must then not be read further.
    """
    result = frame.serve()
    source = source_of(result)

    def relay() -> Iterator[Any]:
        yield from source
        refuse_overrun(frame)

    async def relay_async() -> AsyncIterator[Any]:
        async for chunk in source:
            yield chunk
        refuse_overrun(frame)

    if source is None:
        return result
    return _with_source(result, relay_async() if isinstance(source, AsyncIterator) else relay())


def _run(call: Call, proceed: Callable[[], Any]) -> Any:
    # Not in a `span_entry`, which would hide the app's frames from the span that is opening.
    return proceed() if (frame := begin(call)) is None else _run_inside(frame, proceed)


async def _run_async(call: Call, proceed: Callable[[], Any]) -> Any:
    frame = begin(call)
    return await (proceed() if frame is None else _run_inside_async(frame, proceed))


@span_entry
def _run_inside(frame: Frame, proceed: Callable[[], Any]) -> Any:
    if frame.served:
        return _serve(frame)
    with inside(frame):
        result = proceed()
        chunks = list(source) if frame.buffered and (source := source_of(result)) else None
    return finish(frame, result) if chunks is None else _finish_whole(frame, result, chunks)


@span_entry
async def _run_inside_async(frame: Frame, proceed: Callable[[], Any]) -> Any:
    if frame.served:
        return _serve(frame)
    chunks = None
    with inside(frame):
        result = await proceed()
        if frame.buffered and (source := source_of(result)):
            is_async = isinstance(source, AsyncIterator)
            chunks = [chunk async for chunk in source] if is_async else list(source)
    return finish(frame, result) if chunks is None else _finish_whole(frame, result, chunks)


def lazily(call: Call | None, proceed: Callable[[], Any], method: Any) -> Callable[[], Any]:
    """Wrap `proceed`, which calls `method`, in a span that lasts until its result has been read."""
    if call is None:
        return proceed
    call.adapter = "llamaindex"
    run = _run_async if inspect.iscoroutinefunction(method) else _run
    return partial(run, call, proceed)


LAZY_ENTRY = Entry(lazy={*_HOLDERS, "generator", "async_generator"}, relay=finish)


def lazy_seam(module: str, target: str, describe: Callable[..., Call]) -> Seam:
    """Return a seam like one with `describe` and `subclasses`, for a method that may be lazy."""

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        parent, call = current_frame(), None
        with contained(target):
            if parent is None or parent.call.target is not instance:
                call = describe(instance, *args, **kwargs)
        return lazily(call, partial(wrapped, *args, **kwargs), wrapped)()

    return Seam(module, target, wrapper=wrapper, subclasses=True, entry=LAZY_ENTRY)
