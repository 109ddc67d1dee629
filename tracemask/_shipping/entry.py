"""Giving an undecorated entry function a span, so that its steps are named as when tested."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial, update_wrapper
from traceback import walk_stack
from types import FrameType, FunctionType
from typing import Any

from wrapt import register_post_import_hook

from tracemask._source.usercode import span_entry, stable_module_name, user_modules
from tracemask._tracing.calls import Call, form_of, parameters_of
from tracemask._tracing.component import call_input
from tracemask._tracing.interceptor import intercept, is_tracing


@span_entry
def _value(*args: Any, _traced: Any, **kwargs: Any) -> Any:
    return _traced(args, kwargs)


@span_entry
async def _awaitable(*args: Any, _traced: Any, **kwargs: Any) -> Any:
    return await _traced(args, kwargs)


@span_entry
def _stream(*args: Any, _traced: Any, **kwargs: Any) -> Iterator[Any]:
    yield from _traced(args, kwargs)


@span_entry
async def _async_stream(*args: Any, _traced: Any, **kwargs: Any) -> AsyncIterator[Any]:
    async for chunk in _traced(args, kwargs):
        yield chunk


_RELAYS = {
    "value": _value,
    "awaitable": _awaitable,
    "stream": _stream,
    "async_stream": _async_stream,
}


def find(entry: str) -> object | None:
    """The object that "module:name" names, or None until it is loaded. It imports nothing."""
    module, _, name = entry.partition(":")
    named = (each for each in user_modules() if _is_called(each.__name__, module))
    found = (vars(each).get(name) for each in (sys.modules.get(module), *named) if each)
    return next((each for each in found if each is not None), None)


def _is_called(loaded_as: str, module: str) -> bool:
    own = "__main__" if loaded_as == "__mp_main__" else loaded_as  # a script, in a spawned worker
    return module in (loaded_as, stable_module_name(own).rpartition(".")[2])


def when_defined(entry: str, act: Callable[[], None]) -> bool:
    """Act as soon as "module:name" exists. Return False if that moment cannot be watched for."""
    module, _, name = entry.partition(":")
    running = (f for f, _ in walk_stack(sys._getframe()) if f.f_code.co_name == "<module>")
    own = next((f for f in running if _is_called(f.f_globals.get("__name__", ""), module)), None)
    if own is None:
        register_post_import_hook(lambda _: act(), module)
        return True
    code = dis.get_instructions(own.f_code)
    stores = [each.offset for each in code if (each.opname, each.argval) == ("STORE_NAME", name)]
    if max(stores, default=0) <= own.f_lasti or sys.gettrace():  # as a debugger may have set
        return False

    def ignore(*_: object) -> None:
        """Follow no other frame. Python follows none at all without such a function."""

    def on_line(frame: FrameType, event: str, _argument: object) -> Any:
        if event != "return" and name not in frame.f_globals and frame.f_lasti <= stores[-1]:
            return on_line
        frame.f_trace = None
        if sys.gettrace() is ignore:
            sys.settrace(None)
        act()
        return None

    own.f_trace = on_line
    sys.settrace(ignore)
    return True


def give_a_span(function: object) -> Callable[[], None]:
    """Make each call of a plain function start a trace. Return the function that undoes this.

    Its code is replaced, since routes and other modules already hold the function itself.
    """
    if (
        type(function) is not FunctionType
        or function.__closure__
        or hasattr(function, "__wrapped__")
    ):
        return lambda: None
    code, defaults, by_keyword = function.__code__, function.__defaults__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, None, defaults)
    del update_wrapper(original, function).__wrapped__
    original.__kwdefaults__, form = by_keyword, form_of(function)
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    positional = [each.name for each in parameters_of(function) if each.kind in kinds]

    def traced(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run = partial(original, *args, **kwargs)
        if not is_tracing():
            return run()
        given = call_input(positional, args, kwargs)
        call = Call(
            code.co_name, "step", given, target=original, function=original, entry_only=True
        )
        return intercept(call, run, form)

    def undo() -> None:
        function.__code__, function.__defaults__, function.__kwdefaults__ = (
            code,
            defaults,
            by_keyword,
        )
        del function.__wrapped__  # type: ignore[attr-defined]

    function.__wrapped__ = original  # type: ignore[attr-defined]
    function.__kwdefaults__ = {**(by_keyword or {}), "_traced": traced}
    function.__code__ = _RELAYS[form].__code__
    return undo
