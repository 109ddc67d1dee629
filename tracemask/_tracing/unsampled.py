"""The short way through a `@component` that sampling leaves out, before its call is described."""

from __future__ import annotations

from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from tracemask._tracing.calls import Call
from tracemask._tracing.context import Process, open_frame
from tracemask._tracing.conversations import ambient
from tracemask._tracing.frames import Unsampled
from tracemask._tracing.interceptor import run_in

_LAZY = (CoroutineType, GeneratorType, AsyncGeneratorType)
_CALL = Call("unsampled", "step", None)
_MARK = Unsampled(_CALL)  # shared, so never entered with `with`


def draw(name: str) -> bool | None:
    """Whether a trace that starts here is kept. None if that is not for now to say."""
    sampler = Process.sampler
    if sampler is None or open_frame.get() is not None or Process.exclusive:
        return None
    return None if sampler.must_wait(name) else sampler.draw(ambient())


def run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    token = open_frame.set(_MARK)
    try:
        result = function(*args, **kwargs)
    finally:
        open_frame.reset(token)
    return run_in(Unsampled(_CALL), lambda: result) if type(result) in _LAZY else result


async def run_async(
    name: str,
    traced: Callable[[bool | None], Any],
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Draws when it is awaited, which may be inside a trace after all."""
    if (drawn := draw(name)) is not False:
        return await traced(drawn)
    token = open_frame.set(_MARK)
    try:
        return await function(*args, **kwargs)
    finally:
        open_frame.reset(token)
