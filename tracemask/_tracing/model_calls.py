"""Support for a framework's model calls: editing a request, and storing a reply that comes late."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

from tracemask._llm.dialects import Dialect
from tracemask._llm.request import EditFunction, NotEditable
from tracemask._tracing import clock
from tracemask._tracing.calls import Call
from tracemask._tracing.runs import Frame
from tracemask_collector.spans import Attribute

_MODEL_FIELDS = ("model_name", "model", "model_id")
# These tell callbacks what the model is called, and do not make it that model.
_SELF_DESCRIPTIONS = ("metadata", "_identifying_params", "_get_ls_params")


class ModelCall:
    """A pending call of a framework's model, whose request can be edited before it is made.

    `describe` is given the model and the method's arguments. Call the object to go ahead.
    """

    def __init__(
        self,
        method: Any,
        model: Any,
        args: Any,
        kwargs: Any,
        describe: Callable[..., Call | None],
        dialect: Dialect,
    ) -> None:
        self._method, self._model, self._args, self._kwargs = method, model, args, kwargs
        self._describe, self._dialect = describe, dialect
        self._changed: dict[str, Any] = {}

    def __call__(self) -> Any:
        return self._method(*self._args, **self._kwargs)

    def described(self) -> Call | None:
        """Describe the pending call as a `Call` that can be edited. None lets the call be."""
        call = self._describe(self._model, *self._args, **self._kwargs)
        if call is not None:
            call.target = self._model
            call.edit = partial(self._edit, call.model)
            call.attributes = {**(call.attributes or {}), Attribute.DIALECT: self._dialect.spelt}
        return call

    def _edit(self, name: str | None, edit: EditFunction) -> Call | None:
        positional = dict(zip(self._dialect.parameters, self._args, strict=False))
        arguments = positional | self._kwargs
        settings = {"model": name, "reasoning_effort": vars(self._model).get("reasoning_effort")}
        given = self._dialect.edited(settings | arguments, edit)
        if given is None:
            return None
        changed = {key: given.get(key) for key in settings.keys() - arguments.keys()}
        changed = {key: value for key, value in changed.items() if value != settings[key]}
        if changed:
            self._use_copy_with(changed)
        self._args = (*map(given.get, positional), *self._args[len(positional) :])
        self._kwargs = {key: given[key] for key in given if key in self._kwargs} | {
            key: given[key] for key in given.keys() - settings.keys() - arguments.keys()
        }
        call = self.described()
        assert call is not None
        self._changed |= changed
        call.input, call.model = call.input | self._changed, given.get("model")
        call.edit = partial(self._edit, call.model)
        return call

    def _use_copy_with(self, settings: dict[str, Any]) -> None:
        """Direct the call to a copy of the model that has these settings.

        Raises `NotEditable` if the method never reads one of them: a model that loaded its weights
        when it was made would only be given a false name.
        """
        model = copy.copy(self._model)
        read = _names_read(self._method, type(model)) & vars(model).keys()
        for setting, value in settings.items():
            fields = _MODEL_FIELDS if setting == "model" else (setting,)
            if not read.intersection(fields):
                raise NotEditable
            vars(model).update(dict.fromkeys(vars(model).keys() & fields, value))
        self._method, self._model = MethodType(self._method.__func__, model), model


def amend(frame: Frame, result: Any) -> None:
    """In a recording, replace an ended span's output with a result that came later.

    This is for a model call that returned only a receipt for a job.
    """
    if not frame.run.finished and not frame.run.replaying:
        frame._capture(result, partial=False)
        frame.span.end_ns = clock.now_ns()


def _names_read(method: Any, cls: type) -> set[str]:
    """The attributes that `method` names, itself or through other methods of its class."""
    names: set[str] = set()
    waiting = [method]
    while waiting:
        function: Any = waiting.pop()
        function = function.fget if isinstance(function, property) else function
        code = getattr(inspect.unwrap(function), "__code__", None)
        new = set(code.co_names if code else ()) - names - {*_SELF_DESCRIPTIONS}
        names |= new
        waiting += filter(None, (inspect.getattr_static(cls, name, None) for name in new))
    return names
