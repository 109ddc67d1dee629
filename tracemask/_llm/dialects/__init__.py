"""The dialects in which providers and frameworks spell a model request.

A trace holds each request once, as it was sent, with the name of its dialect. So `request_of`
gives the neutral request with no app and no adapter. `foreign` reads those of other tracers.
"""

from __future__ import annotations

import json
from typing import Any

from tracemask._llm.dialects import foreign
from tracemask._llm.dialects.dialect import Dialect
from tracemask._llm.dialects.paths import Given, get
from tracemask._llm.dialects.providers import DIALECTS, suggested_by
from tracemask._llm.request import EditFunction, ModelRequest, NotEditable
from tracemask._values.content import plain
from tracemask_collector.foreign.vocabularies import COPY, is_foreign
from tracemask_collector.spans import Attribute, Span

__all__ = ["DIALECTS", "Dialect", "can_edit", "request_of"]


def request_of(call: Span) -> ModelRequest | None:
    """The request of a stored model call, or None if the trace does not hold one that is whole."""
    try:
        if is_foreign(call) and call.adapter != COPY:
            return foreign.request_of(call)
        dialect, given = _as_sent(call)
        return dialect.read(given)
    except foreign.UNREADABLE:
        return None


def can_edit(call: Span, edit: EditFunction) -> bool:
    """Whether an edit changes a stored call's request, and can be written in its dialect."""
    try:
        dialect, given = _as_sent(call)
        return dialect.edited(given, edit) is not None
    except foreign.UNREADABLE:
        return False


def _as_sent(call: Span) -> tuple[Dialect, Given]:
    stored = call.input or "null"
    given = plain(json.loads(stored)) if '"$":' in stored else json.loads(stored)
    if (dialect := _dialect_of(call.attributes.get(Attribute.DIALECT), given)) is None:
        raise NotEditable
    return dialect, given | {"model": call.model}


def _dialect_of(spelt: Any, given: Given) -> Dialect | None:
    """The dialect that the trace names, or else the one that the request's keys suggest."""
    if spelt in DIALECTS:
        return DIALECTS[spelt]
    # An adapter may describe a call by other keys than those of the arguments that it edits.
    if spelt and get(given, (own := Dialect(**json.loads(spelt))).messages):
        return own
    return suggested_by(given)
