"""The tracking of objects that a run made, and so may write to, unlike those that outlive it."""

from __future__ import annotations

import uuid
import weakref
from typing import Any

from tracemask.adapter import Seam, active_run

_tokens: dict[int, str] = {}


def of_this_run(name: str) -> dict[Any, Any]:
    """A dictionary that lives as long as the active run, or the replay of its conversation."""
    run = active_run()
    kept: dict[Any, Any] = run.scratch.setdefault(f"llamaindex.{name}", {}) if run else {}
    return kept


def note_birth(made: object) -> None:
    of_this_run("born")[id(made)] = made


def is_born_in_run(value: object) -> bool:
    return id(value) in of_this_run("born")


def _note_resumed(made: object) -> None:
    """Mark the run as a turn, unless the state that it resumes may be from the run itself."""
    run = active_run()
    if run and not any(type(each) is type(made) for each in of_this_run("born").values()):
        run.join_conversation(run.trace_id, continues=True)


def births(module: str, cls: str) -> Seam:
    def construct(wrapped: Any, made: Any, args: Any, kwargs: Any) -> Any:
        if kwargs.get("previous_context"):  # as `Context.from_dict` passes
            _note_resumed(made)
        note_birth(made)
        return wrapped(*args, **kwargs)

    return Seam(module, f"{cls}.__init__", wrapper=construct)


def token_of(value: object) -> str:
    """Return an id for `value` that, unlike `id`, no later object or other process has."""
    if id(value) not in _tokens:
        weakref.finalize(value, _tokens.pop, id(value), None)
    return _tokens.setdefault(id(value), uuid.uuid4().hex)
