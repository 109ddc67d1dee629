"""A streamed step as one value, so that it is stored and masked as if it had been invoked."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from tracemask.adapter import Call, Frame, begin


def joined(chunks: Sequence[Any]) -> Any:
    """As LangChain joins them: by addition where that works, else the last one."""
    whole = chunks[0] if chunks else None
    for chunk in chunks[1:]:
        try:
            whole = whole + chunk
        except Exception:
            whole = chunk
    return dict(whole) if type(whole).__name__ == "AddableDict" else whole  # type: ignore[arg-type]


def _leave(frame: Frame, chunks: list[Any], error: BaseException) -> None:
    if isinstance(error, GeneratorExit):
        frame.finish(joined(chunks), partial=True)
    else:
        frame.fail(error)


# Named so that the search for a call site stops at them, as it does at the interceptor.
def _run_inside(call: Call, start: Callable[[], Any]) -> Iterator[Any]:
    frame = begin(call)
    if frame is None:
        yield from start()
        return
    if frame.served:
        yield frame.serve()
        return
    chunks: list[Any] = []
    source = start()
    try:
        while True:
            with frame:
                chunks.append(next(source))
            if not frame.buffered:
                yield chunks[-1]
    except StopIteration:
        pass
    except BaseException as error:
        with frame:
            source.close()
        _leave(frame, chunks, error)
        raise
    whole = frame.finish(joined(chunks))
    if frame.buffered:
        yield whole


async def _run_inside_async(call: Call, start: Callable[[], Any]) -> AsyncIterator[Any]:
    frame = begin(call)
    if frame is None:
        async for chunk in start():
            yield chunk
        return
    if frame.served:
        yield frame.serve()
        return
    chunks: list[Any] = []
    source = start()
    try:
        while True:
            with frame:
                chunks.append(await anext(source))
            if not frame.buffered:
                yield chunks[-1]
    except StopAsyncIteration:
        pass
    except BaseException as error:
        with frame:
            await source.aclose()
        _leave(frame, chunks, error)
        raise
    whole = frame.finish(joined(chunks))
    if frame.buffered:
        yield whole


stream_step = _run_inside
astream_step = _run_inside_async
