"""Server-sent events, as model APIs use them: one JSON value each."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_ENDINGS = (b"[DONE]", b'"message_stop"', b'"response.completed"', b'"response.incomplete"')
# A quote inside the model's own text is escaped, so none of these can be that.
_ANY_ENDING = re.compile(
    r'^data: ?\[DONE\]|"(message_stop|response\.completed|response\.incomplete)"'
    r'|"(finish|stop)_reason": ?"\w',
    re.MULTILINE,
)
_OPENING = re.compile(r'"(finish_reason|message_start|response\.[\w.]+|chat\.completion\.chunk)"')


def read(text: str) -> list[Any]:
    events = []
    for line in text.split("\n"):
        if line.startswith("data:"):
            with suppress(ValueError):  # "[DONE]", or an event that was cut off
                events.append(json.loads(line.removeprefix("data:")))
    return events


def write(events: Iterable[dict[str, Any]]) -> str:
    """Typed events are named, as Anthropic's and the Responses API's are; others end in [DONE]."""
    events = list(events)
    if all("type" in event for event in events):
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def has_ending(text: str) -> bool:
    return _ANY_ENDING.search(text) is not None


def promises_ending(text: str) -> bool:
    """Whether it is in a form that always marks its end."""
    return not read(text) or _OPENING.search(text) is not None


def is_finished(body: bytes) -> bool:
    last = body.rstrip().rpartition(b"\n")[2]
    return any(ending in last for ending in _ENDINGS)
