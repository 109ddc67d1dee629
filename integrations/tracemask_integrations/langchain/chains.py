"""The app's own lambdas, and the sequences that it has named, as steps."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from tracemask.adapter import (
    Call,
    Seam,
    Shape,
    contained,
    current_frame,
    intercept,
    is_a,
    is_user_module,
)
from tracemask_integrations.langchain import configs
from tracemask_integrations.langchain.changes import (
    Change,
    applied,
    filling_gaps,
    new_part,
    snapshot,
)
from tracemask_integrations.langchain.chunks import as_one_value, joined
from tracemask_integrations.langchain.histories import describe_read
from tracemask_integrations.langchain.loaded import function_of, own_name
from tracemask_integrations.langchain.nodes import Node, is_router

_MODULE = "langchain_core.runnables.base"

_is_lambda = partial(is_a, module=_MODULE, name="RunnableLambda")


class StepShape(Shape):
    """A step that passes its input dict on with keys added has contributed only those keys."""

    def __init__(self, input: Any) -> None:
        self._before = snapshot(input if isinstance(input, dict) else None)

    def capture(self, result: Any) -> Any:
        return new_part(self._before, result)

    def restore(self, contribution: Any) -> Any:
        self._before.roll_back()
        return applied(contribution, self._before)

    def filling_gaps(self, contribution: Any) -> Any:
        if not isinstance(contribution, Change) or contribution.how != "merge":
            return contribution
        return Change(filling_gaps(contribution.value, self._before.held or {}), "merge")


def _is_users(runnable: Any) -> bool:
    function = getattr(runnable, "func", None) or runnable.afunc
    while isinstance(function, partial):
        function = function.func
    return is_user_module(getattr(function, "__module__", None) or "builtins")


def _reads_as_it_goes(sequence: Any) -> bool:
    """Such a sequence cannot be given a span without holding up the stream that feeds it."""
    return is_a(sequence.first, _MODULE, "RunnableGenerator") or is_a(
        sequence.first, "langchain_core.output_parsers.transform", "BaseTransformOutputParser"
    )


def _is_whole_of(outer: Any, runnable: Any) -> bool:
    if isinstance(outer, Node) and len(outer.body) == 1:
        outer = outer.body[0]
    while outer is not runnable and is_a(outer, _MODULE, "RunnableBindingBase"):
        outer = outer.bound
    return outer is runnable


def _name(runnable: Any, config: Any) -> str | None:
    """None if this is no component, and "" for a lambda that nobody has named."""
    frame = current_frame()
    if frame is None or is_router(runnable) or configs.position(config, "condition:"):
        return None
    outer = frame.call.target if frame.parent else frame.run.entry or frame.call.target
    if _is_whole_of(outer, runnable):
        return None
    name = configs.run_name(config) or own_name(runnable) or configs.branch_key(config)
    if isinstance(outer, Node) and name == outer.name:
        return None
    if _is_lambda(runnable):
        return (name or "") if _is_users(runnable) else None
    return None if _reads_as_it_goes(runnable) else name


def _describe(runnable: Any, input: Any, config: Any = None, **_: Any) -> Call | None:
    name = _name(runnable, config)
    if name is None:
        return describe_read(runnable, input)
    call = Call(name or "lambda", "step", input, StepShape(input), target=runnable)
    call.adapter, call.function = "langchain", function_of(runnable)
    if not name:
        number = configs.position(config, "seq:step:")
        call.anonymous, call.place = True, number and f"step{number}"
    return call


def _is_component(runnable: Any, config: Any) -> bool:
    with contained("a chain"):
        return _name(runnable, config) is not None or bool(describe_read(runnable, None))
    return False


def _describe_joined(runnable: Any, chunks: list[Any], config: Any) -> Call | None:
    with contained("a chain"):
        call = _describe(runnable, joined(chunks), config)
        return call and as_one_value(call)
    return None


def _transform(wrapped: Any, runnable: Any, args: Any, kwargs: Any) -> Any:
    def traced(input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        if not _is_component(runnable, config):
            yield from wrapped(input, config, **options)
            return
        chunks = list(input)  # what comes before must run outside this span, masked or not
        start = partial(wrapped, iter(chunks), config, **options)
        call = _describe_joined(runnable, chunks, config)
        yield from intercept(call, start, "stream")

    return traced(*args, **kwargs)


def _atransform(wrapped: Any, runnable: Any, args: Any, kwargs: Any) -> Any:
    async def again(chunks: list[Any]) -> AsyncIterator[Any]:
        for chunk in chunks:
            yield chunk

    async def traced(input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        call = None
        if _is_component(runnable, config):
            chunks = [chunk async for chunk in input]
            call, input = _describe_joined(runnable, chunks, config), again(chunks)
        start = partial(wrapped, input, config, **options)
        output: Any = intercept(call, start, "async_stream")
        try:
            async for chunk in output:
                yield chunk
        finally:
            await output.aclose()

    return traced(*args, **kwargs)


def _batch(method: str, wrapped: Any, sequence: Any, args: Any, kwargs: Any) -> Any:
    """A sequence batches step by step. One that is a span goes input by input instead."""
    from langchain_core.runnables import Runnable

    config = args[1] if len(args) > 1 else kwargs.get("config")
    each = config if isinstance(config, list | tuple) else [config]
    if current_frame() is None or any(_is_component(sequence, one) for one in each):
        return getattr(Runnable, method)(sequence, *args, **kwargs)
    return wrapped(*args, **kwargs)


SEAMS = [
    *(
        seam
        for cls in ("RunnableLambda", "RunnableSequence")
        for seam in (
            Seam(_MODULE, f"{cls}.invoke", _describe),
            Seam(_MODULE, f"{cls}.ainvoke", _describe),
            Seam(_MODULE, f"{cls}.transform", wrapper=_transform),
            Seam(_MODULE, f"{cls}.atransform", wrapper=_atransform),
        )
    ),
    Seam(_MODULE, "RunnableSequence.batch", wrapper=partial(_batch, "batch")),
    Seam(_MODULE, "RunnableSequence.abatch", wrapper=partial(_batch, "abatch")),
]
