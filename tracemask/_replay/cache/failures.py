"""Telling a stored failure from a reply."""

from __future__ import annotations

import json

from tracemask._tracing.calls import Shape
from tracemask._values.decoding import NotRebuildable, decode
from tracemask_collector.spans import Attribute, Span


def is_failure(reply: Span, shape: Shape) -> bool:
    """Whether a stored reply is an error that must not be served.

    An error that was the request's own fault is served only if the recording itself met it.
    """
    stored = reply.attributes.get(Attribute.UNMASKED) or reply.output
    if stored is None or type(shape).outage is Shape.outage:
        return False
    try:
        contribution = decode(json.loads(stored))
    except NotRebuildable:
        return False
    return shape.is_error(contribution) if reply.baseline_id else bool(shape.outage(contribution))
