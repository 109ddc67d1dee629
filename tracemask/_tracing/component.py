"""The `@component` decorator."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, get_args, overload

from tracemask._source.locations import user_function
from tracemask._source.usercode import adopt
from tracemask._tracing.calls import Call, form_of, parameters_of
from tracemask._tracing.hidden_inputs import hidden_inputs
from tracemask._tracing.interceptor import intercept, is_tracing
from tracemask._tracing.patching.entries import Entry, sampled
from tracemask._tracing.patching.seams import sabotaged_seams
from tracemask._tracing.places import component_kinds
from tracemask._values.parts import Arguments
from tracemask_collector.errors import UsageError
from tracemask_collector.secrets.rules import is_credential
from tracemask_collector.spans import Kind

Function = TypeVar("Function", bound=Callable[..., Any])

SEAM = "@component"


@overload
def component(name: Function, /) -> Function: ...
@overload
def component(
    name: str | None = None, *, kind: Kind = "step", side_effects: bool | None = None
) -> Callable[[Function], Function]: ...
def component(name: Any = None, *, kind: Kind = "step", side_effects: bool | None = None) -> Any:
    """Make a function a component: a span when recorded, and a verdict when audited.

    A `step` or `agent` runs again in a replay. A `model`, `tool` or `retriever` is answered from
    the recording while its arguments are the same. With `side_effects=True` the function never
    runs in a replay and its arguments count as part of the outcome; `False` says that a tool is
    safe to run again.
    """
    if kind not in get_args(Kind):
        raise UsageError(f"Unknown kind {kind!r}; choose from {', '.join(get_args(Kind))}.")
    if name is None or isinstance(name, str):
        return partial(_decorate, name=name, kind=kind, side_effects=side_effects)
    return _decorate(name, name=None, kind=kind, side_effects=side_effects)


def _decorate(function: Any, *, name: str | None, kind: Kind, side_effects: bool | None) -> Any:
    """Wrap a function so that, while tracing, each call of it goes through the interceptor."""
    # wrapt loads asyncio, which would double the time that `import tracemask` takes.
    from tracemask._tracing.patching.wrappers import FunctionWrapper

    plain = getattr(function, "__func__", function)
    if inspect.isfunction(written := inspect.unwrap(plain)) and _is_decorated_by_its_module(
        written
    ):
        adopt(written.__module__)
    if inspect.isfunction(plain):
        component_kinds[plain] = kind
    form = form_of(plain)
    own_name = getattr(plain, "__name__", type(plain).__name__)
    positional = [
        p.name
        for p in parameters_of(plain)
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]

    def traced(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if not is_tracing() or SEAM in sabotaged_seams:
            return wrapped(*args, **kwargs)
        run = partial(wrapped, *args, **kwargs)
        if instance is None and args and _has_class_method(args[0], wrapper):
            instance, args = args[0], args[1:]
        label = name or own_name
        if instance is not None and name is None:
            owner = instance if isinstance(instance, type) else type(instance)
            label = f"{owner.__name__}.{own_name}"
        call = Call(
            label,
            kind,
            call_input(positional[instance is not None :], args, kwargs),
            side_effects=side_effects,
            target=plain,
            function=user_function(plain),
            unstored=partial(hidden_inputs, plain, instance),
            bodies=(wrapped,),
        )
        return intercept(call, run, form)

    entry = name or getattr(plain, "__qualname__", own_name)
    wrapper = FunctionWrapper(function, sampled(traced, form, Entry(), entry))
    return wrapper


def _has_class_method(owner: object, function: object) -> bool:
    """Whether `owner` is a class that has `function` as a class method.

    From Python 3.13, `classmethod` passes the class as it would any argument.
    """
    bases = inspect.getmro(owner) if issubclass(type(owner), type) else ()  # type: ignore[arg-type]
    members = (member for base in bases for member in list(vars(base).values()))
    return any(type(member) is classmethod and member.__func__ is function for member in members)


def _is_decorated_by_its_module(function: Any) -> bool:
    """Whether the module that defines `function` is the one that is decorating it.

    That module is then the app's, wherever it is installed. `component(json.loads)` is not so.
    """
    return any(frame.f_globals is function.__globals__ for frame, _ in traceback.walk_stack(None))


def call_input(by_name: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return a call's input in a form that does not depend on how its arguments were passed.

    A lone first argument stands as itself, and several become `Arguments`.
    """
    named = dict(zip(by_name, args, strict=False)) | kwargs
    # A credential is known by its name, so it keeps that even when alone.
    if len(args) + len(kwargs) == 1 and not any(map(is_credential, named, named.values())):
        if args:
            return args[0]
        if by_name and by_name[0] in kwargs:
            return kwargs[by_name[0]]
    if len(args) > len(by_name):
        named["*"] = args[len(by_name) :]
    return Arguments(named)
