"""What an app with no framework keeps in memory about a conversation, as in `history[its_id]`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tracemask._replay.recordings import Recording
from tracemask._tracing.surroundings import written_dicts
from tracemask_collector.spans import Attribute


@contextmanager
def starting_afresh(entry: object, first: Recording) -> Iterator[None]:
    """Set the conversation's entries aside, or a replay would start from what the last one left."""
    attributes = first.root.attributes
    conversation = attributes.get(Attribute.CONVERSATION)
    # An adapter that named the conversation also says whether it continues, and keeps its state.
    if not isinstance(conversation, str) or Attribute.CONTINUES in attributes:
        yield
        return
    keys = [conversation, *([int(conversation)] if conversation.isdecimal() else [])]
    places = [(held, key) for held in written_dicts(entry) for key in keys]
    aside = [(held, key, held.pop(key)) for held, key in places if key in held]
    try:
        yield
    finally:
        for held, key in places:
            held.pop(key, None)
        for held, key, value in aside:
            held[key] = value
