"""The look-up of `gen_ai.conversation.id`, wherever an app sets it through OpenTelemetry's API.

If the id is set during the call, every call pays the full cost of recording, even those that
sampling then leaves out. Each process records the first call of each entry function, to see when it
is set.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from typing import Any

from tracemask_collector.spans import Attribute
from tracemask_collector.texts import valid_unicode

_MAX_NOTED = 10_000

# A span shows neither its ancestors nor, if the app's sampler dropped it, its own attributes.
_noted: OrderedDict[tuple[int, int | None], str] = OrderedDict()


def as_id(value: object) -> str | None:
    """Return an attribute's value as a conversation's id, or None if it is missing or empty."""
    return None if value is None else valid_unicode(str(value)) or None


def note(span: Any, conversation: str) -> None:
    """Remember the conversation of an app's span, for later calls under it or in the same trace."""
    context = span.get_span_context()
    if context.trace_id:
        _noted[context.trace_id, context.span_id] = _noted[context.trace_id, None] = conversation
        while len(_noted) > _MAX_NOTED:
            _noted.popitem(last=False)


def ambient() -> str | None:
    """The conversation of the current OpenTelemetry span, of its trace, or in the baggage."""
    if _noted:
        context = sys.modules["opentelemetry.trace"].get_current_span().get_span_context()
        trace = context.trace_id
        if found := _noted.get((trace, context.span_id)) or _noted.get((trace, None)):
            return found
    # An app that never imported it has no baggage.
    read = getattr(sys.modules.get("opentelemetry.baggage"), "get_baggage", None)
    if read and (carried := sys.modules["opentelemetry.context"].get_current()):
        return as_id(read(Attribute.CONVERSATION, carried))
    return None
