"""Chat models and LLMs. Their span gives way to the HTTP call beneath it, if there is one.

The call that is served is the provider's own `_generate` or `_stream`, so callbacks, token streams
and parsers all see the masked reply. Those methods cannot be patched, since LangChain compares them
by identity to learn whether a model streams. Their callers are given a stand-in for `self` instead.
"""

from __future__ import annotations

import inspect
import re
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import wrapt

from tracemask.adapter import (
    Call,
    Dialect,
    Entry,
    ModelCall,
    Seam,
    call_site,
    contained,
    hidden_inputs,
    intercept,
    is_a,
    may_be_secret,
    user_function,
)
from tracemask_integrations.langchain import configs
from tracemask_integrations.langchain.replies import GenerationShape

_CHAT = "langchain_core.language_models.chat_models"
_LLMS = "langchain_core.language_models.llms"
_FORMS: dict[str, Any] = {
    "_generate": "value",
    "_agenerate": "awaitable",
    "_stream": "stream",
    "_astream": "async_stream",
}
_DIALECT = Dialect(parameters=("messages",))
_ADDRESS = re.compile(r"header|url|host|(^|_)base$")

_named: ContextVar[tuple[object, str | None]] = ContextVar("tracemask_model", default=(None, None))


class _StandIn:
    """A proxy for a model, whose provider methods go through the interceptor."""

    def __init__(self, model: Any, place: str | None) -> None:
        vars(self).update(_tracemask_model=model, _tracemask_place=place)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._tracemask_model, name)
        if name not in _FORMS:
            return found
        generate = partial(_generate, self._tracemask_model, self._tracemask_place, _FORMS[name])
        return wrapt.FunctionWrapper(found, generate)  # keeps the signature, which LangChain reads

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._tracemask_model, name, value)


@lru_cache(maxsize=256)
def _stand_in_class(cls: Any) -> type[_StandIn]:
    """Return a subclass of `_StandIn` that forwards class attributes to the model's class.

    An LLM also looks its methods up on `type(self)`, to compare them with the base class's.
    """

    class Forwarding(type):
        """A metaclass that looks up missing class attributes on the model's class."""

        def __getattr__(self, name: str) -> Any:
            return getattr(cls, name)

    stand_in: Any = Forwarding(cls.__name__, (_StandIn,), {})
    return stand_in  # type: ignore[no-any-return]


def _generate(
    model: Any, place: str | None, form: Any, wrapped: Any, _: Any, args: Any, kwargs: Any
) -> Any:
    chat = is_a(model, _CHAT, "BaseChatModel")

    def describe(model: Any, prompt: Any, /, *_: Any, **given: Any) -> Call:
        options = {k: v for k, v in given.items() if k != "run_manager" and v is not None}
        parameters = _parameters(model)
        named = (parameters.get(key) for key in ("model_name", "model", "model_id"))
        name = next((name for name in named if isinstance(name, str) and name), None)
        return Call(
            name or type(model).__name__,
            "model",
            {**parameters, **options, "messages" if chat else "prompt": prompt},
            GenerationShape(chat=chat, streamed="stream" in form),
            place=place,
            anonymous=True,
            defers=True,
            model=name,
            unstored=lambda: hidden_inputs(getattr(model, "_call", wrapped)),
            adapter="langchain",
            bodies=tuple(filter(user_function, (getattr(model, "_call", None), wrapped))),
        )

    call, about = None, ModelCall(wrapped, model, args, kwargs, describe, _DIALECT)
    with contained(type(model).__name__):
        call = about.described()
    proceed = partial(_as_generator, about) if form == "stream" else about
    return intercept(call, proceed, form)


def _as_generator(start: Any) -> Any:
    yield from start()  # a provider may return any iterator


def _parameters(model: Any) -> dict[str, Any]:
    """The model's plain settings, without addresses and credentials."""
    common = ("model_name", "model", "model_id", "temperature")
    given = {name: vars(model).get(name) for name in common} | dict(model._identifying_params)
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, str | int | float)
        and not (may_be_secret(name) or _ADDRESS.search(name))
    }


def _with_stand_in(wrapped: Any, model: Any, args: Any, kwargs: Any) -> Any:
    named_model, place = _named.get()
    config = kwargs.get("config") or next((a for a in args[1:2] if isinstance(a, dict)), None)
    place = (
        (place if named_model is model else None)
        or configs.run_name(config)
        or configs.branch_key(config)
        or model.name
    )
    cls: Any = type(model)
    return wrapped.__func__(_stand_in_class(cls)(model, place), *args, **kwargs)


def _place_of(kwargs: Any) -> str | None:
    name, callbacks = kwargs.get("run_name"), kwargs.get("callbacks")
    if isinstance(name, list):  # an LLM's batch
        name = name[0] if name else None
    if isinstance(callbacks, list) and callbacks:
        callbacks = callbacks[0]
    return name or configs.tag(callbacks, "map:key:")


def _naming(wrapped: Any, model: Any, args: Any, kwargs: Any) -> Any:
    """Hand the run's name down to the model call, since it is known here and not there."""
    place = _place_of(kwargs)

    async def awaiting() -> Any:
        # Each prompt is then generated in a task of its own, whose stack does not show the caller.
        token = _named.set((model, place or model.name or "/".join(call_site())))
        try:
            return await wrapped(*args, **kwargs)
        finally:
            _named.reset(token)

    if inspect.iscoroutinefunction(wrapped):
        return awaiting()
    token = _named.set((model, place))
    try:
        return wrapped(*args, **kwargs)
    finally:
        _named.reset(token)


_CHAT_CALLERS = ("_generate_with_cache", "_agenerate_with_cache", "stream", "astream")
_LLM_CALLERS = ("_generate_helper", "_agenerate_helper", "stream", "astream")


def _entry(method: str) -> Entry | None:
    return None if method.startswith("_") else Entry()


SEAMS = [
    *(
        Seam(_CHAT, f"BaseChatModel.{name}", wrapper=_with_stand_in, entry=_entry(name))
        for name in _CHAT_CALLERS
    ),
    *(
        Seam(
            _CHAT, f"BaseChatModel.{name}", wrapper=_with_stand_in, releases="langchain-core>=1.3.2"
        )
        for name in ("_iter_v2_events", "_aiter_v2_events")
    ),
    *(
        Seam(_LLMS, f"BaseLLM.{name}", wrapper=_with_stand_in, entry=_entry(name))
        for name in _LLM_CALLERS
    ),
    *(
        Seam(module, f"{cls}.{name}", wrapper=_naming, entry=Entry())
        for module, cls in ((_CHAT, "BaseChatModel"), (_LLMS, "BaseLLM"))
        for name in ("generate", "agenerate")
    ),
]
