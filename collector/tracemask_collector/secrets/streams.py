"""Hiding the secrets that a stream's chunks split."""

from __future__ import annotations

import json
from typing import Any

from tracemask_collector.chunks import HOLDS_CHUNKS, dumps, edit_events, hide_across, texts_in
from tracemask_collector.secrets.rules import scrubbed
from tracemask_collector.texts import valid_unicode

_HOLDS_EVENTS = r"\ndata:"


def scrubbed_output(text: str, *, is_stream: bool = False) -> str:
    """As `scrubbed`, for the JSON of an output that may be a stream or hold one."""
    has_chunks, has_events = is_stream or HOLDS_CHUNKS in text, _HOLDS_EVENTS in text
    if has_chunks or has_events:
        tree = [json.loads(text)]
        changed = has_chunks and hide_across(tree, scrubbed)
        for _, holder, key in texts_in(tree) if has_events else ():
            body, holder[key] = holder[key], edit_events(holder[key], _scrubbed_events)
            changed |= body != holder[key]
        text = valid_unicode(dumps(tree[0])) if changed else text
    return scrubbed(text)


def scrubbed_stream(text: str) -> str:
    return scrubbed_output(text, is_stream=True)


def _scrubbed_events(events: list[Any]) -> list[Any] | None:
    return events if hide_across(events, scrubbed) else None
