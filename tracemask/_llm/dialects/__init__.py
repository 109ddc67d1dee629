"""The dialects in which providers and frameworks spell a model request.

A trace holds each request once, as it was sent, with the name of its dialect. So `request_of`
gives the neutral request with no app and no adapter. `foreign` reads those of other tracers.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import reduce
from typing import Any

from tracemask._llm.dialects import foreign
from tracemask._llm.dialects.dialect import Dialect
from tracemask._llm.dialects.paths import Given, get
from tracemask._llm.dialects.providers import DIALECTS, suggested_by
from tracemask._llm.request import EditFunction, ModelRequest, NotEditable
from tracemask._values.content import plain
from tracemask_collector.foreign.vocabularies import COPY, is_foreign
from tracemask_collector.spans import Attribute, Span

__all__ = ["DIALECTS", "Dialect", "request_of", "rewritten"]


def request_of(call: Span) -> ModelRequest | None:
    """The request of a stored model call, or None if the trace does not hold one that is whole."""
    try:
        if is_foreign(call) and call.adapter != COPY:
            return foreign.request_of(call)
        dialect, given = _as_sent(call)
        return dialect.read(given)
    except foreign.UNREADABLE:
        return None


def rewritten(call: Span, edits: Sequence[EditFunction]) -> tuple[Given, Given] | None:
    """A stored call's request before and after some edits, in its own dialect.

    None if they change nothing, or cannot be written.
    """
    try:
        dialect, given = _as_sent(call)
        new = dialect.edited(given, lambda request: reduce(lambda r, edit: edit(r), edits, request))
    except foreign.UNREADABLE:
        return None
    return (given, new) if new else None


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
